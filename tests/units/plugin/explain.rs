//! `explain`: health, then protection, then the resize.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order, pod, report};

fn explain(pod: Value) -> String {
    Api::with([pod]).run("explain db-0").unwrap()
}

fn exit(reason: &str, code: i32, ago: Duration) -> Value {
    let at = humantime::format_rfc3339_seconds(SystemTime::now() - ago).to_string();
    json!({"terminated": {"reason": reason, "exitCode": code, "finishedAt": at}})
}

#[test]
fn an_unschedulable_pod_is_not_steady() {
    let mut pod = pod("db-0", "1Gi");
    pod["spec"]["nodeName"] = Value::Null;
    let condition =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes"});
    pod["status"] = json!({"phase": "Pending", "conditions": [condition]});
    let said = explain(pod);
    mentions_in_order(&said, &["default/db-0: Unschedulable\n", "0/3 nodes", "Resize: none", "kubectl describe pod"]);
    assert!(!said.contains("Steady") && !said.contains("runs at"), "{said}");
}

#[test]
fn a_containers_health_comes_before_the_last_resize() {
    let running = json!({"running": {}});
    let waiting = |reason: &str| json!({"waiting": {"reason": reason}});
    let lately = Duration::from_mins(5);
    for (state, last, words) in [
        (
            waiting("CrashLoopBackOff"),
            exit("OOMKilled", 137, lately),
            ["CrashLoopBackOff", "OOM-killed", "memory=SIZE"],
        ),
        (waiting("CrashLoopBackOff"), exit("Error", 2, lately), ["CrashLoopBackOff", "code 2", "--previous"]),
        (running.clone(), exit("OOMKilled", 137, lately), ["OOMKilled", "5m ago, and runs again", "-c app --limits"]),
        (exit("Error", 1, lately), json!({}), ["Error", "is not running", "kubectl logs"]),
        (waiting("ImagePullBackOff"), json!({}), ["ImagePullBackOff", "has not started", "kubectl describe"]),
        (running, exit("OOMKilled", 137, Duration::from_hours(2)), ["Running and ready", "Rescue", "kubectl events"]),
    ] {
        let mut pod = pod("db-0", "1Gi");
        report(&mut pod, "ResizeCompleted", "Rescued", "Grown.", &json!({}));
        pod["status"]["containerStatuses"][0]["state"] = state;
        pod["status"]["containerStatuses"][0]["lastState"] = last;
        let [health, detail, next] = words;
        mentions_in_order(&explain(pod), &[&format!("default/db-0: {health}\n"), detail, "Last resize: Rescued", next]);
    }
}

#[test]
fn an_evicted_and_an_unready_pod_say_so() {
    let mut evicted = pod("db-0", "1Gi");
    evicted["status"] = json!({"phase": "Failed", "reason": "Evicted", "message": "Low on memory\u{1b}[2J"});
    mentions_in_order(&explain(evicted), &["db-0: Evicted\n", "Low on memory\\u{1b}"]);
    let mut unready = pod("db-0", "1Gi");
    unready["status"]["containerStatuses"][0]["ready"] = false.into();
    mentions_in_order(&explain(unready), &["db-0: NotReady\n", "app runs, but is not ready"]);
}

#[test]
fn protection_is_armed_only_on_the_agents_word() {
    let max = ("resize-agent/max", "app: {limits: {memory: 4Gi}}");
    let reach = |uid: &str, memory: &str| {
        let reach = json!({"app": {"limits": {"memory": memory}}});
        json!({"version": 1, "uid": uid, "reach": reach, "limitedBy": ["a LimitRange allows no more"]}).to_string()
    };
    let armed = reach("db-0", "2Gi");
    let used_up = reach("db-0", "1Gi");
    let copied = reach("another", "2Gi");
    let guard = ("resize-agent/guard", "true");
    let cases: [(&[_], &[&str]); 10] = [
        (&[], &["Rescue: off", "Guard: off"]),
        (&[("resize-agent/rescue", armed.as_str())], &["Rescue: off"]),
        (&[max, ("resize-agent/rescue", &armed)], &["Rescue: armed", "limit of app can rise to 2Gi", "LimitRange"]),
        (&[max, ("resize-agent/rescue", &used_up)], &["Rescue: not armed", "is 1Gi, and can rise no further"]),
        (&[max, ("resize-agent/rescue", &copied)], &["Rescue: not confirmed", "app up to 4Gi memory"]),
        (&[("resize-agent/max", "web: {limits: {cpu: 1}}")], &["Rescue: not armed", "no container \"web\""]),
        (&[max, ("resize-agent/ignore", "true")], &["Rescue: not armed", "resize-agent/ignore"]),
        (&[guard], &["Guard: not armed"]),
        (&[guard, ("floor.resize-agent/app", "300Mi")], &["Guard: armed", "under 300Mi for app"]),
        (&[("resize-agent/gaurd", "true")], &["Guard: off", "resize-agent/gaurd is ignored"]),
    ];
    for (annotations, words) in cases {
        let mut pod = pod("db-0", "1Gi");
        pod["metadata"]["annotations"] = annotations.iter().copied().collect();
        mentions_in_order(&explain(pod), &[&["Running and ready"], words, &["Resize: Steady"]].concat());
    }
}

#[test]
fn a_workload_is_explained_pod_by_pod_and_a_pods_json_keeps_its_shape() {
    let api = Api::with_workload([pod("db-0", "1Gi"), pod("db-1", "1Gi")], json!({}));
    mentions_in_order(&api.run("explain sts db").unwrap(), &["default/db-0: ", "default/db-1: "]);
    let read = |args| serde_json::from_str::<Value>(&api.run(args).unwrap()).unwrap();
    let one = read("explain pod/db-1 -o json");
    assert_eq!((&one["resize"]["state"], &one["rescue"]["state"]), (&json!("Steady"), &json!("Off")));
    assert!(one["meaning"].is_string() && one["next"].is_string());
    assert_eq!(read("explain sts/db -o json")["items"][1], one);
    mentions_in_order(&Api::with_workload([], json!({})).run("explain sts/db").unwrap_err(), &["has no Pods"]);
}

#[test]
fn each_part_of_the_policy_has_its_source() {
    let mut pod = pod("db-0", "1Gi");
    let policy = include_str!("../../fixtures/policy-v1.json");
    pod["metadata"]["annotations"] = json!({"resize-agent/policy": policy});
    mentions_in_order(&explain(pod.clone()), &["Policy: none", "Rescue: off", "Guard: off", "Boost: off"]);

    pod["metadata"]["annotations"] =
        json!({"resize-agent/policy": policy.replace("1f0c", "db-0"), "resize-agent/guard": "false"});
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "100m", "memory": "1Gi"}});
    mentions_in_order(
        &explain(pod),
        &[
            "Policy: ResizePolicy/web, ClusterResizePolicy/default\n",
            "guard: off, from the annotation resize-agent/guard\n",
            "rescue of app: limits up to cpu 2, memory 4x, from ClusterResizePolicy/default\n",
            "boost of app: cpu 10x for at most 1m 30s, from ResizePolicy/web\n",
            "yield of app: requests down to cpu 0.25x, from ResizePolicy/web\n",
            "VerticalPodAutoscaler web",
            "HorizontalPodAutoscaler web",
            "ClusterResizePolicy/default allows app up to 2 cpu and 4Gi memory",
            "Guard: off",
            "Boost: on\n  app starts with a CPU limit of up to 1.",
        ],
    );
}
