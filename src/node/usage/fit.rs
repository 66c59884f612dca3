//! Whether a memory limit may be lowered, judged by the recent peak of unreclaimable memory.

use std::fmt;
use std::time::Duration;

use super::history::Histories;
use super::margin::{LimitKind, margin, safe_limit};
use super::memory::MemoryHistory;
use crate::model::{Bytes, Readings, Scope, Time};

/// A heap that would outgrow the target within this time does not fit it.
const HORIZON: Duration = Duration::from_secs(30);

/// All that a shrink is judged by: the cgroups as they are now, and the history of their usage.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub cgroups: &'a Readings,
    pub histories: &'a Histories,
    /// How long a container must have been watched.
    pub observe: Duration,
    /// How far back the peak counts.
    pub window: Duration,
    pub now: Time,
}

/// Why a target is too low.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub scope: Scope,
    pub peak: Bytes,
    pub climbing: bool,
    /// The lowest limit that would be safe.
    pub need: Bytes,
    pub target: Bytes,
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scope, peak, need, target, .. } = self;
        let climbing = if self.climbing { " and is climbing" } else { "" };
        write!(
            f,
            "memory of {scope} that cannot be reclaimed peaked at {peak}{climbing}, so it needs {need}, not {target}"
        )
    }
}

impl Evidence<'_> {
    /// A Pod's cgroup has a history only if the Pod has a size of its own.
    pub fn limit_kind(&self, scope: &Scope) -> LimitKind {
        if *scope == Scope::Pod && self.histories.get(scope.name()).is_none() { LimitKind::Sum } else { LimitKind::Own }
    }

    /// Dirty pages count only while they may still be there. They kill nothing, so the least limit leaves them out.
    fn peak(&self, memory: &MemoryHistory) -> Bytes {
        memory.peak(self.observe, self.now).max(memory.lasting_peak(self.window, self.now))
    }

    /// `None` if what has been seen of the cgroup fits under `target`.
    pub fn shortage(&self, scope: &Scope, target: Bytes) -> Option<Shortage> {
        let unreclaimable = self.cgroups.get(scope)?.usage.unreclaimable;
        let (peak, climb, need) = match self.limit_kind(scope) {
            LimitKind::Sum => {
                let need = unreclaimable + margin(LimitKind::Sum, target);
                (unreclaimable.approx(), Bytes::ZERO, need.approx())
            }
            LimitKind::Own => {
                let memory = self.histories.memory(scope.name())?;
                let peak = self.peak(memory);
                let climb = memory.climb(HORIZON);
                (peak, climb, safe_limit(peak.max(unreclaimable + climb)))
            }
        };
        (need > target).then(|| Shortage { scope: scope.clone(), peak, climbing: climb > Bytes::ZERO, need, target })
    }

    /// Whether the peak fits `target` only if slab can be freed, which takes a trial reclaim to know.
    pub fn depends_on_slab(&self, scope: &Scope, target: Bytes) -> bool {
        let Some(memory) = self.histories.memory(scope.name()) else { return false };
        let unseen = memory.unseen_peak(self.observe, self.now).filter(|peak| safe_limit(*peak) <= target);
        let peak = self.peak(memory).max(unseen.unwrap_or_default());
        memory.slab() >= Bytes::MIB && safe_limit(peak + memory.slab()) > target
    }

    /// Whether the kernel's records rule out that unreclaimable memory and slab passed half of `target` in `span`.
    pub fn has_ample_room(&self, scope: &Scope, target: Bytes, span: Duration) -> bool {
        let Some(memory) = self.histories.memory(scope.name()) else { return *scope == Scope::Pod };
        let most = memory.unseen_peak(span, self.now).map(|unseen| unseen.max(memory.peak(span, self.now)));
        memory.has_run_for(span, self.now) && most.is_some_and(|most| most + memory.slab() <= target.scaled(1, 2))
    }

    /// Whether no peak that is too high for `target` can have gone unseen in the last `observe`. If one can, fast
    /// samples over a whole window settle it.
    pub fn is_observed(&self, scope: &Scope, target: Bytes) -> bool {
        let Some(memory) = self.histories.memory(scope.name()) else { return *scope == Scope::Pod };
        let fits = |peak: Bytes| safe_limit(peak) <= target;
        let has_run = memory.has_run_for(self.observe, self.now);
        // A Pod's cgroup is there, and nearly empty, long before its containers start.
        if *scope == Scope::Pod && !has_run {
            return false;
        }
        let has_always_fit = has_run && memory.usage().peak.is_some_and(fits);
        has_always_fit || memory.unseen_peak(self.observe, self.now).is_some_and(fits)
    }
}
