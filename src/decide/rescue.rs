//! Growth before the kernel kills or throttles, under the ceiling in `resize-agent/max`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::turn::{Context, Turn};
use crate::model::{Bytes, Container, Event, MilliCpu, Pod, Qos, Reading, Scope, Sizes, Time, Unit, Usage};

/// Percent of the limit: a heap at this level is rescued.
const LEVEL: u64 = 90;
/// Percent of the limit: above the level, so that a heap that the kernel slows is always rescued.
const TRIPWIRE: u64 = 92;
/// Without a tripwire, a rescue needs this much of a lead on the heap.
const LEAD: Duration = Duration::from_secs(2);
/// A step covers this much of the present climb.
const STEP_SPAN: Duration = Duration::from_secs(10);
/// A heap that no rescue has relieved for this long is let go: better killed than hanging.
const BRAKE_LIMIT: Duration = Duration::from_secs(10);
/// Without a tripwire, samples come often enough for a heap that gains this much in a millisecond.
const FASTEST_CLIMB: Bytes = Bytes::MIB;
const SAMPLE: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
const SUSTAINED_THROTTLING: Duration = Duration::from_secs(9);
/// Percent of the limit: a trial reclaim of slab aims at this level.
const AFTER_TRIAL: u64 = 80;
const TRIAL_PAUSE: Duration = Duration::from_secs(1);

/// The memory limit under which a heap that has reached `peak` is not about to be rescued.
pub fn calm_limit(peak: Bytes) -> Bytes {
    peak.scaled(100, LEVEL - 3).approx()
}

#[derive(Debug, Default)]
pub struct Rescuer {
    /// Since when each container's heap has been at the level.
    pressed: BTreeMap<String, Time>,
    /// When each container's page cache last reached up to the tripwire, and under which limit.
    crowded: BTreeMap<String, (Time, Bytes)>,
    next_trial: Time,
}

#[derive(Debug, Default)]
pub struct Assessment {
    /// The next steps. They are apart, so that a CPU step that must wait never holds up a memory step.
    pub memory: Option<Sizes>,
    pub cpu: Option<Sizes>,
    pub under_pressure: bool,
    pub tripwires: BTreeMap<Scope, Bytes>,
    /// What to reclaim, to learn whether the slab that fills a container can be freed.
    pub trials: BTreeMap<Scope, Bytes>,
    pub at_ceiling: Vec<Event>,
}

impl Rescuer {
    pub fn assess(&mut self, cx: &Context, ceilings: &Sizes, most_memory: Bytes, turn: &mut Turn) -> Assessment {
        let (mut found, spec) = (Assessment::default(), cx.pod.spec());
        let (mut cpu, mut memory) = (spec.clone(), spec.clone());
        let eligible = |c: &&Container| ceilings.contains_key(&c.name) && cx.mandate.may_rescue(&c.name);
        for container in cx.pod.containers.iter().filter(eligible) {
            let (Some(reading), Some(history)) = (cx.reading(container), cx.histories.get(&container.name)) else {
                continue;
            };
            turn.wake_by(cx.now.next_tick(SAMPLE.1));
            let mut step = Step { cx, container, ceilings, target: &mut cpu, found: &mut found };
            if let Some((limit, ceiling)) = step.bounds::<MilliCpu>()
                && !cx.extras.is_boosted_by_vpa
                && history.cpu.throttled_for(cx.now) >= SUSTAINED_THROTTLING
            {
                step.raise(limit, limit + limit, ceiling);
            }
            step.target = &mut memory;
            let Some((limit, ceiling)) = step.bounds::<Bytes>() else { continue };
            // A heap that climbs leaves no time to learn whether the slab beside it can be freed.
            let is_climbing = history.climb(LEAD) > Bytes::ZERO;
            let counted_slab = if is_climbing { history.slab() } else { Bytes::ZERO };
            let (heap, slab) = (reading.usage.heap + counted_slab, history.slab() - counted_slab);
            let ceiling = ceiling.min(most_memory);
            // The limit in force: the kernel may be ahead of the kubelet, or a shrink may be stuck in the spec.
            let live = reading.memory_max.finite().unwrap_or(limit);
            let braked = reading.traces.tripwire.is_some();
            let at_level = heap >= live.scaled(LEVEL, 100);
            if at_level || (!braked && heap + heap >= live && heap + history.climb(LEAD) >= live) {
                let factor =
                    (heap + history.climb(STEP_SPAN)).0.div_ceil(live.0.max(1)).clamp(2, 1 << 20).next_power_of_two();
                step.raise(limit.max(live), live.share(factor, 1), ceiling);
            }
            if !at_level {
                self.pressed.remove(&container.name);
            }
            let pressed_for =
                at_level.then(|| cx.now.since(*self.pressed.entry(container.name.clone()).or_insert(cx.now)));
            // Slab that the trial cannot free counts as heap from then on.
            let slab_decides = !at_level && heap + slab >= live.scaled(LEVEL, 100) && slab >= live.scaled(1, 100);
            if slab_decides && live < ceiling && cx.now >= self.next_trial {
                let amount = reading.usage.current - live.scaled(AFTER_TRIAL, 100);
                found.trials.insert(Scope::Container(container.name.clone()), amount);
            }
            let spares_cache = self.spares_cache(&container.name, reading, live, cx);
            if live < ceiling {
                let worthwhile = pressed_for
                    .map_or_else(|| spares_cache || is_climbing || (braked && slab_decides), |time| time < BRAKE_LIMIT);
                if worthwhile && cx.config.rescue.tripwire {
                    found
                        .tripwires
                        .insert(Scope::Container(container.name.clone()), live.scaled(TRIPWIRE, 100).approx());
                }
                // The kubelet's update erases a tripwire, so it is not relied on during a resize.
                if !braked || cx.pod.is_resizing() {
                    turn.wake_by(
                        cx.now
                            + Duration::from_millis((live - heap - slab).0 / FASTEST_CLIMB.0).clamp(SAMPLE.0, SAMPLE.1),
                    );
                }
            }
        }
        if !found.trials.is_empty() {
            self.next_trial = cx.now + TRIAL_PAUSE;
        }
        [found.cpu, found.memory] = [cpu, memory].map(|target| (target != spec).then_some(target));
        found
    }

