//! The model's clock. It jumps from one *beat* to the next, and within a beat it moves in short rounds for as long as
//! anyone has work.

use std::time::Duration;

use crate::model::Time;

/// The longest time between two samples of a container that the agent does not take for a gap.
pub const BEAT: Duration = Duration::from_mins(1);
pub const DAY: Duration = Duration::from_hours(24);
/// How long a reply or a watch event takes.
const ROUND: Duration = Duration::from_millis(100);
/// A midnight. The traces keep their time of day.
const ORIGIN: Time = Time(1_799_971_200_000);

#[derive(Default)]
pub struct Clock {
    now: Time,
    beat: Duration,
    next_beat: Time,
}

impl Clock {
    /// At the start of a beat. `at` and `first` are on the clock of the traces, which begin at `first`.
    pub fn at(at: Duration, first: Duration, beat: Duration) -> Self {
        let midnight = Duration::from_secs(first.as_secs() - first.as_secs() % DAY.as_secs());
        let now = ORIGIN + at.saturating_sub(midnight);
        Self { now, beat, next_beat: now + beat }
    }

    pub fn beat(&self) -> Duration {
        self.beat
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// Returns false if the beat has no further round.
    pub fn next_round(&mut self) -> bool {
        let has_round = self.now + ROUND < self.next_beat;
        if has_round {
            self.now = self.now + ROUND;
        }
        has_round
    }
}
