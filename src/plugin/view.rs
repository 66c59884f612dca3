//! A Pod's resize as a user sees it, whether or not an agent serves its node. This is also the `-o json` form.

use serde::Serialize;

use crate::model::{Actuation, Condition, Pod, Reason, Resources, Role, Sizes, Source, Status, Time, text};

/// Where a resize is: by the agent's account if there is one, and otherwise by the kubelet's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum State {
    Agent(Reason),
    Kubelet(KubeletState),
}

/// What the Pod's own fields say, where no agent has spoken of its present spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
pub enum KubeletState {
    Steady,
    /// A request annotation that no agent has taken up.
    Unanswered,
    InProgress,
    Deferred,
    Infeasible,
    Error,
}

impl State {
    pub fn name(self) -> String {
        match self {
            Self::Agent(reason) => reason.to_string(),
            Self::Kubelet(state) => state.to_string(),
        }
    }

    pub fn condition(self) -> Option<Condition> {
        match self {
            Self::Agent(reason) => Some(reason.condition()),
            Self::Kubelet(KubeletState::Steady) => None,
            Self::Kubelet(KubeletState::InProgress) => Some(Condition::InProgress),
            Self::Kubelet(KubeletState::Deferred | KubeletState::Unanswered) => Some(Condition::Pending),
            Self::Kubelet(KubeletState::Infeasible | KubeletState::Error) => Some(Condition::Failed),
        }
    }
}

/// One Pod's resize.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct View {
    pub namespace: String,
    pub name: String,
    pub node: Option<String>,
    pub priority: i32,
    pub state: State,
    pub message: String,
    pub source: Option<String>,
    pub since: Option<Time>,
    /// The spec, or the target of a request that is on its way there.
    pub desired: Sizes,
    /// Requests only: Kubernetes does not show allocated limits.
    pub allocated: Sizes,
    pub actual: Sizes,
}

/// Several views, in the shape of a Kubernetes list.
#[derive(Serialize)]
pub struct List<'a> {
    pub items: &'a [View],
}

/// The agent's status, if it is about the Pod's present spec and request.
pub fn current_status(pod: &Pod) -> Option<Status> {
    let status = pod.status().filter(|status| status.generation == pod.generation || status.target == pod.spec())?;
    let answered = status.request.as_ref().map(|ticket| ticket.digest.clone());
    let spent = status.source.known() == Source::Request
        && status.id == pod.annotations.request_id
        && !status.outcome.is_outcome();
    (pod.annotations.request.is_none() || spent || answered == pod.annotations.request_digest()).then_some(status)
}

fn kubelet_state(pod: &Pod) -> (KubeletState, String) {
    match (pod.refusal(), &pod.kubelet.actuation) {
        _ if pod.annotations.request.is_some() => (KubeletState::Unanswered, String::new()),
        (Some(refusal), _) if refusal.reason == Reason::Infeasible => {
            (KubeletState::Infeasible, refusal.message.clone())
        }
        (Some(refusal), _) => (KubeletState::Deferred, refusal.message.clone()),
        (None, Actuation::Error(message)) => (KubeletState::Error, message.clone()),
        (None, Actuation::Idle) if !pod.is_resizing() => (KubeletState::Steady, String::new()),
        (None, _) => (KubeletState::InProgress, String::new()),
    }
}

impl From<&Pod> for View {
    fn from(pod: &Pod) -> Self {
        let status = current_status(pod);
        let (state, message) = if let Some((_, verdict)) = status.as_ref().zip(pod.condition.clone()) {
            (State::Agent(verdict.reason), verdict.message)
        } else {
            let (state, message) = kubelet_state(pod);
            (State::Kubelet(state), message)
        };
        let pending = status.as_ref().filter(|status| !status.outcome.is_outcome());
        let desired = pending.map_or_else(|| pod.spec(), |status| status.target.clone());
        let containers =
            || pod.containers.iter().filter(|container| container.role != Role::Init || container.running.is_some());
        let allocated = containers()
            .filter_map(|c| Some((c.name.clone(), Resources { requests: c.allocated?, ..Resources::default() })));
        Self {
            namespace: pod.id.namespace.clone(),
            name: pod.id.name.clone(),
            node: pod.node.clone(),
            priority: pod.priority,
            state,
            message: text::plain(&message, 2000),
            source: status.as_ref().map(|status| status.source.to_string()),
            since: status.map(|status| status.since).or(pod.kubelet.since),
            desired: containers().map(|c| (c.name.clone(), desired.of(&c.name))).collect(),
            allocated: allocated.collect(),
            actual: containers().filter_map(|c| Some((c.name.clone(), c.reported?))).collect(),
        }
    }
}
