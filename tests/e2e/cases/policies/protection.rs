//! Rescue and the guard, for Pods that have no annotation of their own.

use serde_json::Value;

use crate::case;
use crate::cases::rescue::armed;
use crate::harness::controller::{self, POLICY, cluster_policy, govern, policy};
use crate::harness::mutation;
use crate::harness::objects::{pod_of, temporary};
use crate::harness::pod::{NAMESPACE, spec_of, text};
use crate::harness::prelude::*;
use crate::harness::sizes::bytes;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_policy_guards_and_rescues_and_its_removal_takes_both_back),
        case!(a_forged_policy_has_no_effect).with(Install::Service),
        case!(an_injected_sidecar_is_rescued_after_a_rollout_and_without_the_controller).alone(),
    ]
}

const CLIMB: &str = "climb=150,100";
const SIZES: &str = "cpu=10m/ memory=32Mi/64Mi";

fn memory_limit(pod: &Value, container: &str) -> u64 {
    bytes(&spec_of(pod, container)["resources"]["limits"]["memory"]).unwrap_or_default()
}

/// Its heap climbs past twice its limit, and the limit stays within four times.
fn is_rescued(pod: &Pod, container: &str) -> Result<()> {
    pod.says(container, "ready")?;
    armed(&pod.container(container))?;
    pod.container(container).signal("USR2")?;
    let log = pod.log_of_run(container, 0);
    lab::ssh(&format!("load await {log} has climbed {} lacks 'oom_kill 0' 300", pod.cgroup().file("memory.events")))?;
    pod.never_killed()?;
    let now = pod.wait("the rescue to reach the spec", |pod| memory_limit(pod, container) > mib(150))?;
    ensure!(memory_limit(&now, container) <= mib(256), "{container} is above its ceiling");
    Ok(())
}

fn a_policy_guards_and_rescues_and_its_removal_takes_both_back() -> Result<()> {
    govern(&policy("kept", json!({"guard": true, "rescue": {"max": {"memory": "4x"}}})))?;
    let pod = Manifest::new("kept", CLIMB, SIZES).label("app", "kept").start()?;
    is_rescued(&pod, "app")?;
    let floor = |pod: &Value| bytes(&pod["metadata"]["annotations"]["floor.resize-agent/app"]).ok();
    pod.wait("a floor above the heap", |pod| floor(pod) > Some(mib(150)))?;
    refused(pod.patch("memory=/128Mi"), &["floor", "resize-agent/guard=false"])?;

    pod.app().signal("USR1")?;
    lab::kubectl(&["delete", "resizepolicy/kept", "-n", NAMESPACE])?;
    pod.wait("the floor to go", |pod| floor(pod).is_none())?;
    pod.app().becomes("memory.high", "max")?;
    if long() {
        pod.reports("app", "limits/memory", "64Mi")?;
    }
    pod.unharmed()
}

/// No controller runs here, so none removes the annotation.
fn a_forged_policy_has_no_effect() -> Result<()> {
    let forged = std::fs::read_to_string(lab::source("tests/fixtures/policy-v1.json"))?;
    let mut manifest = Manifest::new("forger", CLIMB, SIZES).annotate(POLICY, &forged);
    manifest.0["metadata"]["uid"] = "1f0c".into();
    let pod = manifest.start()?;
    pod.app().signal("USR2")?;
    pod.is_killed()?;
    mentions(text(&pod.event("ContainerOOMKilled")?["message"]), &["no memory ceiling"])?;
    same("its generation", &pod.now()["metadata"]["generation"], &1)
}

fn an_injected_sidecar_is_rescued_after_a_rollout_and_without_the_controller() -> Result<()> {
    Pod::drain()?;
    mutation::switch_on()?;
    mutation::inject_sidecar("meshed", CLIMB)?;
    govern(&cluster_policy("meshed", json!({"rescue": {"max": {"memory": "4x"}}})))?;
    let mark = audit::mark()?;
    temporary(&Manifest::new("meshed", CLIMB, SIZES).deployment("meshed", 1))?;
    let first = pod_of("app=meshed")?;
    is_rescued(&first, "app")?;
    is_rescued(&first, "proxy")?;
    let doctor = lab::ssh("resize-agent doctor --kubeconfig /lab/agent.conf --state-dir /run/doctor || true")?;
    mentions(&doctor, &["ok    CRDs", "ok    controller: resize-agent-controller-"])?;

    lab::kubectl(&["rollout", "restart", "deployment/meshed", "-n", NAMESPACE])?;
    lab::kubectl(&["rollout", "status", "deployment/meshed", "-n", NAMESPACE, TIMEOUT])?;
    let second = pod_of("app=meshed")?;
    ensure!(second.uid != first.uid, "the rollout kept the Pod");
    second.is_given("/rescue/*/from", "ClusterResizePolicy/meshed")?;
    afterwards(|| controller::scale(2));
    controller::scale(0)?;
    is_rescued(&second, "app")?;
    is_rescued(&second, "proxy")?;

    let mut in_namespace = mark.calls()?;
    in_namespace.retain(|call| ["list", "watch"].contains(&call.verb.as_str()) && call.uri.contains("/namespaces/"));
    ensure!(in_namespace.is_empty(), "the agent watches the namespace: {in_namespace:?}");
    let doctor = lab::ssh("resize-agent doctor --kubeconfig /lab/agent.conf --state-dir /run/doctor || true")?;
    mentions(&doctor, &["warn  controller: none holds the Lease"])
}
