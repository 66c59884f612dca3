//! The steps of a memory shrink: reclaim, fence, and only then lower the limit.
//!
//! `memory.max` kills, so it moves only once the spec has the new limit. Until then the fence alone holds the usage
//! down. Where no fence would lapse by itself, there is one step and nothing temporary: reclaim, and the final limit.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Goal;
use super::margin::margin;
use super::readiness::Evidence;
use crate::model::{Bytes, LEASE, Limit, Observation, Reading, Scope, Term, Time, Write};

/// A fence can stall the program, so none stands at one level for longer.
pub const FENCE_LIMIT: Duration = Duration::from_secs(15);
/// Usage that stays above a fence for this long is being throttled, not reclaimed.
const THROTTLE_LIMIT: Duration = Duration::from_secs(1);
/// The pause between steps under pressure.
const DWELL: Duration = Duration::from_millis(100);
const SMALL_STEP: Bytes = Bytes::mib(32);
const LARGE_STEP: (Bytes, Bytes) = (Bytes::mib(64), Bytes::mib(512));
/// More refaults than this since the last step are pressure.
const REFAULTS: u64 = 256;

type Batch = Vec<(Scope, Write)>;

/// A shrink that has begun to write.
#[derive(Debug)]
pub struct Descent {
    term: Term,
    method: Method,
    /// When its cgroups were last looked at.
    watched: Time,
    ladders: BTreeMap<Scope, Ladder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Fenced,
    ReclaimOnly,
}

/// One cgroup's way down.
#[derive(Debug)]
struct Ladder {
    from: Limit<Bytes>,
    target: Bytes,
    /// The level that usage is to stay under. Without a fence, reclaim alone takes it there.
    fence: Option<Bytes>,
    rung: Rung,
    /// When the fence got to its level, and the reading then.
    stepped: (Time, Reading),
    /// When usage was last seen under the fence, or on its way there.
    held: Time,
    /// The lowest usage so far.
    lowest: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rung {
    Above,
    /// The last step is written.
    Last,
    /// Usage has been seen to fit under the target.
    Arrived,
}

impl Ladder {
    fn under_pressure(&self, reading: &Reading, now: Time) -> bool {
        let (then, before) = self.stepped;
        let stalled = reading.stall.zip(before.stall).map(|(total, earlier)| total.saturating_sub(earlier));
        stalled.is_some_and(|stalled| stalled > now.since(then) / 10)
            || reading.usage.refaults.saturating_sub(before.usage.refaults) > REFAULTS
    }

    fn last_fence(&self, scope: &Scope) -> Bytes {
        (self.target - margin(scope, self.target)).rounded_down(Bytes::MIB)
    }

    fn holds(&self, scope: &Scope, reading: &Reading) -> bool {
        self.fence.is_none_or(|fence| reading.usage.current <= fence + margin(scope, fence).scaled(1, 2))
    }

    /// The next level of the fence, unless it is time to pause.
    fn next_fence(&self, scope: &Scope, reading: &Reading, now: Time) -> Option<Bytes> {
        let pressure = self.under_pressure(reading, now);
        if pressure && now.since(self.stepped.0) < DWELL {
            return None;
        }
        if !self.holds(scope, reading) {
            return self.fence;
        }
        let top = self.fence.map_or(reading.usage.current, |fence| fence.min(reading.usage.current));
        let large = (top - self.last_fence(scope)).scaled(1, 4).clamp(LARGE_STEP.0, LARGE_STEP.1);
        let step = if pressure { large.scaled(1, 4).max(SMALL_STEP) } else { large };
        Some((top - step).rounded_down(Bytes::MIB).max(self.last_fence(scope)))
    }

    fn step(&mut self, scope: &Scope, reading: &Reading, fence: Bytes, method: Method, now: Time) -> Vec<Write> {
        let mut writes = Vec::new();
        let excess = reading.usage.current - fence;
        if excess > Bytes::ZERO {
            writes.push(Write::Reclaim(excess));
        }
        // A fence on the Pod would stall every container in it, so it has one only if there is cache to push out.
        if *scope != Scope::Pod || excess > Bytes::ZERO {
            if self.fence != Some(fence) {
                (self.fence, self.stepped) = (Some(fence), (now, *reading));
            }
            if method == Method::Fenced {
                writes.push(Write::Fence(fence));
            }
        }
        self.rung = if fence == self.last_fence(scope) { Rung::Last } else { Rung::Above };
        writes
    }

    /// The limit that goes with the step just taken.
    fn lower_limit(&self, scope: &Scope, reading: &Reading, fence: Bytes) -> Option<Write> {
        let above_fence = (fence + margin(scope, fence)).approx().max(self.target);
        let to = if self.rung == Rung::Above { above_fence } else { self.target };
        let term = if to == self.target { Term::Lasting } else { Term::Temporary };
        let headroom = margin(scope, fence).scaled(1, 2);
        (Limit::At(to) < reading.memory_max).then_some(Write::LowerMemory { to, headroom, term })
    }
}

impl Descent {
    pub fn new(term: Term, method: Method, now: Time) -> Self {
        Self { term, method, watched: now, ladders: BTreeMap::new() }
    }

