//! Plays a script on a node, in the parts of users, programs, Kueue and the VPA.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::checks::Checks;
use super::script::{FOLLOWER, Fault, IDLE, JOB, Load, PODS, Script, Size, Step, WEB};
use crate::model::{Amounts, CallError, ChargeState, Kueue, Owner, Phase, Recommendation, Time, Vpa, VpaMode};
use crate::world::TICK;
use crate::world::pod::{SimPod, resources};
use crate::world::prelude::*;

/// The highest that a usual heap gets, in MiB.
const USUAL_PEAK: u64 = 180;
const TICKS_A_SECOND: u32 = 20;
/// Enough for the timeouts, and then for a give-back in several steps.
const SECONDS_TO_SETTLE: u32 = 300;
/// Longer than any pause that the agent makes before it tries again.
const SECONDS_OF_QUIET: u32 = 32;

pub struct Play {
    pub world: World,
    checks: Checks,
    usual_heaps: BTreeMap<&'static str, Heap>,
    climbing: BTreeSet<&'static str>,
    /// When each fault ends.
    faults: BTreeMap<Fault, Time>,
}

impl Play {
    pub fn through(script: &Script) -> Self {
        let mut play = Self::new(script);
        // Long enough for the agent to know what each Pod can spare.
        play.pass(36 * TICKS_A_SECOND);
        for (step, ticks) in &script.steps {
            play.take(*step);
            play.pass(*ticks);
        }
        play.settle();
        play
    }

    fn new(script: &Script) -> Self {
        let Script { preemption, strategy, .. } = script;
        // Samples a second apart see the top of a swing only every 13 s, so `observe` is no shorter.
        let mut world = World::new(&format!(
            "{{shrink: {{observe: 15s, history: 15s, timeout: 40s, hold: 2s}}, vpa: {{cooldown: 10s}}, \
             queue: {{timeout: 30s, strategy: {strategy}}}, preemption: {{mode: {preemption}}}, kueue: {{charge: true}}}}"
        ));
        let mut usual_heaps = BTreeMap::new();
        for (name, load) in PODS.into_iter().zip(script.loads) {
            let size = if name == IDLE { Size { cpu: 900, memory: 800 } } else { Size { cpu: 300, memory: 300 } };
            let heap = if load.swings { Heap::Swing(30, USUAL_PEAK) } else { Heap::Steady(40) };
            start_program(world.add(name, &sizes_of(name, size)).heap(heap), load);
            usual_heaps.insert(name, heap);
        }
        // Otherwise each peak of the script would be one of a start-up, and the least limit would stay above it.
        for pod in world.pods.values_mut() {
            pod.api.containers[0].running.as_mut().unwrap().started = Time::default();
        }
        world.pod(WEB).annotate_sizes("max", "cpu=/4 memory=/4Gi").api.priority = 100;
        world.pod(IDLE).annotate_sizes("max", "cpu=/2 memory=/2Gi").annotate("guard", "true");
        world.pod(IDLE).annotate_sizes("min", "cpu=100m/ memory=128Mi/");
        world.pod(FOLLOWER).annotate("vpa", FOLLOWER).api.owner = Some(followers_owner());
        world.pod(JOB).annotate_sizes("max", "cpu=1/4 memory=1Gi/4Gi").api.kueue = Some(Kueue::Unmetered);
        let spare = Amounts { cpu: MilliCpu(script.spare * 250), memory: Bytes::mib(script.spare * 256) };
        world.node.allocatable = world.allocated() + spare;
        let checks = Checks::new(&world, *preemption != "Never");
        Self { world, checks, usual_heaps, climbing: BTreeSet::new(), faults: BTreeMap::new() }
    }

    fn take(&mut self, step: Step) {
        let w = &mut self.world;
        match step {
            Step::Fault(fault, ticks) => {
                self.faults.insert(fault, w.now + Duration::from_millis(TICK) * ticks);
                if fault == Fault::Crash {
                    w.kill_agent();
                }
            }
            Step::Recommend(size) => w.set_vpa(vpa(size)),
            Step::RevokeCharge if w.charges.is_empty() => {}
            Step::RevokeCharge => {
                w.kueue_decides(ChargeState::Revoked);
                self.checks.revoked();
            }
            Step::Patch(name, _)
            | Step::Request(name, _)
            | Step::Cancel(name)
            | Step::Press(name)
            | Step::Climb(name)
            | Step::Throttle(name)
            | Step::Calm(name)
            | Step::Dirty(name)
                if !w.pods.contains_key(name) => {}
            Step::Patch(name, size) => {
                w.patch(name, &sizes_of(name, size));
                self.checks.patched(w.pod(name));
            }
            Step::Request(name, size) => _ = w.pod(name).request(&sizes_of(name, size)),
            Step::Cancel(name) => w.pod(name).remove("request"),
            Step::Press(name) => press(w.pod(name), self.usual_heaps[name]),
            Step::Climb(name) => _ = self.climbing.insert(name),
            Step::Throttle(name) => w.pod(name).cgroup("app").cpu_demand = MilliCpu(3000),
            Step::Calm(name) => {
                self.climbing.remove(name);
                w.pod(name).heap(self.usual_heaps[name]).cgroup("app").cpu_demand = MilliCpu(20);
            }
            Step::Dirty(name) => {
                let cgroup = w.pod(name).cgroup("app");
                cgroup.dirty = cgroup.cache;
            }
        }
    }

