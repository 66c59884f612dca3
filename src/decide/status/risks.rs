//! What a user should know before a shrink. A risk stops nothing: it is printed by the plugin, and sent as an event.

use std::time::Duration;

use humantime::format_duration;

use crate::decide::step::Input;
use crate::decide::usage::margin::safe_limit;
use crate::model::{
    Bytes, Container, Limit, MemorySetting, MilliCpu, Pod, PodExtras, Resources, Role, Sizes, Start, Unit,
};

/// What a program needs beside the memory that a setting gives it: a tenth more, and at least this.
const LEAST_OVERHEAD: Bytes = Bytes::mib(32);
/// A size is far below the use if that is over twice as much, and more by at least these amounts.
const FAR_MEMORY: Bytes = Bytes::mib(32);
const FAR_CPU: MilliCpu = MilliCpu(100);

/// One container's resize.
#[derive(Clone, Copy)]
struct Change<'a> {
    container: &'a Container,
    old: Resources,
    new: Resources,
}

impl<'a> Change<'a> {
    fn all(pod: &'a Pod, previous: &'a Sizes, target: &'a Sizes) -> impl Iterator<Item = Self> {
        let change = |container: &'a Container| Self {
            container,
            old: previous.of(&container.name),
            new: target.of(&container.name),
        };
        pod.containers.iter().map(change)
    }

    /// With the limits that the container inherits from its Pod.
    fn in_effect(self, previous: &Sizes, target: &Sizes) -> Self {
        Self { old: previous.in_effect(&self.container.name), new: target.in_effect(&self.container.name), ..self }
    }

    fn lower_limit<U: Unit>(self) -> Option<U> {
        U::of(self.new.limits).filter(|new| Limit::At(*new) < Limit::from(U::of(self.old.limits)))
    }

    fn lower_request<U: Unit>(self) -> Option<U> {
        U::of(self.new.requests).filter(|new| Some(*new) < U::of(self.old.requests))
    }

    fn lowers<U: Unit>(self) -> bool {
        self.lower_limit::<U>().or(self.lower_request::<U>()).is_some()
    }
}

/// Whether the way from the Pod's spec to `target` lowers anything. No other resize has a risk.
pub fn are_possible(pod: &Pod, target: &Sizes) -> bool {
    Change::all(pod, &pod.spec(), target).any(|change| change.lowers::<Bytes>() || change.lowers::<MilliCpu>())
}

/// The risks that the Pod itself shows, which need no agent.
pub fn from_pod(pod: &Pod, extras: &PodExtras, target: &Sizes) -> Vec<String> {
    let previous = pod.spec();
    let mut risks = Vec::new();
    for change in Change::all(pod, &previous, target) {
        let start = Start::from_pod(pod, change.container);
        risks.extend(below_settings(change.in_effect(&previous, target), extras, start.as_ref()));
    }
    risks.extend(frees_no_room::<Bytes>(pod, &previous, target));
    risks.extend(frees_no_room::<MilliCpu>(pod, &previous, target));
    risks
}

/// Those, and the risks that the usage shows.
pub fn all(input: &Input, previous: &Sizes, target: &Sizes) -> Vec<String> {
    let window = input.config.shrink.history;
    let mut risks = Vec::new();
    for change in Change::all(input.pod, previous, target) {
        let name = &change.container.name;
        let start = input.starts.get(name);
        risks.extend(below_settings(change.in_effect(previous, target), input.extras, start));
        let recent = input.histories.memory(name).map(|memory| memory.peak(window, input.now));
        risks.extend(recent.and_then(|peak| below_recent_peak(change, peak, window)));
        // A start-up peak that is no higher than the recent one adds nothing to it.
        risks.extend(
            start.filter(|start| Some(start.peak) > recent).and_then(|start| below_startup_peak(change, start)),
        );
        risks.extend(far_below_use(change, input));
    }
    risks.extend(frees_no_room::<Bytes>(input.pod, previous, target));
    risks.extend(frees_no_room::<MilliCpu>(input.pod, previous, target));
    risks
}

/// The settings that will hold after the resize.
fn settings(Change { container, old, new }: Change, extras: &PodExtras, start: Option<&Start>) -> Vec<MemorySetting> {
    let Some(launch) = extras.launches.get(&container.name) else {
        let own = container.self_size.iter();
        return own
            .map(|own| MemorySetting { of: "heap", written: own.setting.clone(), bytes: Limit::At(own.bytes) })
            .collect();
    };
    let mut settings = launch.memory_settings(start.map_or(old, |start| start.size));
    // A program that starts anew takes its share of the new limit.
    if container.restarts_between(new) || container.running.is_none() {
        let anew = launch.memory_settings(new);
        settings.retain(|setting| anew.contains(setting));
    }
    settings
}

