//! The time that decisions see: the wall clock at start, and from there on one that cannot jump.

use std::time::SystemTime;

use tokio::time::Instant;

use crate::model::Time;

/// Converts between the decisions' time and tokio's.
#[derive(Clone, Copy)]
pub struct Clock {
    wall: Time,
    started: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { wall: SystemTime::now().into(), started: Instant::now() }
    }

    pub fn now(&self) -> Time {
        self.wall + self.started.elapsed()
    }

    pub fn instant(&self, time: Time) -> Instant {
        self.started + time.since(self.wall)
    }
}
