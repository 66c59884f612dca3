//! A resize of one cgroup outside any cluster. Like a request, it shrinks first and changes all or nothing.

use std::time::Duration;

use super::history::{Histories, History};
use super::interval::Sample;
use super::mover::{Mover, Progress};
use super::readiness::Evidence;
use super::{Goal, Turn, wording};
use crate::model::{
    Limit, Observation, Quantities, Reason, Scope, ShrinkConfig, Sight, Term, Time, Verdict, WriteError,
};

#[derive(Debug, PartialEq, Eq)]
pub enum SoloState {
    Working(Reason),
    Done,
    Failed(Verdict),
}

#[derive(Debug)]
pub struct Solo {
    scope: Scope,
    limits: Quantities,
    rules: ShrinkConfig,
    began: Time,
    histories: Histories,
    mover: Mover,
    term: Term,
    holding_since: Option<Time>,
}

impl Solo {
    pub fn new(scope: Scope, limits: Quantities, observe: Duration, timeout: Duration, now: Time) -> Self {
        let rules = ShrinkConfig { observe, timeout, ..ShrinkConfig::default() };
        let (histories, mover) = (Histories::new(), Mover::default());
        Self { scope, limits, rules, began: now, histories, mover, term: Term::Temporary, holding_since: None }
    }

    pub fn written(&mut self, result: Result<(), WriteError>, now: Time) {
        self.mover.finished(result, now);
    }

    pub fn step(&mut self, seen: &Observation, now: Time) -> (SoloState, Turn) {
        self.step_in_full(seen, &Sight::default(), now)
    }

    pub(crate) fn step_in_full(&mut self, seen: &Observation, sight: &Sight, now: Time) -> (SoloState, Turn) {
        let ShrinkConfig { observe, timeout, hold, .. } = self.rules;
        let reading = seen.get(&self.scope).copied().unwrap_or_default();
        let sample = Sample { usage: reading.usage, record: sight.records.get(&self.scope.to_string()).copied() };
        let history = self.histories.entry(self.scope.to_string()).or_insert_with(|| History::new(sample, now));
        history.record(sample, self.mover.effect_on_cache(), observe, now);
        self.mover.abilities = sight.abilities;

        let is_over = Limit::from(self.limits.memory) < reading.memory_max;
        let shrinks = self.mover.has_descended() || is_over;
        if !shrinks || self.holding_since.is_some_and(|since| now >= since + hold) {
            self.term = Term::Lasting;
        }
        let limits = if is_over { Quantities { cpu: None, ..self.limits } } else { self.limits };
        let goal = Goal::for_cgroup(self.scope.clone(), limits, self.term);
        let evidence = Evidence { seen, histories: &self.histories, observe, window: observe, now };
        let (mut turn, overdue) = (Turn::default(), now >= self.began + timeout);
        let holding_since = self.holding_since.take().unwrap_or(now);
        let reason = match self.mover.advance(&goal, evidence, true, &mut turn) {
            Progress::Contested(scope) => return (SoloState::Failed(wording::contested(&scope)), turn),
            Progress::Broken(cause) => return (SoloState::Failed(wording::broken(&cause)), turn),
            Progress::InUse(shortage) if overdue => {
                return (SoloState::Failed(wording::in_use(&shortage, timeout)), turn);
            }
            Progress::InUse(_) => Reason::WaitingForMemory,
            Progress::Observing => Reason::Observing,
            Progress::Reached
                if self.term == Term::Lasting && !turn.writes() && self.mover.tidy(seen, now, &mut turn) =>
            {
                return (SoloState::Done, turn);
            }
            Progress::Reached | Progress::Writing if !shrinks => Reason::Growing,
            Progress::Reached => {
                self.holding_since = Some(holding_since);
                Reason::Shrinking
            }
            Progress::Writing | Progress::Withheld | Progress::Shrinking => Reason::Shrinking,
        };
        let state = match self.mover.systemd_trouble() {
            Some(trouble) => {
                SoloState::Failed(Reason::CgroupError.because(format!("a reload may undo the new limits: {trouble}")))
            }
            None if overdue && is_over => {
                SoloState::Failed(wording::timed_out(timeout, reason.into()))
            }
            None => SoloState::Working(reason),
        };
        (state, turn)
    }
}
