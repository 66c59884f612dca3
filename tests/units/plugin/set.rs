//! `set` in a script.

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order, pod, report};

/// Names a risk behind a gate, and otherwise completes the request at once. It leaves the request on the Pod.
pub fn agent(pod: &mut Value) {
    let annotations = pod["metadata"]["annotations"].clone();
    if let Some(gates) = annotations["resize-agent/gates"].as_str() {
        report(pod, "ResizePending", "Gated", gates, &json!({"risks": ["app peaked at 900Mi\u{1b}[2J."]}));
    } else if annotations["resize-agent/request"].is_string() {
        report(pod, "ResizeCompleted", "Completed", "Resized.", &json!({}));
    }
}

pub fn served(api: Api) -> Api {
    api.state().agent = agent;
    api
}

fn with_args(args: &[&str]) -> Value {
    let mut pod = pod("db-0", "1Gi");
    pod["spec"]["containers"][0]["args"] = json!(args);
    pod
}

#[test]
fn each_risk_is_printed_first_and_only_yes_accepts_a_deadly_one() {
    let api = served(Api::with([with_args(&["-XX:MaxRAMPercentage=75"])]));
    let said = api.run("set db-0 --limits memory=256Mi").unwrap_err();
    mentions_in_order(&said, &["Risk: ", "MaxRAMPercentage=75", "--yes"]);
    assert_eq!([api.annotation("db-0", "request"), api.annotation("db-0", "accept-risk")], [Value::Null, Value::Null]);

    let said = api.run("set db-0 --limits memory=256Mi --yes").unwrap();
    assert!(api.annotation("db-0", "accept-risk").is_string());
    assert_eq!(api.annotation("db-0", "accept-risk"), api.annotation("db-0", "request-id"));
    mentions_in_order(&said, &["Risk: ", "MaxRAMPercentage=75", "Risk: app peaked", "Completed"]);
    assert!(!said.contains("Gated") && !said.contains('\u{1b}'), "{said}");
    assert_eq!(api.annotation("db-0", "gates"), Value::Null);
}

#[test]
fn a_growth_has_no_gate() {
    let api = served(Api::with([with_args(&["-Xmx4g"])]));
    assert_eq!(api.run("set db-0 --limits memory=2Gi").unwrap(), "pod/db-0: Completed: Resized.\n");
}

#[test]
fn an_agent_that_names_no_risks_leaves_those_of_the_spec() {
    let api = Api::with([with_args(&["-c", "shared_buffers=512MB"])]);
    api.state().agent = |pod| match pod["metadata"]["annotations"]["resize-agent/gates"].clone() {
        Value::String(gates) => report(pod, "ResizePending", "Gated", &gates, &json!({})),
        _ => agent(pod),
    };
    mentions_in_order(&api.run("set db-0 --limits memory=256Mi").unwrap_err(), &["Risk", "shared_buffers", "--yes"]);
    mentions_in_order(
        &api.run("set db-0 --limits memory=256Mi --yes").unwrap(),
        &["Risk", "shared_buffers", "Completed"],
    );
}

#[test]
fn a_gate_that_another_controller_has_just_added_stays() {
    let api = served(Api::with([pod("db-0", "1Gi")]));
    api.state().other_writer = Some(|pod| pod["metadata"]["annotations"] = json!({"resize-agent/gates": "budget"}));
    mentions_in_order(&api.run("set db-0 --limits memory=256Mi --no-wait").unwrap(), &["Risk", "Gated: budget\n"]);
    assert_eq!(api.annotation("db-0", "gates"), "budget");
}

