//! How close a cgroup is to its memory limit, and which limit its heap needs.

use std::time::Duration;

use crate::model::{Actuation, Bytes, Container, Scope, Sizes, Unit, Usage, millis};
use crate::node::step::Input;
use crate::node::usage::margin::{RESCUE_LEVEL, TRIPWIRE_LEVEL, calm_limit, needs_rescue};

/// Without a tripwire, a rescue needs this much of a lead on the heap.
pub const LEAD: Duration = Duration::from_secs(2);
/// The same for a tripwire that the runtime has just erased, and that is put back at once.
pub const SHORT_LEAD: Duration = Duration::from_millis(250);
/// The time to the next look at a climb, and then for its rescue.
const EARLY_LEAD: Duration = Duration::from_millis(400);
/// Percent of the limit: no climb is rescued under this level just to spare it the tripwire.
const EARLIEST_LEVEL: u64 = 80;
/// A step covers this much of the present climb, which is enough for a slow kubelet or systemd.
pub const STEP_SPAN: Duration = Duration::from_secs(10);
/// The least that a step adds for a heap that has run into its tripwire.
const HIDDEN_CLIMB: Bytes = Bytes::mib(512);
/// More than a late kubelet takes to write a limit that it has read.
pub const LONG_LEAD: Duration = Duration::from_secs(20);

/// One cgroup's memory, against its limit.
#[derive(Clone, Copy, Debug)]
pub struct MemoryPressure {
    /// The limit in force: the kernel may be ahead of the kubelet, or a shrink may be stuck in the spec.
    pub limit: Bytes,
    pub usage: Usage,
    /// With the slab, while the heap climbs.
    pub heap: Bytes,
    /// The slab that is not counted as heap.
    pub slab: Bytes,
    /// What the heap gains in a second.
    rate: Bytes,
    /// The cgroup's own tripwire.
    pub tripwire: Option<Bytes>,
    /// Its own tripwire or its Pod's slows the heap before it reaches the limit.
    pub has_brake: bool,
    /// The kubelet may erase its tripwire at any moment, and a heap that is at the tripwire then has no time left.
    is_update_due: bool,
    /// Its clients would feel the tripwire, and no earlier peak says that the climb will end before that.
    is_rescued_early: bool,
}

impl MemoryPressure {
    /// `None` if the container has no cgroup, or no limit.
    pub fn of_container(input: &Input, container: &Container) -> Option<Self> {
        let reading = input.reading(container)?;
        let history = input.histories.memory(&container.name)?;
        let limit = input.memory_limit(container)?;
        let rate = rate_of(input, container);
        // A heap that climbs leaves no time to learn whether the slab beside it can be freed.
        let slab_as_heap = if rate > Bytes::ZERO { history.slab() } else { Bytes::ZERO };
        let is_update_due = is_update_due(input);
        let pods_tripwire = input.cgroups.get(&Scope::Pod).and_then(|pod| pod.overrides.tripwire);
        Some(Self {
            limit,
            usage: reading.usage,
            heap: reading.usage.heap + slab_as_heap,
            slab: history.slab() - slab_as_heap,
            rate,
            tripwire: reading.overrides.tripwire,
            has_brake: (reading.overrides.tripwire.is_some() && !is_update_due)
                || pods_tripwire.is_some_and(|level| level < limit),
            is_update_due,
            is_rescued_early: !container.is_starting(input.now)
                && history.keeps_setting_highs(input.config.shrink.history, input.now),
        })
    }

    /// `None` if the Pod has no cgroup, or no limit.
    pub fn of_pod(input: &Input) -> Option<Self> {
        let reading = input.cgroups.get(&Scope::Pod)?;
        let rates = input.pod.real_containers().map(|container| rate_of(input, container));
        Some(Self {
            limit: reading.memory_max.finite()?,
            usage: reading.usage,
            heap: reading.usage.heap,
            slab: Bytes::ZERO,
            rate: rates.fold(Bytes::ZERO, |sum, rate| sum + rate),
            tripwire: reading.overrides.tripwire,
            has_brake: reading.overrides.tripwire.is_some(),
            is_update_due: false,
            is_rescued_early: false,
        })
    }

    pub fn percent(&self, percent: u64) -> Bytes {
        self.limit.scaled(percent, 100)
    }

    pub fn climb(&self, span: Duration) -> Bytes {
        self.rate.scaled(millis(span), 1000)
    }

    pub fn is_climbing(&self) -> bool {
        self.rate > Bytes::ZERO
    }

    pub fn is_at_level(&self) -> bool {
        needs_rescue(self.heap, self.limit)
    }

