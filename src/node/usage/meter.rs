//! From the kernel's running totals for one container to a measurement of its need.

use std::time::Duration;

use super::history::History;
use super::profile::{Cpu, Measurement};
use crate::model::{Bytes, CpuTotals, Instance, Lru, MilliCpu, Time, Usage, millis};

/// Over a longer gap the container was not being watched.
const LONGEST_GAP: Duration = Duration::from_mins(1);

/// Less page cache than this, gained or read back between two measurements, is noise.
const NOISE: Bytes = Bytes::MIB;

/// What a container's CPU use is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Boosted,
    Starting,
    Running,
}

/// What a measurement is taken from, beside the history of the container's memory.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub cpu: CpuTotals,
    pub stage: Stage,
    pub lru: Lru,
    /// The memory request that the container's user chose.
    pub chosen: Bytes,
    pub at: Time,
}

/// The totals at one measurement.
#[derive(Clone, Copy, Debug)]
struct Totals {
    moment: Moment,
    usage: Usage,
    evicted: Bytes,
    was_rereading: bool,
}

impl Totals {
    fn cache(&self) -> Bytes {
        self.usage.current - self.usage.unreclaimable
    }

    /// Whether files have been written, or read for the first time, since `before`.
    fn is_filling(&self, before: &Self) -> bool {
        let gained = self.cache() + (self.evicted - before.evicted) - before.cache();
        gained.max(self.usage.dirty).max(before.usage.dirty) >= NOISE
    }
}

#[derive(Debug, Default)]
pub struct Meter(Option<Totals>);

impl Meter {
    /// `None` for the first totals, and for those after a gap.
    pub fn read(&mut self, history: &History, moment: Moment) -> Option<Measurement> {
        let memory = history.memory();
        let usage = memory.usage();
        let before = self.0.filter(|before| moment.at.since(before.moment.at) <= LONGEST_GAP);
        let reread = before.map_or(Bytes::ZERO, |before| usage.refaults - before.usage.refaults);
        let totals = Totals { moment, usage, evicted: memory.evicted(), was_rereading: reread >= NOISE };
        self.0 = Some(totals);
        let before = before?;
        let elapsed = moment.at.since(before.moment.at);
        let cache = totals.cache();
        // A cache that is read back again and again is all in use, and too small. Nothing says by how much.
        let is_short = totals.was_rereading && (before.was_rereading || history.thrashing().episode().is_some());
        // Where the kernel does not tell, only a program that has not run is known not to have read its cache.
        let may_be_read = moment.lru == Lru::MultiGenerational && moment.cpu.used != before.moment.cpu.used;
        let known = (memory.hot_cache() + memory.slab()).min(cache);
        let (hot_cache, new_cache) = match (is_short, may_be_read) {
            (true, _) => (cache + reread.min(usage.current.scaled(1, 2)), Bytes::ZERO),
            (false, true) if totals.is_filling(&before) => (known, cache + usage.dirty - known),
            (false, true) => (cache, Bytes::ZERO),
            (false, false) => (known, Bytes::ZERO),
        };
        let floor = memory.lasting_peak(elapsed, moment.at);
        let cpu = cpu_between(before.moment, moment);
        Some(Measurement { at: moment.at, elapsed, floor, hot_cache, new_cache, chosen: moment.chosen, cpu })
    }
}

pub(super) fn rate(time: Duration, elapsed: Duration) -> MilliCpu {
    MilliCpu(time.as_micros().try_into().unwrap_or(u64::MAX)).scaled(1, millis(elapsed))
}

/// The use, and the time spent waiting. `None` if a total has fallen, and so is that of a new run.
fn cpu_need(before: CpuTotals, after: CpuTotals, elapsed: Duration) -> Option<MilliCpu> {
    let used = after.used.checked_sub(before.used)?;
    let waited = after.waited.saturating_sub(before.waited).max(after.throttled.saturating_sub(before.throttled));
    // On a busy node a program that does next to nothing still waits each time that it wakes.
    Some(rate(used + waited.min(used), elapsed))
}

fn cpu_between(before: Moment, after: Moment) -> Cpu {
    let elapsed = after.at.since(before.at);
    let Some(need) = cpu_need(before.cpu, after.cpu, elapsed) else { return Cpu::Unknown };
    let used = rate(after.cpu.used.saturating_sub(before.cpu.used), elapsed);
    let throttled = after.cpu.throttled.saturating_sub(before.cpu.throttled);
    match (before.stage, after.stage) {
        (Stage::Boosted, _) | (_, Stage::Boosted) => Cpu::Unknown,
        (Stage::Starting, _) | (_, Stage::Starting) => Cpu::Starting { need },
        (Stage::Running, Stage::Running) => Cpu::Running { used, need, throttled },
    }
}

/// The kubelet gives the time of a start in whole seconds, and a shorter span would show every burst.
const SHORTEST_SPAN: Duration = Duration::from_secs(1);
/// The first span is counted a second short, which would inflate a brief one.
const FIRST_SPAN: Duration = Duration::from_secs(4);
/// The first totals of a run that is older, and ready, are mostly not about its start.
const MISSED: Duration = Duration::from_secs(15);

/// Follows the present run of one container.
#[derive(Debug, Default)]
pub struct StartMeter {
    run: String,
    /// The last totals and their time. `None` once the start is over.
    last: Option<(CpuTotals, Time)>,
    has_measured: bool,
}

impl StartMeter {
    pub fn is_open(&self, run: &Instance) -> bool {
        self.run != run.id || self.last.is_some()
    }

    /// The need since the last call, if that time was part of a start.
    pub fn read(&mut self, run: &Instance, cpu: CpuTotals, is_starting: bool, now: Time) -> Option<MilliCpu> {
        if self.run != run.id {
            let is_seen = is_starting || now.since(run.started) < MISSED;
            let began = (CpuTotals::default(), run.started.min(now) + SHORTEST_SPAN);
            *self = Self { run: run.id.clone(), last: is_seen.then_some(began), has_measured: false };
        }
        let span = if !self.has_measured && is_starting { FIRST_SPAN } else { SHORTEST_SPAN };
        let (before, then) = self.last.filter(|(_, then)| now.since(*then) >= span)?;
        self.last = is_starting.then_some((cpu, now));
        self.has_measured = true;
        cpu_need(before, cpu, now.since(then))
    }
}
