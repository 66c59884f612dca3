//! When each Pod is next due.

use std::collections::{BTreeSet, HashMap};

use crate::model::{Time, Uid};

/// At most one time for each Pod, with the earliest at hand.
#[derive(Debug, Default)]
pub struct Schedule {
    by_time: BTreeSet<(Time, Uid)>,
    by_pod: HashMap<Uid, Time>,
}

impl Schedule {
    pub fn first(&self) -> Option<&(Time, Uid)> {
        self.by_time.first()
    }

    pub fn no_later_than(&mut self, uid: &Uid, time: Time) {
        if self.by_pod.get(uid).is_none_or(|due| time < *due) {
            self.set(uid, Some(time));
        }
    }

    pub fn set(&mut self, uid: &Uid, time: Option<Time>) {
        if let Some(old) = self.by_pod.remove(uid) {
            self.by_time.remove(&(old, uid.clone()));
        }
        if let Some(time) = time {
            self.by_pod.insert(uid.clone(), time);
            self.by_time.insert((time, uid.clone()));
        }
    }
}
