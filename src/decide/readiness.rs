//! Whether a memory limit may be lowered, judged by the floor's recent peak.

use std::fmt;
use std::time::Duration;

use super::history::Histories;
use super::margin::{margin, need};
use crate::model::{Bytes, Observation, Scope, Time};

/// A heap that would outgrow the target within this time does not fit it.
const HORIZON: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub seen: &'a Observation,
    pub histories: &'a Histories,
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
    pub fn shortage(&self, scope: &Scope, target: Bytes) -> Option<Shortage> {
        let usage = self.seen.get(scope)?.usage;
        let (peak, climb, need) = match scope {
            Scope::Pod => (usage.floor.approx(), Bytes::ZERO, (usage.floor + margin(scope, target)).approx()),
            Scope::Container(name) => {
                let history = self.histories.get(name)?;
                let (peak, climb) = (history.peak(self.window, self.now), history.climb(HORIZON));
                (peak, climb, need(peak.max(usage.floor + climb)))
            }
        };
        (need > target).then(|| Shortage { scope: scope.clone(), peak, climbing: climb > Bytes::ZERO, need, target })
    }

    /// Whether the peak fits `target` only if slab can be freed, which takes a trial to know.
    pub fn depends_on_slab(&self, scope: &Scope, target: Bytes) -> bool {
        let Scope::Container(name) = scope else { return false };
        self.histories.get(name).is_some_and(|history| {
            let unseen = history.unseen_peak(self.observe, self.now).filter(|peak| need(*peak) <= target);
            let peak = history.peak(self.window, self.now).max(unseen.unwrap_or_default());
            history.slab() >= Bytes::MIB && need(peak + history.slab()) > target
        })
    }

    /// Whether no peak that is too high for `target` can have gone unseen in the last `observe`. If one can, fast
    /// samples over a whole window settle it.
    pub fn is_observed(&self, scope: &Scope, target: Bytes) -> bool {
        let Scope::Container(name) = scope else { return true };
        self.histories.get(name).is_some_and(|history| {
            let old_enough = history.started.is_some_and(|started| self.now.since(started) >= self.observe);
            let always_under = history.usage().peak.is_some_and(|peak| need(peak) <= target);
            let unseen = history.unseen_peak(self.observe, self.now);
            (old_enough && always_under) || unseen.is_some_and(|peak| need(peak) <= target)
        })
    }
}
