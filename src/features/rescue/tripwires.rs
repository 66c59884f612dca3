//! Makes sure that the next rescue of a cgroup comes in time: by a tripwire, by fast samples, and by knowing what its
//! slab is.

use std::collections::BTreeMap;
use std::time::Duration;

use super::calm::{Bounds, SHORTEST_SAMPLE, pace_without_brake};
use super::pressure::{LEAD, MemoryPressure, SHORT_LEAD};
use crate::model::{Bytes, Scope, Time};
use crate::node::step::Input;
use crate::node::usage::margin::{RESCUE_LEVEL, tripwire};

/// The tripwire is lifted from a heap that has been at the level for this long: a kill is better than a hang.
const HOLD_WITHOUT_HELP: Duration = Duration::from_secs(10);
const HOLD_FOR_HELP: Duration = Duration::from_secs(30);
/// Percent of the limit: a trial reclaim of slab aims at this level.
const AFTER_TRIAL: u64 = 80;
const TRIAL_PAUSE: Duration = Duration::from_secs(1);

/// Whether a higher limit is on its way to a cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Help {
    Coming,
    NotComing,
}

/// How a Pod's cgroups are to be watched until its next step.
#[derive(Debug, Default)]
pub struct Watch {
    pub tripwires: BTreeMap<Scope, Bytes>,
    /// What to reclaim, to learn whether slab can be freed.
    pub slab_trials: BTreeMap<Scope, Bytes>,
    pub next_sample: Option<Time>,
    /// For the cgroups that a glance is enough for.
    pub calm: BTreeMap<Scope, Bounds>,
    /// The Pod's cgroup is watched too, though its limit is only the sum of its containers'.
    pub covers_sum: bool,
}

impl Watch {
    fn sample_by(&mut self, time: Time) {
        self.next_sample = Some(self.next_sample.map_or(time, |earlier| earlier.min(time)));
    }
}

/// What the watch over one cgroup has to remember.
#[derive(Debug, Default)]
pub struct TripwirePlanner {
    /// Since when the heap has been at the level, and under which limit.
    at_level: Option<(Time, Bytes)>,
    /// When the page cache last reached up to the tripwire, and under which limit.
    crowded: Option<(Time, Bytes)>,
    /// It did so at the last step, and so until this one.
    was_crowded: bool,
    next_trial: Time,
    /// At the last step, a tripwire stood and was to stay.
    keeps_tripwire: bool,
}

impl TripwirePlanner {
    /// How long the heap may go without a brake, if it is found to have none.
    pub fn lead(&self) -> Duration {
        if self.keeps_tripwire { SHORT_LEAD } else { LEAD }
    }

    pub fn plan(&mut self, scope: Scope, pressure: &MemoryPressure, help: Help, input: &Input, watch: &mut Watch) {
        let now = input.now;
        // Slab that the trial cannot free counts as heap from then on.
        if pressure.depends_on_slab() && now >= self.next_trial {
            self.next_trial = now + TRIAL_PAUSE;
            watch.slab_trials.insert(scope.clone(), pressure.usage.current - pressure.percent(AFTER_TRIAL));
        }
        let spares_cache = self.tripwire_spares_cache(pressure, input);
        let wants_tripwire = match (self.time_at_level(pressure, now), help) {
            (Some(time), Help::Coming) => time < HOLD_FOR_HELP,
            (Some(time), Help::NotComing) => time < HOLD_WITHOUT_HELP,
            (None, _) => {
                spares_cache || pressure.is_climbing() || (pressure.tripwire.is_some() && pressure.depends_on_slab())
            }
        };
        let is_wanted = wants_tripwire && input.config.rescue.tripwire;
        self.keeps_tripwire = is_wanted && pressure.tripwire.is_some();
        if is_wanted {
            watch.tripwires.insert(scope.clone(), tripwire(pressure.limit));
        }
        watch.calm.extend(self.bounds(pressure, is_wanted, input).map(|bounds| (scope, bounds)));
        if !pressure.has_brake {
            watch.sample_by(now + pace_without_brake(pressure.limit - pressure.heap - pressure.slab));
        }
        // A steady climb is rescued before the tripwire has to slow it.
        if let Some(time) = pressure.time_to_rescue() {
            watch.sample_by(now + time.max(SHORTEST_SAMPLE * 4));
        }
    }

    /// Within which the next plan would be this one. `None` if it could change all the same.
    fn bounds(&self, pressure: &MemoryPressure, wants_tripwire: bool, input: &Input) -> Option<Bounds> {
        let bounds = Bounds::under(pressure.percent(RESCUE_LEVEL));
        let unbraked = Bounds { unbraked_limit: Some(pressure.limit), ..bounds };
        if pressure.is_climbing() || pressure.heap + pressure.slab >= bounds.level {
            None
        } else if wants_tripwire {
            let stands = pressure.tripwire == Some(tripwire(pressure.limit)) && pressure.has_brake;
            stands.then(|| Bounds { usage_until: Some(pressure.clear_until()), ..bounds })
        } else if pressure.tripwire.is_some() {
            None
        } else if input.config.rescue.tripwire {
            self.was_crowded.then(|| Bounds { usage_from: pressure.clear_until(), ..unbraked })
        } else {
            Some(unbraked)
        }
    }

    /// `None` if the heap is under the level.
    fn time_at_level(&mut self, pressure: &MemoryPressure, now: Time) -> Option<Duration> {
        self.at_level.take_if(|(_, limit)| !pressure.is_at_level() || *limit != pressure.limit);
        pressure.is_at_level().then(|| now.since(self.at_level.get_or_insert((now, pressure.limit)).0))
    }

    /// Whether a tripwire would leave the page cache alone.
    fn tripwire_spares_cache(&mut self, pressure: &MemoryPressure, input: &Input) -> bool {
        if pressure.is_crowded_by_cache() {
            self.crowded = Some((input.now, pressure.limit));
        } else if self.was_crowded {
            self.crowded = self.crowded.map(|(_, limit)| (input.now, limit));
        }
        self.was_crowded = pressure.is_crowded_by_cache();
        // Without a pause, a heap that swings beside its cache would set and lift a tripwire each second.
        let is_recent =
            |(at, limit): (Time, Bytes)| limit == pressure.limit && input.now.since(at) < input.config.shrink.observe;
        pressure.is_clear_of_tripwire() && !self.crowded.is_some_and(is_recent)
    }
}
