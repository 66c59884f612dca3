//! Exponential back-off after a failure. The agent's loop adds the jitter.

use std::time::Duration;

use super::plan::Plan;
use crate::model::Time;

const FIRST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(8);

/// The pause after a failure that follows so many `earlier` ones.
pub fn doubled(first: Duration, earlier: u32, longest: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(earlier)).min(longest)
}

/// Counts failures in a row, for work that needs only the pause after each.
#[derive(Clone, Copy, Debug, Default)]
pub struct Failures(u32);

impl Failures {
    /// Counts one more, and returns the pause after it.
    pub fn add(&mut self, first: Duration, longest: Duration) -> Duration {
        let pause = doubled(first, self.0, longest);
        self.0 = self.0.saturating_add(1);
        pause
    }
}

/// The failures in a row of one kind of work, and when to try it again.
#[derive(Debug)]
pub struct Backoff<E> {
    failures: u32,
    last_error: Option<E>,
    not_before: Time,
}

impl<E> Default for Backoff<E> {
    fn default() -> Self {
        Self { failures: 0, last_error: None, not_before: Time::default() }
    }
}

impl<E> Backoff<E> {
    pub fn failed(&mut self, error: E, now: Time) {
        self.not_before = now + doubled(FIRST, self.failures, LONGEST);
        self.failures = self.failures.saturating_add(1);
        self.last_error = Some(error);
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// Waits, without counting a failure.
    pub fn pause(&mut self, duration: Duration, now: Time) {
        self.not_before = now + duration;
    }

    pub fn last_error(&self) -> Option<&E> {
        self.last_error.as_ref()
    }

    /// The last error, once there have been this many failures in a row.
    pub fn error_after(&self, failures: u32) -> Option<&E> {
        self.last_error().filter(|_| self.failures >= failures)
    }

    /// Whether to try now. If not, `out` wakes the Pod when it is time.
    pub fn is_due(&self, now: Time, out: &mut Plan) -> bool {
        if now < self.not_before {
            out.wake_by(self.not_before);
        }
        now >= self.not_before
    }
}
