//! The steps of a memory shrink: reclaim, fence, and only then lower the limit.
//!
//! `memory.max` kills, so it moves only once the spec has the new limit. Until then the fence alone holds the usage
//! down.

use std::collections::BTreeMap;

use super::fence::{Fence, Method};
use super::goal::{Batch, Goal};
use crate::model::{Bytes, LEASE, Reading, Readings, Scope, Term, Time, Write};
use crate::node::usage::fit::Evidence;

/// A memory shrink of one Pod that has begun to write.
#[derive(Debug)]
pub struct Shrink {
    /// `Temporary` for a request, and `Lasting` once the target is in the spec.
    term: Term,
    method: Method,
    /// When its cgroups were last read.
    observed_at: Time,
    fences: BTreeMap<Scope, Fence>,
}

/// The level that one cgroup's fence could move to now.
struct NextStep<'a> {
    scope: &'a Scope,
    reading: &'a Reading,
    /// `None` while it pauses.
    level: Option<Bytes>,
    is_last: bool,
}

impl Shrink {
    pub fn new(term: Term, method: Method, now: Time) -> Self {
        Self { term, method, observed_at: now, fences: BTreeMap::new() }
    }

    pub fn targets(&self) -> impl Iterator<Item = (&Scope, Bytes)> {
        self.fences.iter().map(|(scope, fence)| (scope, fence.target()))
    }

    /// Goes on under this step's goal, if that has the same targets.
    ///
    /// This is how a request hands its shrink to its spec change: the targets stay and the term becomes `Lasting`. The
    /// fences stand throughout, or the page cache would be back before the kubelet checks the usage.
    pub fn carry_over(mut self, goal: &Goal, cgroups: &Readings, now: Time) -> Option<Self> {
        let is_wanted = |(scope, target)| goal.memory_target(scope) == Some(target) && cgroups.contains_key(scope);
        // After so long the fences have lapsed by themselves, and peaks have gone unseen.
        let has_lapsed = now.since(self.observed_at) >= LEASE;
        if has_lapsed || !self.targets().all(is_wanted) {
            return None;
        }
        self.term = goal.term();
        self.observed_at = now;
        for (scope, fence) in &mut self.fences {
            fence.observe(cgroups.get(scope)?, now);
        }
        Some(self)
    }

    /// Whether a cgroup has gone as far as it may before the spec has its limit.
    pub fn is_waiting_for_spec(&self, scope: &Scope) -> bool {
        self.term == Term::Temporary && self.fences.get(scope).is_some_and(Fence::has_arrived)
    }

    pub fn is_throttling(&self, now: Time) -> bool {
        self.fences.values().any(|fence| fence.is_throttling(now))
    }

    pub fn has_stood_too_long(&self, now: Time) -> bool {
        self.fences.values().any(|fence| fence.has_stood_too_long(now))
    }

    /// One step down for the containers in `too_high`; once they are done, for the Pod.
    pub fn step(&mut self, too_high: &BTreeMap<Scope, Bytes>, evidence: Evidence) -> Batch {
        let Evidence { cgroups, now, .. } = evidence;
        let mut steps = Vec::new();
        for (scope, &target) in too_high {
            let waits_for_containers = *scope == Scope::Pod && too_high.len() > 1;
            let Some(reading) = cgroups.get(scope).filter(|_| !waits_for_containers) else { continue };
            let begin = || Fence::new(evidence.limit_kind(scope), self.method, target, reading, now);
            let fence = self.fences.entry(scope.clone()).or_insert_with(begin);
            let level = fence.next_level(reading, now);
            steps.push(NextStep { scope, reading, level, is_last: level == Some(fence.last_level()) });
        }
        // The last fence is the tightest, so the containers take that step together.
        if !steps.iter().all(|step| step.is_last) {
            steps.retain(|step| !step.is_last);
        }
        let mut batch = Vec::new();
        for NextStep { scope, reading, level, is_last } in steps {
            let Some((fence, level)) = self.fences.get_mut(scope).zip(level) else { continue };
            let mut writes = fence.move_to(level, reading, now);
            if is_last && evidence.depends_on_slab(scope, fence.target()) {
                writes.push(fence.try_slab(reading));
            } else if self.term == Term::Lasting {
                writes.extend(fence.lower_limit(level, reading));
            }
            batch.extend(writes.into_iter().map(|write| (scope.clone(), write)));
        }
        batch
    }

    /// The writes that put back the fences that systemd or the runtime has erased.
    pub fn erased_fences(&self, cgroups: &Readings) -> Batch {
        let mut batch = Vec::new();
        for (scope, fence) in &self.fences {
            if let Some(level) = fence.memory_high()
                && cgroups.get(scope).is_some_and(|reading| reading.overrides.fence.is_none())
            {
                batch.push((scope.clone(), Write::Fence(level)));
            }
        }
        batch
    }

    /// The writes that lead back to where the shrink began, the Pod's cgroup first.
    pub fn roll_back(self) -> Batch {
        let mut batch = Vec::new();
        for (scope, fence) in self.fences {
            if self.term == Term::Lasting {
                batch.push((scope.clone(), Write::RaiseMemory(fence.original_limit())));
            }
            batch.push((scope, Write::Undo));
        }
        batch
    }
}
