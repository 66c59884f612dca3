//! From a Pod of the API to its [`PodExtras`].

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::ResourceExt;

use super::object::Object;
use super::resource_list::ResourceList;
use super::wire::{Container, ContainerStatus, PodSpec, PodStatus, holding};
use super::{downward, launch, restarts};
use crate::model::{
    AnnotationMistake, Bytes, HarmReport, KubeletVersion, Lifecycle, PastRuns, PodExtras, Quantities, annotations,
};

/// How the annotation begins that VPA keeps on a Pod during its boost, and that of kube-startup-cpu-boost.
const OTHER_BOOSTS: [&str; 3] = ["vpaCpuStartupBoost/", "startup-cpu-boost", "autoscaling.x-k8s.io/startup-cpu-boost"];

pub fn of(pod: &Object<PodSpec>) -> PodExtras {
    PodExtras {
        has_resource_claims: pod.spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty())
            || pod.status.extended_resource_claim_status.is_some(),
        is_boosted_by_vpa: pod.annotations().keys().any(|key| OTHER_BOOSTS.iter().any(|start| key.starts_with(start))),
        allocated: allocated(pod),
        kubelet: kubelet_version(&pod.status),
        hugepages: hugepages(&pod.spec),
        finished: restarts::finished(&pod.spec, &pod.status),
        rescue_status: pod.annotations().get(annotations::RESCUE).cloned(),
        policy: pod.annotations().get(annotations::POLICY).cloned(),
        usage: pod.annotations().get(annotations::USAGE).cloned(),
        template: pod.annotations().get(annotations::TEMPLATE).cloned(),
        reserve: pod.annotations().get(annotations::RESERVE).cloned(),
        harm: pod
            .annotations()
            .get(annotations::HARM)
            .and_then(|text| HarmReport::parse(text, pod.metadata.uid.as_ref()?)),
        declines_guard: annotations::flag(pod.annotations(), annotations::GUARD) == Some(false),
        lifecycle: lifecycle(pod),
        images: images(pod),
        launches: launch::of(&pod.spec),
        unready: unready(pod),
        unprobed: unprobed(&pod.spec),
        awaits_readiness: pod.status.conditions.iter().any(|each| each.kind == "Ready" && each.status != "True"),
        // The kubelet's own evictions may be the doing of a request that is too low.
        is_disrupted: holding(&pod.status.conditions)
            .any(|each| each.kind == "DisruptionTarget" && each.reason != "TerminationByKubelet"),
        downward: downward::of(&pod.spec),
        tolerated_pause: tolerated_pause(&pod.spec),
        annotation_mistakes: AnnotationMistake::find(pod.annotations(), pod.labels()),
    }
}

fn lifecycle(pod: &Object<PodSpec>) -> Lifecycle {
    let statuses = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    Lifecycle {
        admitted_at: pod.status.start_time,
        may_complete: restarts::may_complete(&pod.spec),
        past_runs: statuses.filter_map(|status| Some((status.name.clone(), past_runs(status)?))).collect(),
    }
}

fn past_runs(status: &ContainerStatus) -> Option<PastRuns> {
    let Some(last) = status.state.terminated.as_ref().or(status.last_state.terminated.as_ref()) else {
        // The kubelet forgets the last run once it has removed that container, and only the count stays.
        let last_ended_at = status.state.running.as_ref().and_then(|run| run.started_at).unwrap_or_default();
        let runs = PastRuns { count: status.restart_count, last_ended_at, last_lasted: None };
        return (runs.count > 0).then_some(runs);
    };
    let last_ended_at = last.finished_at.unwrap_or_default();
    Some(PastRuns {
        // The count of restarts rises only when the next run begins.
        count: status.restart_count.saturating_add(status.state.running.is_none().into()),
        last_ended_at,
        last_lasted: Some(last_ended_at.since(last.started_at.unwrap_or(last_ended_at))),
    })
}

fn images(pod: &Object<PodSpec>) -> BTreeMap<String, String> {
    let containers = pod.spec.init_containers.iter().chain(&pod.spec.containers);
    let containers = containers.filter(|_| !pod.owner_references().is_empty());
    containers.map(|container| (container.name.clone(), container.image.clone())).collect()
}

