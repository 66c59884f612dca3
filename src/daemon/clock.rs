//! The time that decisions see: the wall clock at start, and from there on one that cannot jump.

use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep, sleep_until};

use crate::model::Time;

/// A smaller step of the wall clock changes no decision by much.
const TOLERANCE: Duration = Duration::from_secs(10);
/// Two time services that fight over the wall clock must not keep a program from its work.
const LEAST_RUN: Duration = Duration::from_mins(1);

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

    /// Ends once the wall clock has been set, or has run on while the machine slept. Times that others have written,
    /// such as a container's start, then no longer compare with this clock's.
    pub async fn stepped(self) {
        self.stepped_by(|| SystemTime::now().into()).await;
    }

    async fn stepped_by(self, wall: impl Fn() -> Time) {
        sleep_until(self.started + LEAST_RUN).await;
        while wall().since(self.now()).max(self.now().since(wall())) < TOLERANCE {
            sleep(TOLERANCE).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_step_either_way_is_noticed_unless_it_is_small_and_not_within_the_first_minute() {
        for (seconds, is_noticed) in [(0, false), (9, false), (-9, false), (11, true), (-3600, true)] {
            let clock = Clock::start();
            let wall = || Time(clock.now().0.saturating_add_signed(seconds * 1000));
            let outcome = timeout(Duration::from_hours(1), clock.stepped_by(wall)).await;
            assert_eq!(outcome.map(|()| clock.started.elapsed()).ok(), is_noticed.then_some(LEAST_RUN), "{seconds} s");
        }
    }
}
