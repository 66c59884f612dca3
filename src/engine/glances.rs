//! Plans and takes the glances between the Pods' steps.

use strum::IntoEnumIterator;

use super::pod::Glance;
use super::schedule::Due;
use super::{Backend, Engine};
use crate::model::{Time, Uid};

/// So many glances take about as long as one step, and a round of the agent's loop costs as much as one of them.
const GLANCES_IN_A_TURN: usize = 16;

impl Engine {
    /// To be called after the Pod's turn.
    pub(super) fn plan_glances(&mut self, uid: &Uid, now: Time) {
        let Some(state) = self.pods.get(uid) else { return };
        for kind in Glance::iter() {
            if let Some(time) = state.next_glance(kind, &self.config, now) {
                self.glances.of(kind).no_later_than(uid, Due::At(time));
            }
        }
    }

    /// The kind of the next glance, unless a step is due as early.
    pub(super) fn glance_before_steps(&self) -> Option<Glance> {
        let (time, kind) = self.glances.first()?;
        self.schedule.first_time().is_none_or(|step| time < step).then_some(kind)
    }

    /// Takes those that have been due for longest, until a step comes first.
    pub(super) fn take_glances(&mut self, backend: &mut impl Backend, now: Time) {
        for _ in 0..GLANCES_IN_A_TURN {
            let Some(kind) = self.glance_before_steps() else { return };
            let Some(uid) = self.glances.of(kind).due(now) else { return };
            self.glance(&uid, kind, backend, now);
        }
    }

    fn glance(&mut self, uid: &Uid, kind: Glance, backend: &mut impl Backend, now: Time) {
        self.glances.of(kind).set(uid, None);
        // A step follows any writes, and plans the next glance.
        let Some(state) = self.pods.get_mut(uid).filter(|state| !state.is_writing()) else { return };
        if state.next_glance(kind, &self.config, now).is_none() {
            return;
        }
        let needs_step = state.glance(kind, backend, &self.config, now);
        self.glances.of(kind).set(uid, state.next_glance(kind, &self.config, now).map(Due::At));
        if needs_step {
            self.wake(uid, Due::Soon);
        }
    }
}
