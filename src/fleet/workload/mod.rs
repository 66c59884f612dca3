//! The next status of one WorkloadSize: what its Pods have shown, what new Pods are offered, and whether they could be
//! created with it.

mod check;
mod drains;
mod hours;
mod learn;
mod offer;
mod summary;
pub mod suspension;

use std::time::Duration;

pub use self::check::Limits;
pub use self::learn::Pods;
use crate::model::policy::workload::{
    Change, ContainerSizes, Keep, Offer, PodWorkload, State, Suspension, Withdrawal, WorkloadSize, WorkloadStatus,
};
use crate::model::policy::{AdviceOnly, PodMetadata, PodPolicy};
use crate::model::{Event, Time, text};

/// After a refusal, the offers stay away for at least this long.
const WITHDRAWAL: Duration = Duration::from_mins(10);
/// Beside a kept size, learned ones stay away for longer, so that they do not get it refused again.
const WITHDRAWAL_OF_LEARNED: Duration = Duration::from_hours(6);

/// What a moved Pod's replacement needs is offered until that runs, and for no longer than this.
const REPLACEMENT_COMES_WITHIN: Duration = Duration::from_mins(30);

/// An older Pod is told of no size to start with.
const NEW_POD: Duration = Duration::from_mins(10);

/// Why new Pods get the template's size.
struct Obstacle(State, String);

/// `policy` is that of the workload's Pods. The caller fills in what the status says of their owner and labels.
pub fn next_status(
    object: &WorkloadSize,
    pods: &Pods,
    policy: &PodPolicy,
    limits: &Limits,
    now: Time,
) -> (WorkloadStatus, Vec<Event>) {
    let old = object.status.clone().unwrap_or_default();
    let mut status = WorkloadStatus { observed_generation: object.generation, ..old.clone() };
    let mut events = Vec::from_iter(learn::follow_template(&mut status, &object.spec.containers, pods));
    for container in &mut status.containers {
        learn::take_in_usage(container, pods, now);
    }
    if let Some(handed) = &object.handed {
        hours::take_handed(&mut status, handed, policy, now);
    }
    let changes = pods.live.iter().chain(&pods.leaving).filter_map(|pod| pod.last_change.as_deref());
    Change::merge(&mut status.history, changes.filter(|change| change.at <= now + learn::CLOCK_SKEW).cloned());
    hours::take_in(&mut status, pods, policy, has_members(object), now);
    if let Some(last) = &mut status.last_move {
        // A creation time is in whole seconds.
        let is_replacement = |pod: &&PodMetadata| pod.created + Duration::from_secs(1) > last.at && has_reported(pod);
        if now.since(last.at) >= REPLACEMENT_COMES_WITHIN || pods.live.iter().any(is_replacement) {
            last.needs.clear();
        }
    }

    status.drains = drains::next(&status, pods, policy, now);
    let (suspension, about_harm) = suspension::next(old.suspension, pods, now);
    status.suspension = suspension;
    events.extend(about_harm);
    let advice_only = policy.advice_only.clone().or(suspension.and_then(Suspension::in_force));
    let policy = &PodPolicy { advice_only, ..policy.clone() };

    let is_same_spec = old.observed_generation == object.generation;
    let lasts = if object.spec.containers.is_empty() { WITHDRAWAL } else { WITHDRAWAL_OF_LEARNED };
    let standing = old.withdrawn.clone().filter(|withdrawal| now.since(withdrawal.at) < lasts);
    let refused = limits
        .refusal(&object.spec.workload, &old, pods.live.len())
        .map(|cause| Withdrawal { at: now, cause: cause.into() });
    status.withdrawn = refused.or(standing).filter(|_| is_same_spec && status.templates() == old.templates());

    (status.offers, status.state, status.message) =
        match offers(object, &status, policy, (limits, pods.live.len()), now) {
            Ok(offers) => {
                let (state, message) = describe(object, &status.containers, &offers);
                (offers, state, message.into())
            }
            Err(Obstacle(state, cause)) => (Vec::new(), state, format!("New Pods get the template's size: {cause}.")),
        };
    // They are bounded as the common offers are, and are no larger, so they stand and fall with those.
    let is_learning = matches!(status.state, State::Template | State::Learned | State::Kept)
        && policy.advice_only.is_none()
        && policy.vpa.is_none()
        && !limits.is_paused
        && status.offers == offer::all(&status, policy);
    status.member_offers = if is_learning { offer::for_members(&status, policy) } else { Vec::new() };
    if status.offers != old.offers {
        status.offered_at = now;
    }
    status.summary = summary::of(&status);
    match status.state {
        _ if status.state == old.state && is_same_spec => {}
        State::Withdrawn => events.push(Event::warning("SizeWithdrawn", &status.message)),
        State::Invalid => events.push(Event::warning("SizeInvalid", &status.message)),
        _ => {}
    }
    (status, events)
}

/// Whether each Pod keeps its name, and often a role of its own.
fn has_members(object: &WorkloadSize) -> bool {
    object.spec.workload.kind == "StatefulSet"
}

fn has_reported(pod: &PodMetadata) -> bool {
    pod.replicas.iter().any(|replica| replica.usage.is_some())
}

/// The status in a namespace that the agents do not serve.
pub fn unserved(object: &WorkloadSize) -> WorkloadStatus {
    let message = "New Pods get the template's size: the agent's config leaves out this namespace.".into();
    WorkloadStatus {
        observed_generation: object.generation,
        state: State::Invalid,
        message,
        ..WorkloadStatus::default()
    }
}

