//! What a container's memory has done lately.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::cpu_history::CpuHistory;
use super::peaks::Peaks;
use crate::model::{Bytes, Limit, Time, Usage, millis};

/// Samples this close together leave little room for a swing to hide.
const DENSE_GAP: Duration = Duration::from_millis(1500);
/// A climb is measured over about this long.
const CLIMB_SPAN: Duration = Duration::from_secs(2);
/// `memory.stat` is approximate, so less than this is not a movement.
const NOISE: Bytes = Bytes::mib(4);

/// By container name. A history outlives a restart, so that an OOM kill stays in it.
pub type Histories = BTreeMap<String, History>;

#[derive(Debug)]
pub struct History {
    began: Time,
    last: (Time, Usage),
    floor: Peaks<Bytes>,
    heap: Peaks<Bytes>,
    /// The floor when it last moved, and when that was.
    anchor: Bytes,
    moved: Option<Time>,
    dense_since: Time,
    /// The heap's high-water mark at the last few samples.
    marks: VecDeque<(Time, Bytes)>,
    /// When the present run of the container started, if that is known.
    pub started: Option<Time>,
    pub cpu: CpuHistory,
}

impl History {
    pub fn new(usage: Usage, now: Time) -> Self {
        Self {
            began: now,
            last: (now, usage),
            floor: Peaks::default(),
            heap: Peaks::default(),
            anchor: usage.floor,
            moved: None,
            dense_since: now,
            marks: VecDeque::new(),
            started: None,
            cpu: CpuHistory::default(),
        }
    }

    /// `observe` is how far back a heap must have been lower for its rise to be a climb, and not a swing.
    pub fn record(&mut self, usage: Usage, observe: Duration, now: Time) {
        let (then, before) = std::mem::replace(&mut self.last, (now, usage));
        if now.since(then) > DENSE_GAP {
            self.dense_since = now;
        }
        // `memory.peak` shows a spike between two samples, as far as page cache cannot account for it.
        let cache = (usage.current - usage.heap).max(before.current - before.heap);
        let spike = usage.peak.filter(|_| usage.peak > before.peak).map_or(Bytes::ZERO, |peak| peak - cache);
        self.floor.record(then, spike);
        self.floor.record(now, usage.floor);
        self.heap.record(now, usage.heap);

        let tolerance = (NOISE + NOISE).max(self.anchor.scaled(1, 20));
        if usage.floor.max(spike) > self.anchor + tolerance || usage.floor + tolerance < self.anchor {
            (self.anchor, self.moved) = (usage.floor, Some(now));
        }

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
        self.floor.record(at, level);
    }

    /// Takes from `memory.peak` what happened before the first sample. Page cache may have caused a peak that is
    /// near the limit, so that one tells nothing.
    pub fn look_back(&mut self, limit: Limit<Bytes>, started: Time) {
        let usage = self.last.1;
        if let Some(peak) = usage.peak.filter(|peak| Limit::At(peak.scaled(20, 19)) < limit) {
            self.reached(peak - (usage.current - usage.heap), started);
        }
    }

    pub fn usage(&self) -> Usage {
        self.last.1
    }

    pub fn covers(&self, window: Duration, now: Time) -> bool {
        now.since(self.began) >= window
    }

    pub fn peak(&self, window: Duration, now: Time) -> Bytes {
        self.floor.since(now - window).max(self.last.1.floor.approx())
    }

    /// How much more the heap takes in `span`, if it keeps setting new highs at its present rate.
    pub fn climb(&self, span: Duration) -> Bytes {
        let (now, usage) = self.last;
        let Some(&(then, mark)) = self.marks.front() else { return Bytes::ZERO };
        let rise = usage.heap - mark;

        if rise > NOISE { rise.scaled(millis(span), millis(now.since(then))) } else { Bytes::ZERO }
    }

    /// Whether the peak of the last `observe` can be trusted. Sparse samples count only for a floor that stood still.
    pub fn is_observed(&self, observe: Duration, now: Time) -> bool {
        let still = self.moved.is_none_or(|moved| now.since(moved) >= observe);
        let dense_for = now.since(self.dense_since);
        dense_for >= observe || (still && self.covers(observe, now) && dense_for >= Duration::from_secs(1))
    }
}
