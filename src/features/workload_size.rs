//! A workload's kept and learned sizes, for the Pods that no admission policy has given them to.

use std::time::Duration;

use crate::model::{Bytes, Container, Event, MilliCpu, Phase, Resources, Sizes, Source, Unit, counted_events};
use crate::node::proposer::{Proposal, Proposer, ProposerContext};
use crate::node::step::Input;
use crate::node::step::backoff::Failures;

/// A Pod that has been on its node for longer is sized by its own use.
const NEW: Duration = Duration::from_mins(2);
/// For how long a boost waits for the growth, which would otherwise have to wait for the boost's end.
const HEAD_START: Duration = Duration::from_secs(3);
/// The pause after a failure doubles with each one in a row.
const FIRST_PAUSE: Duration = Duration::from_mins(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(256);

/// Proposes each kept size until the Pod has had it.
#[derive(Debug, Default)]
pub struct Kept {
    failures: Failures,
}

impl Proposer for Kept {
    fn source(&self) -> Source {
        Source::Kept
    }

    fn setting(&self) -> &'static str {
        "The kept size"
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        let unmet = context.templates.unmet_keeps(input);
        if unmet.is_empty() {
            self.failures = Failures::default();
        }
        let wanted = input.pod.spec().with(&unmet);
        let possible = without_restarts(wanted.clone(), input);
        let mut proposal = towards(&possible, input, context);
        if possible != wanted {
            let change = wanted.describe_from(&possible);
            let message =
                format!("The kept size is not applied to this Pod, whose resizePolicy would restart it: {change}.");
            proposal.warnings.push(Event::warning(counted_events::KEPT_SIZE_SKIPPED, message));
        }
        proposal
    }

    fn supersedes(&self, _: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        proposed != requested
    }

    fn failed(&mut self, _: &Input, _: &Sizes) -> Option<Duration> {
        Some(self.failures.add(FIRST_PAUSE, LONGEST_PAUSE))
    }
}

/// Proposes the size that a new Pod is to start with. It has one try.
#[derive(Debug, Default)]
pub enum Learned {
    #[default]
    Open,
    Wanted(Sizes),
    Over,
}

impl Proposer for Learned {
    fn source(&self) -> Source {
        Source::Learned
    }

    fn setting(&self) -> &'static str {
        "The learned size"
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        let spec = input.pod.spec();
        let is_untouched = matches!(context.last_change, None | Some(Source::Kept | Source::Learned | Source::Boost));
        let is_held = input.settings.workload().is_some_and(|workload| workload.held);
        match self {
            _ if !is_untouched || is_held => *self = Self::Over,
            Self::Open if input.pod.kubelet.admitted_at.is_some_and(|at| input.now.since(at) >= NEW) => {
                *self = Self::Over;
            }
            Self::Open => *self = offered(input, context).map_or(Self::Open, Self::Wanted),
            Self::Wanted(wanted) if *wanted == spec => *self = Self::Over,
            Self::Wanted(_) | Self::Over => {}
        }
        match self {
            Self::Wanted(wanted) => towards(&without_restarts(wanted.clone(), input), input, context),
            Self::Open | Self::Over => Proposal::default(),
        }
    }

    fn supersedes(&self, _: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        proposed != requested
    }

    fn failed(&mut self, _: &Input, _: &Sizes) -> Option<Duration> {
        *self = Self::Over;
        None
    }
}

/// `None` while there is no offer for the Pod as it is, or it has yet to get a kept size.
fn offered(input: &Input, context: &ProposerContext) -> Option<Sizes> {
    let offers = &input.settings.workload()?.start;
    let size = |container: &Container| {
        let record = context.templates.get(&container.name)?;
        let mut own = offers.iter().filter(|offer| offer.container == container.name);
        let offer = own.find(|offer| offer.image.is_none() || offer.image == record.image)?;
        let (first, mut size) = record.given.map_or((offer.chosen, offer.size), |given| (given.size, given.size));
        if let Some(cpu) = offer.cpu_once_started.filter(|cpu| Some(*cpu) < size.requests.cpu) {
            size.set(Some(cpu), if offer.guaranteed { Some(cpu) } else { size.limits.cpu });
        }
        spare_pinned::<MilliCpu>(&mut size, container, input);
        spare_pinned::<Bytes>(&mut size, container, input);
        ((offer.template, first) == (record.template, container.spec)).then_some(size)
    };
    let containers = input.pod.containers.iter();
    let wanted: Sizes = containers.map(|each| (each.name.clone(), size(each).unwrap_or(each.spec))).collect();
    (wanted != input.pod.spec() && context.templates.unmet_keeps(input).is_empty()).then_some(wanted)
}