    /// Whether a tripwire would leave the page cache alone. It takes less to keep one than to set one.
    fn spares_cache(&mut self, container: &str, reading: &Reading, limit: Bytes, cx: &Context) -> bool {
        let Usage { current, heap, .. } = reading.usage;
        let percent = if reading.traces.tripwire.is_some() { TRIPWIRE - 1 } else { TRIPWIRE - 4 };
        let has_room = current < limit.scaled(percent, 100);
        if !has_room && heap < limit.scaled(TRIPWIRE - 4, 100) {
            self.crowded.insert(container.to_owned(), (cx.now, limit));
        }
        // Without a pause, a heap that swings beside its cache would set and lift a tripwire each second.
        let crowded = self.crowded.get(container);
        has_room && crowded.is_none_or(|(at, under)| *under != limit || cx.now.since(*at) >= cx.config.shrink.observe)
    }
}

pub fn raises_memory(pod: &Pod, target: &Sizes) -> bool {
    pod.containers.iter().any(|container| target.of(&container.name).limits.memory > container.spec.limits.memory)
}

struct Step<'a> {
    cx: &'a Context<'a>,
    container: &'a Container,
    ceilings: &'a Sizes,
    target: &'a mut Sizes,
    found: &'a mut Assessment,
}

impl Step<'_> {
    /// The limit and its ceiling, if the resource has both and may change in place.
    fn bounds<U: Unit>(&self) -> Option<(U, U)> {
        let ceiling = self.ceilings.of(&self.container.name);
        let pair = U::of(self.container.spec.limits).zip(U::of(ceiling.limits.or(ceiling.requests)));
        pair.filter(|_| !self.container.restarts_for::<U>())
    }

    fn raise<U: Unit>(&mut self, limit: U, wanted: U, ceiling: U) {
        let name = &self.container.name;
        self.found.under_pressure = true;
        if limit >= ceiling {
            let message = format!(
                "{name} needs more {}, and is at its ceiling of {ceiling}. Raise resize-agent/max to allow more.",
                U::NAME
            );
            return self.found.at_ceiling.push(Event::warning("ContainerRescueCeiling", message));
        }
        let (new, request) = (wanted.min(ceiling).max(limit), U::of(self.container.spec.requests));
        let request = match (request, U::of(self.ceilings.of(name).requests)) {
            _ if Qos::of(&self.cx.pod.spec()) == Qos::Guaranteed => Some(new),
            (Some(old), Some(most)) if self.cx.mandate.is_ours() => {
                Some(old.in_ratio(new, limit).min(most).min(new).max(old))
            }
            _ => request,
        };
        if let Some(resources) = self.target.get_mut(name) {
            resources.set(request, Some(new));
        }
    }
}
