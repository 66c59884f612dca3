//! How high a container's heap can have been between two samples, by what the kernel has recorded.

use crate::model::{Bytes, Usage};

/// The time between two samples.
pub struct Interval {
    before: Usage,
    after: Usage,
}

impl Interval {
    pub fn between(before: Usage, after: Usage) -> Self {
        // A total that has fallen is that of a new run of the container, which began with nothing.
        Self { before: if after.faulted < before.faulted { Usage::default() } else { before }, after }
    }

    /// `memory.peak` over the cgroup's whole life, if it was set in this interval.
    fn new_lifetime_peak(&self) -> Option<Bytes> {
        self.after.peak.filter(|_| self.after.peak > self.before.peak)
    }

    /// The highest usage in this interval, where the kernel has recorded it.
    fn peak_usage(&self) -> Option<Bytes> {
        self.after.recent_peak.or(self.new_lifetime_peak())
    }

    /// The heap, had it kept every page that was faulted in.
    fn heap_with_faults(&self) -> Bytes {
        self.before.heap + (self.after.faulted - self.before.faulted)
    }

    /// The part of the highest usage that the page cache at either end cannot account for.
    pub fn recorded_peak(&self) -> Bytes {
        self.peak_usage().unwrap_or_default() - self.before.cache().max(self.after.cache())
    }

    /// The same for a long interval, in which a file may have been written and deleted. That takes no page faults.
    pub fn likely_peak(&self) -> Bytes {
        let recorded = self.recorded_peak();
        if self.new_lifetime_peak().is_some() { recorded } else { recorded.min(self.heap_with_faults()) }
    }

    /// The most that the heap can have been in a long interval, in which files may also have been deleted and written
    /// again. No counter shows that, so the page cache gets no credit.
    pub fn possible_peak_in_long_gap(&self) -> Bytes {
        self.most_beside(Bytes::ZERO)
    }

    /// The most that the heap can have been, even if it pushed out page cache that has since come back.
    pub fn possible_peak(&self) -> Bytes {
        let evicted = self.after.evicted - self.before.evicted;
        self.most_beside((self.before.cache() - evicted).min(self.after.cache()))
    }

    fn most_beside(&self, least_cache: Bytes) -> Bytes {
        let by_faults = self.heap_with_faults();
        let by_usage = self.peak_usage().or(self.after.peak).map(|peak| peak - least_cache);
        by_usage.map_or(by_faults, |most| most.min(by_faults)).max(self.recorded_peak())
    }
}
