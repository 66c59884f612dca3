//! One cgroup's way down to a lower memory limit. The fence is `memory.high`, which reclaims and slows but never kills.

use std::time::Duration;

use crate::model::{Bytes, Limit, Reading, Term, Time, Write};
use crate::node::usage::margin::{LimitKind, margin};

/// A fence can stall the program, so none stands at one level for longer.
pub const FENCE_LIMIT: Duration = Duration::from_secs(15);
/// Usage that stays above a fence for this long is being throttled, not reclaimed.
const THROTTLE_LIMIT: Duration = Duration::from_secs(1);
/// The pause between steps under memory pressure.
const PAUSE_UNDER_PRESSURE: Duration = Duration::from_millis(100);
const LEAST_STEP_UNDER_PRESSURE: Bytes = Bytes::mib(32);
const LEAST_STEP: Bytes = Bytes::mib(64);
const LARGEST_STEP: Bytes = Bytes::mib(512);
/// More refaults than this since the last step are pressure.
const REFAULTS: Bytes = Bytes::MIB;

/// How usage is kept down on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Fenced,
    /// No fence would lapse by itself here, so there is one step and nothing temporary: reclaim, and the final limit.
    ReclaimOnly,
}

/// How far down the fence has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Position {
    Above,
    /// The last step is written.
    LastStep,
    /// Usage has been seen to fit under the target.
    Arrived,
}

/// The moving fence of one cgroup.
#[derive(Debug)]
pub struct Fence {
    kind: LimitKind,
    method: Method,
    original_limit: Limit<Bytes>,
    target: Bytes,
    /// The level that usage is to stay under. With `ReclaimOnly`, reclaim alone takes it there.
    level: Option<Bytes>,
    position: Position,
    /// When the fence got to its level, and the reading then.
    moved_at: Time,
    reading_when_moved: Reading,
    /// When usage was last seen under the fence, or on its way there.
    held_at: Time,
    lowest_usage: Bytes,
}

impl Fence {
    pub fn new(kind: LimitKind, method: Method, target: Bytes, reading: &Reading, now: Time) -> Self {
        Self {
            kind,
            method,
            original_limit: reading.memory_max,
            target,
            level: None,
            position: Position::Above,
            moved_at: now,
            reading_when_moved: *reading,
            held_at: now,
            lowest_usage: reading.usage.current,
        }
    }

    pub fn target(&self) -> Bytes {
        self.target
    }

    pub fn original_limit(&self) -> Limit<Bytes> {
        self.original_limit
    }

    /// What `memory.high` should hold now.
    pub fn memory_high(&self) -> Option<Bytes> {
        self.level.filter(|_| self.method == Method::Fenced)
    }

    pub fn has_arrived(&self) -> bool {
        self.position == Position::Arrived
    }

    /// The level of the last step: the target less its margin.
    pub fn last_level(&self) -> Bytes {
        (self.target - margin(self.kind, self.target)).rounded_down(Bytes::MIB)
    }

    /// Whether usage has stayed above the level for too long.
    pub fn is_throttling(&self, now: Time) -> bool {
        now.since(self.held_at.max(self.moved_at)) > THROTTLE_LIMIT
    }

    /// Leaves a second for the write that lifts the fence.
    pub fn has_stood_too_long(&self, now: Time) -> bool {
        self.level.is_some() && now.since(self.moved_at) >= FENCE_LIMIT.saturating_sub(Duration::from_secs(1))
    }

    /// Takes in a new reading of the cgroup.
    pub fn observe(&mut self, reading: &Reading, now: Time) {
        let holds = self.holds(reading);
        if (holds && self.position == Position::LastStep) || reading.memory_max <= Limit::At(self.target) {
            self.position = Position::Arrived;
        }
        // With no fence nothing is throttled: a large cache may take its time, and is then free to come back.
        let is_falling = reading.usage.current + Bytes::MIB < self.lowest_usage;
        if holds || (self.method == Method::ReclaimOnly && (is_falling || self.has_arrived())) {
            self.held_at = now;
        }
        self.lowest_usage = self.lowest_usage.min(reading.usage.current);
    }

    fn holds(&self, reading: &Reading) -> bool {
        self.level.is_none_or(|level| reading.usage.current <= level + margin(self.kind, level).scaled(1, 2))
    }

    /// Whether the program has stalled for a tenth of the time since the last step, or is reading back what it lost.
    fn is_under_pressure(&self, reading: &Reading, now: Time) -> bool {
        let before = &self.reading_when_moved;
        let stalled = reading.stall.zip(before.stall).map(|(total, earlier)| total.saturating_sub(earlier));
        let refaults = reading.usage.refaults - before.usage.refaults;
        stalled.is_some_and(|stalled| stalled > now.since(self.moved_at) / 10) || refaults > REFAULTS
    }

    /// The level of the next step. `None` if it is time to pause.
    pub fn next_level(&self, reading: &Reading, now: Time) -> Option<Bytes> {
        if self.method == Method::ReclaimOnly {
            return Some(self.last_level());
        }
        let is_under_pressure = self.is_under_pressure(reading, now);
        if is_under_pressure && now.since(self.moved_at) < PAUSE_UNDER_PRESSURE {
            return None;
        }
        if !self.holds(reading) {
            return self.level;
        }
        let top = self.level.map_or(reading.usage.current, |level| level.min(reading.usage.current));
        let mut step = (top - self.last_level()).scaled(1, 4).clamp(LEAST_STEP, LARGEST_STEP);
        if is_under_pressure {
            step = step.scaled(1, 4).max(LEAST_STEP_UNDER_PRESSURE);
        }
        Some((top - step).rounded_down(Bytes::MIB).max(self.last_level()))
    }

    /// Reclaims down to `level`, and then sets the fence there.
    pub fn move_to(&mut self, level: Bytes, reading: &Reading, now: Time) -> Vec<Write> {
        let mut writes = Vec::new();
        let excess = reading.usage.current - level;
        if excess > Bytes::ZERO {
            writes.push(Write::Reclaim(excess));
        }
        // A fence on a sum would stall every container, so it has one only if there is cache to push out.
        if self.kind == LimitKind::Own || excess > Bytes::ZERO {
            if self.level != Some(level) {
                self.level = Some(level);
                self.moved_at = now;
                self.reading_when_moved = *reading;
            }
            writes.extend(self.memory_high().map(Write::Fence));
        }
        self.position = if level == self.last_level() { Position::LastStep } else { Position::Above };
        writes
    }

    /// Tries whether slab can be freed. The kernel frees it last, so the trial asks for everything. What is left then
    /// counts as heap, and the last step is taken again.
    pub fn try_slab(&mut self, reading: &Reading) -> Write {
        self.position = Position::Above;
        Write::Reclaim(reading.usage.current)
    }

    /// The `memory.max` that goes with the step to `level`, if it is lower than the present one.
    pub fn lower_limit(&self, level: Bytes, reading: &Reading) -> Option<Write> {
        let margin = margin(self.kind, level);
        let to = match self.position {
            Position::Above => (level + margin).approx().max(self.target),
            Position::LastStep | Position::Arrived => self.target,
        };
        let term = if to == self.target { Term::Lasting } else { Term::Temporary };
        (Limit::At(to) < reading.memory_max).then_some(Write::LowerMemory { to, headroom: margin.scaled(1, 2), term })
    }
}
