//! How long a request has waited, on a separate clock for each kind of wait.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::Time;

/// The kinds of wait that have a timeout of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    /// It never times out.
    Gates,
    /// For room, quota or the Pod's start: `queue.timeout`.
    Queue,
    /// For memory, the API server or the kubelet: `shrink.timeout`.
    Work,
}

/// One clock runs at a time. Each goes on where it stopped, so that a request that flips between waits still ends.
#[derive(Debug)]
pub struct Timeouts {
    running: Clock,
    /// When the running clock would have started, had it never stopped.
    since: Time,
    stopped: BTreeMap<Clock, Duration>,
}

impl Timeouts {
    pub fn new(running: Clock, now: Time) -> Self {
        Self { running, since: now, stopped: BTreeMap::new() }
    }

    pub fn running(&self) -> Clock {
        self.running
    }

    /// When the running clock reaches `timeout`.
    pub fn deadline(&self, timeout: Duration) -> Time {
        self.since + timeout
    }

    pub fn switch_to(&mut self, clock: Clock, now: Time) {
        if clock != self.running {
            self.stopped.insert(self.running, now.since(self.since));
            self.running = clock;
            self.since = now - self.stopped.get(&clock).copied().unwrap_or_default();
        }
    }
}
