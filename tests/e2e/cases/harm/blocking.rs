//! The agent's own changes keep no Pod from being made or placed.

use serde_json::Value;

use crate::case;
use crate::cases::right_size::reserve::reserve;
use crate::cases::right_size::{filler, free_memory};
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
