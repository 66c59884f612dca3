//! What a user should know before a shrink. It is printed by the plugin, and sent as an event.

use std::time::Duration;

use humantime::format_duration;

use crate::model::{Bytes, Container, Limit, MemorySetting, MilliCpu, Pod, Resources, Role, Scope, Sizes, Start, Unit};
use crate::node::step::Input;
use crate::node::step::least_limit::{Bound, Known, Need};
use crate::node::step::settings::Settings;
use crate::node::usage::margin::safe_limit;

/// A size is far below the use if that is over twice as much, and more by at least these amounts.
const FAR_MEMORY: Bytes = Bytes::mib(32);
const FAR_CPU: MilliCpu = MilliCpu(100);

/// The risks of one resize, each as a sentence or two.
#[derive(Debug, Default)]
pub struct Risks {
    /// A memory limit is under its least limit. Such a resize is refused, unless its user accepts the risk.
    pub deadly: Vec<String>,
    pub lesser: Vec<String>,
}

impl Risks {
    pub fn all(&self) -> Vec<String> {
        [&self.deadly[..], &self.lesser[..]].concat()
    }
}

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

/// The risks that the Pod's spec shows, which need no agent.
pub fn from_pod(pod: &Pod, target: &Sizes) -> Risks {
    let previous = pod.spec();
    let settings = Settings::read(pod);
    let runtimes = pod.runtimes();
    let mut risks = Risks::default();
    for change in Change::all(pod, &previous, target) {
        let container = change.container;
        let first_size = Start::from_pod(pod, container).map(|start| start.size);
        let runtime = runtimes.get(&container.name).map(Box::as_ref);
        let known = Known { runtime, first_size, ..Known::from_spec(container) };
        risks.deadly.extend(under_least_limit(change.in_effect(&previous, target), known));
        risks.lesser.extend(lower_ceiling(change, &settings));
    }
    risks.lesser.extend(frees_no_room::<Bytes>(pod, &previous, target));
    risks.lesser.extend(frees_no_room::<MilliCpu>(pod, &previous, target));
    risks
}

/// The deadly risks that the agent's annotations show, for a dry run that cannot ask the agent.
pub fn from_published_peaks(pod: &Pod, target: &Sizes) -> Vec<String> {
    let previous = pod.spec();
    let report = pod.usage_report();
    let floors = pod.annotations.floors_of(&pod.id.uid);
    let of_change = |change: Change| {
        let (container, limit) = (change.container, change.lower_limit::<Bytes>()?);
        let name = &container.name;
        // A floor is up to a tenth above the least limit.
        let floor = floors.get(name.as_str()).filter(|floor| floor.scaled(10, 11) > limit);
        let scope = container.scope();
        let by_floor =
            floor.map(|floor| format!("{scope} is known to need about {floor}. Under {limit} it may be OOM-killed."));
        let start = Start::from_pod(pod, container)?;
        let reported = report.as_ref().and_then(|report| Some(report.containers.get(name)?.start_peak));
        // Of a peak that both annotations have, the status knows how much was not dirty pages.
        let start_peak =
            reported.filter(|peak| *peak > start.peak.approx()).or(start.lasting).filter(|_| !start.inferred);
        let known = Known { first_size: Some(start.size), start_peak, ..Known::from_spec(container) };
        let bounds = known.bounds(change.old, change.new);
        let for_start = bounds.into_iter().find(|bound| matches!(bound.need, Need::StartUp { .. }));
        for_start.and_then(|bound| describe(bound, &scope, limit)).or(by_floor)
    };
    Change::all(pod, &previous, target).filter_map(of_change).collect()
}

/// Those, and the risks that the usage shows.
pub fn all(input: &Input, previous: &Sizes, target: &Sizes) -> Risks {
    let mut risks = Risks { deadly: deadly(input, previous, target), lesser: Vec::new() };
    for change in Change::all(input.pod, previous, target) {
        risks.lesser.extend(below_uncertain_peak(change, input));
        risks.lesser.extend(lower_ceiling(change, input.settings));
        risks.lesser.extend(far_below_use(change, input));
    }
    risks.lesser.extend(frees_no_room::<Bytes>(input.pod, previous, target));
    risks.lesser.extend(frees_no_room::<MilliCpu>(input.pod, previous, target));
    risks
}

fn deadly(input: &Input, previous: &Sizes, target: &Sizes) -> Vec<String> {
    let of_change =
        |change: Change| under_least_limit(change.in_effect(previous, target), Known::of(input, change.container));
    Change::all(input.pod, previous, target).flat_map(of_change).collect()
}

/// Why the agent must not take the Pod to `target`, from its spec or from the size that is still in force.
pub fn refusal(input: &Input, target: &Sizes) -> Option<String> {
    let found = [input.pod.spec(), input.pod.applied()].map(|previous| deadly(input, &previous, target));
    found.into_iter().flatten().next()
}

