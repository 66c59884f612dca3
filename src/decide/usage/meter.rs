//! From the kernel's running totals for one container to a measurement of its need.

use std::time::Duration;

use super::history::History;
use super::profile::{Cpu, Measurement};
use crate::model::{Bytes, CpuTotals, MilliCpu, Time, millis};

/// Over a longer gap the container was not being watched.
const LONGEST_GAP: Duration = Duration::from_mins(1);
/// Refaults are counted in pages, and none is smaller.
pub const PAGE: Bytes = Bytes(4096);
/// Less than this, read back between two measurements, is noise.
const REREAD: Bytes = Bytes::MIB;

/// What a container's CPU use is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Boosted,
    Starting,
    Running,
}

/// The totals at one measurement.
#[derive(Clone, Copy, Debug)]
struct Totals {
    at: Time,
    cpu: CpuTotals,
    stage: Stage,
    refaults: u64,
    was_rereading: bool,
}

#[derive(Debug, Default)]
pub struct Meter(Option<Totals>);

impl Meter {
    /// `None` for the first totals, and for those after a gap.
    pub fn read(&mut self, history: &History, cpu: CpuTotals, stage: Stage, now: Time) -> Option<Measurement> {
        let memory = history.memory();
        let usage = memory.usage();
        let before = self.0.filter(|before| now.since(before.at) <= LONGEST_GAP);
        let reread = PAGE.scaled(usage.refaults.saturating_sub(before.map_or(u64::MAX, |then| then.refaults)), 1);
        let totals = Totals { at: now, cpu, stage, refaults: usage.refaults, was_rereading: reread >= REREAD };
        self.0 = Some(totals);
        let before = before?;
        let elapsed = now.since(before.at);

        let cache = usage.current - usage.floor;
        // A cache that is read back again and again is all in use, and too small. Nothing says by how much.
        let is_short = totals.was_rereading && (before.was_rereading || history.thrashing().episode().is_some());
        let hot_cache =
            if is_short { cache + reread.min(usage.current.scaled(1, 2)) } else { memory.hot_cache().min(cache) };
        Some(Measurement { elapsed, floor: memory.peak(elapsed, now), hot_cache, cpu: cpu_between(before, totals) })
    }
}

fn cpu_between(before: Totals, after: Totals) -> Cpu {
    // A total that has fallen is that of a new run.
    let Some(used) = after.cpu.used.checked_sub(before.cpu.used) else { return Cpu::Unknown };
    let throttled = after.cpu.throttled.saturating_sub(before.cpu.throttled);
    let waited = after.cpu.waited.saturating_sub(before.cpu.waited).max(throttled);
    let rate = |time: Duration| {
        let micros = time.as_micros().try_into().unwrap_or(u64::MAX);
        MilliCpu(micros).scaled(1, millis(after.at.since(before.at)))
    };
    // On a busy node a program that does next to nothing still waits each time that it wakes.
    let need = rate(used + waited.min(used));
    match (before.stage, after.stage) {
        (Stage::Boosted, _) | (_, Stage::Boosted) => Cpu::Unknown,
        (Stage::Starting, _) | (_, Stage::Starting) => Cpu::Starting { need },
        (Stage::Running, Stage::Running) => Cpu::Running { used: rate(used), need, throttled },
    }
}
