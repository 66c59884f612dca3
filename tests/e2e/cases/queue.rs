//! A full node, with the real scheduler.

use serde_json::Value;

use crate::case;
use crate::harness::objects::temporary;
use crate::harness::pod::{NAMESPACE, await_service_account, condition};
use crate::harness::prelude::*;
use crate::harness::resize::{Resize, status};

pub fn cases() -> Vec<Case> {
    vec![
        case!(gates_and_quota_hold_a_request),
        case!(priority_decides_and_the_strategies_differ).with(Install::Service).alone(),
        case!(preemption_shrinks_a_neighbour_and_evicts_only_what_it_may).with(Install::Service).alone(),
    ]
}

/// Priority classes `p1` to `p9`, and `polite`, which never preempts.
fn priorities() -> Result<()> {
    let class = |name: String, value, policy| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value, "preemptionPolicy": policy});
    let classes = (1..=9).map(|value| class(format!("p{value}"), value, "PreemptLowerPriority"));
    let classes: Vec<_> = classes.chain([class("polite".into(), 9, "Never")]).collect();
    lab::apply(&json!({"apiVersion": "v1", "kind": "List", "items": classes}))
}

fn holder(name: &str, class: &str, cpu: u64) -> Manifest {
    Manifest::new(name, "", &format!("cpu={cpu}m/")).set("priorityClassName", class)
}

fn request_of(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
}

fn granted(pod: &Pod, cpu: &str) -> Result<()> {
    let allocated = |pod: &Value| pod["status"]["containerStatuses"][0]["allocatedResources"]["cpu"] == cpu;
    pod.wait(&format!("{cpu} to be allocated"), allocated).map(drop)
}

fn waits_at(pod: &Pod, place: usize, words: &str) -> Result<()> {
    let says = |pod: &Value| {
        let message = condition(pod, "ResizePending")["message"].to_string();
        message.contains(&format!("Place {place} ")) && message.contains(words)
    };
    pod.wait(&format!("place {place}, and {words}"), says).map(drop)
}

fn gates_and_quota_hold_a_request() -> Result<()> {
    let namespace = "e2e-quota";
    lab::apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))?;
    let quota = |memory| json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team", "namespace": namespace}, "spec": {"hard": {"limits.memory": memory}}});
    lab::apply(&quota("200Mi"))?;
    lab::wait(&["-n", namespace, "quota/team", r"--for=jsonpath={.status.hard.limits\.memory}=200Mi"])?;
    await_service_account(namespace)?;
    let pod = Manifest::new("gated", "", "memory=32Mi/128Mi")
        .namespace(namespace)
        .annotate("resize-agent/gates", "budget,ops")
        .start()?;

    let resize = pod.request("memory=/256Mi")?;
    mentions(&resize.reaches("Gated")?, &["budget, ops"])?;
    pod.annotate("resize-agent/gates=ops")?;
    pod.wait("one gate", |pod| condition(pod, "ResizePending")["message"].to_string().contains("gates: ops."))?;
    pod.annotate("resize-agent/gates-")?;
    mentions(&resize.reaches("QuotaExceeded")?, &["team"])?;
    pod.specifies("app", "limits/memory", "128Mi")?;
    lab::apply(&quota("1Gi"))?;
    resize.completes()?;
    pod.app().holds("memory.max", mib(256))
}