/// The offer was made for earlier Pods, which may not have had this one's pins, or its node.
fn spare_pinned<U: Unit>(size: &mut Resources, container: &Container, input: &Input) {
    let pins = input.pins(container);
    let ((request, limit), (present_request, present_limit)) = (size.pair::<U>(), container.spec.pair::<U>());
    let is_swapped = U::NAME == Bytes::NAME && input.may_swap(container);
    let is_pinned = (request < present_request && (is_swapped || pins.against_fall::<U>().is_some()))
        || (request > present_request && (is_swapped || pins.against_request_rise::<U>().next().is_some()))
        || (limit > present_limit && pins.against_limit_rise::<U>().next().is_some());
    if is_pinned {
        size.copy::<U>(container.spec);
    }
}

/// Every replica gets the size at once, so none that has started may be restarted for it.
fn without_restarts(mut wanted: Sizes, input: &Input) -> Sizes {
    fn spare<U: Unit>(size: &mut Resources, container: &Container, input: &Input) {
        if container.restarts_for::<U>() && (input.pod.phase != Phase::Pending || input.reading(container).is_some()) {
            size.copy::<U>(container.spec);
        }
    }
    for container in &input.pod.containers {
        if let Some(size) = wanted.get_mut(&container.name) {
            spare::<MilliCpu>(size, container, input);
            spare::<Bytes>(size, container, input);
        }
    }
    wanted
}

/// Growth goes first and at once, even before the Pod runs. The rest waits until the Pod is ready.
fn towards(wanted: &Sizes, input: &Input, context: &ProposerContext) -> Proposal {
    let Input { pod, now, .. } = *input;
    let spec = pod.spec();
    let is_hopeless = context.obstacle.is_some_and(|verdict| verdict.reason.is_outcome()) || !pod.phase.is_live();
    if *wanted == spec || is_hopeless || !input.ownership.is_agent() || pod.kueue.is_some() {
        return Proposal::default();
    }
    let mut proposal = Proposal { has_plans: true, ..Proposal::default() };
    let growth: Sizes = spec.iter().map(|(name, size)| (name.clone(), larger(*size, wanted.of(name)))).collect();
    if growth == spec {
        let is_starting = pod.containers.iter().any(|container| {
            let loses_cpu = wanted.of(&container.name).requests.cpu < container.spec.requests.cpu;
            container.is_unready || (loses_cpu && container.is_starting(now))
        });
        let is_ready = pod.phase == Phase::Running && context.obstacle.is_none() && !is_starting;
        proposal.target = (is_ready && context.unfinished_change.is_none()).then(|| wanted.clone());
        return proposal;
    }
    // The kubelet would admit the Pod at its new size, and fail it if that did not fit.
    let is_safe = pod.kubelet.admitted_at.is_some() || pod.room_for(&growth).fits_in(pod.room_desired());
    let is_free = context.unfinished_change.is_none_or(|source| source == Source::Kept);
    proposal.target = (is_safe && is_free).then_some(growth);
    if pod.phase == Phase::Pending && context.quiet_for < HEAD_START {
        proposal.holds_boost = true;
        proposal.wake_by(now + HEAD_START.saturating_sub(context.quiet_for));
    }
    proposal
}

/// No limit is the largest limit.
fn larger(one: Resources, other: Resources) -> Resources {
    fn raise<U: Unit>(size: &mut Resources, other: Resources) {
        let (request, limit) = size.pair::<U>();
        size.set(request.max(U::of(other.requests)), limit.and(limit.max(U::of(other.limits))));
    }
    let mut size = one;
    raise::<MilliCpu>(&mut size, other);
    raise::<Bytes>(&mut size, other);
    size
}
