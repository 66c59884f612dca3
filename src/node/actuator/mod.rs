//! Moves the limits in the kernel towards a goal, one batch of writes at a time.

pub mod fence;
pub mod goal;
mod shrink;
mod writer;

use std::collections::BTreeMap;
use std::time::Duration;

use self::fence::Method;
use self::goal::{Batch, Goal};
use self::shrink::Shrink;
use self::writer::{Aftermath, Writer};
use super::step::rules::Window;
use super::step::{Input, Plan};
use super::usage::fit::{Evidence, Shortage};
use super::usage::memory::Cache;
use crate::model::{Abilities, Bytes, Limit, Reading, Readings, Scope, Term, Time, Write, WriteError};

/// The mean time between samples while a shrink waits.
const WAITING_SAMPLE: Duration = Duration::from_millis(200);
/// The time between samples while a fence stands.
const FENCE_SAMPLE: Duration = Duration::from_millis(50);
/// The pause after a fence was lifted for the program's sake.
const REST: Duration = Duration::from_secs(5);

/// How far the cgroups are from a goal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Writes that take no time are under way.
    Writing,
    /// A container has not been watched for long enough to know its peak.
    Observing,
    /// A container's peak does not fit its target.
    InUse(Shortage),
    /// A shrink is safe, and the caller has not allowed it yet.
    Withheld,
    Shrinking,
    /// The limits are in the kernel or, for a request, the fences are at their last level.
    Reached,
    /// Someone else keeps changing this cgroup.
    Contested(Scope),
    /// Writes keep failing, for this cause.
    Failed(String),
}

/// Decides every CPU and memory write for one Pod. In each step the Pod's request or its spec change gives it a goal.
#[derive(Debug, Default)]
pub struct Actuator {
    abilities: Abilities,
    writer: Writer,
    /// It belongs to no resize: it lasts for as long as the goals keep its targets. See `Shrink::carry_over`.
    shrink: Option<Shrink>,
    rest_until: Time,
    /// The Pod must not go unwatched now, as it does while systemd answers.
    avoids_systemd: bool,
    /// Where a tripwire was last wanted.
    tripwires: Vec<Scope>,
}

impl Actuator {
    pub fn set_abilities(&mut self, abilities: Abilities) {
        self.abilities = abilities;
    }

    pub fn avoid_systemd(&mut self, avoids: bool) {
        self.avoids_systemd = avoids;
    }

    /// A new resize, or a new run of a container, does not answer for earlier failures and overwritten values.
    pub fn forget_failures(&mut self) {
        self.writer.start_afresh();
    }

    /// From here on, a value that has to be written again was changed by a third party.
    pub fn kubelet_is_done(&mut self) {
        self.writer.kubelet_is_done();
    }

    /// Forgets a batch that `--dry-run` only logged.
    pub fn only_logged(&mut self, now: Time) {
        *self = Self::default();
        self.writer.pause_tripwires_after_dry_run(now);
    }

    /// Whether a memory shrink has begun to write.
    pub fn is_shrinking(&self) -> bool {
        self.shrink.is_some()
    }

    /// The limits that the shrink under way leads to.
    pub fn shrink_targets(&self) -> impl Iterator<Item = (&Scope, Bytes)> {
        self.shrink.iter().flat_map(Shrink::targets)
    }

    pub fn effect_on_cache(&self) -> Cache {
        if self.is_shrinking() { Cache::BeingReclaimed } else { Cache::Undisturbed }
    }

    /// Why systemd could not be told of the new limits.
    pub fn systemd_error(&self) -> Option<&String> {
        self.writer.lasting_systemd_error()
    }

    pub fn finished(&mut self, result: Result<(), WriteError>, now: Time) {
        if self.writer.finished(result, now) == Aftermath::FenceRefused {
            // The next step undoes the rest, and begins afresh.
            self.shrink = None;
        }
    }

    /// With no goal: undoes what is temporary, and then tells systemd the limits. Returns true once nothing is left.
    pub fn clean_up(&mut self, cgroups: &Readings, now: Time, out: &mut Plan) -> bool {
        self.shrink = None;
        !self.undo_temporary(cgroups, now, out) && !self.tell_systemd(cgroups, now, out)
    }

