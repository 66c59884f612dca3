//! A resize that is in the spec, where the kubelet is acting too.

use std::time::Duration;

use super::goal::{Band, Goal};
use super::ledger::{Ledger, Via};
use super::mover::{Mover, Progress};
use super::preemption::{Relief, Shortfall};
use super::reporter::Story;
use super::turn::{Context, Turn};
use super::wording::{
    armed, broken, contested, no_room, observing, shrinking, timed_out, untold, waiting_for_memory, way_back,
};
use super::{SWEEP, charges, support};
use crate::model::{
    Action, Actuation, Bytes, Call, Container, Event, Limit, MilliCpu, Phase, Pod, Reason, Refusal, Scope, Sizes,
    Source, Term, Time, Unit, Verdict,
};

/// The kubelet gets this long to confirm a write before the wait is worth a condition of its own.
const CONFIRMATION: Duration = Duration::from_secs(30);
const NUDGES: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Moving,
    /// It timed out. The agent shrinks no further, but the kubelet may yet finish.
    Expired,
    /// It completed. The sweep repairs what someone else changes.
    Done,
    /// Hands off until the next resize.
    Abandoned,
}

#[derive(Debug)]
pub struct Change {
    pub story: Story,
    pub stage: Stage,
    /// The spec just before this one, and its generation, if the agent saw it.
    before: Option<(Sizes, i64)>,
    /// Before 1.34 a refusal names no generation, so one that was already there is about an earlier spec.
    earlier_refusal: Option<Refusal>,
    /// The timeout runs from here.
    clock: Time,
    wrote: bool,
    /// The agent submitted it and no room came, so it is taking it back.
    pub withdrawal: Option<Verdict>,
    began: Time,
    /// After completion: a limit is not the spec's.
    drifting: bool,
    /// How many nudges are spent, and when the next is due.
    nudges: Option<(u32, Time)>,
}

impl Change {
    pub fn new(story: Story, stage: Stage, now: Time) -> Self {
        Self {
            story,
            stage,
            before: None,
            earlier_refusal: None,
            clock: now,
            wrote: false,
            withdrawal: None,
            began: now,
            drifting: false,
            nudges: None,
        }
    }

    /// The change from `old` to `new`, both of which the watch has shown.
    pub fn between(old: &Pod, new: &Pod, story: Story, now: Time) -> Self {
        Self {
            before: (new.generation <= old.generation + 1).then(|| (old.spec(), old.generation)),
            earlier_refusal: old.kubelet.refusal.clone(),
            ..Self::new(story, Stage::Moving, now)
        }
    }

    /// Whether the limits are in motion, so that no other shrink may begin.
    pub fn is_moving(&self) -> bool {
        let moving = |reason| matches!(reason, Reason::Growing | Reason::Shrinking | Reason::WaitingForKubelet);
        self.stage == Stage::Moving && self.story.reason().is_none_or(moving)
    }

    pub fn step(&mut self, cx: &Context, ledger: &Ledger, mover: &mut Mover, turn: &mut Turn) -> Option<Verdict> {
        let uncharged = self.story.source == Source::Spec
            && cx.pod.kueue.is_some()
            && !cx.pod.room_desired().fits_in(cx.pod.room_for(&self.story.previous));
        let obstacle = support::obstacle(cx)
            .or_else(|| uncharged.then(|| charges::bypass().and("This change of the spec is left to the kubelet.")));
        if self.stage == Stage::Abandoned || obstacle.is_some() {
            mover.tidy(cx.seen, cx.now, turn);
            self.clock = cx.now;
            return obstacle.filter(|_| self.stage == Stage::Moving);
        }
        if self.stage == Stage::Done {
            return self.repair(cx, mover, turn);
        }
        if let Some(verdict) = self.wait_for_room(cx, ledger, mover, turn) {
            self.clock = cx.now;
            self.withdraw_in_time(&verdict, cx, turn);
            return Some(verdict);
        }
        let goal = self.goal(cx, ledger);
        // Once the kubelet has applied it too, a rising heap is no reason to go back.
        let is_done = cx.pod.kubelet_agrees() && goal.is_met(cx.seen) && !mover.is_tentative();
        if self.stage == Stage::Expired && !goal.to_shrink(cx.seen).is_empty() {
            mover.tidy(cx.seen, cx.now, turn);
            return None;
        }
        let verdict = match if is_done { Progress::Reached } else { advance(&goal, cx, mover, turn) } {
            Progress::Writing => {
                self.wrote = true;
                return None;
            }
            Progress::Contested(scope) => return Some(self.abandon(contested(&scope), cx, turn)),
            Progress::Broken(cause) => return Some(self.abandon(broken(&cause), cx, turn)),
            Progress::Reached if cx.pod.phase == Phase::Pending && cx.seen.len() == 1 => {
                self.clock = cx.now;
                support::not_started()
            }
            Progress::Reached if is_done => return self.finish(cx, mover, turn),
            Progress::Reached => self.wait_for_kubelet(cx, mover, turn),
            Progress::InUse(shortage) => {
                let verdict = waiting_for_memory(&shortage, cx.now >= self.clock + cx.shrink_timeout(), cx);
                if verdict.reason.is_outcome() { verdict } else { verdict.and(&armed(cx.pod)) }
            }
            Progress::Observing => observing(&self.describe(cx), cx),
            Progress::Withheld | Progress::Shrinking => shrinking(&self.describe(cx)),
        };
        self.within_timeout(verdict, goal.is_met(cx.seen), cx, turn)
    }