fn under_least_limit(change: Change, known: Known) -> Vec<String> {
    let Some(limit) = change.lower_limit::<Bytes>() else { return Vec::new() };
    let bounds = known.bounds(change.old, change.new).into_iter();
    bounds.filter_map(|bound| describe(bound, &change.container.scope(), limit)).collect()
}

/// `None` if `limit` keeps to the bound.
fn describe(Bound { need, limit: least }: Bound, scope: &Scope, limit: Bytes) -> Option<String> {
    (least > Limit::At(limit)).then(|| match need {
        Need::Setting(MemorySetting { of, written, bytes }) => {
            let size = bytes.finite().map(|bytes| format!(" at {}", bytes.approx())).unwrap_or_default();
            format!(
                "{scope} sizes its {of}{size} when it starts, with {written}, and does not notice a lower limit. \
                 Under {limit} it may be OOM-killed as it grows, until it is restarted with a smaller {of}."
            )
        }
        Need::LiveHeap { live, cap } => format!(
            "The heap of {scope} has needed {live}, and is capped by {}. Under {limit}, its next start gets a cap of \
             only {}, and may run out of heap again and again.",
            cap.written(),
            cap.under(Some(limit)).bytes.approx()
        ),
        Need::Peak { peak, window } => format!(
            "Memory of {scope} that cannot be reclaimed peaked at {peak} within the last {}. \
             Under {limit}, such a peak would get it OOM-killed; {least} is safe.",
            format_duration(window)
        ),
        Need::StartUp { peak } => format!(
            "Memory of {scope} that cannot be reclaimed peaked at {peak} at start-up. \
             Under {limit}, its next start may be OOM-killed again and again; {least} is safe."
        ),
    })
}

/// The kernel does not say when an inferred peak was, nor whether it was a heap's.
fn below_uncertain_peak(change: Change, input: &Input) -> Option<String> {
    let limit = change.lower_limit::<Bytes>()?;
    let (recent, _) = Known::of(input, change.container).recent.unwrap_or_default();
    let &Start { peak, lasting, inferred, .. } =
        input.histories.start(&change.container.name).filter(|start| start.peak > recent)?;
    let when = if inferred {
        "before the agent watched it, perhaps at start-up"
    } else if lasting < Some(peak) {
        "at start-up, perhaps as dirty pages"
    } else {
        return None;
    };
    let risk = format!(
        "Memory of {} that cannot be reclaimed peaked at {peak} {when}. \
         Under {limit}, its next start may be OOM-killed again and again; {} is safe.",
        change.container.scope(),
        safe_limit(peak)
    );
    (safe_limit(peak) > limit).then_some(risk)
}

fn lower_ceiling(change: Change, settings: &Settings) -> Option<String> {
    change.lower_limit::<Bytes>()?;
    let max = settings.stated_max(change.container)?;
    let [old, new] = [change.old, change.new].map(|size| max.value.of(size).limits.memory);
    let ceiling = new.filter(|_| new < old)?;
    Some(format!(
        "The ceiling of {} in {} is a factor of its memory limit, so it falls too. A rescue will stop at {ceiling}.",
        change.container.scope(),
        max.origin
    ))
}

fn far_below_use(change: Change, input: &Input) -> Vec<String> {
    fn is_far<U: Unit>(size: U, used: U, least_gap: U) -> bool {
        used > size + size.max(least_gap)
    }
    let scope = change.container.scope();
    let Some(history) = input.histories.get(scope.name()) else { return Vec::new() };
    let mut risks = Vec::new();
    let memory = history.memory().usage().unreclaimable.approx();
    // A request that is the limit too has its risk in the peak.
    let request = change.lower_request::<Bytes>().filter(|request| Some(*request) != change.new.limits.memory);
    if let Some(request) = request.filter(|request| is_far(*request, memory, FAR_MEMORY)) {
        risks.push(format!(
            "{scope} uses {memory} of memory that cannot be reclaimed, far above a request of {request}. \
             The scheduler gives the difference to other Pods, and this Pod is among the first to be evicted."
        ));
    }
    let cpu = history.cpu().peak(Duration::ZERO, input.now);
    if let Some(limit) = change.lower_limit::<MilliCpu>().filter(|limit| is_far(*limit, cpu, FAR_CPU)) {
        risks.push(format!(
            "{scope} has lately used {cpu} of CPU, far above a limit of {limit}, so it would be throttled hard."
        ));
    } else if let Some(request) = change.lower_request::<MilliCpu>().filter(|request| is_far(*request, cpu, FAR_CPU)) {
        risks.push(format!(
            "{scope} has lately used {cpu} of CPU, far above a request of {request}. \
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
    if freed >= given_up || pod.pod_level().is_some() {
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
