//! What a source of automatic resizes is given, and what it answers.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use super::sizing_terms::{Sizing, WayBack};
use super::templates::Templates;
use crate::decide::capacity::free_memory::Stake;
use crate::decide::capacity::ledger::Ledger;
use crate::decide::rescue::arming::Arming;
use crate::decide::step::Input;
use crate::decide::step::boosts::Boosts;
use crate::model::{Bytes, Config, Container, Event, Scope, Sizes, Source, Time, Verdict};

/// A policy whose request has failed makes no other for this long.
pub const FAILURE_PAUSE: Duration = Duration::from_secs(30);

/// A source of automatic resizes for one Pod. It says which size it wants; validation, room, the safe shrink and
/// reporting are the same for all, by its row in `step/rules.rs`.
///
/// The supertraits are those that the public `Engine` has, which holds the policies.
pub trait Policy: Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    fn source(&self) -> Source;

    /// What to name in the warning when the proposed sizes are not valid for the Pod.
    fn setting(&self) -> &'static str;

    /// Called in each step of a Pod that lets the agent act by itself or is away from its baseline. The policy's
    /// request is withdrawn once it proposes no target any more.
    fn propose(&mut self, input: &Input, context: &PolicyContext) -> Proposal;

    /// Whether `proposed` is to replace the policy's request for `requested`, which is under way.
    fn supersedes(&self, _input: &Input, _proposed: &Sizes, _requested: &Sizes) -> bool {
        false
    }

    /// The Pod's spec has changed, by whoever's doing. Returns how long the policy is to begin no request.
    fn resized(&mut self, _config: &Config) -> Option<Duration> {
        None
    }

    /// Its request for `target` has failed. Returns how long the policy is to begin no request.
    fn failed(&mut self, _input: &Input, _target: &Sizes) -> Option<Duration> {
        Some(FAILURE_PAUSE)
    }
}

/// What a policy knows beyond the step's `Input`.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct PolicyContext<'a> {
    /// The sizes that the user chose.
    pub baseline: &'a Sizes,
    pub templates: &'a Templates,
    pub boosts: &'a Boosts,
    pub ledger: &'a Ledger,
    pub arming: &'a Arming,
    /// The source and the target of the Pod's request, if it has one.
    pub request: Option<(Source, &'a Sizes)>,
    /// Who changed the spec last.
    pub last_change: Option<Source>,
    /// The same, while that change is not complete.
    pub unfinished_change: Option<Source>,
    /// The Pod is not running, or is left to the kubelet. Only a policy that serves starts is asked then.
    pub obstacle: Option<&'a Verdict>,
    /// The kubelet has applied the spec, or has admitted it and no limit is in motion.
    pub is_settled: bool,
    /// The kubelet is slow to apply a rescue.
    pub is_kubelet_late: bool,
    /// A memory shrink is under way, and the actuator watches the heap.
    pub is_shrinking: bool,
    /// How long the Pod has been watched without needing a rescue.
    pub quiet_for: Duration,
    /// The policy may begin no request now.
    pub is_paused: bool,
}

impl PolicyContext<'_> {
    /// `None` unless the container is right-sized.
    pub fn sizing<'a>(&self, input: &Input<'a>, container: &'a Container) -> Option<Sizing<'a>> {
        Sizing::to_apply(input, container, self.baseline, WayBack::new(self.arming, self.ledger))
    }
}

/// A policy's answer in one step. The default asks for nothing.
#[derive(Debug, Default)]
pub struct Proposal {
    /// The sizes of the whole Pod.
    pub target: Option<Sizes>,
    /// The events that hold now. Each is recorded once.
    pub warnings: Vec<Event>,
    /// When to ask the policy again, at the latest.
    pub wake: Option<Time>,
    /// The Pod is running out of memory or CPU, which ends its quiet time.
    pub under_pressure: bool,
    /// The policy has a size in view, and is to be asked again at each sweep.
    pub has_plans: bool,
    /// No boost is to begin yet.
    pub holds_boost: bool,
    /// The levels of `memory.high` at which to slow a container and wake the agent.
    pub tripwires: BTreeMap<Scope, Bytes>,
    /// What to reclaim, to learn whether the slab that fills a container can be freed.
    pub slab_trials: BTreeMap<Scope, Bytes>,
    /// The memory limits that containers cannot wait for, by name. They may become emergency limits.
    pub needed_limits: BTreeMap<String, Bytes>,
    /// The containers that get less than they need, because the node is short of memory.
    pub unserved: Vec<String>,
    /// The Pod's part in the node's free memory.
    pub stake: Option<Stake>,
}

impl Proposal {
    pub fn of(target: Option<Sizes>) -> Self {
        Self { target, ..Self::default() }
    }

    pub fn warning(event: Event) -> Self {
        Self { warnings: vec![event], ..Self::default() }
    }

    pub fn wake_by(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }
}
