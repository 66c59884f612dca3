//! What users, programs and the cluster do in one case.

use proptest::prelude::*;
use proptest::sample::select;

/// High priority, Burstable, with a ceiling.
pub const WEB: &str = "web";
/// Guaranteed and guarded, with a ceiling. It consents to being shrunk.
pub const IDLE: &str = "idle";
/// It follows a VPA.
pub const FOLLOWER: &str = "follower";
/// Kueue admitted it. It has a ceiling, and a rescue raises its requests too.
pub const JOB: &str = "job";
pub const PODS: [&str; 4] = [WEB, IDLE, FOLLOWER, JOB];

#[derive(Clone, Debug)]
pub struct Script {
    pub preemption: &'static str,
    pub strategy: &'static str,
    /// The room that the node has left at first, in steps of 250m and 256Mi.
    pub spare: u64,
    /// In the order of `PODS`.
    pub loads: [Load; 4],
    /// Each with the ticks that pass after it.
    pub steps: Vec<(Step, u32)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub swings: bool,
    /// In MiB.
    pub cache: u64,
    pub rereads: bool,
    pub stalls: bool,
}

/// Requests, in millicores and MiB. The limits follow from the Pod's class.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub cpu: u64,
    pub memory: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Patch(&'static str, Size),
    Request(&'static str, Size),
    Cancel(&'static str),
    Recommend(Size),
    /// The heap goes to just under its limit.
    Press(&'static str),
    /// It goes on rising with each limit that it is given.
    Climb(&'static str),
    Throttle(&'static str),
    /// Heap and CPU go back to their usual load.
    Calm(&'static str),
    /// The whole page cache becomes dirty.
    Dirty(&'static str),
    RevokeCharge,
    /// It lasts for this many ticks, while the script goes on.
    Fault(Fault, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Crash,
    ApiOutage,
    KubeletStopped,
    KueueStopped,
    SlowWrites,
    /// Calls land at once.
    LostReplies,
    /// Calls land shortly before they time out.
    LateCalls,
    LaggingWatch,
}

/// The sizes are not round, so that none of the agent's own is taken for a user's.
fn size(least_memory: u64) -> impl Strategy<Value = Size> {
    (1..8_u64, 0..8_u64).prop_map(move |(cpu, memory)| Size { cpu: cpu * 170, memory: least_memory + memory * 110 })
}

fn step() -> impl Strategy<Value = Step> {
    use Fault::*;
    let pod = || prop_oneof![1 => Just(WEB), 3 => select(&PODS[..])];
    let faults =
        &[Crash, Crash, ApiOutage, KubeletStopped, KueueStopped, SlowWrites, LostReplies, LateCalls, LaggingWatch];
    prop_oneof![
        // A patch stays above a swinging heap, which the kubelet would kill whatever the agent does.
        3 => (pod(), size(233)).prop_map(|(pod, size)| Step::Patch(pod, size)),
        6 => (pod(), size(71)).prop_map(|(pod, size)| Step::Request(pod, size)),
        1 => pod().prop_map(Step::Cancel),
        2 => size(53).prop_map(Step::Recommend),
        3 => pod().prop_map(Step::Press),
        2 => pod().prop_map(Step::Climb), 1 => pod().prop_map(Step::Throttle),
        2 => pod().prop_map(Step::Calm),
        1 => pod().prop_map(Step::Dirty),
        1 => Just(Step::RevokeCharge),
        8 => (select(&faults[..]), ticks(400)).prop_map(|(fault, ticks)| Step::Fault(fault, ticks)),
    ]
}

/// Often only a few, since races are short.
fn ticks(most: u32) -> impl Strategy<Value = u32> {
    prop_oneof![0..8_u32, 0..most]
}

fn load() -> impl Strategy<Value = Load> {
    (any::<[bool; 3]>(), 0..400_u64).prop_map(|([swings, rereads, stalls], cache)| Load {
        swings,
        cache,
        rereads,
        stalls,
    })
}

pub fn script() -> impl Strategy<Value = Script> {
    let preemption = select(&["Never", "Shrink", "Evict"][..]);
    let strategy = select(&["BestEffortFIFO", "StrictFIFO"][..]);
    let loads = [load(), load(), load(), load()];
    let steps = prop::collection::vec((step(), ticks(240)), 1..30);
    (preemption, strategy, 0..4_u64, loads, steps).prop_map(|(preemption, strategy, spare, loads, steps)| Script {
        preemption,
        strategy,
        spare,
        loads,
        steps,
    })
}