/// The node has 2000m, and the service takes none of it.
fn priority_decides_and_the_strategies_differ() -> Result<()> {
    Pod::drain()?;
    priorities()?;
    agent::configure("queue: {strategy: StrictFIFO}")?;
    let order = [4, 9, 1, 7, 2, 8, 3, 6, 5];
    let pods: Vec<_> =
        order.iter().map(|rank| holder("waiter", &format!("p{rank}"), 10).create()).collect::<Result<_>>()?;
    let filler = holder("filler", "p9", 1910).start()?;
    let ranked = |rank| &pods[order.iter().position(|each| *each == rank).unwrap_or_default()];
    pods.iter().try_for_each(Pod::started)?;

    for pod in &pods {
        pod.request("cpu=110m/")?;
    }
    (1..=9).try_for_each(|rank| waits_at(ranked(rank), 10 - rank, "lacks 100m cpu"))?;
    filler.patch("cpu=1610m/")?;
    (7..=9).try_for_each(|rank| granted(ranked(rank), "110m"))?;
    (1..=6).try_for_each(|rank| waits_at(ranked(rank), 7 - rank, "lacks 100m cpu")).context("with room for three")?;

    // Room for the small request at the end of the queue, and for none before it.
    ranked(1).request("cpu=60m/")?;
    filler.patch("cpu=1560m/")?;
    waits_at(ranked(1), 6, "StrictFIFO")?;
    agent::configure("queue: {strategy: BestEffortFIFO}")?;
    granted(ranked(1), "60m")?;
    filler.patch("cpu=1460m/")?;
    granted(ranked(6), "110m").context("the order, after a restart")?;
    waits_at(ranked(5), 1, "lacks 100m cpu")?;
    for pod in &pods {
        let refused = pod.history().iter().any(|version| !condition(version, "PodResizePending").is_null());
        ensure!(!refused, "the agent granted {} more than the kubelet had", pod.name);
    }
    Ok(())
}

fn nobody_is_preempted(resize: &Resize, pod: &Pod, why: &str, others: &[&Pod]) -> Result<()> {
    resize.reaches("Deferred")?;
    pod.wait(why, |pod| condition(pod, "ResizePending")["message"].to_string().contains(why))?;
    for other in others {
        let now = other.now();
        ensure!(
            now["metadata"]["deletionTimestamp"].is_null() && request_of(&now) == request_of(&other.history()[0]),
            "{} was touched",
            other.name
        );
    }
    pod.annotate("resize-agent/request-")
}

fn preemption_shrinks_a_neighbour_and_evicts_only_what_it_may() -> Result<()> {
    Pod::drain()?;
    priorities()?;
    lab::kubectl(&["apply", "-k", &lab::source("deploy/evict")])?;
    agent::configure("preemption: {mode: Evict}")?;
    let neighbour = Manifest::new("neighbour", "anon=10", "cpu=1/1 memory=64Mi/64Mi")
        .annotate("resize-agent/min", "app: {requests: {cpu: 400m}}")
        .create()?;
    let batch = Manifest::new("batch", "", "cpu=600m/").label("app", "batch").create()?;
    let important = Manifest::new("important", "", "cpu=300m/").set("priorityClassName", "p9").start()?;
    let polite = holder("polite", "polite", 100).start()?;
    [&neighbour, &batch].iter().try_for_each(|pod| pod.started())?;
    let rival = holder("rival", "polite", 500).create()?;
    rival.wait("the scheduler to give up", |pod| condition(pod, "PodScheduled")["reason"] == "Unschedulable")?;
    let budget = |most: u32| json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "batch", "namespace": NAMESPACE}, "spec": {"maxUnavailable": null, "minAvailable": 1 - most, "selector": {"matchLabels": {"app": "batch"}}}});
    temporary(&budget(0))?;

    let others = [&neighbour, &batch];
    nobody_is_preempted(&polite.request("cpu=200m/")?, &polite, "preemptionPolicy is Never", &others)?;
    nobody_is_preempted(&important.request("cpu=1950m/")?, &important, "cannot free", &others)?;
    nobody_is_preempted(&important.request("cpu=1400m/")?, &important, "disruption budget", &others)?;

    important.request("cpu=800m/")?.completes()?;
    neighbour.app().holds("cpu.max", "50000 100000")?;
    mentions(&neighbour.event("ContainerResizePreempted")?["message"].to_string(), &[&important.name])?;
    mentions(&important.event("ContainerResizePreempting")?["message"].to_string(), &[&neighbour.name])?;
    ensure!(rival.now()["spec"]["nodeName"].is_null(), "the scheduler gave the room away");
    rival.kubectl("delete", &["--now"])?;
    important.patch("cpu=300m/")?.completes()?;
    neighbour
        .wait("its room back", |pod| status(pod)["source"] == "Restore" && status(pod)["outcome"] == "Completed")?;
    neighbour.app().holds("cpu.max", "100000 100000")?;

    lab::apply(&budget(1))?;
    important.request("cpu=1400m/")?.completes()?;
    ensure!(
        batch.history().iter().any(|pod| condition(pod, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"),
        "not evicted"
    );
    [&important, &neighbour].iter().try_for_each(|pod| pod.unharmed())
}