    /// A growth that the agent submitted must not keep its room from everyone else for ever.
    fn withdraw_in_time(&mut self, verdict: &Verdict, cx: &Context, turn: &mut Turn) {
        let (timeout, spec) = (cx.config.queue.timeout, cx.pod.spec());
        let reversible = spec.with(&self.story.previous) == self.story.previous;
        if self.story.source != Source::Spec
            && !verdict.reason.is_outcome()
            && cx.now >= self.began + timeout
            && reversible
        {
            let waited = humantime::format_duration(timeout);
            let message = format!("No room came in {waited}, so the agent took this back: {}.", self.describe(cx));
            self.withdrawal = Some(Reason::TimedOut.because(message));
            cx.call(turn, Call::Resize(self.story.previous.changes_from(&spec)));
        }
    }

    fn describe(&self, cx: &Context) -> String {
        cx.pod.spec().describe_from(&self.story.previous)
    }

    fn is_admitted(pod: &Pod) -> bool {
        let allocated = |c: &Container| c.allocated.is_none_or(|allocated| allocated == c.spec.requests);
        pod.kubelet_has_seen(pod.generation) && pod.refusal().is_none() && pod.containers.iter().all(allocated)
    }

    fn wait_for_room(&mut self, cx: &Context, ledger: &Ledger, mover: &mut Mover, turn: &mut Turn) -> Option<Verdict> {
        let pod = cx.pod;
        self.earlier_refusal.take_if(|earlier| Some(&*earlier) != pod.kubelet.refusal.as_ref());
        let about_this_spec = self.earlier_refusal.as_ref().is_none_or(|earlier| earlier.generation.is_some());
        let refusal = pod.refusal().filter(|_| about_this_spec);
        let lacking = ledger.lacking(pod);
        if refusal.is_none() && (lacking.is_zero() || Self::is_admitted(pod)) {
            return None;
        }
        if refusal.is_some() && pod.kubelet.actuation == Actuation::Idle {
            // Whatever was written ahead goes back.
            let goal = Goal::at(pod, |container| container.applied().limits);
            if advance(&goal, cx, mover, turn) == Progress::Reached && mover.has_descended() && !turn.writes() {
                mover.tidy(cx.seen, cx.now, turn);
            }
        } else {
            mover.tidy(cx.seen, cx.now, turn);
        }
        let change = self.describe(cx);
        Some(ledger.never_fits(pod.room_desired()).unwrap_or_else(|| match refusal {
            // The room is made, and the kubelet has yet to notice.
            Some(_) if lacking.is_zero() && matches!(cx.relief, Relief::Underway(_)) => {
                no_room("", &change, cx.relief).and(&way_back(pod))
            }
            Some(refusal) if lacking.is_zero() || refusal.reason == Reason::Infeasible => {
                refusal.reason.because(format!("The kubelet refuses {change}: {}. {}", refusal.message, way_back(pod)))
            }
            _ => {
                let standing = ledger.standing(&pod.id.uid, Via::Spec, cx.config.queue.strategy);
                let lacking = standing.map_or(lacking, |standing| standing.lacking.max(lacking));
                turn.shortfall = Some(Shortfall { lacking, in_spec: true });
                let standing =
                    standing.map_or_else(|| format!("The node lacks {lacking}"), |standing| standing.to_string());
                no_room(&standing, &change, cx.relief).and(&way_back(pod))
            }
        }))
    }

