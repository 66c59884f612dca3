//! Whether the controller has long been away, as an agent can tell from its Lease.

use std::time::Duration;

use crate::model::Time;

/// Six times the Lease's duration, so that neither a takeover nor a rollout counts.
const LONG: Duration = Duration::from_secs(90);

/// It goes by the agent's own clock, which need not agree with the controller's.
#[derive(Debug, Default)]
pub struct Absence {
    /// The Lease's expiry, if anyone has held it, and since when it has been the same.
    unchanged: Option<(Option<Time>, Time)>,
    is_answered: bool,
}

impl Absence {
    /// Takes in a look at the Lease. Returns whether the absence is long, and has yet to be answered.
    pub fn has_lasted(&mut self, expiry: Option<Time>, now: Time) -> bool {
        match self.unchanged {
            Some((known, since)) if known == expiry => !self.is_answered && now.since(since) >= LONG,
            _ => {
                *self = Self { unchanged: Some((expiry, now)), is_answered: false };
                false
            }
        }
    }

    pub fn answered(&mut self) {
        self.is_answered = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_long_absence_is_answered_once_whatever_the_controllers_clock_says() {
        let mut absence = Absence::default();
        let mut look = |expiry: u64, seconds: u64| {
            let has_lasted = absence.has_lasted(Some(Time(expiry)), Time(1_000_000 + seconds * 1000));
            has_lasted.then(|| absence.answered()).is_some()
        };
        let looks = [(1, 0), (2, 100), (2, 189), (2, 190), (2, 900), (3, 950), (3, 1040)];
        assert_eq!(looks.map(|(expiry, at)| look(expiry, at)), [false, false, false, true, false, false, true]);
    }
}
