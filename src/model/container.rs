//! One of a Pod's containers.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Bytes, Field, Launch, Limit, MilliCpu, Quantities, Resources, Sizes, Time, Unit};

const UNPROBED_START: Duration = Duration::from_secs(30);
const LONGEST_FIRST_START: Duration = Duration::from_mins(5);

/// A container's spec, with what the kubelet reports on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Container {
    pub name: String,
    pub role: Role,
    /// It is empty in a Pod that has no owner.
    pub image: String,
    pub spec: Resources,
    /// Which of `requests` and `limits` the spec has, be it only for other resources.
    pub sides: Vec<&'static str>,
    /// The resources with `resizePolicy: RestartContainer`.
    pub restarts_for: Vec<&'static str>,
    /// How it is started, if that has a memory setting.
    pub launch: Option<Launch>,
    /// The values of its size that any container reads through the downward API.
    pub downward: BTreeSet<Field>,
    /// It has no readiness or startup probe, and so is ready as soon as it runs.
    pub is_unprobed: bool,
    /// It may end and not be started again.
    pub may_complete: bool,
    /// What the kubelet has applied, by its own account.
    pub reported: Option<Resources>,
    pub allocated: Option<Quantities>,
    pub running: Option<Instance>,
    /// It runs, and is not ready.
    pub is_unready: bool,
    /// It has ended, and will not start again.
    pub is_finished: bool,
    /// `None` if it has never ended.
    pub past_runs: Option<PastRuns>,
    pub last_oom_kill: Option<Time>,
    /// When a run last ended by a `SIGKILL` that the status does not call an OOM kill, though it may have been one.
    pub last_sigkill: Option<Time>,
}

impl Container {
    /// When a run last ended by a kill of either kind.
    pub fn last_kill(&self) -> Option<Time> {
        self.last_oom_kill.max(self.last_sigkill)
    }

    pub fn restarts_for<U: Unit>(&self) -> bool {
        self.restarts_for.contains(&U::NAME)
    }

    /// Whether its `resizePolicy` has the kubelet restart it, to get from its spec to `other` or back.
    pub fn restarts_between(&self, other: Resources) -> bool {
        (self.restarts_for::<MilliCpu>() && self.spec.pair::<MilliCpu>() != other.pair())
            || (self.restarts_for::<Bytes>() && self.spec.pair::<Bytes>() != other.pair())
    }

    /// A container that has not started will start with its spec.
    pub fn applied(&self) -> Resources {
        self.reported.unwrap_or(self.spec)
    }

    /// The memory limit in `target`, if the agent must take the container down to it.
    pub fn lowered_limit(&self, target: &Sizes) -> Option<Bytes> {
        let old = Limit::from(self.spec.limits.memory).max(self.applied().limits.memory.into());
        let new = target.of(&self.name).limits.memory?;
        // The Pod's own limit is also that of the containers that are not restarted for it.
        let starts_anew = self.restarts_for::<Bytes>() && !self.is_pod_level();
        (Limit::At(new) < old && !starts_anew).then_some(new)
    }

    /// When its start is over at the earliest. Without a probe, its readiness says nothing about that.
    pub fn started_by(&self) -> Time {
        let run = self.running.as_ref().filter(|_| self.is_unprobed);
        run.map(|run| run.started + UNPROBED_START).unwrap_or_default()
    }

    pub fn is_starting(&self, now: Time) -> bool {
        self.is_unready || now < self.started_by()
    }

    /// Whether it has yet to get ready, as far as its status tells, and has not been trying for long.
    pub fn is_in_first_start(&self, now: Time) -> bool {
        let is_on_its_way = |run: &Instance| self.is_unready && now.since(run.started) < LONGEST_FIRST_START;
        self.past_runs.is_none() && !self.is_finished && self.running.as_ref().is_none_or(is_on_its_way)
    }

    /// The kubelet's garbage collector may remove the last run just as the next one starts. The status then keeps only
    /// the count, and a crash loop would look like a single restart.
    pub fn recall_last_run(&mut self, earlier: &Self) {
        if let Some((past, known)) = self.past_runs.as_mut().zip(earlier.past_runs)
            && past.last_lasted.is_none()
            && past.count == known.count
        {
            *past = known;
        }
    }

    pub fn is_finished_init(&self) -> bool {
        self.role == Role::Init && self.is_finished
    }
}

/// When a container runs: before the main ones, beside them, or as one of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    Init,
    Sidecar,
    #[default]
    Main,
}

/// One run of a container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// Without the runtime's `containerd://`.
    pub id: String,
    pub started: Time,
}

impl Instance {
    /// As much of a container's ID as runtimes show.
    pub fn short_id(id: &str) -> &str {
        id.get(..12).unwrap_or(id)
    }
}

/// The runs of one container that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PastRuns {
    pub count: u32,
    pub last_ended_at: Time,
    /// `None` if the kubelet no longer tells.
    pub last_lasted: Option<Duration>,
    /// Likewise.
    pub last_exit_code: Option<i32>,
}

impl PastRuns {
    /// Whether the container has ended more than once, and its last run was shorter than this.
    pub fn keep_ending_within(self, span: Duration) -> bool {
        self.count >= 2 && self.last_lasted.is_some_and(|lasted| lasted < span)
    }
}
