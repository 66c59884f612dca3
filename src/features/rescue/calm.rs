//! What glances go by in a Pod that is far from a rescue. They ask for a step as soon as one could find anything to do.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Bytes, Time};
use crate::node::usage::history::Histories;
use crate::node::usage::memory::MemoryHistory;

pub const SUSTAINED_THROTTLING: Duration = Duration::from_secs(9);
/// Without a tripwire, samples come often enough for a heap that gains this much in a millisecond.
const FASTEST_CLIMB: Bytes = Bytes::MIB;
pub const SHORTEST_SAMPLE: Duration = Duration::from_millis(50);
pub const LONGEST_SAMPLE: Duration = Duration::from_secs(1);

/// The time between samples of a heap that has no tripwire, and so much `headroom` under its limit.
pub fn pace_without_brake(headroom: Bytes) -> Duration {
    Duration::from_millis(headroom.0 / FASTEST_CLIMB.0).clamp(SHORTEST_SAMPLE, LONGEST_SAMPLE)
}

/// How one container's memory has to stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// A heap that reaches this with its slab needs a step.
    pub level: Bytes,
    /// So does usage that leaves this range, because the tripwire is then to be set or lifted.
    pub usage_from: Bytes,
    pub usage_until: Option<Bytes>,
    /// The limit, if only samples keep the heap from it.
    pub unbraked_limit: Option<Bytes>,
}

impl Bounds {
    /// For a container whose usage and whose limit do not matter.
    pub fn under(level: Bytes) -> Self {
        Self { level, usage_from: Bytes::ZERO, usage_until: None, unbraked_limit: None }
    }

    fn hold(self, history: &MemoryHistory) -> bool {
        let usage = history.usage();
        usage.heap + usage.slab < self.level
            && usage.current >= self.usage_from
            && self.usage_until.is_none_or(|until| usage.current < until)
            && history.climb(Duration::from_secs(1)) == Bytes::ZERO
    }
}

/// What the last step has found in a Pod that needs no rescue, and has none near.
#[derive(Clone, Debug, Default)]
pub struct Calm {
    /// By container.
    pub memory: BTreeMap<String, Bounds>,
    /// The containers whose CPU limit can rise.
    pub cpu: Vec<String>,
}

impl Calm {
    pub fn next_glance(&self, histories: &Histories, now: Time) -> Time {
        let unbraked = |(name, bounds): (&String, &Bounds)| {
            let usage = histories.memory(name)?.usage();
            Some(pace_without_brake(bounds.unbraked_limit? - usage.heap - usage.slab))
        };
        let pace = self.memory.iter().filter_map(unbraked).filter(|pace| *pace < LONGEST_SAMPLE).min();
        pace.map_or(now.next_tick(LONGEST_SAMPLE), |pace| now + pace)
    }

    /// Whether the totals of the containers' memory, by name, leave their heaps in doubt. Under a full limit a heap can
    /// grow while the total stands still.
    pub fn needs_sample(&self, totals: &BTreeMap<String, Bytes>, histories: &Histories) -> bool {
        self.memory.iter().any(|(name, bounds)| {
            let is_still = totals.get(name).zip(histories.memory(name)).is_some_and(|(now, past)| past.is_still(*now));
            bounds.unbraked_limit.is_some() || !is_still
        })
    }

    pub fn needs_cpu(&self, histories: &Histories, now: Time) -> bool {
        self.cpu.iter().filter_map(|name| histories.get(name)).any(|history| history.cpu().is_due(now))
    }

    pub fn has_ended(&self, histories: &Histories, now: Time) -> bool {
        let holds = |(name, bounds): (&String, &Bounds)| histories.memory(name).is_some_and(|it| bounds.hold(it));
        let mut cpu = self.cpu.iter().filter_map(|name| histories.get(name));
        !self.memory.iter().all(holds) || cpu.any(|history| history.cpu().throttled_for(now) >= SUSTAINED_THROTTLING)
    }
}