fn unready(pod: &Object<PodSpec>) -> Vec<String> {
    let statuses = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    let unready = statuses.filter(|status| status.state.running.is_some() && !status.ready);
    unready.map(|status| status.name.clone()).collect()
}

fn unprobed(spec: &PodSpec) -> BTreeSet<String> {
    let lasting = spec.init_containers.iter().filter(|init| init.is_sidecar()).chain(&spec.containers);
    let unprobed = lasting.filter(|container| container.readiness_probe.or(container.startup_probe).is_none());
    unprobed.map(|container| container.name.clone()).collect()
}

/// A pause may begin with a probe, and has to end before the one that would be the last.
fn tolerated_pause(spec: &PodSpec) -> Option<Duration> {
    let probes = spec.init_containers.iter().chain(&spec.containers).filter_map(|container| container.liveness_probe);
    let seconds = probes.map(|probe| probe.failure_threshold.saturating_sub(1).saturating_mul(probe.period_seconds));
    seconds.min().map(|seconds| Duration::from_secs(seconds.into()))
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

fn own_requests(spec: &PodSpec) -> Option<&ResourceList> {
    spec.resources.as_ref()?.requests.as_ref()
}

/// Every Pod has these fields in its status, but the kubelet heeds them only for a Pod-level request.
fn allocated(pod: &Object<PodSpec>) -> Option<Quantities> {
    let asked = own_requests(&pod.spec)?.quantities;
    let admitted = pod.status.allocated_resources?;
    let applied = pod.status.resources.unwrap_or_default().requests;
    let held = Quantities {
        cpu: asked.cpu.and(admitted.cpu.max(applied.cpu)),
        memory: asked.memory.and(admitted.memory.max(applied.memory)),
    };
    (!held.is_empty()).then_some(held)
}

/// The kubelet limits the Pod's cgroup to the Pod's requests.
fn hugepages(spec: &PodSpec) -> BTreeMap<Bytes, Bytes> {
    let containers = spec.init_containers.iter().chain(&spec.containers);
    let lists = containers.filter_map(|container| container.resources.requests.as_ref());
    let lists = lists.chain(own_requests(spec)).chain([&spec.overhead]);
    let mut pages = BTreeMap::new();
    for entry in lists.flat_map(|list| &list.hugepages) {
        pages.insert(&*entry.name, entry.page);
    }
    let mut limits = BTreeMap::<Bytes, Bytes>::new();
    for (name, page) in pages {
        let own = own_requests(spec).and_then(|own| own.hugepages_named(name));
        let overhead = spec.overhead.hugepages_named(name).unwrap_or_default();
        let limit = limits.entry(page).or_default();
        *limit = *limit + own.unwrap_or_else(|| at_once(spec, name)) + overhead;
    }
    limits
}

/// The most that the containers need at one time.
fn at_once(spec: &PodSpec, name: &str) -> Bytes {
    let asked = |container: &Container| {
        container.resources.requests.as_ref().and_then(|list| list.hugepages_named(name)).unwrap_or_default()
    };
    let mut sidecars = Bytes::ZERO;
    let mut start = Bytes::ZERO;
    for container in &spec.init_containers {
        start = start.max(sidecars + asked(container));
        if container.is_sidecar() {
            sidecars = sidecars + asked(container);
        }
    }
    start.max(spec.containers.iter().fold(sidecars, |sum, container| sum + asked(container)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::MilliCpu;

    fn extras(mut pod: Value) -> PodExtras {
        pod["metadata"]["name"] = "db".into();
        of(&serde_json::from_str(&pod.to_string()).unwrap())
    }

    fn huge(amount: &str) -> Value {
        json!({"resources": {"requests": {"cpu": "1", "hugepages-2Mi": amount}}})
    }

    #[test]
    fn a_plain_pod_has_no_extras() {
        let spec = json!({"resourceClaims": [], "containers": [{"startupProbe": {}, "resources": {"requests": {"a.io/gpu": "1"}}}]});
        let status = json!({"allocatedResources": {"cpu": "1"}, "resources": {"requests": {"cpu": "1"}}});
        assert_eq!(
            extras(json!({"spec": spec, "status": status})),
            PodExtras { kubelet: KubeletVersion::From1_36, ..PodExtras::default() }
        );
    }

    #[test]
    fn a_restart_counts_though_the_kubelet_has_forgotten_the_last_run() {
        let running = json!({"running": {"startedAt": "1970-01-01T00:01:00Z"}});
        let statuses = json!([
            {"name": "app", "restartCount": 1, "state": running, "lastState": {}},
            {"name": "steady", "restartCount": 0, "state": running},
        ]);
        let past = extras(json!({"status": {"containerStatuses": statuses}})).lifecycle.past_runs;
        let runs = PastRuns { count: 1, last_ended_at: crate::model::Time(60_000), last_lasted: None };
        assert_eq!(past, [("app".into(), runs)].into());
    }

    #[test]
    fn the_strictest_liveness_probe_bounds_a_pause() {
        let probed =
            |period, failures| json!({"livenessProbe": {"periodSeconds": period, "failureThreshold": failures}});
        for (period, failures, seconds) in [(5, 3, 10), (30, 1, 0), (i32::MAX, i32::MAX, 20)] {
            let spec = json!({"initContainers": [probed(period, failures)], "containers": [{}, probed(10, 3)]});
            assert_eq!(extras(json!({"spec": spec})).tolerated_pause, Some(Duration::from_secs(seconds)));
        }
    }

    #[test]
    fn claims_and_boosts_are_found() {
        assert!(extras(json!({"spec": {"resourceClaims": [{"name": "gpu"}]}})).has_resource_claims);
        let status = json!({"extendedResourceClaimStatus": {"resourceClaimName": "gpu"}});
        assert!(extras(json!({"status": status})).has_resource_claims);
        assert!(extras(json!({"metadata": {"annotations": {"vpaCpuStartupBoost/app": "{}"}}})).is_boosted_by_vpa);
    }

    #[test]
    fn a_pod_level_request_counts_at_the_greater_of_admitted_and_applied() {
        for (admitted, applied, held) in [("1", "1", 1000), ("2", "1", 2000), ("1", "3", 3000)] {
            let status = json!({
                "allocatedResources": {"cpu": admitted, "memory": "1Gi"},
                "resources": {"requests": {"cpu": applied}},
            });
            let pod = json!({"spec": {"resources": {"requests": {"cpu": "8"}}}, "status": status});
            assert_eq!(extras(pod).allocated, Some(Quantities { cpu: Some(MilliCpu(held)), memory: None }));
        }
    }

    #[test]
    fn hugepages_follow_the_kubelets_formula() {
        let mut sidecar = huge("4Mi");
        sidecar["restartPolicy"] = "Always".into();
        for (init, own, mib) in [("2Mi", None, 22), ("64Mi", None, 70), ("2Mi", Some("100Mi"), 102)] {
            let spec = json!({
                "initContainers": [huge("18Mi"), sidecar, huge(init)],
                "containers": [huge("6Mi"), huge("10Mi"), {}],
                "overhead": {"hugepages-2Mi": "2Mi"},
                "resources": own.map(|own| json!({"requests": {"hugepages-2Mi": own}})),
            });
            assert_eq!(extras(json!({"spec": spec})).hugepages, [(Bytes::mib(2), Bytes::mib(mib))].into());
        }
    }

    #[test]
    fn hugepages_are_summed_by_size_and_nonsense_is_passed_over() {
        let requests = json!({
            "hugepages-2Mi": "2Mi", "hugepages-2048Ki": "4Mi", "hugepages-1Gi": "1Gi",
            "hugepages-big": "1Gi", "hugepages-64Ki": [],
        });
        let found = extras(json!({"spec": {"containers": [{"resources": {"requests": requests}}]}})).hugepages;
        assert_eq!(found, [(Bytes::mib(2), Bytes::mib(6)), (Bytes::mib(1024), Bytes::mib(1024))].into());
    }
}
