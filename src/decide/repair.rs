//! After a resize has completed: puts back a limit that someone else has changed.

use super::SWEEP;
use super::goal::Goal;
use super::mover::{Mover, Progress};
use super::turn::{Context, Turn};
use super::wording::{broken, contested};
use crate::model::{Action, Event, Scope, Time, Verdict};

#[derive(Debug, Default)]
pub struct Repair {
    /// Since when a limit has not been the spec's.
    drifting: Option<Time>,
    announced: bool,
}

impl Repair {
    /// A verdict is the reason to give up.
    pub fn step(&mut self, cx: &Context, mover: &mut Mover, turn: &mut Turn) -> Option<Verdict> {
        let goal = Goal::at(cx.pod, |container| container.spec.limits);
        mover.count_repairs();
        // What a request that has ended left behind is the agent's own doing.
        let leftovers = self.drifting.is_none() && cx.seen.values().any(|reading| reading.traces.temporary);
        if leftovers || goal.is_met(cx.seen) || !cx.pod.kubelet_agrees() {
            mover.tidy(cx.seen, cx.now, turn);
            *self = Self::default();
            return None;
        }
        let since = *self.drifting.get_or_insert(cx.now);
        // The limit may be the kubelet's, for a spec that the watch has yet to show.
        if (!cx.fresh || cx.confirmed < since) && !mover.has_descended() {
            cx.refresh(turn);
            return None;
        }
        let progress = mover.follow_spec(&goal, cx, turn);
        if turn.writes() && !std::mem::replace(&mut self.announced, true) {
            let message = "Someone else changed a limit in the Pod's cgroups. The agent puts back the spec's.";
            turn.actions.push(Action::Event(Event::warning("ContainerLimitRepaired", message)));
        }
        match progress {
            Progress::Contested(scope) => Some(contested(&scope)),
            Progress::Broken(cause) => Some(broken(&cause)),
            _ => (cx.now.since(since) > cx.shrink_timeout() + SWEEP).then(|| contested(&Scope::Pod)),
        }
    }
}
