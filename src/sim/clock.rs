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
    next_beat: Time,
}

impl Clock {
    /// At the start of the beat that comes this long after the first midnight.
    pub fn at(since_midnight: Duration) -> Self {
        let now = ORIGIN + since_midnight;
        Self { now, next_beat: now + BEAT }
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
