//! Makes the CRDs from the model's types. `UPDATE_CRDS=1 cargo test crds` writes them.

use std::path::Path;

use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::policy::workload::{WorkloadSpec, WorkloadStatus};
use crate::model::policy::{ClusterPolicySpec, GROUP, Pauses, PolicySpec, PolicyStatus, VERSION};

/// Helm reads no file outside its chart.
const DIRECTORIES: [&str; 2] = ["deploy/crds", "charts/resize-agent/files"];
const HEADER: &str = "# Generated from src/model/policy. To update it, run: UPDATE_CRDS=1 cargo test crds\n";

#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(group = "policy.resize-agent", version = "v1alpha1", kind = "ResizePolicy", namespaced)]
#[kube(status = "PolicyStatus", shortname = "rp")]
#[kube(doc = "A ResizePolicy switches on resize-agent's rescue, guard and start-up boost for Pods in its namespace.")]
#[serde(transparent)]
struct Namespaced(PolicySpec);

#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(group = "policy.resize-agent", version = "v1alpha1", kind = "ClusterResizePolicy")]
#[kube(status = "PolicyStatus", shortname = "crp")]
#[kube(doc = "A ClusterResizePolicy switches on resize-agent's rescue, guard and start-up boost across namespaces.")]
#[serde(transparent)]
struct ClusterWide(ClusterPolicySpec);

#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(group = "policy.resize-agent", version = "v1alpha1", kind = "WorkloadSize", namespaced)]
#[kube(status = "WorkloadStatus", shortname = "wsize")]
#[kube(doc = "A WorkloadSize holds the kept and learned sizes of one workload, which its new Pods get.")]
#[serde(transparent)]
struct OfWorkload(WorkloadSpec);

#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(group = "policy.resize-agent", version = "v1alpha1", kind = "ResizePause")]
#[kube(doc = "The cluster's one ResizePause says where resize-agent's automatic resizes are paused, by whom and why.")]
#[serde(transparent)]
struct OfCluster(Pauses);

fn complete_pause(version: &mut Value) {
    version["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] = json!([{
        "rule": format!("self.metadata.name == '{}'", Pauses::NAME),
        "message": format!("metadata.name must be {}", Pauses::NAME),
    }]);
}

fn complete_policy(version: &mut Value) {
    version["additionalPrinterColumns"] = json!([
        {"name": "Pods", "type": "integer", "jsonPath": ".status.pods"},
        {"name": "Overlap", "type": "string", "jsonPath": ".status.overlap"},
        {"name": "Valid", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Valid\")].status"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
}

fn complete_workload_size(version: &mut Value) {
    version["additionalPrinterColumns"] = json!([
        {"name": "State", "type": "string", "jsonPath": ".status.state"},
        {"name": "CPU", "type": "string", "jsonPath": ".status.summary.cpu"},
        {"name": "Memory", "type": "string", "jsonPath": ".status.summary.memory"},
        {"name": "Advice", "type": "string", "jsonPath": ".status.summary.advice"},
        {"name": "Peak", "type": "string", "jsonPath": ".status.summary.peak"},
        {"name": "Kills", "type": "integer", "jsonPath": ".status.summary.kills"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1},
    ]);
    version["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] = json!([{
        "rule": "self.metadata.name == self.spec.workload.kind.lowerAscii() + '-' + self.spec.workload.name",
        "message": "metadata.name must be the workload's kind in lower case, a hyphen and its name, such as statefulset-db",
    }]);
}

fn manifest<K: CustomResourceExt>(complete: fn(&mut Value)) -> (String, String) {
    let crd = K::crd();
    assert_eq!((crd.spec.group.as_str(), crd.spec.versions[0].name.as_str()), (GROUP, VERSION));
    let file = format!("{}.yaml", crd.spec.names.plural);
    let mut crd = json!(crd);
    let version = &mut crd["spec"]["versions"][0];
    complete(version);
    unwrap_descriptions(version);
    (file, format!("{HEADER}{}", serde_saphyr::to_string(&crd).unwrap()))
}

/// `kubectl explain` wraps the text itself.
fn unwrap_descriptions(value: &mut Value) {
    if let Some(Value::String(description)) = value.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    value.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()).for_each(unwrap_descriptions);
}

#[test]
fn the_crds_are_current() {
    let policies = [manifest::<ResizePolicy>(complete_policy), manifest::<ClusterResizePolicy>(complete_policy)];
    let others = [manifest::<WorkloadSize>(complete_workload_size), manifest::<ResizePause>(complete_pause)];
    for (file, wanted) in policies.into_iter().chain(others) {
        for directory in DIRECTORIES {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory).join(&file);
            if std::env::var_os("UPDATE_CRDS").is_some() {
                std::fs::write(&path, &wanted).unwrap();
            }
            assert!(std::fs::read_to_string(&path).unwrap() == wanted, "{directory}/{file} is stale. {HEADER}");
        }
    }
}
