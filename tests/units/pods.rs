//! From the API's JSON to the model.

use std::time::Duration;

use resize_agent::internals::cluster::pod_from_json;
use resize_agent::internals::model::{
    Annotations, Bytes, Kubelet, KubeletVersion, Kueue, Limit, MilliCpu, PastRuns, Pod, Quantities, Reason, Resources,
    Role, Time,
};
use serde_json::{Value, json};

fn read(mut pod: Value) -> Pod {
    pod["metadata"]["name"] = "db".into();
    pod_from_json(pod).unwrap()
}

fn huge(amount: &str) -> Value {
    json!({"resources": {"requests": {"cpu": "1", "hugepages-2Mi": amount}}})
}

#[test]
fn a_plain_pod_has_no_claims_no_huge_pages_and_no_size_of_its_own() {
    let spec = json!({"resourceClaims": [], "containers": [{"startupProbe": {}, "resources": {"requests": {"a.io/gpu": "1"}}}]});
    let status = json!({"allocatedResources": {"cpu": "1"}, "resources": {"requests": {"cpu": "1"}}});
    let pod = read(json!({"spec": spec, "status": status}));
    assert!(!pod.has_resource_claims && pod.hugepages.is_empty() && pod.pod_level().is_none());
    assert_eq!(pod.kubelet, Kubelet { version: KubeletVersion::From1_36, ..Kubelet::default() });
}

#[test]
fn a_restart_counts_though_the_kubelet_has_forgotten_the_last_run() {
    let running = json!({"running": {"startedAt": "1970-01-01T00:01:00Z"}});
    let statuses = json!([
        {"name": "app", "restartCount": 1, "state": running, "lastState": {}},
        {"name": "steady", "restartCount": 0, "state": running},
    ]);
    let spec = json!({"containers": [{"name": "app"}, {"name": "steady"}]});
    let pod = read(json!({"spec": spec, "status": {"containerStatuses": statuses}}));
    let runs = PastRuns { count: 1, last_ended_at: Time(60_000), ..PastRuns::default() };
    assert_eq!(pod.containers.iter().map(|each| each.past_runs).collect::<Vec<_>>(), [Some(runs), None]);
}

#[test]
fn the_strictest_liveness_probe_bounds_a_pause() {
    let probed = |period, failures| json!({"livenessProbe": {"periodSeconds": period, "failureThreshold": failures}});
    for (period, failures, seconds) in [(5, 3, 10), (30, 1, 0), (i32::MAX, i32::MAX, 20)] {
        let spec = json!({"initContainers": [probed(period, failures)], "containers": [{}, probed(10, 3)]});
        assert_eq!(read(json!({"spec": spec})).tolerated_pause, Some(Duration::from_secs(seconds)));
    }
}

#[test]
fn claims_and_boosts_are_found() {
    assert!(read(json!({"spec": {"resourceClaims": [{"name": "gpu"}]}})).has_resource_claims);
    let status = json!({"extendedResourceClaimStatus": {"resourceClaimName": "gpu"}});
    assert!(read(json!({"status": status})).has_resource_claims);
    assert!(read(json!({"metadata": {"annotations": {"vpaCpuStartupBoost/app": "{}"}}})).annotations.is_boosted_by_vpa);
}

#[test]
fn a_pod_level_request_counts_at_the_greater_of_admitted_and_applied() {
    for (admitted, applied, held) in [("1", "1", 1000), ("2", "1", 2000), ("1", "3", 3000)] {
        let status = json!({
            "allocatedResources": {"cpu": admitted, "memory": "1Gi"},
            "resources": {"requests": {"cpu": applied}},
        });
        let pod = json!({"spec": {"resources": {"requests": {"cpu": "8"}}}, "status": status});
        assert_eq!(read(pod).kubelet.allocated, Some(Quantities { cpu: Some(MilliCpu(held)), memory: None }));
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
        assert_eq!(read(json!({"spec": spec})).hugepages, [(Bytes::mib(2), Bytes::mib(mib))].into());
    }
}

#[test]
fn hugepages_are_summed_by_size_and_nonsense_is_passed_over() {
    let requests = json!({
        "hugepages-2Mi": "2Mi", "hugepages-2048Ki": "4Mi", "hugepages-1Gi": "1Gi",
        "hugepages-big": "1Gi", "hugepages-64Ki": [],
    });
    let found = read(json!({"spec": {"containers": [{"resources": {"requests": requests}}]}})).hugepages;
    assert_eq!(found, [(Bytes::mib(2), Bytes::mib(6)), (Bytes::mib(1024), Bytes::mib(1024))].into());
}

fn pod(spec: &Value, status: &Value) -> Pod {
    let metadata = json!({"name": "db", "namespace": "shop", "uid": "u", "generation": 3, "managedFields": [{"x": 1}]});
    pod_from_json(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

fn sized(name: &str, cpu: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu, "nvidia.com/gpu": "1"}, "limits": {"cpu": cpu}}})
}

#[test]
fn room_and_limit_follow_the_kubelets_formula() {
    let mut sidecar = sized("proxy", "200m");
    sidecar["restartPolicy"] = "Always".into();
    for (init, wanted) in [("100m", 750), ("2", 2250)] {
        let inits = [sized("early", "600m"), sidecar.clone(), sized("migrate", init)];
        let spec = json!({"initContainers": inits, "containers": [sized("app", "500m")], "overhead": {"cpu": "50m"}});
        let pod = pod(&spec, &json!({}));
        assert_eq!(
            pod.containers.iter().map(|c| c.role).collect::<Vec<_>>(),
            [Role::Init, Role::Sidecar, Role::Init, Role::Main]
        );
        assert_eq!(
            (pod.room_desired().cpu, pod.limit(|c| c.spec.limits.cpu)),
            (MilliCpu(wanted), Some(MilliCpu(wanted)))
        );
        assert_eq!(pod.limit(|c| c.spec.limits.memory), None);
    }
}

