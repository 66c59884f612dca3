//! A resize that is in the spec, where the kubelet is acting too.

use std::time::Duration;

use super::goal::Goal;
use super::ledger::{Ledger, Via};
use super::mover::{Mover, Progress};
use super::nudges::Nudges;
use super::preemption::{Relief, Shortfall};
use super::repair::Repair;
use super::story::Story;
use super::turn::{Context, Turn};
use super::wording::{
    armed, broken, contested, no_room, observing, shrinking, timed_out, untold, waiting_for_memory, way_back,
};
use super::{bands, charges, support};
use crate::model::{Actuation, Call, Container, Phase, Pod, Reason, Refusal, Sizes, Source, Time, Verdict};

/// The kubelet gets this long to confirm a write before the wait is worth a condition of its own.
const CONFIRMATION: Duration = Duration::from_secs(30);
/// How often a resize that is left to the kubelet looks whether systemd is back.
const RECONNECTION: Duration = Duration::from_secs(1);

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
    repair: Repair,
    nudges: Option<Nudges>,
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
            repair: Repair::default(),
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
            (self.clock, self.repair) = (cx.now, Repair::default());
            let verdict = obstacle.filter(|_| self.stage == Stage::Moving);
            // Left as moving, it would keep the agent's own resizes from beginning for ever.
            if uncharged && cx.pod.kubelet_agrees() {
                self.stage = Stage::Abandoned;
            }
            return verdict;
        }
        if self.stage == Stage::Done {
            return self.repair.step(cx, mover, turn).map(|verdict| self.abandon(verdict, cx, turn));
        }
        if let Some(verdict) = self.wait_for_room(cx, ledger, mover, turn) {
            self.clock = cx.now;
            self.withdraw_in_time(&verdict, cx, turn);
            return Some(verdict);
        }
        let goal = self.goal(cx, ledger);
        // Once the kubelet has applied it too, a rising heap is no reason to go back.
        let is_done = cx.pod.kubelet_agrees() && goal.is_met(cx.seen);
        if self.stage == Stage::Expired && !goal.to_shrink(cx.seen).is_empty() {
            mover.tidy(cx.seen, cx.now, turn);
            return None;
        }
        let verdict = match if is_done { Progress::Reached } else { mover.follow_spec(&goal, cx, turn) } {
            Progress::Writing => {
                self.wrote = true;
                return None;
            }
            Progress::Contested(scope) => return Some(self.abandon(contested(&scope), cx, turn)),
            Progress::Broken(cause) => return Some(self.abandon(broken(&cause), cx, turn)),
            // A Pod's cgroup is made with no limit, which is no reason to speak of a shrink.
            Progress::Reached | Progress::Withheld | Progress::Shrinking
                if cx.pod.phase == Phase::Pending && cx.seen.len() == 1 =>
            {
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

    fn wait_for_room(&mut self, cx: &Context, ledger: &Ledger, mover: &mut Mover, turn: &mut Turn) -> Option<Verdict> {
        let pod = cx.pod;
        self.earlier_refusal.take_if(|earlier| Some(&*earlier) != pod.kubelet.refusal.as_ref());
        let about_this_spec = self.earlier_refusal.as_ref().is_none_or(|earlier| earlier.generation.is_some());
        let refusal = pod.refusal().filter(|_| about_this_spec);
        let lacking = ledger.lacking(pod);
        if refusal.is_none() && (lacking.is_zero() || pod.is_admitted()) {
            return None;
        }
        if refusal.is_some() && pod.kubelet.actuation == Actuation::Idle {
            // Whatever was written ahead goes back.
            let goal = Goal::at(pod, |container| container.applied().limits);
            if mover.follow_spec(&goal, cx, turn) == Progress::Reached && mover.has_descended() && !turn.writes() {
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
        let applied =
            |(spec, generation): &(Sizes, i64)| cx.pod.applied() == *spec && cx.pod.kubelet_has_seen(*generation);
        bands::for_spec(cx, ledger, self.before.as_ref().is_some_and(applied))
    }

    fn wait_for_kubelet(&mut self, cx: &Context, mover: &Mover, turn: &mut Turn) -> Verdict {
        let change = self.describe(cx);
        let error = if let Actuation::Error(error) = &cx.pod.kubelet.actuation { Some(error) } else { None };
        if mover.has_descended() || error.is_some() {
            self.nudges.get_or_insert_with(|| Nudges::new(cx.now));
        }
        if !cx.abilities.writes_ahead {
            turn.wake_by(cx.now + RECONNECTION);
        }
        if let Some(trouble) = mover.systemd_trouble() {
            return untold(trouble);
        }
        if self.wrote && cx.abilities.writes_ahead && self.nudges.is_none() && cx.now < self.clock + CONFIRMATION {
            turn.wake_by(self.clock + CONFIRMATION);
            let grows = |c: &Container| {
                let old = self.story.previous.of(&c.name).limits;
                c.spec.limits.cpu > old.cpu || c.spec.limits.memory > old.memory
            };
            let reason = if cx.pod.containers.iter().any(grows) { Reason::Growing } else { Reason::Shrinking };
            return reason
                .because(format!("{change}. The kernel has the new limits; the kubelet has yet to report them."));
        }

        let next = match (cx.pod.containers.iter().find(|c| c.restarts_between(c.applied())), error) {
            (Some(c), _) => {
                format!("The resizePolicy of {} leaves it to the kubelet, which restarts the container", c.name)
            }
            (_, Some(error)) => format!("The kubelet has yet to try again after: {error}"),
            _ if !cx.abilities.writes_ahead => {
                "The agent cannot reach systemd, so it leaves growth and CPU to the kubelet, which has yet to report"
                    .into()
            }
            _ => "The kubelet has yet to apply and report it".into(),
        };
        Reason::WaitingForKubelet.because(format!("{change}. {next}."))
    }

    pub fn wants_nudge(&mut self, now: Time, turn: &mut Turn) -> bool {
        self.story.reason() == Some(Reason::WaitingForKubelet)
            && self.nudges.as_mut().is_some_and(|nudges| nudges.take(now, turn))
    }

    fn finish(&mut self, cx: &Context, mover: &mut Mover, turn: &mut Turn) -> Option<Verdict> {
        if !mover.tidy(cx.seen, cx.now, turn) {
            return self.within_timeout(untold(mover.systemd_trouble()?), true, cx, turn);
        }
        self.stage = Stage::Done;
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
}
