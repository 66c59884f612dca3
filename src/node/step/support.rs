//! The Pods that the agent cannot resize, now or ever.

use super::Input;
use crate::model::{Bytes, Container, KubeletVersion, Kueue, Phase, Pod, Qos, Reason, Scope, Sizes, Verdict};

/// Why the Pod is left to the kubelet, as far as its spec tells.
pub fn unsupported(pod: &Pod) -> Option<Verdict> {
    if pod.kueue == Some(Kueue::Fragile) {
        let message = "Kueue manages this Pod, and deletes it if its size changes. Re-create it at the new size.";
        return Some(Reason::Unsupported.because(message));
    }
    let is_sandbox = |class: &&str| ["kata", "gvisor", "runsc"].iter().any(|name| class.contains(name));
    let why = if pod.is_owned_by("Node") {
        "It is a static Pod, whose size is in its manifest on the node".into()
    } else if let Some(class) = pod.runtime_class.as_deref().filter(is_sandbox) {
        format!("Its runtime class, {class}, keeps containers in a sandbox")
    } else if pod.has_resource_claims {
        "It has DRA resource claims, which the kubelet may add to its limits".into()
    } else if pod.pod_level().is_some() && pod.kubelet.version == KubeletVersion::Before1_36 {
        let message =
            "It has Pod-level resources (spec.resources), and only Kubernetes 1.36 and later resize such a Pod.";
        return Some(Reason::Unsupported.because(message));
    } else {
        return None;
    };
    Some(left_to_kubelet(&why))
}

pub fn left_to_kubelet(why: &str) -> Verdict {
    Reason::Unsupported.because(format!("{why}, so its resizes are left to the kubelet. See its PodResize conditions."))
}

/// What keeps the agent from any resize of the Pod. `NotRunning` may pass; any other reason is an outcome.
pub fn obstacle(input: &Input) -> Option<Verdict> {
    let Input { pod, cgroups, histories, .. } = *input;
    let has_pod_cgroup = cgroups.contains_key(&Scope::Pod);
    // A container that has just exited has no cgroup either, but it has a history.
    let hides_containers = pod.containers.iter().any(|container| container.running.is_some())
        && cgroups.keys().all(|scope| *scope == Scope::Pod)
        && pod.real_containers().all(|container| histories.get(&container.name).is_none());
    if let Some(verdict) = unsupported(pod) {
        Some(verdict)
    } else if pod.phase == Phase::Unknown {
        let message = "The Pod's state is Unknown. The resize goes on once the kubelet reports on it.";
        Some(Reason::NotRunning.because(message))
    } else if !pod.phase.is_live() {
        Some(Reason::NotRunning.because(format!("The Pod is {}, so there is nothing to resize.", pod.phase)))
    } else if let Some(class) = pod.runtime_class.as_ref().filter(|_| hides_containers && has_pod_cgroup) {
        Some(left_to_kubelet(&format!("Under its runtime class, {class}, its containers have no cgroups on the node")))
    } else if !has_pod_cgroup && hides_containers {
        Some(Reason::CgroupError.because("The Pod's cgroup was not found. Run `resize-agent doctor` on the node."))
    } else if !has_pod_cgroup {
        Some(not_started())
    } else if cgroups.values().any(|reading| reading.management.pinned) && Qos::of(&pod.spec()) == Qos::Guaranteed {
        Some(left_to_kubelet("It is Guaranteed, and the static CPU or memory manager assigns its resources"))
    } else {
        None
    }
}

pub fn not_started() -> Verdict {
    Reason::NotRunning.because("The Pod has not started yet. The resize goes on when it does.")
}

/// The verdict on a `target` that changes the memory request of a container that swaps.
pub fn swap_obstacle(input: &Input, target: &Sizes) -> Option<Verdict> {
    let changes_swap = |container: &&Container| {
        target.of(&container.name).requests.memory != container.spec.requests.memory
            && !container.restarts_for::<Bytes>()
            && input.reading(container).is_some_and(|reading| reading.management.swaps)
    };
    let name = &input.pod.containers.iter().find(changes_swap)?.name;
    let message = format!("{name} may swap, so the kubelet cannot change its memory request in place.");
    Some(Reason::Infeasible.because(message))
}

/// The condition of a `target` that lowers the memory limit of a container that is not running.
pub fn stopped_container(input: &Input, target: &Sizes) -> Option<Verdict> {
    let is_unwatched = |container: &&Container| {
        let has_ended = container.is_finished_init();
        container.lowered_limit(target).is_some() && !input.is_watched(container) && !has_ended
    };
    let container = input.pod.containers.iter().find(is_unwatched)?;
    let name = if container.is_pod_level() { "One of the Pod's containers" } else { &container.name };
    let message = format!("{name} is not running, so its memory cannot be watched. The shrink waits for it.");
    Some(Reason::NotRunning.because(message))
}