fn below_settings(change: Change, extras: &PodExtras, start: Option<&Start>) -> Vec<String> {
    let Some(limit) = change.lower_limit::<Bytes>() else { return Vec::new() };
    let name = &change.container.name;
    let describe = |MemorySetting { of, written, bytes }| {
        let size = match bytes {
            Limit::At(bytes) if bytes + bytes.scaled(1, 10).max(LEAST_OVERHEAD) <= limit => return None,
            Limit::At(bytes) => format!(" at {}", bytes.approx()),
            Limit::Unlimited => String::new(),
        };
        Some(format!(
            "{name} sizes its {of}{size} when it starts, with {written}, and does not notice a lower limit. \
             Under {limit} it may be OOM-killed as it grows, until it is restarted with a smaller {of}."
        ))
    };
    settings(change, extras, start).into_iter().filter_map(describe).collect()
}

fn below_recent_peak(change: Change, peak: Bytes, window: Duration) -> Option<String> {
    let limit = change.lower_limit::<Bytes>()?;
    let name = &change.container.name;
    let risk = format!(
        "Memory of {name} that cannot be reclaimed peaked at {peak} within the last {}. \
         Under {limit}, such a peak would get it OOM-killed; {} is safe.",
        format_duration(window),
        safe_limit(peak)
    );
    (safe_limit(peak) > limit).then_some(risk)
}

fn below_startup_peak(change: Change, Start { peak, inferred, .. }: &Start) -> Option<String> {
    let limit = change.lower_limit::<Bytes>()?;
    let when = if *inferred { "before the agent watched it, perhaps at start-up" } else { "at start-up" };
    let risk = format!(
        "Memory of {} that cannot be reclaimed peaked at {peak} {when}. \
         Under {limit}, its next start may be OOM-killed again and again; {} is safe.",
        change.container.name,
        safe_limit(*peak)
    );
    (safe_limit(*peak) > limit).then_some(risk)
}

fn far_below_use(change: Change, input: &Input) -> Vec<String> {
    fn is_far<U: Unit>(size: U, used: U, least_gap: U) -> bool {
        used > size + size.max(least_gap)
    }
    let name = &change.container.name;
    let Some(history) = input.histories.get(name) else { return Vec::new() };
    let mut risks = Vec::new();
    let memory = history.memory().usage().floor.approx();
    // A request that is the limit too has its risk in the peak.
    let request = change.lower_request::<Bytes>().filter(|request| Some(*request) != change.new.limits.memory);
    if let Some(request) = request.filter(|request| is_far(*request, memory, FAR_MEMORY)) {
        risks.push(format!(
            "{name} uses {memory} of memory that cannot be reclaimed, far above a request of {request}. \
             The scheduler gives the difference to other Pods, and this Pod is among the first to be evicted."
        ));
    }
    let cpu = history.cpu().peak(Duration::ZERO, input.now);
    if let Some(limit) = change.lower_limit::<MilliCpu>().filter(|limit| is_far(*limit, cpu, FAR_CPU)) {
        risks.push(format!(
            "{name} has lately used {cpu} of CPU, far above a limit of {limit}, so it would be throttled hard."
        ));
    } else if let Some(request) = change.lower_request::<MilliCpu>().filter(|request| is_far(*request, cpu, FAR_CPU)) {
        risks.push(format!(
            "{name} has lately used {cpu} of CPU, far above a request of {request}. \
             On a busy node it gets little more than that."
        ));
    }
    risks
}

/// The scheduler counts the largest init container for the Pod's whole life.
fn frees_no_room<U: Unit>(pod: &Pod, previous: &Sizes, target: &Sizes) -> Option<String> {
    let request = |sizes: &Sizes, container: &Container| U::of(sizes.of(&container.name).requests).unwrap_or_default();
    let (inits, lasting): (Vec<_>, Vec<_>) = pod.containers.iter().partition(|container| container.role == Role::Init);
    let total = |sizes| lasting.iter().fold(U::default(), |sum, container| sum + request(sizes, container));
    let given_up = total(previous) - total(target);
    let room = U::part(pod.room_for(target));
    let freed = U::part(pod.room_for(previous)) - room;
    let init = inits.into_iter().max_by_key(|container| request(target, container))?;
    if freed >= given_up || pod.pod_resources.is_some() {
        return None;
    }
    let gain = if freed == U::default() { "no room".into() } else { format!("only {freed} of room") };
    Some(format!(
        "Requesting {given_up} less {} frees {gain} on the node: the init container {} requests {}, \
         so the Pod still counts as {room}. Lower that request in the template.",
        U::NAME,
        init.name,
        request(target, init)
    ))
}
