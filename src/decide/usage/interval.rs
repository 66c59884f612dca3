//! How high a container's heap can have been between two samples, by what the kernel has recorded.

use crate::model::{Bytes, MemoryRecord, Usage};

/// One reading of a container's memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub usage: Usage,
    pub record: Option<MemoryRecord>,
}

impl Sample {
    pub fn pinned_slab(&self) -> Bytes {
        self.record.map_or(Bytes::ZERO, |record| record.pinned_slab)
    }

    /// All that can be reclaimed.
    fn cache(&self) -> Bytes {
        self.usage.current - self.usage.heap
    }
}

/// The time between two samples.
pub struct Interval {
    before: Sample,
    after: Sample,
}

impl Interval {
    pub fn between(before: Sample, after: Sample) -> Self {
        // A total that has fallen is that of a new run of the container, which began with nothing.
        let restarted = before.record.zip(after.record).is_some_and(|(before, after)| after.faulted < before.faulted);
        let nothing = Sample { record: Some(MemoryRecord::default()), ..Sample::default() };
        Self { before: if restarted { nothing } else { before }, after }
    }

    /// `memory.peak` over the cgroup's whole life, if it was set in this interval.
    fn new_lifetime_peak(&self) -> Option<Bytes> {
        self.after.usage.peak.filter(|_| self.after.usage.peak > self.before.usage.peak)
    }

    /// The highest usage in this interval, where the kernel has recorded it.
    fn peak_usage(&self) -> Option<Bytes> {
        self.after.record.and_then(|record| record.recent_peak).or(self.new_lifetime_peak())
    }

    /// The heap, had it kept every page that was faulted in.
    fn heap_with_faults(&self) -> Option<Bytes> {
        Some(self.before.usage.heap + (self.after.record?.faulted - self.before.record?.faulted))
    }

    /// The part of the highest usage that the page cache at either end cannot account for.
    pub fn recorded_peak(&self) -> Bytes {
        self.peak_usage().unwrap_or_default() - self.before.cache().max(self.after.cache())
    }

    /// The same for a long interval, in which a file may have been written and deleted. That takes no page faults.
    pub fn likely_peak(&self) -> Bytes {
        let by_faults = self.heap_with_faults().filter(|_| self.new_lifetime_peak().is_none());
        by_faults.map_or(self.recorded_peak(), |most| most.min(self.recorded_peak()))
    }

    /// The most that the heap can have been in a long interval, in which files may also have been deleted and written
    /// again. No counter shows that, so the page cache gets no credit.
    pub fn possible_peak_in_long_gap(&self) -> Option<Bytes> {
        let Some(by_faults) = self.heap_with_faults() else { return self.possible_peak() };
        let by_usage = self.peak_usage().or(self.after.usage.peak);
        Some(by_usage.map_or(by_faults, |peak| peak.min(by_faults)).max(self.recorded_peak()))
    }

    /// The most that the heap can have been, even if it pushed out page cache that has since come back. `None` if the
    /// kernel has recorded nothing that bounds it.
    pub fn possible_peak(&self) -> Option<Bytes> {
        let evicted = self.before.record.zip(self.after.record).map(|(before, after)| after.evicted - before.evicted);
        let least_cache = (self.before.cache() - evicted.unwrap_or_default()).min(self.after.cache());
        let by_usage = self.peak_usage().or(self.after.usage.peak).map(|peak| peak - least_cache);
        let bound = by_usage.into_iter().chain(self.heap_with_faults()).min()?;
        Some(bound.max(self.recorded_peak()))
    }
}
