//! From the API's objects to the model's.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::object::Object;
use super::wire::{self, NodeSpec, PodSpec, holding};
use crate::model::{
    Actuation, Annotations, Bytes, Condition, Container, Instance, Kubelet, MilliCpu, Node, Owner, Phase, Pod, PodId,
    Quantities, Reason, Refusal, Resources, Role, SelfSize, Unit,
};

/// Reads a Pod as `kubectl get -o json` prints it.
pub fn pod_from_json(json: &str) -> serde_json::Result<Pod> {
    serde_json::from_str::<Object<PodSpec>>(json).map(Pod::from)
}

impl From<Object<NodeSpec>> for Node {
    fn from(node: Object<NodeSpec>) -> Self {
        let reports =
            |kinds: &[&str]| holding(&node.status.conditions).any(|condition| kinds.contains(&&*condition.kind));
        let defers_resizes = reports(&["DiskPressure", "PIDPressure"]);
        Self {
            allocatable: node.status.allocatable.amounts(),
            under_pressure: defers_resizes || reports(&["MemoryPressure"]),
            defers_resizes,
            has_swap: node.status.node_info.swap.is_some(),
        }
    }
}

pub fn controller_reference(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

pub fn controller(metadata: &ObjectMeta) -> Option<Owner> {
    let owner = controller_reference(metadata)?;
    Some(Owner { kind: owner.kind.clone(), name: owner.name.clone() })
}

impl From<Object<PodSpec>> for Pod {
    fn from(Object { metadata, spec, status }: Object<PodSpec>) -> Self {
        let phase = match &*status.phase {
            "Succeeded" => Phase::Succeeded,
            "Failed" => Phase::Failed,
            _ if metadata.deletion_timestamp.is_some() => Phase::Terminating,
            "Running" => Phase::Running,
            "Pending" | "" => Phase::Pending,
            _ => Phase::Unknown,
        };
        let has_fraction = spec.init_containers.iter().chain(&spec.containers).any(|it| it.resources.has_fraction());
        let init = spec.init_containers.into_iter().map(|spec| {
            let role = if spec.is_sidecar() { Role::Sidecar } else { Role::Init };
            container(spec, role, &status.init_container_statuses)
        });
        let main = spec.containers.into_iter().map(|spec| container(spec, Role::Main, &status.container_statuses));
        let mut ours = holding(&status.conditions).filter(|condition| condition.kind.parse::<Condition>().is_ok());
        let mut pod = Self {
            owner: controller(&metadata),
            kueue: super::kueue::hold(&metadata),
            id: PodId {
                uid: metadata.uid.unwrap_or_default().into(),
                namespace: metadata.namespace.unwrap_or_default(),
                name: metadata.name.unwrap_or_default(),
            },
            node: spec.node_name,
            generation: metadata.generation.unwrap_or_default(),
            phase,
            priority: spec.priority,
            never_preempts: spec.preemption_policy.as_deref() == Some("Never"),
            runtime_class: spec.runtime_class_name,
            containers: init.chain(main).collect(),
            overhead: spec.overhead.quantities.amounts(),
            pod_resources: spec.resources.map(|sides| sides.sizes()).filter(|sizes| *sizes != Resources::default()),
            kubelet: kubelet(&status),
            annotations: Annotations::pick(metadata.annotations.unwrap_or_default()),
            condition: ours.find_map(|shown| Some(shown.reason.parse::<Reason>().ok()?.because(&shown.message))),
        };
        // The kubelet never ends a resize to a size such as 0.4Gi, because it reports whole bytes.
        if pod.kubelet.actuation == Actuation::Busy && !pod.is_resizing() && has_fraction {
            pod.kubelet.actuation = Actuation::Idle;
        }
        pod
    }
}

fn kubelet(status: &wire::PodStatus) -> Kubelet {
    let find = |kind| holding(&status.conditions).find(|condition| condition.kind == kind);
    Kubelet {
        since: find("PodResizePending")
            .or(find("PodResizeInProgress"))
            .and_then(|condition| condition.last_transition_time),
        observed_generation: status.observed_generation,
        refusal: find("PodResizePending").map(|pending| {
            let reason = if pending.reason == "Infeasible" { Reason::Infeasible } else { Reason::Deferred };
            Refusal { verdict: reason.because(&pending.message), generation: pending.observed_generation }
        }),
        actuation: match find("PodResizeInProgress") {
            Some(progress) if progress.reason == "Error" => Actuation::Error(progress.message.clone()),
            Some(_) => Actuation::Busy,
            None => Actuation::Idle,
        },
    }
}

fn container(spec: wire::Container, role: Role, statuses: &[wire::ContainerStatus]) -> Container {
    let absent = wire::ContainerStatus::default();
    let status = statuses.iter().find(|status| status.name == spec.name).unwrap_or(&absent);
    let restarts = |name: &&str| {
        spec.resize_policy
            .iter()
            .any(|policy| policy.resource_name == *name && policy.restart_policy == "RestartContainer")
    };
    let running = status.state.running.as_ref().zip(status.container_id.as_ref()).map(|(run, id)| Instance {
        id: id.rsplit('/').next().unwrap_or_default().to_owned(),
        started: run.started_at.unwrap_or_default(),
    });
    let variables: Vec<_> = spec.env.iter().map(|variable| format!("{}={}", variable.name, variable.value)).collect();
    // An init container that has ended keeps its last values in the status, though nothing holds them.
    let is_reported = role != Role::Init || running.is_some();
    let last_end = |is_wanted: fn(&wire::Run) -> bool| {
        status.state.terminated.iter().chain(&status.last_state.terminated).find(|end| is_wanted(end))?.finished_at
    };
    Container {
        role,
        spec: spec.resources.sizes().without_zeros(),
        sides: spec.resources.present(),
        reported: status.resources.filter(|_| is_reported).map(Resources::without_zeros),
        allocated: status.allocated_resources.map(Quantities::without_zeros),
        restarts_for: [MilliCpu::NAME, Bytes::NAME].into_iter().filter(restarts).collect(),
        running,
        last_oom_kill: last_end(wire::Run::is_oom_kill),
        last_sigkill: last_end(wire::Run::is_plain_sigkill),
        self_size: SelfSize::find(spec.command.iter().chain(&spec.args).chain(&variables).map(String::as_str)),
        name: spec.name,
    }
}
