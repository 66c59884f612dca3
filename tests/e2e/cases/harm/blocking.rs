//! The agent's own changes keep no Pod from being made or placed.

use serde_json::Value;

use crate::case;
use crate::cases::right_size::reserve::reserve;
use crate::cases::right_size::{apply, filler, free_memory, has_memory};
use crate::cases::workloads::at_creation::{install, keep};
use crate::cases::workloads::{kubectl, reaches};
use crate::harness::controller::{self, govern, policy};
use crate::harness::objects::{list, pod_of, pods_of, temporary};
use crate::harness::pod::{NAMESPACE, condition, text};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(a_boost_gives_way_to_a_pod_that_the_quota_refuses),
        case!(a_kept_size_keeps_no_pod_from_being_made_while_the_controller_is_down),
        case!(daemon_sets_roll_beside_the_reserve_on_a_full_node),
        case!(right_sizing_leaves_its_room_to_a_pod_that_waits_to_be_bound),
    ];
    cases.map(Case::alone).into()
}

/// Until the case ends.
fn quota(resource: &str, hard: &str) -> Result<()> {
    let metadata = json!({"name": "tight", "namespace": NAMESPACE});
    temporary(
        &json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {resource: hard}}}),
    )?;
    lab::wait(&["-n", NAMESPACE, "resourcequota/tight", "--for=jsonpath={.status.used}"])
}

/// The quota fits exactly five Pods that the agent ignores. None gets ready, so no boost ends by itself.
fn a_boost_gives_way_to_a_pod_that_the_quota_refuses() -> Result<()> {
    Pod::drain()?;
    quota("limits.cpu", "1")?;
    govern(&policy("five", json!({"boost": {"cpu": "4x", "timeout": "1h"}})))?;
    let never = json!({"tcpSocket": {"port": 1}, "periodSeconds": 60});
    let manifest = Manifest::new("five", "", "cpu=10m/200m memory=32Mi/32Mi").set_on("app", "readinessProbe", never);
    temporary(&manifest.deployment("five", 1))?;
    let first = pod_of("app=five")?;
    first.reports("app", "limits/cpu", "800m")?;
    kubectl(&["scale", "deployment/five", "--replicas=5"])?;
    mentions(text(&first.event("ContainerBoostEnded")?["message"]), &["ResourceQuota"])?;
    pods_of("app=five", 5).map(drop)
}

/// The quota fits the kept Pod and two at the template's size.
fn a_kept_size_keeps_no_pod_from_being_made_while_the_controller_is_down() -> Result<()> {
    Pod::drain()?;
    install()?;
    temporary(&Manifest::new("three", "", "cpu=10m/ memory=32Mi/64Mi").deployment("three", 1))?;
    let first = pod_of("app=three")?;
    temporary(&keep("Deployment", "three", &[("app", "memory=/256Mi")]))?;
    first.reports("app", "limits/memory", "256Mi")?;
    reaches("deployment-three", "Kept")?;
    afterwards(|| controller::scale(2));
    controller::scale(0)?;
    quota("limits.memory", "400Mi")?;
    kubectl(&["scale", "deployment/three", "--replicas=3"])?;
    poll("a refusal", || Ok(kubectl(&["get", "events", "--field-selector=reason=FailedCreate"])?.contains("three")))?;
    poll("the agent to stand in", || Ok(list("workloadsizes", "resize-agent/sizes-new-pods")?.is_empty()))?;
    // The ReplicaSet doubles its pause after each refusal, so this can take as long again.
    poll("three Pods", || Ok(list("pods", "app=three")?.len() == 3))
}

/// The case is that Pod's scheduler, because Kubernetes' own nominates such a Pod only from 1.35 on.
fn right_sizing_leaves_its_room_to_a_pod_that_waits_to_be_bound() -> Result<()> {
    agent::empty_the_node()?;
    apply("eager", json!({"rightSize": {"resources": ["memory"]}}))?;
    let eager = Manifest::new("eager", "anon=20 climb=200,100", "memory=32Mi/").label("app", "eager").start()?;
    eager.is_given("/rightSize/*/mode", "Apply")?;
    let waiting = filler(free_memory()? - 100).set("schedulerName", "nobody").create()?;
    waiting.kubectl("patch", &["--subresource=status", r#"--patch={"status": {"nominatedNodeName": "node1"}}"#])?;
    poll("the agent to know of it", || Ok(agent::metric("resize_agent_vacated")? > 0.0))?;
    eager.app().signal("USR2")?;
    has_memory(&eager, 64..2000)?;
    eager.lives_to_say("climbed")?;
    agent::let_sweeps_pass(2);

    let binding =
        json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": waiting.name}, "target": {"name": "node1"}});
    User::of("admin.conf")?.post(&format!("/api/v1/namespaces/{NAMESPACE}/pods/{}/binding", waiting.name), &binding)?;
    waiting.started()?;
    waiting.kubectl("delete", &["--now"])?;
    has_memory(&eager, 220..400)
}

fn daemon_sets_roll_beside_the_reserve_on_a_full_node() -> Result<()> {
    Pod::drain()?;
    let mut daemons = Manifest::new("daemon", "", "memory=128Mi/").deployment("daemon", 1);
    daemons["kind"] = "DaemonSet".into();
    daemons["spec"].as_object_mut().context("a spec")?.remove("replicas");
    temporary(&daemons)?;
    pod_of("app=daemon")?;
    // About 3% of the node stays free, and the reserve wants a tenth.
    let bystander = filler(free_memory()? - 170).start()?;
    let placeholder = reserve(2)?;
    placeholder.annotate("resize-agent/reserve=memory=10%")?;
    poll("the reserve to take what is free", || Ok(free_memory()? <= 1))?;
    for (namespace, name) in [(NAMESPACE, "daemonset/daemon"), ("resize-agent", "daemonset/resize-agent")] {
        lab::kubectl(&["rollout", "restart", "-n", namespace, name])?;
        lab::kubectl(&["rollout", "status", "-n", namespace, name, TIMEOUT])?;
    }
    let is_preempted = |pod: &Value| !condition(pod, "DisruptionTarget").is_null();
    ensure!(
        ![&bystander, &placeholder].iter().flat_map(|pod| pod.history()).any(|pod| is_preempted(&pod)),
        "a Pod was preempted"
    );
    bystander.unharmed()
}
