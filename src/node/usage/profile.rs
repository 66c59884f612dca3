//! What one container has needed over the last week, in bounded space. `docs/formats.md` gives the stored format.
//!
//! Its clock is the time for which the container has been watched, so a gap neither ages it nor counts as quiet. Only
//! its hours go by the wall clock, so that those of several containers can be added up.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::series::{Ratio, SLOT, Series, Tuning};
use super::steering::ResizeHistory;
use crate::model::{Amounts, Bytes, ContainerUsage, Hour, Hours, MilliCpu, RescueRecord, Time, millis};

const CPU: Tuning = Tuning { cost_of_shortage: 4, padding: 10, days_remembered: 3 };
const MEMORY: Tuning = Tuning { cost_of_shortage: 20, padding: 20, days_remembered: 7 };
/// Smaller amounts are not worth a thought.
pub const NOISE: Amounts = Amounts { cpu: MilliCpu(5), memory: Bytes::mib(4) };
pub const DAY: Duration = Duration::from_hours(24);
/// Today, and the week before.
const DAYS: usize = 8;
/// A mean is mostly about this much of the past.
const MEAN_SPAN: Duration = Duration::from_hours(1);
/// On a busy node every program waits a little each time that it wakes.
const LEAST_WAIT: MilliCpu = MilliCpu(50);

/// What a container did since it was last measured.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measurement {
    pub at: Time,
    pub elapsed: Duration,
    /// The most memory that could not be reclaimed.
    pub floor: Bytes,
    pub hot_cache: Bytes,
    /// Page cache that is being filled, and may or may not be in use. It keeps a request up, and raises none.
    pub new_cache: Bytes,
    /// The memory request that its user chose. Page cache fills whatever it is given, so it counts only up to there.
    pub chosen: Bytes,
    pub cpu: Cpu,
}

/// A container's CPU over one measurement.
#[derive(Clone, Copy, Debug, Default)]
pub enum Cpu {
    /// It is not known, or was used under a boost.
    #[default]
    Unknown,
    /// What a start needs matters to a limit, and not to a request.
    Starting { need: MilliCpu },
    /// `need` is the use and the time spent waiting. `throttled` is the part of that which a limit caused.
    Running { used: MilliCpu, need: MilliCpu, throttled: Duration },
}

/// What one resource's size is chosen from.
#[derive(Clone, Copy, Debug)]
pub struct Outlook<U> {
    pub latest: U,
    /// The highest need of the last hour.
    pub level: U,
    /// The part of each that is page cache, which a program can do without.
    pub cache_in_latest: U,
    pub cache_in_level: U,
    pub margin: Ratio,
}

/// The slot that is still being filled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenSlot {
    millis: u64,
    floor: u64,
    memory: u64,
    /// Millicores times milliseconds, and the milliseconds that they cover.
    cpu: u64,
    cpu_millis: u64,
}

/// Running means, in millionths so that small steps are not rounded away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Means {
    cpu: u64,
    /// Of MiB.
    memory: u64,
    throttled: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    #[serde(with = "humantime_serde")]
    watched: Duration,
    open: OpenSlot,
    cpu: Series,
    /// The floor and the hot cache.
    memory: Series,
    floor: Series,
    latest_floor: Bytes,
    latest_cache: Bytes,
    #[serde(skip)]
    new_cache: Bytes,
    /// In the last measurement it waited for a CPU, and not for its own limit.
    #[serde(skip)]
    waits_for_cpu: bool,
    means: Means,
    /// The highest need in any one measurement, for each day.
    days: VecDeque<Amounts>,
    pub start_peak: Bytes,
    /// The most CPU that a start has needed, if one was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_cpu: Option<MilliCpu>,
    pub kills: u32,
    /// The time of the last OOM kill, and the memory limit then.
    pub last_kill: Option<(Time, Bytes)>,
    pub steering: ResizeHistory,
    /// Those from before the Pod's creation are its workload's. For CPU the peak is that of the slots.
    #[serde(default, skip_serializing_if = "Hours::is_empty")]
    pub hours: Hours,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rescues: Vec<RescueRecord>,
    /// The Pod's `resize-agent/reset` when the watching began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reset: Option<Time>,
}

/// The stored form.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    profile: T,
}

const MILLION: u64 = 1_000_000;

impl Profile {
    const VERSION: u32 = 1;

    pub fn parse(text: &str) -> Result<Self, String> {
        let stored: Versioned<serde_json::Value> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if stored.version != Self::VERSION {
            return Err(format!("its format is version {}, and this agent knows {}", stored.version, Self::VERSION));
        }
        Self::deserialize(stored.profile).map_err(|error| error.to_string())
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(&Versioned { version: Self::VERSION, profile: self }).unwrap_or_default()
    }