    pub fn targets(&self) -> impl Iterator<Item = (&Scope, Bytes)> {
        self.ladders.iter().map(|(scope, ladder)| (scope, ladder.target))
    }

    /// Whether the goal still wants what this descent set out for, of cgroups that still exist.
    pub fn serves(&self, goal: &Goal, seen: &Observation) -> bool {
        self.targets().all(|(scope, target)| goal.memory_target(scope) == Some(target) && seen.contains_key(scope))
    }

    /// Whether the agent has been away for so long that the fences have lapsed, and peaks have gone unseen.
    pub fn has_lapsed(&self, now: Time) -> bool {
        now.since(self.watched) >= LEASE
    }

    /// Takes in a new look at the cgroups.
    pub fn watch(&mut self, term: Term, seen: &Observation, now: Time) {
        (self.term, self.watched) = (term, now);
        for (scope, ladder) in &mut self.ladders {
            let Some(reading) = seen.get(scope) else { continue };
            let holds = ladder.holds(scope, reading);
            if (holds && ladder.rung == Rung::Last) || reading.memory_max <= Limit::At(ladder.target) {
                ladder.rung = Rung::Arrived;
            }
            // With no fence nothing is throttled: a large cache may take its time, and is then free to come back.
            let is_falling = reading.usage.current + Bytes::MIB < ladder.lowest;
            if holds || (self.method == Method::ReclaimOnly && (is_falling || ladder.rung == Rung::Arrived)) {
                ladder.held = now;
            }
            ladder.lowest = ladder.lowest.min(reading.usage.current);
        }
    }

    /// Whether a cgroup has gone as far as it may before the spec has its limit.
    pub fn is_waiting_for_spec(&self, scope: &Scope) -> bool {
        self.term == Term::Temporary && self.ladders.get(scope).is_some_and(|ladder| ladder.rung == Rung::Arrived)
    }

    /// Whether usage has stayed above a step's level for too long.
    pub fn throttles(&self, now: Time) -> bool {
        self.ladders.values().any(|ladder| now.since(ladder.held.max(ladder.stepped.0)) > THROTTLE_LIMIT)
    }

    /// Leaves time for the write that lifts the fence.
    pub fn has_stood_too_long(&self, now: Time) -> bool {
        let limit = FENCE_LIMIT.saturating_sub(Duration::from_secs(1));
        self.ladders.values().any(|ladder| ladder.fence.is_some() && now.since(ladder.stepped.0) >= limit)
    }

    /// One step down for the containers in `over`; once they are done, for the Pod.
    pub fn step(&mut self, over: &BTreeMap<Scope, Bytes>, evidence: Evidence) -> Batch {
        let Evidence { seen, now, .. } = evidence;
        let mut steps = Vec::new();
        for (scope, &target) in over.iter().filter(|(scope, _)| **scope != Scope::Pod || over.len() == 1) {
            let Some(reading) = seen.get(scope) else { continue };
            let start = || Ladder {
                from: reading.memory_max,
                target,
                fence: None,
                rung: Rung::Above,
                stepped: (now, *reading),
                held: now,
                lowest: reading.usage.current,
            };
            let ladder = self.ladders.entry(scope.clone()).or_insert_with(start);
            let fence = match self.method {
                Method::Fenced => ladder.next_fence(scope, reading, now),
                Method::ReclaimOnly => Some(ladder.last_fence(scope)),
            };
            steps.push((scope, reading, fence, fence == Some(ladder.last_fence(scope))));
        }
        // The last fence is the tightest, so the containers take that step together.
        let all_last = steps.iter().all(|(.., last)| *last);
        let mut batch = Vec::new();
        for (scope, reading, fence, _) in steps.into_iter().filter(|(.., last)| all_last || !last) {
            if let Some((ladder, fence)) = self.ladders.get_mut(scope).zip(fence) {
                let mut writes = ladder.step(scope, reading, fence, self.method, now);
                if ladder.rung == Rung::Last && evidence.depends_on_slab(scope, ladder.target) {
                    // Slab goes last, so the trial asks for everything. What is left of it then counts as heap.
                    writes.push(Write::Reclaim(reading.usage.current));
                    ladder.rung = Rung::Above;
                } else if self.term == Term::Lasting {
                    writes.extend(ladder.lower_limit(scope, reading, fence));
                }
                batch.extend(writes.into_iter().map(|write| (scope.clone(), write)));
            }
        }
        batch
    }

    /// Puts back the fences that systemd or the runtime has erased.
    pub fn mend(&self, seen: &Observation) -> Batch {
        let erased = |scope| seen.get(scope).is_some_and(|reading| reading.traces.fence.is_none());
        let fences = self.ladders.iter().filter(|(scope, _)| self.method == Method::Fenced && erased(scope));
        fences.filter_map(|(scope, ladder)| Some((scope.clone(), Write::Fence(ladder.fence?)))).collect()
    }

    /// Back to where it began, the Pod first.
    pub fn retreat(self) -> Batch {
        let lasting = self.term == Term::Lasting;
        let back = |(scope, ladder): (Scope, Ladder)| {
            let raise = lasting.then(|| (scope.clone(), Write::RaiseMemory(ladder.from)));
            raise.into_iter().chain([(scope, Write::Undo)])
        };
        self.ladders.into_iter().flat_map(back).collect()
    }
}
