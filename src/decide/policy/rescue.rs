//! Growth before the kernel kills or throttles, under the ceiling in `resize-agent/max`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::proposal::{FAILURE_PAUSE, Policy, PolicyContext, Proposal};
use super::sizes_annotation::SizesAnnotation;
use crate::decide::status::warnings;
use crate::decide::step::Input;
use crate::decide::step::rules::Requester;
use crate::decide::usage::memory::MemoryHistory;
use crate::model::{
    Bytes, Config, Container, Event, MilliCpu, Pod, Qos, Reading, Resources, Scope, Sizes, Time, Unit, Usage,
    annotations,
};

/// Percent of the limit: a heap at this level is rescued.
const LEVEL: u64 = 90;
/// Percent of the limit: above the level, so that a heap that the kernel slows is always rescued.
const TRIPWIRE: u64 = 92;
/// Without a tripwire, a rescue needs this much of a lead on the heap.
const LEAD: Duration = Duration::from_secs(2);
/// A step covers this much of the present climb.
const STEP_SPAN: Duration = Duration::from_secs(10);
/// The tripwire is lifted from a heap that no rescue has relieved for this long: a kill is better than a hang.
const TRIPWIRE_LIMIT: Duration = Duration::from_secs(10);
/// Without a tripwire, samples come often enough for a heap that gains this much in a millisecond.
const FASTEST_CLIMB: Bytes = Bytes::MIB;
const SHORTEST_SAMPLE: Duration = Duration::from_millis(50);
const LONGEST_SAMPLE: Duration = Duration::from_secs(1);
const SUSTAINED_THROTTLING: Duration = Duration::from_secs(9);
/// Percent of the limit: a trial reclaim of slab aims at this level.
const AFTER_TRIAL: u64 = 80;
const TRIAL_PAUSE: Duration = Duration::from_secs(1);

/// The memory limit under which a heap that has reached `peak` is not about to be rescued.
pub fn calm_limit(peak: Bytes) -> Bytes {
    peak.scaled(100, LEVEL - 3).approx()
}

/// Proposes higher limits for the containers that are running out of memory or CPU.
#[derive(Debug, Default)]
pub struct Rescue {
    max: SizesAnnotation,
    /// Since when each container's heap has been at the level.
    at_level_since: BTreeMap<String, Time>,
    /// When each container's page cache last reached up to the tripwire, and under which limit.
    crowded: BTreeMap<String, (Time, Bytes)>,
    next_trial: Time,
    /// A failed CPU step pauses only CPU steps.
    cpu_paused_until: Time,
    /// These stay while the Pod keeps its size, so that each is recorded once.
    ceiling_warnings: Vec<Event>,
}

impl Policy for Rescue {
    fn requester(&self) -> Requester {
        Requester::Rescue
    }

    fn setting(&self) -> &'static str {
        annotations::MAX
    }

    fn propose(&mut self, input: &Input, context: &PolicyContext) -> Proposal {
        // A rescue on top of a shrink that is stuck in the spec does that shrink, which must not call it off.
        let is_others_shrink = context.is_shrinking && context.requesting != Some(Requester::Rescue);
        let mut proposal = match self.max.read(input.pod, input.pod.annotations.max.as_ref()).cloned() {
            Some(Err(cause)) => Proposal::warning(warnings::invalid(annotations::MAX, &cause)),
            Some(Ok(ceilings)) if !is_others_shrink => {
                self.assess(input, &ceilings, context.ledger.node().allocatable.memory)
            }
            _ => Proposal::default(),
        };
        proposal.warnings.extend(self.ceiling_warnings.clone());
        proposal
    }

    /// A CPU step that must wait never holds up a memory step.
    fn supersedes(&self, input: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        raises_memory(input.pod, proposed) && !raises_memory(input.pod, requested)
    }

    fn resized(&mut self, _: &Config) -> Option<Duration> {
        self.ceiling_warnings.clear();
        None
    }

    fn failed(&mut self, input: &Input, target: &Sizes) -> Option<Duration> {
        if raises_memory(input.pod, target) {
            return Some(FAILURE_PAUSE);
        }
        self.cpu_paused_until = input.now + FAILURE_PAUSE;
        None
    }
}

