//! What a request is waiting for, and for how long it has.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Reason, Time};

/// Each kind has its own clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Gates,
    Room,
    Work,
}

impl From<Reason> for Wait {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Gated => Self::Gates,
            Reason::Deferred | Reason::QuotaExceeded | Reason::Preempting | Reason::NotRunning => Self::Room,
            _ => Self::Work,
        }
    }
}

#[derive(Debug)]
pub struct Waits {
    pub kind: Wait,
    /// When the present clock would have started, had it never stopped.
    pub since: Time,
    spent: BTreeMap<Wait, Duration>,
}

impl Waits {
    pub fn new(kind: Wait, now: Time) -> Self {
        Self { kind, since: now, spent: BTreeMap::new() }
    }

    /// Each clock goes on where it stopped, so that a request that flips between waits still ends.
    pub fn turn_to(&mut self, kind: Wait, now: Time) {
        if kind != self.kind {
            self.spent.insert(self.kind, now.since(self.since));
            (self.kind, self.since) = (kind, now - self.spent.get(&kind).copied().unwrap_or_default());
        }
    }
}
