//! A container's highest need in each hour of the wall clock. Its history, its Pod's usage annotation, its WorkloadSize
//! and a new Pod's policy annotation all hold it as the same line of text, which `docs/formats.md` describes.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Amounts, Bytes, MilliCpu, Time, millis};

const VERSION: &str = "v1";
const GAP: &str = "-";

/// An hour of the wall clock, counted from the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hour(u64);

impl Hour {
    pub const LENGTH: Duration = Duration::from_hours(1);
    pub const IN_A_DAY: usize = 24;

    pub fn of(time: Time) -> Self {
        Self(time.0 / millis(Self::LENGTH))
    }

    pub fn start(self) -> Time {
        Time(self.0.saturating_mul(millis(Self::LENGTH)))
    }

    /// Those that the last `span` touches, the oldest first.
    pub fn within(span: Duration, now: Time) -> impl Iterator<Item = Self> {
        (Self::of(now - span).0..=Self::of(now).0).map(Self)
    }

    /// From 0 to 23, in UTC.
    pub fn of_day(self) -> usize {
        usize::try_from(self.0 % Self::IN_A_DAY as u64).unwrap_or_default()
    }
}

/// In millicores and MiB, which take half the space of `Amounts`. An hour with no memory was not watched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Peak {
    cpu: u32,
    memory: u32,
}

impl Peak {
    fn new(Amounts { cpu, memory }: Amounts) -> Self {
        let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        Self { cpu: narrow(cpu.0), memory: narrow(memory.0.div_ceil(Bytes::MIB.0)).max(1) }
    }

    fn max(self, other: Self) -> Self {
        Self { cpu: self.cpu.max(other.cpu), memory: self.memory.max(other.memory) }
    }

    fn known(self) -> Option<Amounts> {
        (self.memory > 0).then(|| Amounts { cpu: MilliCpu(self.cpu.into()), memory: Bytes::mib(self.memory.into()) })
    }
}

/// The hourly peaks of at most a week. Text that cannot be read counts as none, so it spoils nothing around it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Hours {
    first: Hour,
    peaks: VecDeque<Peak>,
}

impl Hours {
    pub const LONGEST: Duration = Duration::from_hours(7 * 24);
    /// A week touches one hour more than it has.
    const MOST: usize = 7 * 24 + 1;

    pub fn is_empty(&self) -> bool {
        self.peaks.is_empty()
    }

    /// `None` if the container was not watched then.
    pub fn at(&self, hour: Hour) -> Option<Amounts> {
        self.peaks.get(usize::try_from(hour.0.checked_sub(self.first.0)?).ok()?)?.known()
    }

    /// The hours in which it was watched, the oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Hour, Amounts)> {
        (self.first.0..).zip(&self.peaks).filter_map(|(hour, peak)| Some((Hour(hour), peak.known()?)))
    }

    /// The indices of the last `span`. A clock that was ahead may have left later hours.
    fn range(&self, span: Duration, now: Time) -> Range<usize> {
        let index = |hour: u64| usize::try_from(hour.saturating_sub(self.first.0)).unwrap_or(usize::MAX);
        let end = index(Hour::of(now).0 + 1).min(self.peaks.len());
        index(Hour::of(now - span).0).min(end)..end
    }

    pub fn recent(&self, span: Duration, now: Time) -> impl Iterator<Item = (Hour, Amounts)> {
        let range = self.range(span, now);
        let hours = self.first.0 + range.start as u64..;
        hours.zip(self.peaks.range(range)).filter_map(|(hour, peak)| Some((Hour(hour), peak.known()?)))
    }

    pub fn peak(&self, span: Duration, now: Time) -> Amounts {
        let peaks = self.peaks.range(self.range(span, now)).copied();
        peaks.fold(Peak::default(), Peak::max).known().unwrap_or_default()
    }

    /// Hours that are more than a week away from this one are forgotten.
    pub fn raise(&mut self, hour: Hour, need: Amounts) {
        let end = self.first.0 + self.peaks.len() as u64;
        if self.is_empty() || hour.0 >= end + Self::MOST as u64 || hour.0 + (Self::MOST as u64) < self.first.0 {
            *self = Self { first: hour, peaks: VecDeque::new() };
        }
        while hour < self.first {
            self.first.0 -= 1;
            self.peaks.push_front(Peak::default());
        }
        self.peaks.truncate(Self::MOST);
        let index = usize::try_from(hour.0 - self.first.0).unwrap_or_default();
        self.peaks.resize(self.peaks.len().max(index + 1), Peak::default());
        if let Some(peak) = self.peaks.get_mut(index) {
            *peak = peak.max(Peak::new(need));
        }
        while self.peaks.len() > Self::MOST || self.peaks.front() == Some(&Peak::default()) {
            self.first.0 += 1;
            self.peaks.pop_front();
        }
        while self.peaks.back() == Some(&Peak::default()) {
            self.peaks.pop_back();
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut words = text.strip_prefix(VERSION)?.strip_prefix(' ')?.split(' ');
        let first = Hour::of(humantime::parse_rfc3339(words.next()?).ok()?.into());
        let mut hours = Self::default();
        for (hour, word) in (first.0..).zip(words).take(Self::MOST).filter(|(_, word)| *word != GAP) {
            let (cpu, memory) = word.split_once('/')?;
            hours.raise(Hour(hour), Peak { cpu: cpu.parse().ok()?, memory: memory.parse().ok()? }.known()?);
        }
        Some(hours)
    }
}

