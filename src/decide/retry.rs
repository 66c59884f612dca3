//! Back-off after a failure. The agent's loop adds the jitter.

use std::time::Duration;

use super::Turn;
use crate::model::Time;

const FIRST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(8);

#[derive(Debug, Default)]
pub struct Retry {
    pub failures: u32,
    pub cause: Option<String>,
    not_before: Time,
}

impl Retry {
    pub fn failed(&mut self, cause: String, now: Time) {
        self.not_before = now + FIRST.saturating_mul(1 << self.failures.min(8)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        self.cause = Some(cause);
    }

    /// Waits, without counting a failure.
    pub fn pause(&mut self, duration: Duration, now: Time) {
        self.not_before = now + duration;
    }

    /// Whether to try now. If not, `turn` wakes when it is time.
    pub fn is_due(&self, now: Time, turn: &mut Turn) -> bool {
        if now < self.not_before {
            turn.wake_by(self.not_before);
        }
        now >= self.not_before
    }
}
