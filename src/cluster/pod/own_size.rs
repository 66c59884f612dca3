//! A Pod's own size, `spec.resources`, as one more entry among its containers.

use crate::cluster::wire::{PodSpec, PodStatus};
use crate::model::{
    Actuation, Bytes, Container, Instance, MilliCpu, POD_LEVEL, PastRuns, Pod, Quantities, Resources, Role, Unit,
};

pub fn add_to(pod: &mut Pod, spec: &PodSpec, status: &PodStatus) {
    let Some(own) = spec.resources.as_ref().filter(|own| own.sizes() != Resources::default()) else { return };
    let (spec, sides) = (own.sizes().without_zeros(), own.present());

    // The runtime reports the Pod's limit for a container that has none.
    for container in &mut pod.containers {
        if let Some(reported) = &mut container.reported {
            reported.limits = only_named(reported.limits, container.spec.limits);
        }
    }
    let allocated = status.allocated_resources.map(|total| without_overhead(total, spec.requests, pod));
    let is_done = pod.is_admitted() && pod.kubelet.actuation == Actuation::Idle;
    // The status has what the kubelet last read from the cgroup, which is exact only to a page or a CPU weight.
    let reported = allocated.zip(status.resources).map(|(requests, in_kernel)| {
        let limits = without_overhead(in_kernel.limits, spec.limits, pod);
        let limits = Quantities { memory: limits.memory.map(Bytes::approx), ..limits };
        if is_done && requests == spec.requests { spec } else { Resources { requests, limits } }
    });
    let inheriting =
        || pod.containers.iter().filter(|each| spec.limits.memory.is_some() && each.spec.limits.memory.is_none());
    let own = Container {
        name: POD_LEVEL.into(),
        spec,
        sides,
        reported,
        allocated,
        restarts_for: [restarts_for::<MilliCpu>(pod, spec), restarts_for::<Bytes>(pod, spec)]
            .into_iter()
            .flatten()
            .collect(),
        running: latest_run(pod),
        last_oom_kill: inheriting().filter_map(|container| container.last_oom_kill).max(),
        last_sigkill: inheriting().filter_map(|container| container.last_sigkill).max(),
        // The Pod starts again with any of its containers, and is ready and finished with the last of them.
        is_unready: pod.containers.iter().any(|container| container.is_unready),
        is_unprobed: pod.containers.iter().any(|container| container.is_unprobed),
        may_complete: lasting(pod).any(|container| container.may_complete),
        is_finished: lasting(pod).all(|container| container.role == Role::Sidecar || container.is_finished),
        past_runs: past_runs(pod),
        ..Container::default()
    };
    pod.containers.push(own);
}

fn only_named(values: Quantities, named: Quantities) -> Quantities {
    Quantities { cpu: named.cpu.and(values.cpu), memory: named.memory.and(values.memory) }
}

fn without_overhead(total: Quantities, named: Quantities, pod: &Pod) -> Quantities {
    let Quantities { cpu, memory } = only_named(total, named);
    Quantities { cpu: cpu.map(|cpu| cpu - pod.overhead.cpu), memory: memory.map(|memory| memory - pod.overhead.memory) }
}

/// A change of the Pod's limit restarts the containers that inherit it, if their `resizePolicy` says so.
fn restarts_for<U: Unit>(pod: &Pod, own: Resources) -> Option<&'static str> {
    let restarts = |container: &Container| U::of(container.spec.limits).is_none() && container.restarts_for::<U>();
    (U::of(own.limits).is_some() && lasting(pod).any(restarts)).then_some(U::NAME)
}

fn lasting(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.containers.iter().filter(|container| container.role != Role::Init)
}

/// The Pod counts as running only while all of its containers do, because until then its usage says too little.
fn latest_run(pod: &Pod) -> Option<Instance> {
    let expected = lasting(pod).filter(|container| !container.is_finished);
    let runs: Option<Vec<_>> = expected.map(|container| container.running.as_ref()).collect();
    runs?.into_iter().max_by_key(|run| run.started).cloned()
}

fn past_runs(pod: &Pod) -> Option<PastRuns> {
    let runs = || lasting(pod).filter(|container| !container.is_finished).filter_map(|container| container.past_runs);
    let count = runs().fold(0_u32, |sum, runs| sum.saturating_add(runs.count));
    runs().max_by_key(|runs| runs.last_ended_at).map(|latest| PastRuns { count, ..latest })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{KubeletVersion, resources_map};

    /// As a 1.36 kubelet reports it, with an overhead of 10Mi and the Pod's cgroup one page short.
    fn reported() -> Value {
        json!({
            "metadata": {"generation": 2},
            "spec": {
                "overhead": {"memory": "10Mi"},
                "resources": {"requests": {"memory": "100Mi"}, "limits": {"memory": "512Mi"}},
                "containers": [{"name": "app", "resources": {"limits": {"cpu": "1"}}}],
            },
            "status": {
                "phase": "Running",
                "observedGeneration": 2,
                "allocatedResources": {"cpu": "1", "memory": "110Mi"},
                "resources": {"requests": {"cpu": "974m", "memory": "64Mi"}, "limits": {"memory": "278917120"}},
                "containerStatuses": [{
                    "name": "app",
                    "containerID": "containerd://1",
                    "state": {"running": {}},
                    "resources": {"limits": {"cpu": "1", "memory": "256Mi"}},
                }],
            },
        })
    }

    fn pod(object: Value) -> Pod {
        crate::cluster::pod_from_json(object).unwrap()
    }

    #[test]
    fn a_kubelet_that_is_done_has_applied_the_spec_and_an_inherited_limit_is_no_resize() {
        let pod = pod(reported());
        assert!(pod.kubelet_agrees() && pod.pod_level().is_some_and(|own| own.running.is_some()));
        assert_eq!(pod.kubelet.version, KubeletVersion::From1_36);
        assert_eq!(pod.limit(|container| container.spec.limits.memory), Some(Bytes::mib(522)));
    }

    #[test]
    fn until_then_the_pod_has_what_the_kubelet_read_from_its_cgroup() {
        let mut object = reported();
        object["status"]["conditions"] = json!([{"type": "PodResizeInProgress", "status": "True"}]);
        let applied = resources_map::parse("Pod: {requests: {memory: 100Mi}, limits: {memory: 256Mi}}").unwrap();
        assert_eq!(pod(object).applied().pod_level(), applied.pod_level());
    }
}
