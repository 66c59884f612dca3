//! The Pods that the agent cannot resize, now or ever.

use super::turn::Context;
use crate::model::{Kueue, Phase, Pod, PodExtras, Qos, Reason, Scope, Verdict};

/// Why the Pod is left to the kubelet, as far as its spec tells.
pub fn unsupported(pod: &Pod) -> Option<Verdict> {
    let sandboxed = |class: &&str| ["kata", "gvisor", "runsc"].iter().any(|name| class.contains(name));
    if pod.kueue == Some(Kueue::Fragile) {
        return Some(
            Reason::Unsupported
                .because("Kueue manages this Pod, and deletes it if its size changes. Re-create it at the new size."),
        );
    }
    let why = if pod.is_owned_by("Node") {
        "It is a static Pod, whose size is in its manifest on the node".into()
    } else if let Some(class) = pod.runtime_class.as_deref().filter(sandboxed) {
        format!("Its runtime class, {class}, keeps containers in a sandbox")
    } else if pod.pod_resources.is_some() {
        "It has Pod-level resources (spec.resources)".into()
    } else {
        return None;
    };
    Some(left_to_kubelet(&why))
}

/// The same, with what the agent alone reads on a Pod.
pub(super) fn unsupported_with(pod: &Pod, extras: &PodExtras) -> Option<Verdict> {
    let claims = "It has DRA resource claims, which the kubelet may add to its limits";
    unsupported(pod).or_else(|| extras.has_resource_claims.then(|| left_to_kubelet(claims)))
}

pub(super) fn left_to_kubelet(why: &str) -> Verdict {
    Reason::Unsupported.because(format!("{why}, so its resizes are left to the kubelet. See its PodResize conditions."))
}

pub(super) fn obstacle(&Context { pod, extras, seen, histories, .. }: &Context) -> Option<Verdict> {
    let running = || pod.containers.iter().filter(|container| container.running.is_some());
    // A container that has just exited has no cgroup either, but it has a history.
    let hidden = histories.is_empty() && running().next().is_some() && !seen.keys().any(|scope| *scope != Scope::Pod);
    if let Some(verdict) = unsupported_with(pod, extras) {
        Some(verdict)
    } else if pod.phase == Phase::Unknown {
        Some(
            Reason::NotRunning
                .because("The Pod's state is Unknown. The resize goes on once the kubelet reports on it."),
        )
    } else if !pod.phase.is_live() {
        Some(Reason::NotRunning.because(format!("The Pod is {}, so there is nothing to resize.", pod.phase)))
    } else if let Some(class) = pod.runtime_class.as_ref().filter(|_| hidden && seen.contains_key(&Scope::Pod)) {
        Some(left_to_kubelet(&format!("Under its runtime class, {class}, its containers have no cgroups on the node")))
    } else if !seen.contains_key(&Scope::Pod) && hidden {
        Some(Reason::CgroupError.because("The Pod's cgroup was not found. Run `resize-agent doctor` on the node."))
    } else if !seen.contains_key(&Scope::Pod) {
        Some(not_started())
    } else if seen.values().any(|reading| reading.management.pinned) && Qos::of(&pod.spec()) == Qos::Guaranteed {
        Some(left_to_kubelet("It is Guaranteed, and the static CPU or memory manager assigns its resources"))
    } else {
        None
    }
}

pub(super) fn not_started() -> Verdict {
    Reason::NotRunning.because("The Pod has not started yet. The resize goes on when it does.")
}
