//! Objects other than bare Pods.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::case::afterwards;
use super::pod::{NAMESPACE, Pod, items, text};
use super::{lab, poll};

/// Applies an object, and deletes it when the case ends.
pub fn temporary(object: &Value) -> Result<()> {
    lab::apply(object)?;
    let object = object.to_string();
    afterwards(move || lab::feed(&["kubectl", "delete", "--wait=false", "--ignore-not-found", "-f", "-"], &object));
    Ok(())
}

/// A Node with no kubelet. A Pod that is bound to a name with no Node is soon collected as garbage.
pub fn idle_node(name: &str) -> Result<&str> {
    temporary(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"unschedulable": true}}))
        .map(|()| name)
}

/// An HPA that scales the Deployment of this name on its CPU utilization, and can add no replica.
pub fn hpa_on_cpu(name: &str) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 60});
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
            "maxReplicas": 1,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        },
    })
}

/// Installs one of `tests/e2e/crds`.
pub fn install_crd(name: &str) -> Result<()> {
    // Of two `kubectl apply` that both find no CRD, the second fails.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let file = lab::source(&format!("tests/e2e/crds/{name}.yaml"));
    lab::kubectl(&["apply", "-f", &file])?;
    await_crds(&file)
}

/// Waits until the API server serves the CRDs of this file or directory.
pub fn await_crds(path: &str) -> Result<()> {
    lab::wait(&["--for=condition=Established", "-f", path])
}

pub fn list(kind: &str, selector: &str) -> Result<Vec<Value>> {
    Ok(items(&lab::kubectl_json(&["get", kind, "-n", NAMESPACE, "-l", selector])?["items"]).cloned().collect())
}

/// Waits until a controller has made this many Pods with these labels, and they have started.
pub fn pods_of(selector: &str, count: usize) -> Result<Vec<Pod>> {
    let live = || {
        Ok::<_, anyhow::Error>(
            list("pods", selector)?.into_iter().filter(|pod| text(&pod["metadata"]["deletionTimestamp"]).is_empty()),
        )
    };
    poll("the controller's Pods", || Ok(live()?.count() == count))?;
    live()?.map(|object| Pod::adopt(&object).and_then(|pod| pod.started().map(|()| pod))).collect()
}

pub fn pod_of(selector: &str) -> Result<Pod> {
    pods_of(selector, 1)?.pop().context("no Pod")
}
