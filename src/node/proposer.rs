//! What a source of automatic resizes is given, and what it answers.

use std::fmt::Debug;

use std::time::Duration;

use super::intent::boosts::Boosts;
use super::intent::templates::Templates;
use super::room::ledger::Ledger;
use super::step::Input;
use crate::model::{Config, Event, Sizes, Source, Time, Verdict};

/// A proposer whose request has failed makes no other for this long.
pub const FAILURE_PAUSE: Duration = Duration::from_secs(30);

/// A source of automatic resizes for one Pod. It says which size it wants; validation, room, the safe shrink and
/// reporting are the same for all, by its row in `step/rules.rs`.
pub trait Proposer: Debug {
    fn source(&self) -> Source;

    /// What to name in the warning when the proposed sizes are not valid for the Pod.
    fn setting(&self) -> &'static str;

    /// Called in each step of a Pod that lets the agent act by itself or is away from its baseline. The proposer's
    /// request is withdrawn once it proposes no target any more.
    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal;

    /// Whether `proposed` is to replace the proposer's request for `requested`, which is under way.
    fn supersedes(&self, _input: &Input, _proposed: &Sizes, _requested: &Sizes) -> bool {
        false
    }

    /// The Pod's spec has changed, by whoever's doing. Returns how long the proposer is to begin no request.
    fn resized(&mut self, _config: &Config) -> Option<Duration> {
        None
    }

    /// Its request for `target` has failed. Returns how long the proposer is to begin no request.
    fn failed(&mut self, _input: &Input, _target: &Sizes) -> Option<Duration> {
        Some(FAILURE_PAUSE)
    }
}

/// What a proposer knows beyond the step's `Input`.
#[derive(Clone, Copy)]

pub struct ProposerContext<'a> {
    /// The sizes that the user chose.
    pub baseline: &'a Sizes,
    pub templates: &'a Templates,
    pub boosts: &'a Boosts,
    pub ledger: &'a Ledger,
    /// Those of a rescue, and how far dry runs have shown that one can go.
    pub ceilings: &'a Sizes,
    pub reach: Option<&'a Sizes>,
    /// The requests that the node's forecast has just assigned to the Pod's containers.
    pub shares: &'a Sizes,
    /// The source and the target of the Pod's request, if it has one.
    pub request: Option<(Source, &'a Sizes)>,
    /// Who changed the spec last.
    pub last_change: Option<Source>,
    /// The same, while that change is not complete.
    pub unfinished_change: Option<Source>,
    /// The Pod is not running, or is left to the kubelet. Only a proposer that serves starts is asked then.
    pub obstacle: Option<&'a Verdict>,
    /// The kubelet has applied the spec, or has admitted it and no limit is in motion.
    pub is_settled: bool,

    /// A memory shrink is under way, and the actuator watches the heap.
    pub is_shrinking: bool,
    /// How long the Pod has been watched without needing a rescue.
    pub quiet_for: Duration,
    /// The proposer may begin no request now.
    pub is_paused: bool,
}

/// A proposer's answer in one step. The default asks for nothing.
#[derive(Debug, Default)]
pub struct Proposal {
    /// The sizes of the whole Pod.
    pub target: Option<Sizes>,
    /// The events that hold now. Each is recorded once.
    pub warnings: Vec<Event>,
    /// When to ask the proposer again, at the latest.
    pub wake: Option<Time>,
    /// The Pod is running out of memory or CPU, which ends its quiet time.
    pub under_pressure: bool,
    /// The proposer has a size in view, and is to be asked again at each sweep.
    pub has_plans: bool,
    /// No boost is to begin yet.
    pub holds_boost: bool,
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
