//! Heaps that one sample misjudges, and the policy that refuses a limit below the floor.

use serde_json::Value;

use super::requests::{as_before, largest_size_below};
use crate::case;
use crate::harness::objects::idle_node;
use crate::harness::pod::text;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_swinging_heap_survives_patches_and_requests),
        case!(a_rare_spike_sets_the_floor_and_a_warning),
        case!(the_policy_refuses_only_a_lowered_limit_under_the_floor).on(Node::ApiOnly),
    ]
}

/// Waits until the floor of `app` is above this many MiB, and returns it as written.
fn floor_above(pod: &Pod, size: u64) -> Result<String> {
    let floor = |pod: &Value| text(&pod["metadata"]["annotations"]["floor.resize-agent/app"]).to_owned();
    let high =
        |pod: &Value| floor(pod).strip_suffix("Mi").and_then(|n| n.parse::<u64>().ok()).is_some_and(|n| n > size);
    Ok(floor(&pod.wait(&format!("a floor above {size}Mi"), high)?))
}

fn a_swinging_heap_survives_patches_and_requests() -> Result<()> {
    let pod = Manifest::new("swing", "anon=30 churn=200", "cpu=10m/ memory=32Mi/768Mi")
        .annotate("resize-agent/guard", "true")
        .start()?;
    floor_above(&pod, 192)?;
    refused(pod.patch("memory=/192Mi"), &["floor", "resize-agent/guard-"])?;
    pod.patch("memory=/512Mi")?.completes()?;

    pod.annotate("resize-agent/guard-")?;
    pod.annotate("resize-agent/timeout=10s")?;
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    for round in rounds(20) {
        let message = pod.insist("memory=/192Mi")?.reaches("MemoryInUse").with_context(|| format!("round {round}"))?;
        ensure!(largest_size_below(&message, 512.0) > 192.0, "no peak in: {message}");
    }
    let changes = recording.finish()?;
    changes.never_fell(&pod.app().file("memory.max"))?;
    as_before(&pod, 512, "512Mi")
}

fn a_rare_spike_sets_the_floor_and_a_warning() -> Result<()> {
    let load = if long() { "spike=230,60" } else { "spike=230,30" };
    let pod =
        Manifest::new("spike", load, "cpu=10m/ memory=32Mi/512Mi").annotate("resize-agent/guard", "true").start()?;
    floor_above(&pod, 230)?;
    lab::until(&format!("(( $(<{}) < {} ))", pod.app().file("memory.current"), mib(64)))?;
    refused(pod.patch("memory=/192Mi"), &["floor"])?;

    pod.insist("memory=/192Mi")?;
    let warning = pod.event("ResizeRisky")?;
    same("the event's type", &warning["type"], "Warning")?;
    let message = text(&warning["message"]);
    ensure!(largest_size_below(message, 512.0) >= 230.0, "no spike in: {message}");
    Ok(())
}

fn the_policy_refuses_only_a_lowered_limit_under_the_floor() -> Result<()> {
    let restarts = json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    let pod = Manifest::new("policy", "", "cpu=10m/1 memory=32Mi/768Mi")
        .container("low", "", "memory=32Mi/128Mi")
        .container("open", "", "memory=32Mi/")
        .container("restarts", "", "memory=32Mi/768Mi")
        .set_on("restarts", "resizePolicy", restarts)
        .container("unknown", "", "memory=32Mi/768Mi")
        .sidecar("sidecar", "", "memory=32Mi/768Mi")
        .annotate("resize-agent/guard", "true")
        .stuck_on(idle_node("node3")?)
        .create()?;
    let mut floors = json!({});
    for container in ["app", "low", "open", "restarts", "sidecar"] {
        floors["metadata"]["annotations"][format!("floor.resize-agent/{container}")] = "260Mi".into();
    }
    let agent = User::named("resize-agent:node3", "resize-agent")?;
    agent.patch(&pod, "/status", &floors)?;
    let attempt = |container, sizes| pod.patch_with(&[(container, sizes)], &["--dry-run=server"]);

    let command = format!("kubectl annotate pod -n {} {} resize-agent/guard-", pod.namespace, pod.name);
    for container in ["app", "open", "sidecar"] {
        refused(attempt(container, "memory=/192Mi"), &[container, "192Mi", "260Mi", &command])?;
    }
    refused(attempt("low", "memory=/100M"), &["low", "260Mi"])?;
    for (container, sizes) in [
        ("app", "memory=/260Mi"),
        ("app", "memory=/0.5Gi"),
        ("low", "cpu=20m/"),
        ("low", "memory=/192Mi"),
        ("restarts", "memory=/192Mi"),
        ("unknown", "memory=/64Mi"),
    ] {
        attempt(container, sizes).with_context(|| format!("{container} {sizes}"))?;
    }

    let deadly = json!({"spec": {"containers": [{"name": "app", "resources": {"limits": {"memory": "192Mi"}}}]}});
    agent.patch(&pod, "/resize?dryRun=All", &deadly).context("the agent is exempt")?;
    // The agent publishes floors for this spelling too, so the Pod must not merely look guarded.
    pod.annotate("resize-agent/guard=True")?;
    refused(attempt("app", "memory=/192Mi"), &["floor"])?;
    pod.annotate("resize-agent/guard-")?;
    attempt("app", "memory=/192Mi").map(drop)
}