impl Rescue {
    fn assess(&mut self, input: &Input, ceilings: &Sizes, node_memory: Bytes) -> Proposal {
        let spec = input.pod.spec();
        let mut proposal = Proposal::default();
        let mut more_cpu = spec.clone();
        let mut more_memory = spec.clone();
        for container in &input.pod.containers {
            let name = &container.name;
            let Some(&ceiling) = ceilings.get(name).filter(|_| input.ownership.may_rescue(name)) else { continue };
            let Some((reading, history)) = input.reading(container).zip(input.histories.get(name)) else { continue };
            let rescued = Rescued { container, ceiling };
            proposal.wake_by(input.now.next_tick(LONGEST_SAMPLE));

            if let Some((limit, ceiling)) = rescued.limit_and_ceiling::<MilliCpu>()
                && !input.extras.is_boosted_by_vpa
                && history.cpu().throttled_for(input.now) >= SUSTAINED_THROTTLING
            {
                proposal.under_pressure = true;
                self.raise(input, rescued, Raise { from: limit, to: limit + limit, ceiling }, &mut more_cpu);
            }

            let Some((limit, ceiling)) = rescued.limit_and_ceiling::<Bytes>() else { continue };
            let ceiling = ceiling.min(node_memory);
            let memory = MemoryState::of(reading, history.memory(), limit);
            if let Some(to) = memory.needed_limit() {
                proposal.under_pressure = true;
                self.raise(input, rescued, Raise { from: limit.max(memory.limit), to, ceiling }, &mut more_memory);
            }
            let at_level_for = self.time_at_level(name, &memory, input.now);
            if memory.limit < ceiling {
                self.watch(input, name, &memory, at_level_for, &mut proposal);
            }
        }
        if !proposal.slab_trials.is_empty() {
            self.next_trial = input.now + TRIAL_PAUSE;
        }
        // Memory and CPU are separate requests, so that a CPU step that must wait never holds up a memory step.
        if more_memory != spec {
            proposal.target = Some(more_memory);
        } else if more_cpu != spec && input.now >= self.cpu_paused_until {
            proposal.target = Some(more_cpu);
        }
        proposal
    }

    /// `None` if the heap is under the level.
    fn time_at_level(&mut self, container: &str, memory: &MemoryState, now: Time) -> Option<Duration> {
        if !memory.is_at_level() {
            self.at_level_since.remove(container);
            return None;
        }
        let since = self.at_level_since.entry(container.to_owned()).or_insert(now);
        Some(now.since(*since))
    }

    /// Makes sure that the next rescue comes in time: by a tripwire, by fast samples, and by knowing what slab is.
    fn watch(
        &mut self,
        input: &Input,
        container: &str,
        memory: &MemoryState,
        at_level_for: Option<Duration>,
        proposal: &mut Proposal,
    ) {
        let scope = Scope::Container(container.to_owned());
        // Slab that the trial cannot free counts as heap from then on.
        if memory.depends_on_slab() && input.now >= self.next_trial {
            proposal.slab_trials.insert(scope.clone(), memory.usage.current - memory.percent(AFTER_TRIAL));
        }
        let spares_cache = self.tripwire_spares_cache(container, memory, input);
        let wants_tripwire = match at_level_for {
            Some(time) => time < TRIPWIRE_LIMIT,
            None => spares_cache || memory.is_climbing() || (memory.has_tripwire && memory.depends_on_slab()),
        };
        if wants_tripwire && input.config.rescue.tripwire {
            proposal.tripwires.insert(scope, memory.percent(TRIPWIRE).approx());
        }
        // The kubelet's update erases a tripwire, so it is not relied on during a resize.
        if !memory.has_tripwire || input.pod.is_resizing() {
            let headroom = memory.limit - memory.heap - memory.slab;
            let time_to_limit = Duration::from_millis(headroom.0 / FASTEST_CLIMB.0);
            proposal.wake_by(input.now + time_to_limit.clamp(SHORTEST_SAMPLE, LONGEST_SAMPLE));
        }
    }

    /// Whether a tripwire would leave the page cache alone.
    fn tripwire_spares_cache(&mut self, container: &str, memory: &MemoryState, input: &Input) -> bool {
        if memory.is_crowded_by_cache() {
            self.crowded.insert(container.to_owned(), (input.now, memory.limit));
        }
        // Without a pause, a heap that swings beside its cache would set and lift a tripwire each second.
        let is_recent =
            |(at, limit): &(Time, Bytes)| *limit == memory.limit && input.now.since(*at) < input.config.shrink.observe;
        memory.is_clear_of_tripwire() && !self.crowded.get(container).is_some_and(is_recent)
    }

