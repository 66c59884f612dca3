//! When to make the kubelet look at a Pod again. By itself it retries only every 10 to 15 s.

use std::time::Duration;

use crate::decide::step::Plan;
use crate::model::Time;

const MOST: u32 = 5;

/// The schedule of writes to the status annotation, each of which makes the kubelet sync the Pod.
#[derive(Debug)]
pub struct Nudges {
    spent: u32,
    due: Time,
}

impl Nudges {
    pub fn new(now: Time) -> Self {
        Self { spent: 0, due: now + Duration::from_secs(1) }
    }

    /// Whether one is due now. Each waits twice as long as the last.
    pub fn take(&mut self, now: Time, out: &mut Plan) -> bool {
        if self.spent == MOST {
            return false;
        }
        let is_due = now >= self.due;
        if is_due {
            self.spent += 1;
            self.due = now + Duration::from_secs(1 << self.spent);
        }
        out.wake_by(self.due);
        is_due
    }
}