    /// The heap from which it is rescued. A fast climb needs more than the way from the rescue level to the tripwire.
    fn threshold(&self) -> Bytes {
        let lead = if self.is_rescued_early { self.climb(EARLY_LEAD) } else { Bytes::ZERO };
        (self.percent(TRIPWIRE_LEVEL) - lead).clamp(self.percent(EARLIEST_LEVEL), self.percent(RESCUE_LEVEL))
    }

    /// When the heap will need a rescue, if it climbs on.
    pub fn time_to_rescue(&self) -> Option<Duration> {
        let left = self.threshold() - self.heap;
        (self.is_climbing() && left > Bytes::ZERO).then(|| Duration::from_millis(left.scaled(1000, self.rate.0).0))
    }

    /// Whether the heap would be at the level if the slab beside it could not be freed.
    pub fn depends_on_slab(&self) -> bool {
        !self.is_at_level() && needs_rescue(self.heap + self.slab, self.limit) && self.slab >= self.percent(1)
    }

    /// The usage from which on it is not clear of the tripwire. It takes less to keep one than to set one.
    pub fn clear_until(&self) -> Bytes {
        self.percent(TRIPWIRE_LEVEL - if self.tripwire.is_some() { 1 } else { 4 })
    }

    pub fn is_clear_of_tripwire(&self) -> bool {
        self.usage.current < self.clear_until()
    }

    /// Whether it is page cache, and not the heap, that reaches up to the tripwire.
    pub fn is_crowded_by_cache(&self) -> bool {
        !self.is_clear_of_tripwire() && self.usage.heap < self.percent(TRIPWIRE_LEVEL - 4)
    }

    /// The limit that covers the climb: from a quarter more to four times as much. `None` if no rescue is needed.
    /// A heap that has no brake needs one if it would hit its limit within `lead`.
    pub fn needed_limit(&self, lead: Duration) -> Option<Bytes> {
        let lead = if self.is_update_due { LEAD } else { lead };
        let is_past_half = self.heap + self.heap >= self.limit;
        let will_hit_limit = is_past_half && self.heap + self.climb(lead) >= self.limit;
        let is_needed = self.heap >= self.threshold() || (will_hit_limit && !self.has_brake);
        // The tripwire hides how fast a heap would climb.
        let is_braked = self.tripwire.is_some_and(|level| self.usage.unreclaimable + self.percent(1) >= level);
        let least = if is_braked { self.limit + self.limit.max(HIDDEN_CLIMB) } else { self.limit.share(5, 4) };
        let for_climb = calm_limit(self.heap + self.climb(STEP_SPAN));
        is_needed.then(|| for_climb.max(least.approx()).min(self.limit.share(4, 1)))
    }

    /// The same while the kubelet is late. It may write the present limit for a while after the spec has the next one,
    /// so the next one has to be there long before the heap needs it.
    pub fn limit_far_ahead(&self) -> Option<Bytes> {
        let is_needed = self.is_climbing() && needs_rescue(self.heap + self.climb(LONG_LEAD), self.limit);
        is_needed.then(|| {
            calm_limit(self.heap + self.climb(LONG_LEAD * 2)).clamp(self.limit.share(5, 4), self.limit.share(4, 1))
        })
    }
}

/// Whether the kubelet is about to apply a resize other than a rescue, which has brought its own room.
fn is_update_due(input: &Input) -> bool {
    let is_stuck = input.pod.refusal().is_some() || matches!(input.pod.kubelet.actuation, Actuation::Error(_));
    input.pod.is_resizing() && !is_stuck && input.emergency.is_empty()
}

/// What the container's heap gains in a second.
pub fn rate_of(input: &Input, container: &Container) -> Bytes {
    let history = input.histories.memory(&container.name).filter(|_| input.reading(container).is_some());
    history.map_or(Bytes::ZERO, |history| history.climb(Duration::from_secs(1)))
}

/// Whether a heap is about to need a higher limit than `target` has. The rescued heap would be held under this spec's
/// limit until the kubelet has applied it. Only right-sizing resizes because a heap climbs, so it meets this most.
pub fn is_rescue_near(input: &Input, ceilings: &Sizes, target: &Sizes) -> bool {
    input.pod.containers.iter().any(|container| {
        let limit = target.of(&container.name).limits.memory;
        let can_rise = ceilings.of(&container.name).limits.memory > limit;
        let needed = || MemoryPressure::of_container(input, container)?.limit_far_ahead();
        can_rise && limit <= container.spec.limits.memory && needed().is_some()
    })
}