#[test]
fn a_pod_holds_the_greater_of_allocated_and_applied_until_it_ends() {
    let container = json!({"name": "app", "allocatedResources": {"cpu": "1"}, "resources": {"requests": {"cpu": "2"}}});
    for (phase, held) in [("Running", 2000), ("Succeeded", 0)] {
        let pod = pod(
            &json!({"containers": [sized("app", "3")]}),
            &json!({"phase": phase, "containerStatuses": [container]}),
        );
        assert_eq!(pod.room_held().cpu, MilliCpu(held));
    }
}

#[test]
fn a_container_id_is_found_under_every_runtime() {
    for runtime in ["containerd", "cri-o", "docker"] {
        let state = json!({"running": {"startedAt": "2026-12-25T10:00:00Z"}});
        let statuses = json!([{"name": "app", "containerID": format!("{runtime}://4be1"), "state": state}]);
        let pod = pod(&json!({"containers": [{"name": "app"}]}), &json!({"containerStatuses": statuses}));
        assert_eq!(pod.containers[0].running.as_ref().unwrap().id, "4be1");
    }
}

#[test]
fn a_refusal_of_an_earlier_generation_does_not_count() {
    for (generation, refusal) in [(2, None), (3, Some(Reason::Infeasible))] {
        let pending = json!({"type": "PodResizePending", "status": "True", "reason": "Infeasible", "observedGeneration": generation});
        assert_eq!(pod(&json!({}), &json!({"conditions": [pending]})).refusal().map(|verdict| verdict.reason), refusal);
    }
}

#[test]
fn the_digest_of_a_request_never_changes() {
    let annotations =
        Annotations { request: Some("app: {}".into()), request_id: Some("1".into()), ..Annotations::default() };
    assert_eq!(annotations.request_digest().as_deref(), Some("2bd864b2560c5861"));
}

#[test]
fn a_heap_size_is_found_in_the_command_the_arguments_or_a_variable() {
    let variable = |name, value| json!({"env": [{"name": "POD", "valueFrom": {}}, {"name": name, "value": value}]});
    for (mut container, mib) in [
        (json!({"command": ["java", "-Xms1g", "-Xmx2G", "-jar", "a.jar"]}), Some(2048)),
        (json!({"args": ["-c", "exec java \"-Xmx512m\" -jar a.jar"]}), Some(512)),
        (variable("JAVA_TOOL_OPTIONS", "-Xmx1048576k -XX:+UseG1GC"), Some(1024)),
        (variable("GOMEMLIMIT", "900MiB"), Some(900)),
        (variable("NODE_OPTIONS", "--max-old-space-size=1536"), Some(1536)),
        (json!({"args": ["--max-old-space-size", "700", "a.js"]}), Some(700)),
        (variable("GOMEMLIMIT", "off"), None),
        (json!({"args": ["-Xmx$(HEAP)"]}), None),
    ] {
        container["name"] = "app".into();
        let launch = pod(&json!({"containers": [container]}), &json!({})).containers.remove(0).launch;
        let found = launch.map(|launch| launch.memory_settings(Resources::default())[0].bytes);
        assert_eq!(found, mib.map(Bytes::mib).map(Limit::At), "{container}");
    }
}

#[test]
fn an_init_container_reports_its_size_only_while_it_runs() {
    for (state, applied) in [("running", 1000), ("terminated", 2000), ("waiting", 2000)] {
        let resources = json!({"limits": {"cpu": "1"}});
        let status =
            json!({"name": "migrate", "containerID": "cri-o://4be1", "state": {state: {}}, "resources": resources});
        let pod = pod(&json!({"initContainers": [sized("migrate", "2")]}), &json!({"initContainerStatuses": [status]}));
        assert_eq!(pod.containers[0].applied().limits.cpu, Some(MilliCpu(applied)), "{state}");
    }
}

#[test]
fn a_kueue_group_is_named_by_a_label_or_an_annotation() {
    for (side, group, hold) in [
        ("labels", "db", Kueue::Unmetered),
        ("annotations", "db", Kueue::Unmetered),
        ("labels", "", Kueue::Fragile),
        ("annotations", "", Kueue::Fragile),
    ] {
        let mut metadata = json!({"labels": {"kueue.x-k8s.io/managed": "true"}});
        metadata[side]["kueue.x-k8s.io/pod-group-name"] = group.into();
        assert_eq!(pod_from_json(json!({"metadata": metadata})).unwrap().kueue, Some(hold), "{metadata}");
    }
}

#[test]
fn a_resize_to_a_fraction_of_a_byte_is_over_once_the_kubelet_reports_the_rounded_size() {
    for (wanted, reported, is_over) in [
        ("429496729600m", "429496730", true),
        ("429496729600m", "256Mi", false),
        ("400Mi", "400Mi", false),
        ("429496730", "429496730", false),
        ("429496999600m", "429497k", true),
    ] {
        let sized = |limit| json!([{"name": "app", "resources": {"limits": {"memory": limit}}}]);
        let conditions = json!([{"type": "PodResizeInProgress", "status": "True"}]);
        let status = json!({"observedGeneration": 3, "containerStatuses": sized(reported), "conditions": conditions});
        assert_eq!(
            pod(&json!({"containers": sized(wanted)}), &status).kubelet_agrees(),
            is_over,
            "{wanted} {reported}"
        );
    }
}