fn offers(
    object: &WorkloadSize,
    status: &WorkloadStatus,
    policy: &PodPolicy,
    (limits, pods): (&Limits, usize),
    now: Time,
) -> Result<Vec<Offer>, Obstacle> {
    if let Some(mistake) = &object.mistake {
        return Err(Obstacle(State::Invalid, format!("the spec cannot be read: {mistake}")));
    }
    if status.containers.is_empty() {
        let cause =
            "the template's resources are not known yet. They are read from the next Pod that the agent may resize";
        return Err(Obstacle(State::Waiting, cause.into()));
    }
    if let Some(vpa) = &policy.vpa {
        let state = if object.spec.containers.is_empty() { State::Template } else { State::Invalid };
        return Err(Obstacle(state, format!("the VerticalPodAutoscaler {} sizes them", vpa.name)));
    }
    check::kept_sizes(&object.spec.containers, status).map_err(|cause| Obstacle(State::Invalid, cause))?;
    let objection = |offers: &[Offer], withdrawn_for: Duration| {
        let refusal = status.withdrawn.as_ref().filter(|withdrawal| now.since(withdrawal.at) < withdrawn_for);
        let refusal = refusal.map(|withdrawal| format!("a Pod was refused: {}", withdrawal.cause));
        limits.objection(status, offers, pods).or(refusal).filter(|_| !offers.is_empty())
    };
    let only_kept = offer::all(status, &PodPolicy::default());
    let all = match &policy.advice_only {
        None if !limits.is_paused => offer::all(status, policy),
        _ if !object.spec.containers.is_empty() => only_kept.clone(),
        None => return Err(Obstacle(State::Paused, "automatic resizes are paused".into())),
        Some(cause @ AdviceOnly::Suspended { .. }) => return Err(Obstacle(State::Suspended, cause.to_string())),
        Some(cause @ AdviceOnly::Controller(_)) => return Err(Obstacle(State::Template, cause.to_string())),
    };
    let Some(cause) = objection(&all, WITHDRAWAL_OF_LEARNED) else { return Ok(all) };
    // What was learned must not take a kept size with it.
    match objection(&only_kept, WITHDRAWAL) {
        None if !only_kept.is_empty() => Ok(only_kept),
        own => Err(Obstacle(State::Withdrawn, text::plain(&own.unwrap_or(cause), 500))),
    }
}

fn describe(object: &WorkloadSize, containers: &[ContainerSizes], offers: &[Offer]) -> (State, &'static str) {
    if containers.iter().any(|container| container.unproven) {
        (
            State::Kept,
            "New Pods are shrunk to the kept size once they are ready, until all Pods have shown that it fits.",
        )
    } else if containers.iter().any(|container| container.kept.is_some()) {
        (State::Kept, "New Pods get the kept size.")
    } else if !offers.is_empty() {
        (State::Learned, "New Pods get a size that was learned from earlier ones.")
    } else if containers.iter().any(|container| container.lapsed.is_some()) {
        (State::Lapsed, "New Pods get the template's size: its resources have changed since the size was kept.")
    } else if !object.spec.containers.is_empty() {
        (State::Waiting, "The kept size is for a template that no Pod has been created from yet.")
    } else {
        (State::Template, "New Pods get the template's size.")
    }
}

/// What one Pod is told. `None` if there is nothing.
pub fn for_pod(object: &WorkloadSize, policy: &PodPolicy, pod: &PodMetadata, now: Time) -> Option<PodWorkload> {
    let mut told = PodWorkload::default();
    if let Some(status) = &object.status {
        let keep = |container: &ContainerSizes| {
            let kept = container.kept.clone().filter(|_| status.state == State::Kept)?;
            Some(Keep { container: container.name.clone(), template: container.template, kept })
        };
        let peak = |container: &ContainerSizes| {
            let may_be_lowered = offer::block(&policy.right_size, &container.name)?.may_lower_guaranteed();
            may_be_lowered.then(|| (container.name.clone(), container.peak.memory.max(container.start_peak)))
        };
        let is_outstanding =
            |offer: &Offer| if pod.was_sized { offer.cpu_once_started.is_some() } else { offer.is_learned() };
        told.held = status.drains.is_some_and(|drains| drains.holds_pod_from(pod.created) && now < drains.until);
        let may_start = now.since(pod.created) < NEW_POD
            && !told.held
            && policy.advice_only.is_none()
            && status.offers_for(&pod.id.name).any(is_outstanding);
        let start = status.offers_for(&pod.id.name).filter(|_| may_start);
        let hours = |container: &ContainerSizes| {
            let member = container.members.iter().find(|member| member.pod == pod.id.name);
            let hours = &member.map_or(&container.learned, |member| &member.learned).hours;
            let horizon = offer::block(&policy.right_size, &container.name).unwrap_or_default().horizon()?;
            if has_reported(pod) && !hours::would_teach(hours, pod, &container.name, horizon, now) {
                return None;
            }
            let most = offer::most(container, policy);
            let bounded = hours.iter().map(|(hour, peak)| (hour, peak.min(most)));
            (!hours.is_empty()).then(|| (container.name.clone(), bounded.collect()))
        };
        told.hours = status.containers.iter().filter_map(hours).collect();
        told.keep = status.containers.iter().filter_map(keep).collect();
        told.start = start.map(|offer| Offer { record: String::new(), ..offer.clone() }).collect();
        told.peaks = status.containers.iter().filter_map(peak).collect();
    }
    // A size that waits for the template needs the agent to record that.
    let has_news = told != PodWorkload::default() || !object.spec.containers.is_empty();
    has_news.then(|| PodWorkload { name: object.name.clone(), ..told })
}
