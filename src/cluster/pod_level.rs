//! From a Pod of the API to the form that the crate works on, in which `spec.resources` is an entry of its own.

use super::extras;
use super::object::Object;
use super::wire::{PodSpec, Sides};
use crate::model::{
    Actuation, Bytes, Container, Instance, MilliCpu, POD_LEVEL, PastRuns, Pod, PodExtras, Quantities, Resources, Role,
    Unit,
};

/// The public conversion leaves that entry out.
pub fn read(object: Object<PodSpec>) -> (Pod, PodExtras) {
    let mut extras = extras::of(&object);
    let sides = object.spec.resources.as_ref().map(Sides::present).unwrap_or_default();
    let (allocated, in_kernel) = (object.status.allocated_resources, object.status.resources);
    let mut pod = Pod::from(object);
    let Some(spec) = pod.pod_resources.map(Resources::without_zeros) else { return (pod, extras) };

    // The runtime reports the Pod's limit for a container that has none.
    for container in &mut pod.containers {
        if let Some(reported) = &mut container.reported {
            reported.limits = only_named(reported.limits, container.spec.limits);
        }
    }
    let allocated = allocated.map(|total| without_overhead(total, spec.requests, &pod));
    let is_done = pod.is_admitted() && pod.kubelet.actuation == Actuation::Idle;
    // The status has what the kubelet last read from the cgroup, which is exact only to a page or a CPU weight.
    let reported = allocated.zip(in_kernel).map(|(requests, in_kernel)| {
        let limits = without_overhead(in_kernel.limits, spec.limits, &pod);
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
        restarts_for: [restarts_for::<MilliCpu>(&pod, spec), restarts_for::<Bytes>(&pod, spec)]
            .into_iter()
            .flatten()
            .collect(),
        running: latest_run(&pod, &extras),
        last_oom_kill: inheriting().filter_map(|container| container.last_oom_kill).max(),
        last_sigkill: inheriting().filter_map(|container| container.last_sigkill).max(),
        ..Container::default()
    };
    add_lifecycle(&pod, &mut extras);
    pod.containers.push(own);
    (pod, extras)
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
fn latest_run(pod: &Pod, extras: &PodExtras) -> Option<Instance> {
    let expected = lasting(pod).filter(|container| !extras.finished.contains(&container.name));
    let runs: Option<Vec<_>> = expected.map(|container| container.running.as_ref()).collect();
    runs?.into_iter().max_by_key(|run| run.started).cloned()
}

/// The Pod starts again with any of its containers, and is ready and finished with the last of them.
fn add_lifecycle(pod: &Pod, extras: &mut PodExtras) {
    if !extras.unready.is_empty() {
        extras.unready.push(POD_LEVEL.into());
    }
    if !extras.unprobed.is_empty() {
        extras.unprobed.insert(POD_LEVEL.into());
    }
    if lasting(pod).any(|container| extras.lifecycle.may_complete.contains(&container.name)) {
        extras.lifecycle.may_complete.insert(POD_LEVEL.into());
    }
    if lasting(pod).all(|container| container.role == Role::Sidecar || extras.finished.contains(&container.name)) {
        extras.finished.insert(POD_LEVEL.into());
    }
    let restarting = lasting(pod).filter(|container| !extras.finished.contains(&container.name));
    let runs: Vec<_> = restarting.filter_map(|container| extras.lifecycle.past_runs.get(&container.name)).collect();
    let count = runs.iter().fold(0_u32, |sum, runs| sum.saturating_add(runs.count));
    if let Some(&&latest) = runs.iter().max_by_key(|runs| runs.last_ended_at) {
        extras.lifecycle.past_runs.insert(POD_LEVEL.into(), PastRuns { count, ..latest });
    }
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

    fn pod(object: Value) -> (Pod, PodExtras) {
        read(serde_json::from_value(object).unwrap())
    }

    #[test]
    fn a_kubelet_that_is_done_has_applied_the_spec_and_an_inherited_limit_is_no_resize() {
        let (pod, extras) = pod(reported());
        assert!(pod.kubelet_agrees() && pod.pod_level().is_some_and(|own| own.running.is_some()));
        assert_eq!(extras.kubelet, KubeletVersion::From1_36);
        assert_eq!(pod.limit(|container| container.spec.limits.memory), Some(Bytes::mib(522)));
    }

    #[test]
    fn until_then_the_pod_has_what_the_kubelet_read_from_its_cgroup() {
        let mut object = reported();
        object["status"]["conditions"] = json!([{"type": "PodResizeInProgress", "status": "True"}]);
        let applied = resources_map::parse("Pod: {requests: {memory: 100Mi}, limits: {memory: 256Mi}}").unwrap();
        assert_eq!(pod(object).0.applied().pod_level(), applied.pod_level());
    }

    #[test]
    fn the_public_conversion_lists_only_containers() {
        assert_eq!(crate::cluster::pod_from_json(&reported().to_string()).unwrap().containers.len(), 1);
    }
}