    /// For a container whose history is lost. It is learned anew, but its known peaks still hold.
    pub fn from_report(usage: &ContainerUsage) -> Self {
        Self {
            days: [usage.peak].into(),
            start_peak: usage.start_peak,
            start_cpu: usage.start_cpu,
            kills: usage.kills,
            hours: usage.hours.clone(),
            rescues: usage.rescues.clone(),
            reset: usage.reset,
            ..Self::default()
        }
    }

    pub fn after(reset: Option<Time>) -> Self {
        Self { reset, ..Self::default() }
    }

    /// A history that was stored without hours keeps its peaks: that of each day's memory, and that of the last hour's
    /// CPU. A day's CPU peak is that of a few seconds, which no request has to cover.
    fn make_hours_from_days(&mut self, chosen: Bytes, now: Time) {
        let without_cache = Bytes(self.floor.level());
        for (age, day) in (0..).zip(&self.days) {
            let memory = day.memory.min(chosen.max(without_cache));
            self.hours.raise(Hour::of(now - DAY * age), Amounts { cpu: MilliCpu(self.cpu.level()), memory });
        }
    }

    pub fn record(&mut self, Measurement { at, elapsed, floor, hot_cache, new_cache, chosen, cpu }: Measurement) {
        // An hour's peak is rounded up to a whole MiB.
        let most_for_cache = chosen.rounded_down(Bytes::MIB);
        if self.hours.is_empty() {
            self.make_hours_from_days(most_for_cache, at);
        }
        let day = |watched: Duration| watched.as_secs() / DAY.as_secs();
        let before = self.watched;
        self.watched = self.watched.saturating_add(elapsed);
        if self.days.is_empty() || day(before) != day(self.watched) {
            self.days.truncate(DAYS - 1);
            self.days.push_front(Amounts::default());
        }
        let memory = floor + hot_cache;
        (self.latest_floor, self.latest_cache) = (floor, hot_cache);
        self.new_cache = new_cache;
        self.open.floor = self.open.floor.max(floor.0);
        self.open.memory = self.open.memory.max(memory.0);
        self.open.millis = self.open.millis.saturating_add(millis(elapsed));
        self.means.memory =
            self.blend(self.means.memory, (memory + new_cache).scaled(MILLION, Bytes::MIB.0).0, elapsed);
        let cpu = self.record_cpu(cpu, elapsed);
        if let Some(today) = self.days.front_mut() {
            *today = today.max(Amounts { cpu, memory });
        }
        let of_slot = (self.open.millis >= millis(SLOT)).then(|| self.close_slot()).flatten();
        let peak = Amounts { cpu: of_slot.unwrap_or_default(), memory: floor.max(memory.min(most_for_cache)) };
        self.hours.raise(Hour::of(at), peak);
    }

    /// Returns the need.
    fn record_cpu(&mut self, cpu: Cpu, elapsed: Duration) -> MilliCpu {
        self.waits_for_cpu = false;
        match cpu {
            Cpu::Unknown => MilliCpu::ZERO,
            Cpu::Starting { need } => need,
            Cpu::Running { used, need, throttled } => {
                self.waits_for_cpu = throttled.is_zero() && need - used >= used.scaled(1, 5).max(LEAST_WAIT);
                self.open.cpu = self.open.cpu.saturating_add(need.0.saturating_mul(millis(elapsed)));
                self.open.cpu_millis = self.open.cpu_millis.saturating_add(millis(elapsed));
                self.means.cpu = self.blend(self.means.cpu, used.0.saturating_mul(MILLION), elapsed);
                let share = millis(throttled.min(elapsed)) * MILLION / millis(elapsed).max(1);
                self.means.throttled = self.blend(self.means.throttled, share, elapsed);
                need
            }
        }
    }

    fn blend(&self, mean: u64, value: u64, elapsed: Duration) -> u64 {
        let span = u128::from(millis(self.watched.min(MEAN_SPAN)).max(1));
        let weight = u128::from(millis(elapsed)).min(span);
        let blended = (u128::from(mean) * (span - weight) + u128::from(value) * weight) / span;
        blended.try_into().unwrap_or(u64::MAX)
    }

    /// Returns its mean need for CPU.
    fn close_slot(&mut self) -> Option<MilliCpu> {
        let slot = std::mem::take(&mut self.open);
        self.memory.push(slot.memory, NOISE.memory.0, MEMORY);
        self.floor.push(slot.floor, u64::MAX, MEMORY);
        let mean = slot.cpu.checked_div(slot.cpu_millis)?;
        self.cpu.push(mean, NOISE.cpu.0, CPU);
        Some(MilliCpu(mean))
    }

    pub fn waits_for_cpu(&self) -> bool {
        self.waits_for_cpu
    }

