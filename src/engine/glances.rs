//! Plans and takes the glances between the Pods' steps.

use strum::IntoEnumIterator;

use super::pod::Glance;
use super::schedule::Due;
use super::{Backend, Engine};
use crate::model::{Time, Uid};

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

    /// Takes the one that has been due for longest.
    pub(super) fn glance(&mut self, backend: &mut impl Backend, now: Time) {
        let Some((_, kind)) = self.glances.first() else { return };
        let Some(uid) = self.glances.of(kind).due(now) else { return };
        self.glances.of(kind).set(&uid, None);
        // A step follows any writes, and plans the next glance.
        let Some(state) = self.pods.get_mut(&uid).filter(|state| !state.is_writing()) else { return };
        if state.next_glance(kind, &self.config, now).is_none() {
            return;
        }
        let needs_step = state.glance(kind, backend, &self.config, now);
        self.glances.of(kind).set(&uid, state.next_glance(kind, &self.config, now).map(Due::At));
        if needs_step {
            self.wake(&uid, Due::Soon);
        }
    }
}
