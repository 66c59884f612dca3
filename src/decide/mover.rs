//! Moves the limits in the kernel towards a goal, one batch of writes at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Goal;
use super::history::Cache;
use super::readiness::{Evidence, Shortage};
use super::retry::Retry;
use super::shrink::{Descent, Method};
use super::turn::{Context, Turn};
use crate::model::{Abilities, Action, Bytes, Limit, Observation, Scope, Term, Time, Write, WriteError};

/// The mean time between samples while a shrink waits.
pub const FAST_SAMPLE: Duration = Duration::from_millis(200);
/// Between samples while a fence stands.
const FENCE_SAMPLE: Duration = Duration::from_millis(50);
/// After a fence was lifted for the program's sake.
const REST: Duration = Duration::from_secs(5);
/// Failed batches in a row before the mover gives up.
const ATTEMPTS: u32 = 3;
/// Failed calls to systemd before users hear of it. They span about 4 s, which a restart of the bus fits in.
const SYSTEMD_ATTEMPTS: u32 = 5;
/// Writes of one value before the mover takes it that someone else wants another.
const REPAIRS: usize = 3;
/// The same, while the kubelet may still replay old sizes.
const REPAIRS_BESIDE_KUBELET: usize = 8;
/// Where a tripwire cannot be set, sampling serves until the next try.
const TRIPWIRE_PAUSE: Duration = Duration::from_mins(1);
/// A repair is forgotten after this long.
const REPAIR_MEMORY: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Writes that take no time are under way.
    Writing,
    Observing,
    InUse(Shortage),
    /// A shrink is ready, and waits for the caller's leave.
    Withheld,
    Shrinking,
    /// The kernel's files hold the goal.
    Reached,
    /// Someone else keeps changing this cgroup.
    Contested(Scope),
    Broken(String),
}

#[derive(Debug, Default)]
pub struct Mover {
    pub abilities: Abilities,
    descent: Option<Descent>,
    rest_until: Time,
    batch: Vec<(Scope, Write)>,
    /// The final values written lately.
    written: Vec<(Time, Scope, Write)>,
    /// The kubelet has agreed, so any other value is a third writer's.
    settled: bool,
    kernel: Retry,
    systemd: Retry,
    tripwires: Retry,
    /// Where a tripwire was last wanted.
    tripwired: Vec<Scope>,
}

impl Mover {
    /// Starts afresh, for a new resize or a new run of a container.
    pub fn reset(&mut self) {
        (self.written, self.settled, self.kernel) = (Vec::new(), false, Retry::default());
    }

    /// The kubelet has agreed: from here on, each value written again is a repair.
    pub fn count_repairs(&mut self) {
        if !std::mem::replace(&mut self.settled, true) {
            self.written.clear();
        }
    }

    /// Forgets a batch that a dry run only logged.
    pub fn rehearsed(&mut self, now: Time) {
        *self = Self::default();
        self.tripwires.pause(REPAIR_MEMORY, now);
    }

    pub fn has_descended(&self) -> bool {
        self.descent.is_some()
    }

    pub fn effect_on_cache(&self) -> Cache {
        if self.has_descended() { Cache::BeingReclaimed } else { Cache::Undisturbed }
    }

    /// Why systemd could not be told.
    pub fn systemd_trouble(&self) -> Option<&str> {
        self.systemd.cause.as_deref().filter(|_| self.systemd.failures >= SYSTEMD_ATTEMPTS)
    }

    pub fn finished(&mut self, result: Result<(), WriteError>, now: Time) {
        let batch = std::mem::take(&mut self.batch);
        let is_tripwire = batch.iter().any(|(_, write)| matches!(write, Write::Tripwire(_)));
        let is_step = batch.iter().any(|(_, write)| matches!(write, Write::Fence(_)));
        match result {
            Ok(()) if is_tripwire => {}
            // Its fence would not have lapsed by itself. The next turn undoes the rest, and begins afresh.
            Err(WriteError::Systemd(cause)) if is_step => {
                self.descent = None;
                self.kernel.failed(cause, now);
            }
            Err(_) if is_tripwire => self.tripwires.pause(TRIPWIRE_PAUSE, now),
            Ok(()) if batch.iter().any(|(_, write)| *write == Write::TellSystemd) => self.systemd = Retry::default(),
            Ok(()) => {
                if batch.iter().any(|(_, write)| *write != Write::Undo) {
                    self.kernel = Retry::default();
                }
                self.written.retain(|(at, ..)| now.since(*at) < REPAIR_MEMORY);
                self.written.extend(batch.into_iter().filter(|(_, write)| is_final(*write)).map(|(s, w)| (now, s, w)));
            }
            Err(WriteError::Overtaken) => self.kernel.pause(FENCE_SAMPLE, now),
            Err(WriteError::Systemd(cause)) => self.systemd.failed(cause, now),
            Err(WriteError::Failed(cause)) => self.kernel.failed(cause, now),
        }
    }