    /// Raises the memory limits that are under `least`, the Pod's first. A tripwire that stands there moves to its
    /// level in `tripwires` in the same batch, so that the heap is never without one. One that the runtime has erased
    /// comes back last, because setting it anew takes longer than raising a limit.
    pub fn raise_at_once(
        &mut self,
        least: &BTreeMap<Scope, Bytes>,
        tripwires: &BTreeMap<Scope, Bytes>,
        input: &Input,
        out: &mut Plan,
    ) {
        let inherits =
            |scope: &Scope| input.pod.container(scope.name()).is_some_and(|it| input.pod.inherits_limit::<Bytes>(it));
        // A container that inherits the Pod's limit has only the Pod's tripwire, so it must be raised before that moves.
        let (heirs, others): (Vec<_>, Vec<_>) = least.iter().partition(|(scope, _)| inherits(scope));
        let (mut batch, mut erased) = (Vec::new(), Vec::new());
        for (scope, &limit) in heirs.into_iter().chain(others) {
            let Some(reading) = input.cgroups.get(scope) else { continue };
            if reading.memory_max.finite().is_some_and(|held| held < limit && !held.stands_for(limit)) {
                batch.push((scope.clone(), Write::RaiseMemory(Limit::At(limit))));
                let tripwire = tripwires.get(scope).map(|level| (scope.clone(), Write::Tripwire(*level)));
                if reading.overrides.tripwire.is_some() {
                    batch.extend(tripwire);
                } else if self.tripwires.contains(scope) {
                    erased.extend(tripwire);
                }
            }
        }
        if !erased.is_empty() && self.abilities.sets_temporary && self.writer.may_set_tripwire(input.now, out) {
            batch.extend(erased);
        }
        if !batch.is_empty() {
            self.write(batch, Progress::Writing, input.now, out);
        }
    }

    /// Only the writes that take no time, and none where a shrink has left something to undo first.
    pub fn grow(&mut self, goal: &Goal, input: &Input, out: &mut Plan) {
        if !input.cgroups.values().any(|reading| reading.overrides.temporary) {
            self.write(goal.immediate_writes(input.cgroups), Progress::Writing, input.now, out);
        }
    }

    /// Sets and lifts tripwires, in a step that has nothing more urgent to write.
    pub fn set_tripwires(&mut self, wanted: &BTreeMap<Scope, Bytes>, input: &Input, out: &mut Plan) {
        if !self.is_free(input.now, out) {
            return;
        }
        self.tripwires = wanted.keys().cloned().collect();
        let mut batch = Vec::new();
        for (scope, reading) in input.cgroups {
            let standing = reading.overrides.tripwire;
            match wanted.get(scope).copied() {
                None if standing.is_some() => batch.push((scope.clone(), Write::Undo)),
                Some(level)
                    if standing != Some(level)
                        && self.abilities.sets_temporary
                        && self.writer.may_set_tripwire(input.now, out) =>
                {
                    batch.push((scope.clone(), Write::Tripwire(level)));
                }
                _ => {}
            }
        }
        self.writer.send(batch, out);
    }

    /// Reclaims these amounts, in a step that has nothing more urgent to write.
    pub fn reclaim(&mut self, amounts: &BTreeMap<Scope, Bytes>, now: Time, out: &mut Plan) {
        if self.is_free(now, out) {
            let batch = amounts.iter().map(|(scope, amount)| (scope.clone(), Write::Reclaim(*amount))).collect();
            self.writer.send(batch, out);
        }
    }

    fn is_free(&self, now: Time, out: &mut Plan) -> bool {
        !out.has_writes() && !self.is_shrinking() && self.writer.may_write(now, out)
    }

    /// For cgroups that cannot be read: a fence or a tripwire that nobody watches must not stand.
    pub fn lift_all(&mut self, out: &mut Plan) {
        if !self.roll_back(out) {
            let batch = self.tripwires.drain(..).map(|scope| (scope, Write::Undo)).collect();
            self.writer.send(batch, out);
        }
    }

    /// For limits that are in a spec. A shrink begins only on a fresh view of that spec.
    pub fn follow_spec(&mut self, goal: &Goal, input: &Input, out: &mut Plan) -> Progress {
        let may_shrink = input.is_fresh || self.is_shrinking();
        let progress = self.advance(goal, input.evidence(Window::Observe), may_shrink, out);
        if progress == Progress::Withheld {
            input.refresh(out);
        }
        progress
    }

    /// Writes the next batch towards `goal`. Leftovers are undone first, then comes growth and CPU, and a memory
    /// shrink is last, because only that takes time.
    pub fn advance(&mut self, goal: &Goal, evidence: Evidence, may_shrink: bool, out: &mut Plan) -> Progress {
        let Evidence { cgroups, now, .. } = evidence;
        self.shrink = self.shrink.take().and_then(|shrink| shrink.carry_over(goal, cgroups, now));
        if let Some(cause) = self.writer.lasting_error().cloned() {
            self.clean_up(cgroups, now, out);
            return Progress::Failed(cause);
        }
        if !self.is_shrinking() && self.undo_temporary(cgroups, now, out) {
            return Progress::Writing;
        }
        let immediate = goal.immediate_writes(cgroups);
        if !immediate.is_empty() {
            return self.write(immediate, Progress::Writing, now, out);
        }
        let mut too_high = goal.to_shrink(cgroups);
        if let Some(shrink) = &self.shrink {
            too_high.retain(|scope, _| !shrink.is_waiting_for_spec(scope));
        }
        let Some(progress) = self.reason_not_to_shrink(&too_high, evidence, may_shrink) else {
            return self.step_down(goal, &too_high, evidence, out);
        };
        if !self.roll_back(out) {
            self.tell_systemd(cgroups, now, out);
        }
        if progress != Progress::Reached {
            out.wake_by(now.next_sample(WAITING_SAMPLE));
        }
        progress
    }