    /// Sets the container's new limit in `target`, and its request where that has to follow or has a ceiling too.
    fn raise<U: Unit>(&mut self, input: &Input, rescued: Rescued, raise: Raise<U>, target: &mut Sizes) {
        let name = &rescued.container.name;
        let Raise { from, to, ceiling } = raise;
        if from >= ceiling {
            let message = format!(
                "{name} needs more {}, and is at its ceiling of {ceiling}. Raise resize-agent/max to allow more.",
                U::NAME
            );
            let warning = Event::warning("ContainerRescueCeiling", message);
            if !self.ceiling_warnings.contains(&warning) {
                self.ceiling_warnings.push(warning);
            }
            return;
        }
        let limit = to.min(ceiling).max(from);
        let request = match (U::of(rescued.container.spec.requests), U::of(rescued.ceiling.requests)) {
            _ if Qos::of(&input.pod.spec()) == Qos::Guaranteed => Some(limit),
            (Some(old), Some(most)) if input.ownership.is_agent() => {
                let in_proportion = old.in_ratio(limit, from);
                Some(in_proportion.min(most).min(limit).max(old))
            }
            (old, _) => old,
        };
        if let Some(resources) = target.get_mut(name) {
            resources.set(request, Some(limit));
        }
    }
}

fn raises_memory(pod: &Pod, target: &Sizes) -> bool {
    pod.containers.iter().any(|container| target.of(&container.name).limits.memory > container.spec.limits.memory)
}

/// A container, with its entry in `resize-agent/max`.
#[derive(Clone, Copy)]
struct Rescued<'a> {
    container: &'a Container,
    ceiling: Resources,
}

impl Rescued<'_> {
    /// `None` unless the resource has both, and may change in place.
    fn limit_and_ceiling<U: Unit>(self) -> Option<(U, U)> {
        let limit = U::of(self.container.spec.limits)?;
        let ceiling = U::of(self.ceiling.limits.or(self.ceiling.requests))?;
        (!self.container.restarts_for::<U>()).then_some((limit, ceiling))
    }
}

/// The step that one limit needs.
#[derive(Clone, Copy)]
struct Raise<U> {
    from: U,
    to: U,
    ceiling: U,
}

/// How close one container is to its memory limit.
struct MemoryState<'a> {
    history: &'a MemoryHistory,
    /// The limit in force: the kernel may be ahead of the kubelet, or a shrink may be stuck in the spec.
    limit: Bytes,
    usage: Usage,
    /// With the slab, while the heap climbs.
    heap: Bytes,
    /// The slab that is not counted as heap.
    slab: Bytes,
    has_tripwire: bool,
}

impl<'a> MemoryState<'a> {
    fn of(reading: &Reading, history: &'a MemoryHistory, spec_limit: Bytes) -> Self {
        // A heap that climbs leaves no time to learn whether the slab beside it can be freed.
        let slab_as_heap = if history.climb(LEAD) > Bytes::ZERO { history.slab() } else { Bytes::ZERO };
        Self {
            history,
            limit: reading.memory_max.finite().unwrap_or(spec_limit),
            usage: reading.usage,
            heap: reading.usage.heap + slab_as_heap,
            slab: history.slab() - slab_as_heap,
            has_tripwire: reading.traces.tripwire.is_some(),
        }
    }

    fn percent(&self, percent: u64) -> Bytes {
        self.limit.scaled(percent, 100)
    }

    fn is_climbing(&self) -> bool {
        self.history.climb(LEAD) > Bytes::ZERO
    }

    fn is_at_level(&self) -> bool {
        self.heap >= self.percent(LEVEL)
    }

    /// Whether the heap would be at the level if the slab beside it could not be freed.
    fn depends_on_slab(&self) -> bool {
        !self.is_at_level() && self.heap + self.slab >= self.percent(LEVEL) && self.slab >= self.percent(1)
    }

    /// Whether all of the usage is under the tripwire. It takes less to keep one than to set one.
    fn is_clear_of_tripwire(&self) -> bool {
        self.usage.current < self.percent(if self.has_tripwire { TRIPWIRE - 1 } else { TRIPWIRE - 4 })
    }

    /// Whether it is page cache, and not the heap, that reaches up to the tripwire.
    fn is_crowded_by_cache(&self) -> bool {
        !self.is_clear_of_tripwire() && self.usage.heap < self.percent(TRIPWIRE - 4)
    }

    /// The limit, doubled until it covers the climb. `None` if no rescue is needed.
    fn needed_limit(&self) -> Option<Bytes> {
        let is_past_half = self.heap + self.heap >= self.limit;
        let will_hit_limit = is_past_half && self.heap + self.history.climb(LEAD) >= self.limit;
        let is_needed = self.is_at_level() || (will_hit_limit && !self.has_tripwire);
        is_needed.then(|| {
            let expected = self.heap + self.history.climb(STEP_SPAN);
            let factor = expected.0.div_ceil(self.limit.0.max(1)).clamp(2, 1 << 20);
            self.limit.share(factor.next_power_of_two(), 1)
        })
    }
}
