//! The one rule for a container's least memory limit. Under it, something that is known would get the container killed.

use std::time::Duration;

use super::Input;
use crate::model::runtime::HeapCap;
use crate::model::{Bytes, Container, ContainerRuntime, Instance, Limit, MemorySetting, Resources, Role};
use crate::node::usage::margin::{calm_limit, safe_limit};

/// What a program needs beside the memory that a setting gives it: a tenth more, and at least this.
const LEAST_OVERHEAD: Bytes = Bytes::mib(32);

/// All that a program takes whose setting is `bytes`.
pub fn with_overhead(bytes: Bytes) -> Bytes {
    (bytes + bytes.scaled(1, 10).max(LEAST_OVERHEAD)).approx()
}

/// What a container is known to need.
#[derive(Clone, Debug)]
pub enum Need {
    Peak {
        peak: Bytes,
        window: Duration,
    },
    StartUp {
        peak: Bytes,
    },
    Setting(MemorySetting),
    /// Its next start takes a share of the limit as its heap's cap, and that has to hold this much.
    LiveHeap {
        live: Bytes,
        cap: HeapCap,
    },
}

/// A need, and the lowest limit that holds it.
#[derive(Clone, Debug)]
pub struct Bound {
    pub need: Need,
    pub limit: Limit<Bytes>,
}

/// What is known of one container. The plugin knows less than the agent, and applies the same rule.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub container: &'a Container,
    pub runtime: Option<&'a ContainerRuntime>,
    /// The size that its present run started with.
    pub first_size: Option<Resources>,
    /// The start-up peak that its next start has to fit.
    pub start_peak: Option<Bytes>,
    /// The peak, and the window that it is from.
    pub recent: Option<(Bytes, Duration)>,
}

impl<'a> Known<'a> {
    /// What the container's spec tells.
    pub fn from_spec(container: &'a Container) -> Self {
        Self { container, runtime: None, first_size: None, start_peak: None, recent: None }
    }

    pub fn of(input: &Input<'a>, container: &'a Container) -> Self {
        let window = input.config.shrink.history;
        let memory = input.histories.memory(&container.name);
        let start = input.histories.start(&container.name);
        Self {
            container,
            runtime: input.runtimes.get(&container.name).map(Box::as_ref),
            first_size: start.map(|start| start.size),
            start_peak: start.filter(|start| !start.inferred).and_then(|start| start.lasting),
            recent: memory.map(|memory| (memory.lasting_peak(window, input.now), window)),
        }
    }

    /// The bounds that hold once the container has gone from the size `old` to `new`.
    pub fn bounds(self, old: Resources, new: Resources) -> Vec<Bound> {
        if self.container.is_finished_init() {
            return Vec::new();
        }
        let first_size = self.first_size.unwrap_or(old);
        let cap = self.runtime.and_then(|runtime| runtime.cap.as_ref());
        let mut settings = self.settings(first_size, cap);
        let count = settings.len();
        // A program that starts anew takes its share of the new limit, and its past says little then.
        let restarts = self.container.restarts_between(new);
        if restarts || self.container.running.is_none() {
            let anew = self.settings(new, cap.map(|cap| cap.under(new.limits.memory)).as_ref());
            settings.retain(|setting| anew.contains(setting));
        }
        let is_past_void = restarts && settings.len() < count;

        // The container has lived under its first limit, so no margin asks for more than that.
        let with_margin =
            |need: Bytes, safe: Bytes| Limit::At(safe).min(first_size.limits.memory.into()).max(Limit::At(need));
        let for_setting = |setting: MemorySetting| {
            let safe = |bytes: Bytes| with_margin(bytes, with_overhead(bytes));
            Bound { limit: setting.bytes.finite().map_or(Limit::Unlimited, safe), need: Need::Setting(setting) }
        };
        let for_peak = |(peak, window)| Bound { need: Need::Peak { peak, window }, limit: Limit::At(safe_limit(peak)) };
        let for_start = |peak| Bound { need: Need::StartUp { peak }, limit: with_margin(peak, safe_limit(peak)) };
        // A start-up peak that is no higher than the recent one adds nothing to it.
        let start_peak = self.start_peak.filter(|peak| *peak > self.recent.unwrap_or_default().0);
        let peaks = self.recent.map(for_peak).into_iter().chain(start_peak.map(for_start));
        let for_next_start = self.for_next_start(Limit::from(first_size.limits.memory).max(old.limits.memory.into()));
        settings.into_iter().map(for_setting).chain(for_next_start).chain(peaks.filter(|_| !is_past_void)).collect()
    }