    /// `None` if a shrink is to begin or to go on.
    fn reason_not_to_shrink(
        &self,
        too_high: &BTreeMap<Scope, Bytes>,
        evidence: Evidence,
        may_shrink: bool,
    ) -> Option<Progress> {
        // The Pod's own cgroup comes last, because a container's name says more to users.
        let to_begin = too_high.iter().rev().map(|(scope, target)| (scope, *target));
        let mut targets = to_begin.chain(self.shrink_targets());
        if let Some(shortage) = targets.find_map(|(scope, target)| evidence.shortage(scope, target)) {
            return Some(Progress::InUse(shortage));
        }
        if self.is_shrinking() {
            (!may_shrink && !too_high.is_empty()).then_some(Progress::Withheld)
        } else if too_high.is_empty() {
            Some(Progress::Reached)
        } else if !too_high.iter().all(|(scope, target)| evidence.is_observed(scope, *target)) {
            Some(Progress::Observing)
        } else if !may_shrink {
            Some(Progress::Withheld)
        } else {
            (evidence.now < self.rest_until).then_some(Progress::Shrinking)
        }
    }

    fn step_down(
        &mut self,
        goal: &Goal,
        too_high: &BTreeMap<Scope, Bytes>,
        evidence: Evidence,
        out: &mut Plan,
    ) -> Progress {
        let Evidence { cgroups, now, .. } = evidence;
        out.wake_by(now + FENCE_SAMPLE);
        // Telling systemd makes it rewrite the files, which would erase a fence, so that comes before the first one.
        if !self.is_shrinking() && self.tell_systemd(cgroups, now, out) && out.has_writes() {
            return Progress::Shrinking;
        }
        let method = if self.abilities.sets_temporary { Method::Fenced } else { Method::ReclaimOnly };
        let shrink = self.shrink.get_or_insert_with(|| Shrink::new(goal.term(), method, now));
        let is_throttling = shrink.is_throttling(now);
        let is_overdue = shrink.has_stood_too_long(now);
        if is_overdue && !is_throttling && too_high.is_empty() && goal.term() == Term::Lasting {
            // The final limits stand, and only the kubelet is late.
            self.clean_up(cgroups, now, out);
            Progress::Reached
        } else if is_overdue || is_throttling {
            self.roll_back(out);
            self.rest_until = now + REST;
            Progress::Shrinking
        } else if too_high.is_empty() {
            let erased = shrink.erased_fences(cgroups);
            // A call that hangs would leave the fence unwatched, so after one failure systemd waits until it is lifted.
            if erased.is_empty() && !self.writer.systemd_has_failed() {
                self.tell_systemd(cgroups, now, out);
            }
            self.write(erased, Progress::Reached, now, out)
        } else {
            let batch = shrink.step(too_high, evidence);
            self.write(batch, Progress::Shrinking, now, out)
        }
    }

    /// Returns `progress`, unless `batch` repeats a value that has been overwritten too often.
    fn write(&mut self, batch: Batch, progress: Progress, now: Time, out: &mut Plan) -> Progress {
        if let Some(scope) = self.writer.contested(&batch, now) {
            return Progress::Contested(scope.clone());
        }
        self.writer.send_if_due(batch, now, out);
        progress
    }

    /// Returns whether there was a shrink to roll back.
    fn roll_back(&mut self, out: &mut Plan) -> bool {
        let Some(shrink) = self.shrink.take() else { return false };
        self.writer.forget_repeats();
        self.writer.send(shrink.roll_back(), out);
        true
    }

    /// Returns whether anything temporary is left.
    fn undo_temporary(&mut self, cgroups: &Readings, now: Time, out: &mut Plan) -> bool {
        let batch = write_where(cgroups, Write::Undo, |reading| reading.overrides.temporary);
        let is_left = !batch.is_empty();
        if is_left {
            self.writer.send_if_due(batch, now, out);
        }
        is_left
    }

    /// Returns whether systemd has anything left to hear. While it is out of reach the kubelet tells it.
    fn tell_systemd(&mut self, cgroups: &Readings, now: Time, out: &mut Plan) -> bool {
        let is_reachable = self.abilities.writes_ahead;
        let batch = write_where(cgroups, Write::TellSystemd, |reading| is_reachable && reading.overrides.systemd_stale);
        let is_left = !batch.is_empty();
        if !self.avoids_systemd {
            self.writer.send_to_systemd(batch, now, out);
        }
        is_left
    }
}

fn write_where(cgroups: &Readings, write: Write, is_needed: impl Fn(&Reading) -> bool) -> Batch {
    let needed = cgroups.iter().filter(|(_, reading)| is_needed(reading));
    needed.map(|(scope, _)| (scope.clone(), write)).collect()
}
