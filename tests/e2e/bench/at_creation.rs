//! What the admission policy adds to the creation of a Pod. The audit log is the clock.

use serde_json::Value;

use super::footprint::{create_all, realistic};
use super::{figure, percentile};
use crate::case;
use crate::cases::workloads::at_creation::{install, keep};
use crate::harness::controller::USER;
use crate::harness::manifest::resources;
use crate::harness::pod::{NAMESPACE, items};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(two_hundred_workload_sizes).on(Node::ApiOnly)]
}

const COUNT: usize = 200;
const PODS: usize = 40;
const MARK: &str = "resize-agent/sizes-new-pods";

fn replica(index: usize) -> Value {
    let mut pod = realistic(index);
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app-0-5d9", "uid": "1", "controller": true});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    (pod["spec"]["nodeName"], pod["spec"]["schedulerName"]) = ("".into(), "none".into());
    pod
}

fn is_sized(pod: &Value) -> bool {
    pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "1Gi"
}

fn measure(what: &str, sized: bool) -> Result<()> {
    let dry_run = ["kubectl", "create", "--dry-run=server", "-o", "json", "-f", "-"];
    poll(what, || Ok(is_sized(&serde_json::from_str(&lab::feed(&dry_run, &replica(0).to_string())?)?) == sized))?;
    let mark = audit::mark()?;
    let created = create_all((0..PODS).map(replica))?;
    ensure!(items(&created).all(|pod| is_sized(pod) == sized), "{what}: a Pod has the wrong size");
    let calls = mark.everyones_calls()?;
    let creations = calls.iter().filter(|call| call.verb == "create" && call.uri.contains("/pods?"));
    let times = creations.map(|call| call.ended.duration_since(call.received)).collect::<Result<Vec<_>, _>>()?;
    figure(&format!("{what}: a creation takes {:.1?} at the median of {}", percentile(&times, 50), times.len()));
    // The garbage collector removes them, because their owner does not exist.
    poll("the Pods to go", || Ok(lab::kubectl(&["get", "pods", "-n", NAMESPACE, "-o", "name"])?.is_empty()))
}

/// The target is to add under 25 ms to a Pod's creation.
fn two_hundred_workload_sizes() -> Result<()> {
    install()?;
    let stored: Value =
        serde_json::from_slice(&std::fs::read(lab::source("tests/fixtures/workload-size-v1alpha1.json"))?)?;
    let mut status = stored["status"].clone();
    let (template, size) = (resources("cpu=100m/1 memory=128Mi/512Mi"), resources("cpu=100m/1 memory=128Mi/1Gi"));
    let offer = json!({"container": "app", "template": template, "chosen": size, "size": size, "guaranteed": false});
    status["offers"] = json!([offer]);
    status["offers"][0]["record"] = stored["status"]["offers"][0]["record"].clone();
    (status["podOwner"], status["observedGeneration"]) = ("ReplicaSet".into(), 1.into());

    measure("no WorkloadSize", false)?;
    afterwards(|| {
        lab::kubectl(&[
            "delete",
            "--raw",
            &format!("/apis/policy.resize-agent/v1alpha1/namespaces/{NAMESPACE}/workloadsizes"),
        ])
    });
    create_all((0..COUNT).map(|index| keep("Deployment", &format!("app-{index}"), &[("app", "memory=/1Gi")])))?;
    let controller = User::named(USER, "system:serviceaccounts")?;
    let mut marked = 0;
    for count in [0, 1, 50, COUNT] {
        for index in std::mem::replace(&mut marked, count)..count {
            let path = format!(
                "/apis/policy.resize-agent/v1alpha1/namespaces/{NAMESPACE}/workloadsizes/deployment-app-{index}"
            );
            controller.merge_at(&format!("{path}/status"), &json!({"status": status}))?;
            controller.merge_at(&path, &json!({"metadata": {"labels": {MARK: "true"}}}))?;
        }
        measure(&format!("{COUNT} WorkloadSizes, {count} of them with an offer"), count > 0)?;
    }
    Ok(())
}
