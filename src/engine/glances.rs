//! When each Pod has its next glance of each kind.

use strum::{EnumCount, IntoEnumIterator};

use super::pod::Glance;
use super::schedule::{Due, Schedule};
use super::{Backend, Engine};
use crate::model::{Time, Uid};

#[derive(Debug, Default)]
pub struct Glances([Schedule; Glance::COUNT]);

impl Glances {
    fn of(&mut self, kind: Glance) -> &mut Schedule {
        &mut self.0[kind as usize]
    }

    pub fn first(&self) -> Option<(Time, Glance)> {
        self.0.iter().zip(Glance::iter()).filter_map(|(schedule, kind)| Some((schedule.first_time()?, kind))).min()
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.0.iter_mut().for_each(|schedule| schedule.set(uid, None));
    }
}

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