    /// What it needs now. Page cache counts only up to the `chosen` request.
    pub fn need(&self, chosen: Bytes) -> Amounts {
        Amounts {
            cpu: self.cpu().map(|outlook| outlook.latest).unwrap_or_default(),
            memory: self.latest_floor.max((self.latest_floor + self.latest_cache).min(chosen)),
        }
    }

    pub fn watched(&self) -> Duration {
        self.watched
    }

    /// The mean of about the last hour.
    pub fn used(&self) -> Amounts {
        Amounts {
            cpu: MilliCpu(self.means.cpu.div_ceil(MILLION)),
            memory: Bytes::MIB.scaled(self.means.memory.div_ceil(MILLION), 1),
        }
    }

    /// All that the container holds while its page cache is being filled. Zero at any other time.
    pub fn held_while_filling(&self) -> Bytes {
        if self.new_cache == Bytes::ZERO { Bytes::ZERO } else { self.latest_floor + self.latest_cache + self.new_cache }
    }

    pub fn throttled_percent(&self) -> u64 {
        self.means.throttled / (MILLION / 100)
    }

    /// The highest need of the last week.
    pub fn peak(&self) -> Amounts {
        self.days.iter().copied().fold(Amounts::default(), Amounts::max)
    }

    /// A CPU request goes by the mean of each slot, because a short burst can borrow from its neighbours. `None` before
    /// the container has been seen running.
    pub fn cpu(&self) -> Option<Outlook<MilliCpu>> {
        // What the open slot's mean will be at the least.
        let so_far = self.open.cpu / millis(SLOT);
        let running_mean = self.open.cpu.checked_div(self.open.cpu_millis);
        let (latest, level) = match self.cpu.latest() {
            Some(latest) if so_far <= self.cpu.level() => (latest.max(so_far), self.cpu.level()),
            // A size for `so_far` would be overtaken by the next measurement.
            _ => (so_far, running_mean?),
        };
        Some(Outlook {
            latest: MilliCpu(latest),
            level: MilliCpu(level),
            cache_in_latest: MilliCpu::ZERO,
            cache_in_level: MilliCpu::ZERO,
            margin: self.cpu.margin(CPU),
        })
    }

    pub fn memory(&self) -> Option<Outlook<Bytes>> {
        let level = Bytes(self.memory.level().max(self.open.memory));
        (!self.watched.is_zero()).then(|| Outlook {
            latest: self.latest_floor + self.latest_cache,
            level,
            cache_in_latest: self.latest_cache,
            cache_in_level: level - Bytes(self.floor.level().max(self.open.floor)),
            margin: self.memory.margin(MEMORY),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../../tests/fixtures/history-v1.json");

    #[test]
    fn a_stored_history_is_written_back_as_it_was() {
        assert_eq!(Profile::parse(STORED).unwrap().to_text(), STORED.trim());
    }

    #[test]
    fn a_history_without_hours_keeps_the_peaks_of_its_days() {
        let mut profile = Profile::parse(STORED).unwrap();
        let (peak, level) = (profile.peak().memory, profile.cpu.level());
        let at = Time(1_800_000_000_000);
        profile.record(Measurement { at, chosen: Bytes::mib(4096), ..Measurement::default() });
        assert!(peak > Bytes::ZERO && level > 0);
        assert_eq!(profile.hours.peak(Hours::LONGEST, at), Amounts { cpu: MilliCpu(level), memory: peak.approx() });
        assert_eq!(Profile::parse(&profile.to_text()).unwrap().hours, profile.hours);
    }

    #[test]
    fn a_damaged_history_and_a_later_version_are_named() {
        assert!(Profile::parse(&STORED[..100]).unwrap_err().contains("EOF"));
        assert!(Profile::parse(&STORED.replace(r#""version":1"#, r#""version":2"#)).unwrap_err().contains("version 2"));
    }

    #[test]
    fn a_month_of_surprises_stays_small_and_forgets_an_old_peak() {
        let mut profile = Profile::default();
        for slot in 0..30 * 288_u64 {
            let amount = if slot == 100 { 9000 } else { 100 + slot * 7919 % 1013 };
            let cpu = Cpu::Running { used: MilliCpu(amount), need: MilliCpu(amount), throttled: Duration::ZERO };
            let (at, floor) = (Time(slot * millis(SLOT)), Bytes::mib(amount));
            profile.record(Measurement { at, elapsed: SLOT, floor, cpu, ..Measurement::default() });
            let is_remembered = profile.peak().memory == Bytes::mib(9000);
            assert!(is_remembered == (slot >= 100) || slot > 7 * 288 + 100, "slot {slot}");
        }
        assert_eq!(profile.peak().memory, Bytes::mib(1112));
        assert!(profile.to_text().len() < 6144, "{}", profile.to_text().len());
    }
}