    fn goal(&self, cx: &Context, ledger: &Ledger) -> Goal {
        let pod = cx.pod;
        let in_step = self
            .before
            .as_ref()
            .is_some_and(|(spec, generation)| pod.applied() == *spec && pod.kubelet_has_seen(*generation));
        let room = Self::is_admitted(pod) || (ledger.everything_fits() && !ledger.node().under_pressure);
        let shrinks = |c: &Container| cx.reading(c).is_some_and(|r| r.memory_max > Limit::from(c.spec.limits.memory));
        let swap_changes = |c: &Container| {
            c.spec.requests.memory != c.applied().requests.memory && cx.reading(c).is_some_and(|r| r.management.swaps)
        };
        // The kubelet finds a new memory request Infeasible for a container that swaps.
        if pod.containers.iter().any(swap_changes) && !Self::is_admitted(pod) {
            return Goal::for_pod(pod, Term::Lasting, Band::hands_off, Band::hands_off);
        }
        // The kubelet replays the sizes it has seen: with two growths in flight it would write the lower one last.
        let memory_ahead = in_step && room && !pod.containers.iter().any(shrinks);
        Goal::for_pod(pod, Term::Lasting, |c| band::<MilliCpu>(cx, c, true), |c| band::<Bytes>(cx, c, memory_ahead))
    }

    fn wait_for_kubelet(&mut self, cx: &Context, mover: &Mover, turn: &mut Turn) -> Verdict {
        let change = self.describe(cx);
        let error = if let Actuation::Error(error) = &cx.pod.kubelet.actuation { Some(error) } else { None };
        if mover.has_descended() || error.is_some() {
            self.nudges.get_or_insert((0, cx.now + Duration::from_secs(1)));
        }
        if let Some(trouble) = mover.systemd_trouble() {
            return untold(trouble);
        }
        if self.wrote && self.nudges.is_none() && cx.now < self.clock + CONFIRMATION {
            turn.wake_by(self.clock + CONFIRMATION);
            let grows = |c: &Container| {
                let old = self.story.previous.of(&c.name).limits;
                c.spec.limits.cpu > old.cpu || c.spec.limits.memory > old.memory
            };
            let reason = if cx.pod.containers.iter().any(grows) { Reason::Growing } else { Reason::Shrinking };
            return reason
                .because(format!("{change}. The kernel has the new limits; the kubelet has yet to report them."));
        }
        let restarts = |c: &Container| {
            (c.restarts_for::<MilliCpu>() && c.spec.pair::<MilliCpu>() != c.applied().pair())
                || (c.restarts_for::<Bytes>() && c.spec.pair::<Bytes>() != c.applied().pair())
        };
        let next = match (cx.pod.containers.iter().find(|c| restarts(c)), error) {
            (Some(c), _) => {
                format!("The resizePolicy of {} leaves it to the kubelet, which restarts the container", c.name)
            }
            (_, Some(error)) => format!("The kubelet has yet to try again after: {error}"),
            _ => "The kubelet has yet to apply and report it".into(),
        };
        Reason::WaitingForKubelet.because(format!("{change}. {next}."))
    }

    /// Whether to make the kubelet look again now. By itself it retries only every 10 to 15 s.
    pub fn wants_nudge(&mut self, now: Time, turn: &mut Turn) -> bool {
        let waiting = self.story.reason() == Some(Reason::WaitingForKubelet);
        let Some((spent, due)) = self.nudges.as_mut().filter(|(spent, _)| waiting && *spent < NUDGES) else {
            return false;
        };
        let is_due = now >= *due;
        if is_due {
            *spent += 1;
            *due = now + Duration::from_secs(1 << *spent);
        }
        turn.wake_by(*due);
        is_due
    }

