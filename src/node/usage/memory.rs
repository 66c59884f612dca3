//! What a container's memory has done lately.

use std::collections::VecDeque;
use std::time::Duration;

use super::interval::Interval;
use super::peaks::Peaks;
use crate::model::{Bytes, Limit, Time, Usage, millis};

/// Between samples this close together, the bounds on a peak are tight enough to be taken for it.
const DENSE_GAP: Duration = Duration::from_millis(500);
/// A climb is measured over about this long.
const CLIMB_SPAN: Duration = Duration::from_secs(2);
/// `memory.stat` is approximate, so less than this is not a movement.
const NOISE: Bytes = Bytes::mib(4);
/// A change of the total that is worth no sample. It is well within the noise.
const STILL: Bytes = Bytes::MIB;

/// The peaks of one container's memory. It outlives a restart of the container, so that an OOM kill stays in it.
#[derive(Debug)]
pub struct MemoryHistory {
    began: Time,
    latest: Usage,
    sampled_at: Time,
    /// Without pinned slab, which may be found only later, and is added to whatever peak is asked for.
    unreclaimable: Peaks<Bytes>,
    /// The same without dirty pages.
    lasting: Peaks<Bytes>,
    heap: Peaks<Bytes>,
    /// What unreclaimable memory may have reached between samples that were far apart.
    unseen: Peaks<Bytes>,
    /// The heap's high-water mark at the last few samples.
    marks: VecDeque<(Time, Bytes)>,
    /// When the present run of the container started, if that is known.
    started: Option<Time>,
}

/// Whether the agent's own reclaim is moving the page cache, which then says nothing about the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    Undisturbed,
    BeingReclaimed,
}

impl MemoryHistory {
    pub fn new(sample: Usage, now: Time) -> Self {
        Self {
            began: now,
            latest: sample,
            sampled_at: now,
            unreclaimable: Peaks::default(),
            lasting: Peaks::default(),
            heap: Peaks::default(),
            unseen: Peaks::default(),
            marks: VecDeque::new(),
            started: None,
        }
    }

    /// `observe` is how far back a heap must have been lower for its rise to be a climb, and not a swing.
    pub fn record(&mut self, mut sample: Usage, cache: Cache, observe: Duration, now: Time) {
        // The first peak is that of the container's whole life, which is for `look_back` to judge.
        if now == self.began {
            sample.recent_peak = None;
        }
        let before = std::mem::replace(&mut self.latest, sample);
        let gap = now.since(self.sampled_at);
        self.sampled_at = now;

        let interval = Interval::between(before, sample);
        let between_samples = if gap > DENSE_GAP {
            let possible = interval.possible_peak_in_long_gap();
            self.unseen.record(now, possible - before.pinned_slab);
            interval.likely_peak()
        } else if cache == Cache::Undisturbed {
            interval.possible_peak()
        } else {
            interval.recorded_peak()
        };
        // A peak counts from the end of its interval, so that it stays in the window for long enough.
        self.reached(between_samples - before.pinned_slab.max(sample.pinned_slab), now);
        self.unreclaimable.record(now, sample.unreclaimable - sample.pinned_slab);
        self.lasting.record(now, sample.unreclaimable - sample.dirty - sample.pinned_slab);
        self.heap.record(now, sample.heap);
        self.mark_high_water(observe, now);
    }

    /// Whether `memory.current` is where the latest sample had it.
    pub fn is_still(&self, current: Bytes) -> bool {
        Bytes(current.0.abs_diff(self.latest.current.0)) <= STILL
    }

    /// Takes the place of a sample while it is, so that a climb is measured from here and not from the latest sample.
    pub fn record_stillness(&mut self, observe: Duration, now: Time) {
        self.heap.record(now, self.latest.heap);
        self.mark_high_water(observe, now);
    }

    fn mark_high_water(&mut self, observe: Duration, now: Time) {
        let mark = self.heap.since(now - observe.max(CLIMB_SPAN));
        if self.marks.back().is_none_or(|(time, _)| now.since(*time) >= CLIMB_SPAN / 8) {
            self.marks.push_back((now, mark));
        }
        while self.marks.get(1).is_some_and(|(time, _)| now.since(*time) >= CLIMB_SPAN) {
            self.marks.pop_front();
        }
    }

