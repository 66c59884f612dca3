//! Parsers of the kernel's files, named after them. `None` means that the text is not what the kernel writes.

use std::time::Duration;

use procfs::{FromRead, MemoryPressure};

use crate::model::{Bytes, CpuTotals, Limit, MilliCpu, OomCounts};

pub fn number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

/// `memory.max`, `memory.high` and `memory.swap.max`.
pub fn memory_limit(text: &str) -> Option<Limit<Bytes>> {
    if text.trim() == "max" { Some(Limit::Unlimited) } else { Some(Limit::At(Bytes(number(text)?))) }
}

/// The same, to write.
pub fn memory_limit_text(limit: Limit<Bytes>) -> String {
    limit.finite().map_or_else(|| "max".into(), |bytes| bytes.0.to_string())
}

/// The contents of `cpu.max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuMax {
    pub limit: Limit<MilliCpu>,
    pub period: Duration,
}

pub fn cpu_max(text: &str) -> Option<CpuMax> {
    let (quota, period) = text.trim().split_once(' ')?;
    let period = number(period).filter(|period| *period > 0)?;
    let limit =
        if quota == "max" { Limit::Unlimited } else { Limit::At(MilliCpu(number(quota)?).scaled(1000, period)) };
    Some(CpuMax { limit, period: Duration::from_micros(period) })
}

/// What a shrink needs from `memory.stat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryStat {
    /// Page cache. Unlike `file`, the two lists leave out tmpfs and locked pages.
    pub cache: Bytes,
    pub inactive: Bytes,
    /// The part of it that must be written out before it can go.
    pub dirty: Bytes,
    pub refaults: u64,
}

pub fn memory_stat(text: &str) -> Option<MemoryStat> {
    let [active, inactive, dirty, writeback, refaults] =
        keyed(text, ["active_file", "inactive_file", "file_dirty", "file_writeback", "workingset_refault_file"]);
    Some(MemoryStat {
        cache: Bytes(active?) + Bytes(inactive?),
        inactive: Bytes(inactive?),
        dirty: Bytes(dirty?) + Bytes(writeback?),
        refaults: refaults.unwrap_or_default(),
    })
}

/// More of `memory.stat`. A figure that an older kernel lacks is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct MemoryCounters {
    pub reclaimable_slab: Bytes,
    pub faults: u64,
    /// The faults that mapped a transparent huge page.
    pub huge_faults: u64,
    pub evicted_pages: u64,
    pub hot_cache: Bytes,
}

pub(super) fn memory_counters(text: &str) -> MemoryCounters {
    let keys = ["slab_reclaimable", "pgfault", "thp_fault_alloc", "pgsteal", "active_file", "file_mapped", "shmem"];
    let [slab, faults, huge_faults, evicted_pages, active, mapped, shared] =
        keyed(text, keys).map(Option::unwrap_or_default);
    // The kernel activates a mapped page only when it reclaims.
    let hot_cache = Bytes(active).max(Bytes(mapped) - Bytes(shared));
    MemoryCounters { reclaimable_slab: Bytes(slab), faults, huge_faults, evicted_pages, hot_cache }
}

/// The time for which some task has waited. An older kernel has no second line here, which procfs needs.
pub(super) fn cpu_pressure(text: &str) -> Option<Duration> {
    number(text.lines().next()?.rsplit_once("total=")?.1).map(Duration::from_micros)
}

/// All but the use is there only with the cpu controller.
pub fn cpu_stat(text: &str) -> Option<CpuTotals> {
    let [used, throttled, periods, throttled_periods] =
        keyed(text, ["usage_usec", "throttled_usec", "nr_periods", "nr_throttled"]);
    Some(CpuTotals {
        used: Duration::from_micros(used?),
        throttled: Duration::from_micros(throttled.unwrap_or(0)),
        periods: periods.unwrap_or(0),
        throttled_periods: throttled_periods.unwrap_or(0),
        waited: Duration::ZERO,
    })
}

pub(super) fn memory_events(text: &str) -> Option<OomCounts> {
    let [at_limit, kills] = keyed(text, ["oom", "oom_kill"]);
    Some(OomCounts { at_limit: at_limit?, at_own_limit: 0, kills: kills? })
}

/// Whether any process is in the cgroup or below it.
pub fn cgroup_events(text: &str) -> Option<bool> {
    let [populated] = keyed(text, ["populated"]);
    Some(populated? == 1)
}

/// The time for which some task has stalled.
pub fn memory_pressure(text: &str) -> Option<Duration> {
    // procfs cuts each line after "some " or "full ", and panics where that cannot be done.
    if !text.lines().all(|line| line.is_char_boundary("some ".len())) {
        return None;
    }
    Some(Duration::from_micros(MemoryPressure::from_read(text.as_bytes()).ok()?.some.total))
}

fn keyed<const N: usize>(text: &str, keys: [&str; N]) -> [Option<u64>; N] {
    let mut values = [None; N];
    for (key, value) in text.lines().filter_map(|line| line.split_once(' ')) {
        if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
            values[index] = number(value);
        }
    }
    values
}
