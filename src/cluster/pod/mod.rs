//! From a Pod of the API to the model's.

mod anchor;
mod containers;
mod downward;
pub mod health;
mod hugepages;
pub mod launch;
mod own_size;
mod restarts;
pub(super) mod spread;

use std::time::Duration;

use super::object::{Object, controller};
use super::wire::{PodSpec, PodStatus, holding};
use crate::model::{
    Actuation, AnnotationMistake, Annotations, Condition, Kubelet, KubeletVersion, Phase, Pod, PodId, Quantities,
    Reason, Refusal,
};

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
        let has_owners = metadata.owner_references.as_ref().is_some_and(|owners| !owners.is_empty());
        let mut ours = holding(&status.conditions).filter(|condition| condition.kind.parse::<Condition>().is_ok());
        let (owner, kueue) = (controller(&metadata), super::kueue::hold(&metadata));
        let annotations = metadata.annotations.unwrap_or_default();
        let mut pod = Self {
            owner,
            kueue,
            anchor: anchor::of(&spec, &annotations),
            annotation_mistakes: AnnotationMistake::find(&annotations, &metadata.labels.unwrap_or_default()),
            annotations: Annotations::read(metadata.uid.as_deref().unwrap_or_default(), annotations),
            id: PodId {
                uid: metadata.uid.unwrap_or_default().into(),
                namespace: metadata.namespace.unwrap_or_default(),
                name: metadata.name.unwrap_or_default(),
            },
            node: spec.node_name.clone(),
            generation: metadata.generation.unwrap_or_default(),
            phase,
            priority: spec.priority,
            never_preempts: spec.preemption_policy.as_deref() == Some("Never"),
            runtime_class: spec.runtime_class_name.clone(),
            containers: containers::of(&spec, &status, has_owners),
            overhead: spec.overhead.quantities.amounts(),
            hugepages: hugepages::of(&spec),
            has_resource_claims: spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty())
                || status.extended_resource_claim_status.is_some(),
            tolerated_pause: tolerated_pause(&spec),
            awaits_readiness: status.conditions.iter().any(|each| each.kind == "Ready" && each.status != "True"),
            // The kubelet's own evictions may be the doing of a request that is too low.
            is_disrupted: holding(&status.conditions)
                .any(|each| each.kind == "DisruptionTarget" && each.reason != "TerminationByKubelet"),
            kubelet: kubelet(&spec, &status),
            condition: ours.find_map(|shown| Some(shown.reason.parse::<Reason>().ok()?.because(&shown.message))),
        };
        // The kubelet never ends a resize to a size such as 0.4Gi, because it reports whole bytes.
        let has_fraction = spec.all_containers().any(|container| container.resources.has_fraction());
        if pod.kubelet.actuation == Actuation::Busy && !pod.is_resizing() && has_fraction {
            pod.kubelet.actuation = Actuation::Idle;
        }
        let mut downward = downward::of(&spec);
        own_size::add_to(&mut pod, &spec, &status);
        for container in &mut pod.containers {
            container.downward = downward.remove(&container.name).unwrap_or_default();
        }
        pod
    }
}

/// A pause may begin with a probe, and has to end before the one that would be the last.
fn tolerated_pause(spec: &PodSpec) -> Option<Duration> {
    let probes = spec.all_containers().filter_map(|container| container.liveness_probe);
    let seconds = probes.map(|probe| probe.failure_threshold.saturating_sub(1).saturating_mul(probe.period_seconds));
    seconds.min().map(|seconds| Duration::from_secs(seconds.into()))
}

fn kubelet(spec: &PodSpec, status: &PodStatus) -> Kubelet {
    let find = |kind| holding(&status.conditions).find(|condition| condition.kind == kind);
    Kubelet {
        version: kubelet_version(status),
        admitted_at: status.start_time,
        allocated: allocated(spec, status),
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

/// The Pod-level fields of the status come with the same release.
fn kubelet_version(status: &PodStatus) -> KubeletVersion {
    if status.resources.is_some() || status.allocated_resources.is_some() {
        KubeletVersion::From1_36
    } else if status.container_statuses.is_empty() {
        KubeletVersion::Unknown
    } else {
        KubeletVersion::Before1_36
    }
}

/// Every Pod has these fields in its status, but the kubelet heeds them only for a Pod-level request.
fn allocated(spec: &PodSpec, status: &PodStatus) -> Option<Quantities> {
    let asked = spec.own_requests()?.quantities;
    let admitted = status.allocated_resources?;
    let applied = status.resources.unwrap_or_default().requests;
    let held = Quantities {
        cpu: asked.cpu.and(admitted.cpu.max(applied.cpu)),
        memory: asked.memory.and(admitted.memory.max(applied.memory)),
    };
    (!held.is_empty()).then_some(held)
}
