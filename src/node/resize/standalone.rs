//! A resize of one cgroup outside any cluster. Like a request, it shrinks first and changes all or nothing.

use std::time::Duration;

use crate::model::{
    Limit, Quantities, Reading, Reason, Scope, ShrinkConfig, Snapshot, Term, Time, Verdict, WriteError,
};
use crate::node::actuator::goal::Goal;
use crate::node::actuator::{Actuator, Progress};
use crate::node::status::messages;
use crate::node::step::Plan;
use crate::node::usage::fit::Evidence;
use crate::node::usage::history::Histories;
use crate::node::usage::margin::safe_limit;

/// Where the resize of a single cgroup stands.
#[derive(Debug, PartialEq, Eq)]
pub enum StandaloneState {
    Working(Reason),
    Done,
    Failed(Verdict),
}

/// The decisions of `resize-agent apply`.
#[derive(Debug)]
pub struct Standalone {
    scope: Scope,
    limits: Quantities,
    config: ShrinkConfig,
    began: Time,
    histories: Histories,
    actuator: Actuator,
    /// `Temporary` until a shrink has held. There is no spec to wait for.
    term: Term,
    held_since: Option<Time>,
}

impl Standalone {
    pub fn new(scope: Scope, limits: Quantities, observe: Duration, timeout: Duration, now: Time) -> Self {
        Self {
            scope,
            limits,
            config: ShrinkConfig { observe, timeout, ..ShrinkConfig::default() },
            began: now,
            histories: Histories::default(),
            actuator: Actuator::default(),
            term: Term::Temporary,
            held_since: None,
        }
    }

    /// What a lower memory limit would lead to, as far as one reading tells. `None` for any other change.
    pub fn forecast(limits: Quantities, reading: &Reading) -> Option<String> {
        let target = limits.memory.filter(|target| Limit::At(*target) < reading.memory_max)?;
        let unreclaimable = reading.usage.unreclaimable.approx();
        let need = safe_limit(unreclaimable);
        let outlook = if need > target {
            format!("which needs {need}, so the shrink would wait for memory to be freed")
        } else {
            "which fits, so the limit would be lowered step by step if the peak fits too".into()
        };
        Some(format!("{unreclaimable} of its memory cannot be reclaimed now, {outlook}."))
    }

    pub fn written(&mut self, result: Result<(), WriteError>, now: Time) {
        self.actuator.finished(result, now);
    }

    pub fn step(&mut self, snapshot: &Snapshot, now: Time, out: &mut Plan) -> StandaloneState {
        let ShrinkConfig { observe, timeout, hold, .. } = self.config;
        let name = self.scope.to_string();
        let cgroups = &snapshot.cgroups;
        let reading = cgroups.get(&self.scope).copied().unwrap_or_default();

        self.histories.record_standalone(name, reading.usage, self.actuator.effect_on_cache(), observe, now);
        self.actuator.set_abilities(snapshot.abilities);

        let is_too_high = Limit::from(self.limits.memory) < reading.memory_max;
        let shrinks = is_too_high || self.actuator.is_shrinking();
        if !shrinks || self.held_since.is_some_and(|since| now >= since + hold) {
            self.term = Term::Lasting;
        }
        // CPU waits for the memory shrink, which may yet fail.
        let limits = if is_too_high { Quantities { cpu: None, ..self.limits } } else { self.limits };
        let goal = Goal::for_cgroup(self.scope.clone(), limits, self.term);
        let evidence = Evidence { cgroups, histories: &self.histories, observe, window: observe, now };
        let is_overdue = now >= self.began + timeout;
        let held_since = self.held_since.take().unwrap_or(now);
        let reason = match self.actuator.advance(&goal, evidence, true, out) {
            Progress::Contested(scope) => return StandaloneState::Failed(messages::other_writer(&scope)),
            Progress::Failed(cause) => return StandaloneState::Failed(messages::cgroup_error(&cause)),
            Progress::InUse(shortage) if is_overdue => {
                return StandaloneState::Failed(messages::memory_in_use(&shortage, timeout));
            }
            Progress::InUse(_) => Reason::WaitingForMemory,
            Progress::Observing => Reason::Observing,
            Progress::Reached
                if self.term == Term::Lasting && !out.has_writes() && self.actuator.clean_up(cgroups, now, out) =>
            {
                return StandaloneState::Done;
            }
            Progress::Reached | Progress::Writing if !shrinks => Reason::Growing,
            Progress::Reached => {
                self.held_since = Some(held_since);
                Reason::Shrinking
            }
            Progress::Writing | Progress::Withheld | Progress::Shrinking => Reason::Shrinking,
        };
        if let Some(error) = self.actuator.systemd_error() {
            StandaloneState::Failed(Reason::CgroupError.because(format!("a reload may undo the new limits: {error}")))
        } else if is_overdue && is_too_high {
            StandaloneState::Failed(messages::timed_out(timeout, reason.into()))
        } else {
            StandaloneState::Working(reason)
        }
    }
}