    fn finish(&mut self, cx: &Context, mover: &mut Mover, turn: &mut Turn) -> Option<Verdict> {
        if !mover.tidy(cx.seen, cx.now, turn) {
            return self.within_timeout(untold(mover.systemd_trouble()?), true, cx, turn);
        }
        (self.stage, self.wrote) = (Stage::Done, false);
        let change = self.describe(cx);
        Some(match &self.story.asked {
            _ if self.story.source == Source::Rescue => Reason::Rescued.because(format!(
                "Grown in place under pressure: {change}. It goes back after a quiet {}.",
                humantime::format_duration(cx.config.shrink.history)
            )),
            Some(asked) => Reason::Partial.because(format!(
                "Resized in part: {change}. Not done: {}. Ask again for the rest.",
                asked.describe_from(&cx.pod.spec())
            )),
            None => Reason::Completed.because(format!("Resized in place: {change}.")),
        })
    }

    fn within_timeout(&mut self, verdict: Verdict, on_kubelet: bool, cx: &Context, turn: &mut Turn) -> Option<Verdict> {
        let timeout = if on_kubelet { cx.patience() } else { cx.shrink_timeout() };
        let deadline = self.clock + timeout;
        if self.stage == Stage::Expired {
            return None;
        }
        if cx.now < deadline {
            turn.wake_by(deadline);
            return Some(verdict);
        }
        self.stage = Stage::Expired;
        turn.wake_by(cx.now);
        let verdict = if verdict.reason.is_outcome() { verdict } else { timed_out(timeout, &verdict.message) };
        Some(verdict.and(&armed(cx.pod)))
    }

    fn abandon(&mut self, verdict: Verdict, cx: &Context, turn: &mut Turn) -> Verdict {
        self.stage = Stage::Abandoned;
        turn.wake_by(cx.now);
        if cx.pod.is_resizing() { verdict.and(&armed(cx.pod)) } else { verdict }
    }

    /// After completion: puts back a limit that someone else has changed.
    fn repair(&mut self, cx: &Context, mover: &mut Mover, turn: &mut Turn) -> Option<Verdict> {
        let goal = Goal::at(cx.pod, |container| container.spec.limits);
        mover.count_repairs();
        // What a request that has ended left behind is the agent's own doing.
        let leftovers = !self.drifting && cx.seen.values().any(|reading| reading.traces.temporary);
        if leftovers || goal.is_met(cx.seen) || !cx.pod.kubelet_agrees() {
            mover.tidy(cx.seen, cx.now, turn);
            (self.drifting, self.wrote) = (false, false);
            return None;
        }
        if !std::mem::replace(&mut self.drifting, true) {
            self.clock = cx.now;
        }
        if !cx.fresh && !mover.has_descended() {
            cx.call(turn, Call::Validate(Sizes::default()));
            return None;
        }
        let progress = advance(&goal, cx, mover, turn);
        if turn.writes() && !std::mem::replace(&mut self.wrote, true) {
            let message = "Someone else changed a limit in the Pod's cgroups. The agent puts back the spec's.";
            turn.actions.push(Action::Event(Event::warning("ContainerLimitRepaired", message)));
        }
        match progress {
            Progress::Contested(scope) => Some(self.abandon(contested(&scope), cx, turn)),
            Progress::Broken(cause) => Some(self.abandon(broken(&cause), cx, turn)),
            _ if cx.now.since(self.clock) > cx.shrink_timeout() + SWEEP => {
                Some(self.abandon(contested(&Scope::Pod), cx, turn))
            }
            _ => None,
        }
    }
}

fn band<U: Unit>(cx: &Context, container: &Container, ahead: bool) -> Band<U> {
    let (hands_off, exact) = (Band::hands_off(container), Band::exactly(container.spec.limits));
    if container.spec.pair::<U>() == container.applied().pair() {
        exact
    } else if container.restarts_for::<U>() {
        hands_off
    } else {
        // With no cgroup to look at, nothing says that the container would fit a smaller Pod.
        let most = exact.most.filter(|_| cx.reading(container).is_some());
        let adds_limit = hands_off.least.is_none();
        Band { least: if ahead && !adds_limit { exact.least } else { hands_off.least }, most }
    }
}

/// A shrink begins only on a fresh view of the spec.
fn advance(goal: &Goal, cx: &Context, mover: &mut Mover, turn: &mut Turn) -> Progress {
    let progress = mover.advance(goal, cx.evidence(cx.config.shrink.observe), cx.fresh || mover.has_descended(), turn);
    if progress == Progress::Withheld {
        cx.call(turn, Call::Validate(Sizes::default()));
    }
    progress
}