    /// Notes a level that no sample showed, such as the limit at an OOM kill.
    pub fn reached(&mut self, level: Bytes, at: Time) {
        self.unreclaimable.record(at, level);
        self.lasting.record(at, level);
    }

    /// Takes from `memory.peak` what happened before the first sample. Page cache may have caused a peak that is
    /// near the limit, so that one tells nothing.
    pub fn look_back(&mut self, limit: Limit<Bytes>, started: Time) {
        let usage = self.usage();
        if let Some(peak) = usage.peak
            && Limit::At(peak.scaled(20, 19)) < limit
        {
            let level = peak - usage.cache();
            self.unreclaimable.record(started, level);
            // Page cache that has been reclaimed since may have been part of it.
            self.lasting.record(started, level - usage.evicted);
        }
    }

    pub fn set_started(&mut self, started: Option<Time>) {
        self.started = started;
    }

    /// Whether the present run of the container is known to be at least this old.
    pub fn has_run_for(&self, age: Duration, now: Time) -> bool {
        self.started.is_some_and(|started| now.since(started) >= age)
    }

    /// The latest sample.
    pub fn usage(&self) -> Usage {
        self.latest
    }

    /// The slab that is taken to be reclaimable.
    pub fn slab(&self) -> Bytes {
        self.latest.slab
    }

    /// The page cache that the kernel holds to be in use.
    pub fn hot_cache(&self) -> Bytes {
        self.latest.hot_cache
    }

    /// All that reclaim has taken so far.
    pub fn evicted(&self) -> Bytes {
        self.latest.evicted
    }

    /// Whether the container has been watched for all of the last `window`.
    pub fn covers(&self, window: Duration, now: Time) -> bool {
        now.since(self.began) >= window
    }

    /// The peak of unreclaimable memory in the last `window`.
    pub fn peak(&self, window: Duration, now: Time) -> Bytes {
        let recorded = self.unreclaimable.since(now - window) + self.latest.pinned_slab;
        recorded.max(self.usage().unreclaimable).approx()
    }

    /// The same without dirty pages. They hold up a shrink, but at its limit a program waits for them and is not killed.
    pub fn lasting_peak(&self, window: Duration, now: Time) -> Bytes {
        let recorded = self.lasting.since(now - window) + self.latest.pinned_slab;
        recorded.max(self.usage().unreclaimable - self.usage().dirty).approx()
    }

    /// Whether the heap has risen twice in a row, to its highest of the last `window`. One jump says nothing of a next.
    pub fn keeps_setting_highs(&self, window: Duration, now: Time) -> bool {
        let marks = self.marks.iter().rev().map(|(_, mark)| *mark);
        let rises = marks.clone().zip(marks.skip(1)).take_while(|(later, earlier)| *later > *earlier + NOISE);
        rises.count() >= 2 && self.usage().heap + NOISE >= self.heap.since(now - window)
    }

    /// How much more the heap takes in `span`, if it keeps setting new highs at its present rate.
    pub fn climb(&self, span: Duration) -> Bytes {
        let Some(&(then, mark)) = self.marks.front() else { return Bytes::ZERO };
        let rise = self.usage().heap - mark;
        let elapsed = self.sampled_at.since(then);
        if rise > NOISE { rise.scaled(millis(span), millis(elapsed)) } else { Bytes::ZERO }
    }

    /// The most that unreclaimable memory can have reached unseen in the last `window`. `None` if the container was
    /// not watched for so long.
    pub fn unseen_peak(&self, window: Duration, now: Time) -> Option<Bytes> {
        self.covers(window, now).then(|| self.unseen_peak_so_far(window, now))
    }

    /// The same for as much of the `window` as the container was watched.
    pub fn unseen_peak_so_far(&self, window: Duration, now: Time) -> Bytes {
        self.unseen.since(now - window) + self.latest.pinned_slab
    }
}