impl Extend<(Hour, Amounts)> for Hours {
    fn extend<I: IntoIterator<Item = (Hour, Amounts)>>(&mut self, peaks: I) {
        peaks.into_iter().for_each(|(hour, peak)| self.raise(hour, peak));
    }
}

impl FromIterator<(Hour, Amounts)> for Hours {
    fn from_iter<I: IntoIterator<Item = (Hour, Amounts)>>(peaks: I) -> Self {
        let mut hours = Self::default();
        hours.extend(peaks);
        hours
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION} {}", self.first.start())?;
        self.peaks.iter().try_for_each(|peak| match peak.known() {
            Some(_) => write!(f, " {}/{}", peak.cpu, peak.memory),
            None => write!(f, " {GAP}"),
        })
    }
}

impl From<String> for Hours {
    fn from(text: String) -> Self {
        Self::parse(&text).unwrap_or_default()
    }
}

impl From<Hours> for String {
    fn from(hours: Hours) -> Self {
        hours.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../../tests/fixtures/hours-v1.txt");
    const NOW: Hour = Hour(500_000);

    fn need(count: u64) -> Amounts {
        Amounts { cpu: MilliCpu(count), memory: Bytes::mib(count) }
    }

    #[test]
    fn stored_hours_are_written_back_as_they_were() {
        let hours = Hours::from(STORED.trim().to_owned());
        assert_eq!(hours.to_string(), STORED.trim());
        let nine = Hour::of(humantime::parse_rfc3339("2027-01-04T09:59:59Z").unwrap().into());
        assert_eq!(hours.at(nine), Some(Amounts { cpu: MilliCpu(1500), memory: Bytes::mib(1520) }));
        assert_eq!((nine.of_day(), hours.at(Hour(nine.0 + 1)), hours.iter().count()), (9, None, 4));
    }

    #[test]
    fn damaged_text_and_a_later_version_count_as_no_hours() {
        for (part, other) in [("v1", "v2"), ("v1", "v10"), ("2027", "then"), ("1520", "-3"), ("/1520", "")] {
            assert!(Hours::from(STORED.trim().replace(part, other)).is_empty(), "{other}");
        }
    }

    #[test]
    fn a_peak_counts_for_the_span_and_a_week_is_kept() {
        let hours: Hours =
            (0..400).map(|age| (Hour(NOW.0 - 399 + age), need(if age == 375 { 9 } else { 1 }))).collect();
        assert_eq!([23, 24].map(|span| hours.peak(Duration::from_hours(span), NOW.start())), [need(1), need(9)]);
        assert_eq!(hours.iter().count(), Hours::MOST);
    }

    #[test]
    fn a_clock_that_steps_back_goes_on_recording() {
        for step in [1, 100, 168, 169, 170, 100_000] {
            let mut hours: Hours = (0..50).map(|ahead| (Hour(NOW.0 + step + ahead), need(9))).collect();
            hours.raise(NOW, need(2));
            assert_eq!(hours.peak(Hours::LONGEST, NOW.start()), need(2), "{step}");
            assert_eq!(Hours::from(hours.to_string()), hours);
        }
    }
}
