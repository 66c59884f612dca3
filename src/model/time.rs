//! Points in time, as values that a test can make up.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch; RFC 3339 when written down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Rfc3339", into = "Rfc3339")]
pub struct Time(pub u64);

/// The form in which a [`Time`] is stored.
type Rfc3339 = humantime_serde::Serde<SystemTime>;

/// The end of the year 9999.
const LAST_WRITABLE_SECOND: u64 = 253_402_300_799;

pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

impl Time {
    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// The next multiple of `period`, so that periodic work shares one wake-up.
    pub fn next_tick(self, period: Duration) -> Self {
        let period = millis(period).max(1);
        Self((self.0 / period + 1).saturating_mul(period))
    }

    /// Half to one and a half `mean` later. Even samples can fall in step with a heap that swings, and miss every peak.
    #[must_use]
    pub fn next_sample(self, mean: Duration) -> Self {
        let scatter = BuildHasherDefault::<DefaultHasher>::default().hash_one(self.0) % millis(mean).max(1);
        self + mean / 2 + Duration::from_millis(scatter)
    }
}

/// To the second.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let last = Duration::from_secs(LAST_WRITABLE_SECOND);
        humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(self.0).min(last)).fmt(f)
    }
}

impl Add<Duration> for Time {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, millis))
    }
}

impl From<Rfc3339> for Time {
    fn from(written: Rfc3339) -> Self {
        written.into_inner().into()
    }
}

impl From<Time> for Rfc3339 {
    fn from(time: Time) -> Self {
        (SystemTime::UNIX_EPOCH + Duration::from_millis(time.0)).into()
    }
}
