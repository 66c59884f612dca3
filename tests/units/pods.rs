//! From the API's JSON to the model, and the stored status annotation.

use resize_agent::cluster::pod_from_json;
use resize_agent::model::{Annotations, Bytes, Kueue, MilliCpu, Pod, Reason, Role, Status};
use serde_json::{Value, json};

fn pod(spec: &Value, status: &Value) -> Pod {
    let metadata = json!({"name": "db", "namespace": "shop", "uid": "u", "generation": 3, "managedFields": [{"x": 1}]});
    pod_from_json(&json!({"metadata": metadata, "spec": spec, "status": status}).to_string()).unwrap()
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
fn a_stored_status_of_version_1_opens_whole() {
    let stored = include_str!("../fixtures/status-v1.json");
    let status: Status = serde_json::from_str(stored).unwrap();
    assert_eq!((status.outcome, status.target.of("app").limits.memory), (Reason::MemoryInUse, Some(Bytes::mib(256))));
    assert_eq!(json!(status), serde_json::from_str::<Value>(stored).unwrap());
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
        (json!({"args": ["-Xmx$(HEAP)", "-XX:MaxRAMPercentage=75"]}), None),
    ] {
        container["name"] = "app".into();
        let found = pod(&json!({"containers": [container]}), &json!({})).containers.remove(0).self_size;
        assert_eq!(found.map(|size| size.bytes), mib.map(Bytes::mib), "{container}");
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
        assert_eq!(pod_from_json(&json!({"metadata": metadata}).to_string()).unwrap().kueue, Some(hold), "{metadata}");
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
