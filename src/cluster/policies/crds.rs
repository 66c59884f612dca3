//! Makes the CRDs from the policies' types. `UPDATE_CRDS=1 cargo test crds` writes them.

use std::path::Path;

use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::policy::{ClusterPolicySpec, GROUP, PolicySpec, PolicyStatus, VERSION};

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

fn manifest<K: CustomResourceExt>() -> (String, String) {
    let crd = K::crd();
    assert_eq!((crd.spec.group.as_str(), crd.spec.versions[0].name.as_str()), (GROUP, VERSION));
    let file = format!("{}.yaml", crd.spec.names.plural);
    let mut crd = json!(crd);
    let version = &mut crd["spec"]["versions"][0];
    version["additionalPrinterColumns"] = json!([
        {"name": "Pods", "type": "integer", "jsonPath": ".status.pods"},
        {"name": "Overlap", "type": "string", "jsonPath": ".status.overlap"},
        {"name": "Valid", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Valid\")].status"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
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
    for (file, wanted) in [manifest::<ResizePolicy>(), manifest::<ClusterResizePolicy>()] {
        for directory in DIRECTORIES {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory).join(&file);
            if std::env::var_os("UPDATE_CRDS").is_some() {
                std::fs::write(&path, &wanted).unwrap();
            }
            assert!(std::fs::read_to_string(&path).unwrap() == wanted, "{directory}/{file} is stale. {HEADER}");
        }
    }
}