    /// With no goal: undoes what is temporary and tells systemd the rest. True once nothing is left.
    pub fn tidy(&mut self, seen: &Observation, now: Time, turn: &mut Turn) -> bool {
        self.descent = None;
        !self.undo(seen, now, turn) && !self.tell_systemd(seen, now, turn)
    }

    /// Sets and lifts tripwires, in a turn that has nothing more urgent to write.
    pub fn set_tripwires(&mut self, wanted: &BTreeMap<Scope, Bytes>, seen: &Observation, now: Time, turn: &mut Turn) {
        if turn.writes() || self.descent.is_some() || !self.kernel.is_due(now, turn) {
            return;
        }
        self.tripwired = wanted.keys().cloned().collect();
        let mut batch = Vec::new();
        for (scope, reading) in seen {
            match (reading.traces.tripwire, wanted.get(scope)) {
                (Some(_), None) => batch.push((scope.clone(), Write::Undo)),
                (standing, Some(&level))
                    if standing != Some(level) && self.abilities.sets_temporary && self.tripwires.is_due(now, turn) =>
                {
                    batch.push((scope.clone(), Write::Tripwire(level)));
                }
                _ => {}
            }
        }
        self.write(batch, turn);
    }

    /// Reclaims these amounts, in a turn that has nothing more urgent to write.
    pub fn reclaim(&mut self, amounts: BTreeMap<Scope, Bytes>, now: Time, turn: &mut Turn) {
        if !turn.writes() && self.descent.is_none() && self.kernel.is_due(now, turn) {
            self.write(amounts.into_iter().map(|(scope, amount)| (scope, Write::Reclaim(amount))).collect(), turn);
        }
    }

    /// The cgroups cannot be read, so neither a fence nor a tripwire can be watched.
    pub fn lose_sight(&mut self, turn: &mut Turn) {
        if !self.retreat(turn) {
            let batch = std::mem::take(&mut self.tripwired).into_iter().map(|scope| (scope, Write::Undo)).collect();
            self.write(batch, turn);
        }
    }

    /// For limits that are in a spec. A shrink begins only on a fresh view of it.
    pub fn follow_spec(&mut self, goal: &Goal, cx: &Context, turn: &mut Turn) -> Progress {
        let progress =
            self.advance(goal, cx.evidence(cx.config.shrink.observe), cx.fresh || self.has_descended(), turn);
        if progress == Progress::Withheld {
            cx.refresh(turn);
        }
        progress
    }

    pub fn advance(&mut self, goal: &Goal, evidence: Evidence, may_shrink: bool, turn: &mut Turn) -> Progress {
        let Evidence { seen, now, .. } = evidence;
        self.descent.take_if(|descent| !descent.serves(goal, seen) || descent.has_lapsed(now));
        if let Some(descent) = &mut self.descent {
            descent.watch(goal.term, seen, now);
        }
        if let Some(cause) = self.kernel.cause.clone().filter(|_| self.kernel.failures >= ATTEMPTS) {
            self.tidy(seen, now, turn);
            return Progress::Broken(cause);
        }
        if self.descent.is_none() && self.undo(seen, now, turn) {
            return Progress::Writing;
        }
        let quick = goal.quick_writes(seen);
        if !quick.is_empty() {
            return self.attempt(quick, Progress::Writing, now, turn);
        }
        self.shrink(goal, evidence, may_shrink, turn)
    }

