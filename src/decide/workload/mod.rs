//! The next status of one WorkloadSize: what its Pods have shown, what new Pods are offered, and whether they could be
//! created with it.

mod check;
mod learn;
mod offer;
mod summary;

use std::time::Duration;

pub use self::check::Limits;
pub use self::learn::Pods;
use crate::model::policy::PodPolicy;
use crate::model::policy::workload::{
    ContainerSizes, Keep, Offer, PodWorkload, State, Withdrawal, WorkloadSize, WorkloadStatus,
};
use crate::model::{Event, Time, text};

/// After a refusal, the offers stay away for at least this long.
const WITHDRAWAL: Duration = Duration::from_mins(10);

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

    let is_same_spec = old.observed_generation == object.generation;
    let standing = old.withdrawn.clone().filter(|withdrawal| now.since(withdrawal.at) < WITHDRAWAL);
    let refused = || Some(Withdrawal { at: now, cause: limits.refusal(&object.spec.workload, &old)?.into() });
    status.withdrawn = standing.or_else(refused).filter(|_| is_same_spec && status.templates() == old.templates());

    (status.offers, status.state, status.message) = match offers(object, &status, policy, limits) {
        Ok(offers) => {
            let (state, message) = describe(&status.containers, &offers);
            (offers, state, message.into())
        }
        Err(Obstacle(state, cause)) => (Vec::new(), state, format!("New Pods get the template's size: {cause}.")),
    };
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
    limits: &Limits,
) -> Result<Vec<Offer>, Obstacle> {
    if let Some(mistake) = &object.mistake {
        return Err(Obstacle(State::Invalid, format!("the spec cannot be read: {mistake}")));
    }
    if status.containers.is_empty() {
        let cause = "no Pod has shown the template yet. The next one will, if the agent may resize it";
        return Err(Obstacle(State::Waiting, cause.into()));
    }
    if let Some(vpa) = &policy.vpa {
        let state = if object.spec.containers.is_empty() { State::Template } else { State::Invalid };
        return Err(Obstacle(state, format!("the VerticalPodAutoscaler {} sizes them", vpa.name)));
    }
    check::kept_sizes(&object.spec.containers, status).map_err(|cause| Obstacle(State::Invalid, cause))?;
    let offers = offer::all(status, policy);
    let refusal = status.withdrawn.as_ref().map(|withdrawal| format!("a Pod was refused: {}", withdrawal.cause));
    match limits.objection(status, &offers).or(refusal).filter(|_| !offers.is_empty()) {
        Some(cause) => Err(Obstacle(State::Withdrawn, text::plain(&cause, 500))),
        None => Ok(offers),
    }
}

fn describe(containers: &[ContainerSizes], offers: &[Offer]) -> (State, &'static str) {
    if containers.iter().any(|container| container.kept.is_some()) {
        (State::Kept, "New Pods get the kept size.")
    } else if !offers.is_empty() {
        (State::Learned, "New Pods get a size that was learned from earlier ones.")
    } else if containers.iter().any(|container| container.lapsed.is_some()) {
        (State::Lapsed, "New Pods get the template's size: its resources have changed since the size was kept.")
    } else {
        (State::Template, "New Pods get the template's size.")
    }
}

/// What one Pod is told. `may_start`: it is new, and no admission policy has sized it. `None` if there is nothing.
pub fn for_pod(object: &WorkloadSize, policy: &PodPolicy, may_start: bool) -> Option<PodWorkload> {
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
        let has_learned = status.offers.iter().any(|offer| offer.size != offer.chosen);
        let start = status.offers.iter().filter(|_| may_start && has_learned);
        told.keep = status.containers.iter().filter_map(keep).collect();
        told.start = start.map(|offer| Offer { record: String::new(), ..offer.clone() }).collect();
        told.peaks = status.containers.iter().filter_map(peak).collect();
    }
    // A size that waits for the template needs the agent to record that.
    let has_news = told != PodWorkload::default() || !object.spec.containers.is_empty();
    has_news.then(|| PodWorkload { name: object.name.clone(), ..told })
}