    /// A collector needs half as much again as the live heap. The container has lived under the limit `most`.
    fn for_next_start(self, most: Limit<Bytes>) -> Option<Bound> {
        let (cap, live) = self.runtime.and_then(|runtime| Some((runtime.cap.clone()?, runtime.need?.bytes)))?;
        let limit = Limit::At(cap.limit_for(live.scaled(3, 2))?).min(most);
        Some(Bound { need: Need::LiveHeap { live, cap }, limit })
    }

    /// Those in the spec, and those of what runs. Once the container is up, a JVM's own word on its `cap` beats the spec.
    fn settings(self, size: Resources, cap: Option<&HeapCap>) -> Vec<MemorySetting> {
        let mut all = self.container.launch.as_ref().map(|launch| launch.memory_settings(size)).unwrap_or_default();
        let Some(runtime) = self.runtime else { return all };
        let is_up = self.container.running.as_ref().is_some_and(|run| Instance::short_id(&run.id) == runtime.run);
        if runtime.heap.is_some() && is_up && !self.container.is_unready {
            all.retain(|setting| setting.of != MemorySetting::HEAP);
        }
        all.extend(cap.map(HeapCap::as_setting).into_iter().chain(runtime.settings.iter().cloned()));
        MemorySetting::largest(all)
    }

    /// The limit that its memory settings call for.
    pub fn for_settings(self) -> Bytes {
        self.highest(|need| matches!(need, Need::Setting(_)))
    }

    /// The highest of the bounds, for the container as it runs now. A program that may take any amount keeps its limit.
    fn highest(self, counts: fn(&Need) -> bool) -> Bytes {
        let bounds = self.bounds(self.container.applied(), self.container.spec).into_iter();
        bounds
            .filter(|bound| counts(&bound.need))
            .filter_map(|bound| bound.limit.finite().or(self.container.spec.limits.memory))
            .max()
            .unwrap_or_default()
    }
}

/// The container's least memory limit.
pub fn of(input: &Input, container: &Container) -> Bytes {
    from_known(input, Known::of(input, container))
}

fn from_known(input: &Input, known: Known) -> Bytes {
    let container = known.container;
    let heirs =
        input.pod.real_containers().filter(|each| container.is_pod_level() && input.pod.inherits_limit::<Bytes>(each));
    let for_heaps = heirs.map(|heir| Known::of(input, heir).highest(|need| matches!(need, Need::LiveHeap { .. })));
    for_heaps.fold(known.highest(|_| true), Bytes::max).max(for_settings(input, container))
}

/// The part of it that memory settings call for. A Pod's own limit has to hold those of all of its containers at once.
pub fn for_settings(input: &Input, container: &Container) -> Bytes {
    let own = |each| Known::of(input, each).for_settings();
    let enclosed = input.pod.real_containers().filter(|each| container.is_pod_level() && each.role != Role::Init);
    enclosed.map(own).fold(Bytes::ZERO, |sum, setting| sum + setting).max(own(container))
}

/// The lowest memory limit that the agent chooses by itself.
///
/// It is no less than the least limit, a safe shrink can reach it, and it is not about to be rescued. `None` for a
/// container that has not been sampled yet.
pub fn least_memory(input: &Input, container: &Container) -> Option<Bytes> {
    Some(above_use(input, container)?.max(when_automatic(input, container)))
}

/// The least limit for a shrink that no user has asked for. It also covers a start-up peak that may have been dirty pages.
pub fn when_automatic(input: &Input, container: &Container) -> Bytes {
    let seen = input.histories.start(&container.name).filter(|start| !start.inferred);
    from_known(input, Known { start_peak: seen.map(|start| start.peak), ..Known::of(input, container) })
}

/// The same for a request that moves without its limit. A start may go above it, and is not killed for that.
pub fn least_request(input: &Input, container: &Container) -> Option<Bytes> {
    Some(above_use(input, container)?.max(for_settings(input, container)))
}

/// Dirty pages count here, because a program that writes in bursts would be slowed without room for them.
fn above_use(input: &Input, container: &Container) -> Option<Bytes> {
    let peak = input.histories.memory(&container.name)?.peak(input.config.shrink.history, input.now);
    let calm = input.settings.rescues(input.pod).then(|| calm_limit(peak + input.leftover()));
    Some(safe_limit(peak).max(calm.unwrap_or_default()))
}
