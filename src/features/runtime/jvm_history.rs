//! A JVM's live heap and its time in collection, from the last minutes of its counters.
//!
//! No counter has the live heap. What a JVM retains is above it, and comes near it only after old objects have been
//! collected.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::runtime::Counters;
use crate::model::{Bytes, ContainerRuntime, HeapFigures, Hours, Mark, Time, millis};

pub const NEED_COUNTS_FOR: Duration = Hours::LONGEST;
const SPAN: Duration = Duration::from_mins(5);
/// The live heap is the least that was retained in this time. After a concurrent cycle, G1 takes a few more
/// collections to free what it has found.
const FLOOR_SPAN: Duration = Duration::from_mins(1);
/// A starting JVM is looked at much more often.
const LEAST_GAP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
struct Sample {
    at: Time,
    retained: Bytes,
    paused: Duration,
}

#[derive(Debug, Default)]
pub struct JvmHistory {
    samples: VecDeque<Sample>,
    /// `None` before the first sample, which cannot tell how long ago its collections were.
    old_collections: Option<u64>,
    /// When an old collection was seen whose result is still awaited.
    collected_at: Option<Time>,
    /// The live heap after the last old collection.
    measured: Option<Bytes>,
}

impl JvmHistory {
    /// Returns the live heap, if a collection has just shown it.
    pub fn record(&mut self, counters: Counters, now: Time) -> Option<Bytes> {
        if self.samples.back().is_none_or(|last| now.since(last.at) >= LEAST_GAP) {
            self.samples.retain(|sample| now.since(sample.at) <= SPAN);
            self.samples.push_back(Sample { at: now, retained: counters.retained, paused: counters.paused });
        }
        if self.old_collections.replace(counters.old_collections).is_some_and(|old| old != counters.old_collections) {
            self.collected_at.get_or_insert(now);
        }
        let since = self.collected_at.take_if(|at| now.since(*at) >= FLOOR_SPAN / 2)?;
        self.measured = Some(self.least_since(since, counters));
        self.measured
    }

    fn least_since(&self, since: Time, counters: Counters) -> Bytes {
        let recent = self.samples.iter().filter(|sample| sample.at >= since);
        recent.fold(counters.retained, |least, sample| least.min(sample.retained)).approx()
    }

    /// A trim's own pauses say nothing about the program.
    pub fn forget_samples(&mut self) {
        self.samples.clear();
    }

    fn ends(&self) -> Option<(&Sample, &Sample)> {
        self.samples.front().zip(self.samples.back())
    }

    /// How much time the samples cover.
    pub fn span(&self) -> Duration {
        self.ends().map(|(first, last)| last.at.since(first.at)).unwrap_or_default()
    }

    pub fn figures(&self, counters: Counters) -> HeapFigures {
        let paused = self.ends().map(|(first, last)| last.paused.saturating_sub(first.paused)).unwrap_or_default();
        let live = self.least_since(self.samples.back().map(|last| last.at - FLOOR_SPAN).unwrap_or_default(), counters);
        HeapFigures {
            collector: counters.collector,
            committed: counters.committed.approx(),
            live,
            may_be_garbage: self.measured.is_none_or(|measured| live > measured.scaled(5, 4)),
            collecting_permille: (millis(paused).saturating_mul(1000) / millis(self.span()).max(1)).min(1000),
        }
    }
}

/// A need that is nearly reached again counts anew.
pub fn raise_need(known: &mut ContainerRuntime, live: Bytes, now: Time) {
    if known.need.is_none_or(|need| live >= need.bytes.scaled(9, 10)) {
        known.need = Some(Mark { bytes: live.max(known.need.map(|need| need.bytes).unwrap_or_default()), at: now });
    }
}