    fn pass(&mut self, ticks: u32) {
        for _ in 0..ticks {
            self.set_faults();
            if self.world.now.0.is_multiple_of(1000) {
                self.run_controllers();
                for name in &self.climbing {
                    self.world.pods.get_mut(*name).into_iter().for_each(|pod| press(pod, self.usual_heaps[name]));
                }
            }
            self.world.tick();
            self.checks.after_tick(&self.world);
        }
    }

    fn set_faults(&mut self) {
        let w = &mut self.world;
        self.faults.retain(|_, end| w.now < *end);
        let has = |fault| self.faults.contains_key(&fault);
        let millis_if = |fault, millis| has(fault).then_some(Duration::from_millis(millis));
        w.faults.api = has(Fault::ApiOutage).then(|| CallError::Unavailable("down".into()));
        w.faults.watch_down = has(Fault::ApiOutage);
        w.faults.kubelet_down = has(Fault::KubeletStopped);
        w.faults.slow_writes = millis_if(Fault::SlowWrites, 900).unwrap_or_default();
        w.faults.watch_lag = millis_if(Fault::LaggingWatch, 1500).unwrap_or_default();
        w.faults.calls_land_after = millis_if(Fault::LateCalls, 8000).or(millis_if(Fault::LostReplies, 0));
        // An agent does nothing until it has listed the Pods.
        if !w.agent_runs() && !has(Fault::Crash) && !has(Fault::ApiOutage) {
            w.start_agent();
        }
    }

    /// Evicted Pods go, and Kueue admits the latest Workload.
    fn run_controllers(&mut self) {
        let w = &mut self.world;
        for name in PODS {
            if w.pods.get(name).is_some_and(|pod| pod.api.phase == Phase::Terminating) {
                w.delete(name);
            }
        }
        let is_pending = w.charges.last().is_some_and(|charge| charge.state == ChargeState::Pending);
        if is_pending && !self.faults.contains_key(&Fault::KueueStopped) {
            w.kueue_decides(ChargeState::Admitted { ready: false });
        }
    }

    /// Once the faults are over, the load falls and the node gets room for everything. Then all must come to rest.
    fn settle(&mut self) {
        while !self.faults.is_empty() {
            self.pass(1);
        }
        for name in PODS {
            self.take(Step::Calm(name));
        }
        // The follower would go on trying a size that the heap does not fit.
        if self.world.vpa.is_some() {
            self.take(Step::Recommend(Size { cpu: 250, memory: 250 }));
        }
        self.world.node.allocatable = resources("cpu=64/ memory=64Gi/").requests.amounts();
        let mut quiet = 0;
        for _ in 0..SECONDS_TO_SETTLE {
            self.world.pods.values_mut().for_each(unblock_kubelet);
            let before = self.writes();
            self.pass(TICKS_A_SECOND);
            quiet = if self.writes() == before { quiet + 1 } else { 0 };
            if quiet >= SECONDS_OF_QUIET && self.checks.at_rest(&self.world).is_ok() {
                return self.world.pods.values().for_each(SimPod::is_consistent);
            }
        }
        panic!("{}", self.checks.at_rest(&self.world).err().unwrap_or("the writes never end".into()));
    }

    fn writes(&self) -> u32 {
        self.world.pods.values().map(|pod| pod.api_writes + pod.cgroup_writes).sum()
    }
}

fn sizes_of(name: &str, Size { cpu, memory }: Size) -> String {
    let ratio = if name == IDLE { 1 } else { 2 };
    format!("cpu={cpu}m/{}m memory={memory}Mi/{}Mi", cpu * ratio, memory * ratio)
}

fn start_program(pod: &mut SimPod, load: Load) {
    pod.reread = load.rereads.then_some(Bytes::mib(load.cache));
    let cgroup = pod.cache(load.cache).cgroup("app");
    cgroup.cpu_demand = MilliCpu(20);
    cgroup.writeback = Bytes::mib(40);
    cgroup.stall = Some(Duration::ZERO);
    cgroup.stall_under_fence = if load.stalls { 50 } else { 0 };
}

/// The heap stays within the limit in force, so that it needs no rescue to live, and any kill is a resize's doing.
fn press(pod: &mut SimPod, usual: Heap) {
    let limit = pod.app().max.min(pod.whole().max).finite().unwrap();
    let level = limit.scaled(91, 100).0 >> 20;
    let is_a_rise = matches!(usual, Heap::Steady(_)) || level >= USUAL_PEAK;
    // A fence would put the rise off until the limit is lower.
    if is_a_rise && pod.app().fenced_since().is_none() {
        pod.heap(Heap::Steady(level));
    }
}

/// A shrink in the spec that the agent has given up on is left to the kubelet, which gets past no page cache.
fn unblock_kubelet(pod: &mut SimPod) {
    if matches!(pod.reason(), Some(MemoryInUse | TimedOut)) && pod.actuated != pod.api.spec() {
        pod.cache(0).reread = None;
    }
}

fn followers_owner() -> Owner {
    Owner { kind: "StatefulSet".into(), name: FOLLOWER.into() }
}

fn vpa(size: Size) -> Vpa {
    let target = resources(&sizes_of(FOLLOWER, size)).requests;
    Vpa {
        name: FOLLOWER.into(),
        created: Time::default(),
        target: followers_owner(),
        mode: VpaMode::Off,
        policies: BTreeMap::new(),
        recommendations: [("app".into(), Recommendation { target, lower: target, upper: target })].into(),
    }
}