    fn shrink(&mut self, goal: &Goal, evidence: Evidence, may_shrink: bool, turn: &mut Turn) -> Progress {
        let Evidence { seen, now, .. } = evidence;
        let mut over = goal.to_shrink(seen);
        over.retain(|scope, _| !self.descent.as_ref().is_some_and(|descent| descent.is_waiting_for_spec(scope)));
        let begun = self.descent.iter().flat_map(Descent::targets);
        // The Pod comes last: a container's name says more.
        let watched = over.iter().rev().map(|(scope, target)| (scope, *target)).chain(begun);
        let shortage = { watched }.find_map(|(scope, target)| evidence.shortage(scope, target));
        let hold_up = match shortage {
            Some(shortage) => Some(Progress::InUse(shortage)),
            None if self.descent.is_some() => (!may_shrink && !over.is_empty()).then_some(Progress::Withheld),
            None if over.is_empty() => Some(Progress::Reached),
            None if !over.iter().all(|(scope, target)| evidence.is_observed(scope, *target)) => {
                Some(Progress::Observing)
            }
            None if !may_shrink => Some(Progress::Withheld),
            None => (now < self.rest_until).then_some(Progress::Shrinking),
        };
        if let Some(progress) = hold_up {
            if !self.retreat(turn) {
                self.tell_systemd(seen, now, turn);
            }
            if progress != Progress::Reached {
                turn.wake_by(now.next_sample(FAST_SAMPLE));
            }
            return progress;
        }
        turn.wake_by(now + FENCE_SAMPLE);
        if self.descent.is_none() && self.tell_systemd(seen, now, turn) && turn.writes() {
            return Progress::Shrinking;
        }
        let method = if self.abilities.sets_temporary { Method::Fenced } else { Method::ReclaimOnly };
        let descent = self.descent.get_or_insert_with(|| Descent::new(goal.term, method, now));
        let (throttles, overdue) = (descent.throttles(now), descent.has_stood_too_long(now));
        if overdue && !throttles && over.is_empty() && goal.term == Term::Lasting {
            self.tidy(seen, now, turn);
            Progress::Reached
        } else if overdue || throttles {
            self.retreat(turn);
            self.rest_until = now + REST;
            Progress::Shrinking
        } else if over.is_empty() {
            let mend = descent.mend(seen);
            // A call that hangs would leave the fence unwatched, so after one failure systemd waits until it is lifted.
            if mend.is_empty() && self.systemd.failures == 0 {
                self.tell_systemd(seen, now, turn);
            }
            self.attempt(mend, Progress::Reached, now, turn)
        } else {
            let step = descent.step(&over, evidence);
            self.attempt(step, Progress::Shrinking, now, turn)
        }
    }

    /// Writes `batch`, unless it repeats a value that has been overwritten too often, or a failure is backing off.
    fn attempt(&mut self, batch: Vec<(Scope, Write)>, progress: Progress, now: Time, turn: &mut Turn) -> Progress {
        let allowed = if self.settled { REPAIRS } else { REPAIRS_BESIDE_KUBELET };
        let repeats = |(scope, write): &(Scope, Write)| {
            self.written.iter().filter(|(at, s, w)| s == scope && w == write && now.since(*at) < REPAIR_MEMORY).count()
        };
        if let Some((scope, _)) = batch.iter().find(|entry| repeats(entry) >= allowed) {
            return Progress::Contested(scope.clone());
        }
        if self.kernel.is_due(now, turn) {
            self.write(batch, turn);
        }
        progress
    }

    fn retreat(&mut self, turn: &mut Turn) -> bool {
        let Some(descent) = self.descent.take() else { return false };
        self.written.clear();
        self.write(descent.retreat(), turn);
        true
    }

    /// Whether anything temporary is left.
    fn undo(&mut self, seen: &Observation, now: Time, turn: &mut Turn) -> bool {
        let temporary = seen.iter().filter(|(_, reading)| reading.traces.temporary);
        let batch: Vec<_> = temporary.map(|(scope, _)| (scope.clone(), Write::Undo)).collect();
        let any = !batch.is_empty();
        if any && self.kernel.is_due(now, turn) {
            self.write(batch, turn);
        }
        any
    }

    /// Whether systemd has anything left to hear. While it is out of reach the kubelet tells it, and nothing waits.
    fn tell_systemd(&mut self, seen: &Observation, now: Time, turn: &mut Turn) -> bool {
        let untold = seen.iter().filter(|(_, reading)| reading.traces.untold && self.abilities.writes_ahead);
        let batch: Vec<_> = untold.map(|(scope, _)| (scope.clone(), Write::TellSystemd)).collect();
        let any = !batch.is_empty();
        if !any {
            self.systemd = Retry::default();
        } else if self.systemd.is_due(now, turn) {
            self.write(batch, turn);
        }
        any
    }

    fn write(&mut self, batch: Vec<(Scope, Write)>, turn: &mut Turn) {
        if !batch.is_empty() {
            self.batch.clone_from(&batch);
            turn.actions.push(Action::Write(batch));
        }
    }
}

/// A write that should be needed only once.
fn is_final(write: Write) -> bool {
    matches!(write, Write::Cpu(_) | Write::RaiseMemory(Limit::At(_)) | Write::LowerMemory { .. })
}
