//! When each Pod is next due.

use std::collections::{BTreeSet, HashMap};

use strum::{EnumCount, IntoEnumIterator};

use super::pod::Glance;
use crate::model::{Time, Uid};

/// In the order in which Pods get their turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    /// A growth's head start is brief, and goes first.
    HeadStart,
    /// The Pod has changed, and may have a growth that has yet to reach the kernel.
    Changed,
    /// Something that the Pod waits for has happened.
    Soon,
    At(Time),
}

impl Due {
    /// All but the last are before any real time.
    pub fn time(self) -> Time {
        if let Self::At(time) = self { time } else { Time::default() }
    }
}

/// At most one entry for each Pod, with the first at hand.
#[derive(Debug, Default)]
pub struct Schedule {
    in_order: BTreeSet<(Due, Uid)>,
    by_pod: HashMap<Uid, Due>,
}

impl Schedule {
    fn first(&self) -> Option<&(Due, Uid)> {
        self.in_order.first()
    }

    pub fn first_time(&self) -> Option<Time> {
        self.first().map(|(due, _)| due.time())
    }

    /// The first, if it is due.
    pub fn due(&self, now: Time) -> Option<Uid> {
        self.first().filter(|(due, _)| due.time() <= now).map(|(_, uid)| uid.clone())
    }

    pub fn no_later_than(&mut self, uid: &Uid, due: Due) {
        if self.by_pod.get(uid).is_none_or(|present| due < *present) {
            self.set(uid, Some(due));
        }
    }

    pub fn set(&mut self, uid: &Uid, due: Option<Due>) {
        if let Some(old) = self.by_pod.remove(uid) {
            self.in_order.remove(&(old, uid.clone()));
        }
        if let Some(due) = due {
            self.by_pod.insert(uid.clone(), due);
            self.in_order.insert((due, uid.clone()));
        }
    }
}

/// A schedule for each kind of glance.
#[derive(Debug, Default)]
pub struct Glances([Schedule; Glance::COUNT]);

impl Glances {
    pub fn of(&mut self, kind: Glance) -> &mut Schedule {
        &mut self.0[kind as usize]
    }

    pub fn first(&self) -> Option<(Time, Glance)> {
        self.0.iter().zip(Glance::iter()).filter_map(|(schedule, kind)| Some((schedule.first_time()?, kind))).min()
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.0.iter_mut().for_each(|schedule| schedule.set(uid, None));
    }
}
