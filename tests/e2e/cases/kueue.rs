//! With the test in Kueue's part, on its Workload CRD.

use serde_json::Value;

use super::vpa::stack;
use crate::case;
use crate::harness::objects::{install_crd, list, pod_of, temporary};
use crate::harness::pod::{NAMESPACE, condition, text};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(growth_is_refused_or_charged).with(Install::Service).alone(),
        case!(groups_and_nested_jobs_are_charged_exactly_under_a_limit_range).with(Install::Service).alone(),
    ]
}

fn admit(workload: &Value) -> Result<()> {
    let admitted = json!({"type": "Admitted", "status": "True", "reason": "Admitted", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let admission = json!({"clusterQueue": "shared", "podSetAssignments": [{"name": workload["spec"]["podSets"][0]["name"], "flavors": {"cpu": "spot"}}]});
    let patch = json!({"status": {"conditions": [admitted], "admission": admission}}).to_string();
    lab::kubectl(&[
        "patch",
        "workload",
        text(&workload["metadata"]["name"]),
        "-n",
        NAMESPACE,
        "--subresource=status",
        "--type=merge",
        "-p",
        &patch,
    ])
    .map(drop)
}

fn charges(what: &str, test: impl Fn(&[Value]) -> bool) -> Result<Vec<Value>> {
    poll(what, || Ok(test(&list("workloads", "resize-agent/node")?)))?;
    list("workloads", "resize-agent/node")
}

fn growth_is_refused_or_charged() -> Result<()> {
    install_crd("kueue")?;
    lab::kubectl(&["apply", "-k", &lab::source("deploy/kueue")])?;
    let template = Manifest::new("train", "", "cpu=100m/1")
        .label("kueue.x-k8s.io/local-queue-name", "team")
        .set("restartPolicy", "Never")
        .set("nodeSelector", json!({"kubernetes.io/os": "linux"}));
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train", "namespace": NAMESPACE}, "spec": {"template": template.template()}});
    temporary(&job)?;
    let pod = pod_of("job-name=train")?;
    let labels = json!({"kueue.x-k8s.io/job-uid": pod.now()["metadata"]["ownerReferences"][0]["uid"]});
    let parent = json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {"name": "job-train", "namespace": NAMESPACE, "labels": labels},
        "spec": {"queueName": "team", "priority": 70, "podSets": [{"name": "main", "count": 1, "template": {}}]},
    });
    temporary(&parent)?;
    admit(&parent)?;
    mentions(&pod.request("cpu=400m/")?.reaches("Unsupported")?, &["kueue.charge"])?;

    agent::configure("kueue: {charge: true}")?;
    let resize = pod.request("cpu=400m/")?;
    mentions(&resize.reaches("QuotaExceeded")?, &["Kueue"])?;
    let charge = charges("a Workload", |all| all.len() == 1)?.remove(0);
    let asked = &charge["spec"]["podSets"][0]["template"]["spec"];
    same("the charge", &asked["containers"][0]["resources"]["requests"], &json!({"cpu": "300m"}))?;
    same("the node selector", &asked["nodeSelector"], &pod.now()["spec"]["nodeSelector"])?;
    same(
        "the queue and priority",
        &json!([charge["spec"]["queueName"], charge["spec"]["priority"]]),
        &json!(["team", 70]),
    )?;
    same("the owner", text(&charge["metadata"]["ownerReferences"][0]["uid"]), &*pod.uid)?;
    pod.specifies("app", "requests/cpu", "100m")?;

    admit(&charge)?;
    resize.completes()?;
    charges("PodsReady beside Admitted", |all| {
        all.iter().any(|each| ["PodsReady", "Admitted"].iter().all(|kind| condition(each, kind)["status"] == "True"))
    })?;

    pod.kubectl("label", &["kueue.x-k8s.io/managed=true"])?;
    mentions(&pod.request("cpu=/2")?.reaches("Unsupported")?, &["deletes it"])?;
    pod.kubectl("label", &["kueue.x-k8s.io/managed-"])?;
    pod.app().signal("TERM")?;
    pod.wait("the Job's end", |pod| pod["status"]["phase"] == "Succeeded")?;
    charges("the Workload to go", <[Value]>::is_empty).map(drop)
}

fn admitted_parent(name: &str, labels: &Value, priority: i32) -> Result<()> {
    let parent = json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
        "spec": {"queueName": "team", "priority": priority, "podSets": [{"name": "main", "count": 1, "template": {}}]},
    });
    temporary(&parent)?;
    admit(&parent)
}

/// What Kueue counts for a Workload, once it has checked the container against the case's `LimitRange`.
fn counted(charge: &Value) -> Result<Value> {
    let pod = &charge["spec"]["podSets"][0]["template"]["spec"];
    let container = &pod["containers"][0]["resources"];
    // The API server applies the same defaults and bounds to a Pod, and the ratio too.
    let probe = Manifest::new("probe", "", "").set_on("app", "resources", container.clone());
    let created = lab::feed(&["kubectl", "create", "--dry-run=server", "-o", "json", "-f", "-"], &probe.0.to_string())?;
    let created: Value = serde_json::from_str(&created)?;
    let requests = &created["spec"]["containers"][0]["resources"]["requests"];
    let count = |resource: &str| pod["resources"]["requests"].get(resource).unwrap_or(&requests[resource]).clone();
    Ok(json!({"cpu": count("cpu"), "memory": count("memory")}))
}

fn groups_and_nested_jobs_are_charged_exactly_under_a_limit_range() -> Result<()> {
    install_crd("kueue")?;
    lab::kubectl(&["apply", "-k", &lab::source("deploy/kueue")])?;
    agent::configure("kueue: {charge: true}")?;
    let range = json!({
        "type": "Container",
        "min": {"cpu": "100m", "memory": "16Mi"},
        "max": {"cpu": "1", "memory": "1Gi"},
        "default": {"cpu": "200m", "memory": "128Mi"},
        "maxLimitRequestRatio": {"cpu": "5", "memory": "2"},
    });
    let metadata = json!({"name": "bounds", "namespace": NAMESPACE});
    temporary(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": [range]}}))?;
    let queued = |name| Manifest::new(name, "", "cpu=100m/500m").label("kueue.x-k8s.io/local-queue-name", "team");

    let member = queued("member")
        .label("kueue.x-k8s.io/managed", "true")
        .annotate("kueue.x-k8s.io/pod-group-name", "group")
        .start()?;
    admitted_parent("group", &json!({}), 10)?;

    let owner = stack("job-set")?;
    temporary(&json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "step", "namespace": NAMESPACE, "ownerReferences": [owner]},
        "spec": {"template": queued("step").set("restartPolicy", "Never").template()},
    }))?;
    let nested = pod_of("job-name=step")?;
    admitted_parent("job-set", &json!({"kueue.x-k8s.io/job-uid": owner["uid"]}), 20)?;

    // One growth is below the least request, and the other above the default limit.
    for (pod, request, growth, priority) in [(member, "cpu=130m/", "30m", 10), (nested, "cpu=400m/", "300m", 20)] {
        let resize = pod.request(request)?;
        let charge = charges("a Workload", |all| all.len() == 1)?.remove(0);
        same("the charge", &counted(&charge)?, &json!({"cpu": growth, "memory": "0"}))?;
        same("the priority", &charge["spec"]["priority"], &json!(priority))?;
        admit(&charge)?;
        resize.completes()?;
        pod.request("cpu=100m/")?.completes()?;
        charges("the Workload to go", <[Value]>::is_empty)?;
    }
    Ok(())
}