#[test]
fn a_setting_in_a_config_map_is_found() {
    let data = json!({
        "JAVA_OPTS": "-Xmx700m",
        "size": "800mb",
        "pg.conf": "#shared_buffers = 9GB\nshared_buffers = 600MB # not 8GB",
    });
    let from_key = json!([{"name": "SIZE", "valueFrom": {"configMapKeyRef": {"name": "conf", "key": "size"}}}]);
    for (fields, words) in [
        (json!({"envFrom": [{"configMapRef": {"name": "conf"}}]}), Some("-Xmx700m")),
        (json!({"env": from_key, "args": ["--maxmemory", "$(SIZE)"]}), Some("maxmemory=800mb")),
        (json!({"volumeMounts": [{"name": "files"}]}), Some("shared_buffers=600MB")),
        (json!({"volumeMounts": [{"name": "files", "subPath": "size"}]}), None),
        (json!({"envFrom": [{"configMapRef": {"name": "unreadable"}}]}), None),
    ] {
        let mut pod = pod("db-0", "1Gi");
        pod["spec"]["volumes"] = json!([{"name": "files", "configMap": {"name": "conf"}}]);
        pod["spec"]["containers"][0].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let api = Api::with([pod]);
        api.state().objects.insert("/api/v1/namespaces/default/configmaps/conf".into(), json!({"data": data}));
        let unforced = api.run("set db-0 --limits memory=256Mi --dry-run");
        assert_eq!(unforced.is_err(), words.is_some(), "{unforced:?}");
        let said = api.run("set db-0 --limits memory=256Mi --dry-run --yes").unwrap();
        match words {
            Some(words) => mentions_in_order(&said, &["(dry run)", "Risk: ", words]),
            None => assert!(!said.contains("Risk: "), "{said}"),
        }
    }
}

#[test]
fn a_dry_run_is_refused_for_a_start_up_peak_unless_it_may_have_been_dirty_pages() {
    for (in_status, lasting, is_refused) in
        [("380Mi", Some("380Mi"), true), ("380Mi", None, false), ("9Mi", None, true)]
    {
        let mut pod = pod("db-0", "1Gi");
        let start = json!({"run": "1", "size": {"limits": {"memory": "1Gi"}}, "peak": in_status, "lasting": lasting});
        report(&mut pod, "ResizeCompleted", "Completed", "Resized.", &json!({"starts": {"app": start}}));
        let usage = include_str!("../../fixtures/usage-v1.json").replace("1f0c", "db-0");
        pod["metadata"]["annotations"]["resize-agent/usage"] = usage.into();
        let said = Api::with([pod]).run("set db-0 --limits memory=256Mi --dry-run");
        assert_eq!(said.as_ref().is_err_and(|said| said.contains("380Mi at start-up")), is_refused, "{said:?}");
    }
}

#[test]
fn size_sets_the_request_and_the_limit() {
    let api = served(Api::with([pod("db-0", "1Gi")]));
    api.run("set db-0 --size memory=2Gi --limits cpu=2 --requests cpu=1").unwrap();
    let sizes = json!({"app": {"requests": {"cpu": "1", "memory": "2Gi"}, "limits": {"cpu": "2", "memory": "2Gi"}}});
    assert_eq!(serde_json::from_str::<Value>(api.annotation("db-0", "request").as_str().unwrap()).unwrap(), sizes);
    let said = api.run("set db-0 --size memory=2Gi --limits memory=3Gi").unwrap_err();
    mentions_in_order(&said, &["--size and --limits give different values"]);
}

#[test]
fn the_note_on_the_template_is_true() {
    for (container, limit, strategy, words) in [
        ("app", "2048Mi", "RollingUpdate", "already has this size"),
        ("app", "512Mi", "RollingUpdate", "2Gi). With --keep they do, with no rollout. To change the template, which"),
        ("app", "512Mi", "OnDelete", "To change the template:\n  kubectl set resources statefulset/db"),
        ("other", "2Gi", "RollingUpdate", "has no container app"),
    ] {
        let containers = json!([{"name": container, "resources": {"limits": {"memory": limit}}}]);
        let spec = json!({"updateStrategy": {"type": strategy}, "template": {"spec": {"containers": containers}}});
        let api = served(Api::with_workload([pod("db-0", "1Gi")], spec));
        mentions_in_order(&api.run("set sts/db --size memory=2Gi").unwrap(), &["Completed", words]);
    }
}

#[test]
fn a_dry_run_refuses_a_pod_with_resource_claims() {
    let mut claimed = pod("db-0", "1Gi");
    claimed["spec"]["resourceClaims"] = json!([{"name": "gpu"}]);
    let said = Api::with([claimed]).run("set db-0 --limits memory=2Gi --dry-run").unwrap_err();
    mentions_in_order(&said, &["Unsupported", "DRA"]);
}
