//! `MutatingAdmissionPolicy`, which Kubernetes has switched off before 1.36.

use anyhow::Result;
use serde_json::json;

use super::case::afterwards;
use super::manifest::Manifest;
use super::objects::temporary;
use super::{lab, poll};

const STABLE: &str = "admissionregistration.k8s.io/v1";
const BETA: &str = "admissionregistration.k8s.io/v1beta1";

fn is_stable() -> Result<bool> {
    Ok(lab::kubectl(&["get", "--raw", &format!("/apis/{STABLE}")])?.contains("mutatingadmissionpolicies"))
}

/// The product's admission policy, for the version that the lab has.
pub fn manifests() -> Result<String> {
    Ok(lab::source(if is_stable()? { "deploy/at-creation" } else { "deploy/at-creation-beta" }))
}

/// Until the case ends.
pub fn switch_on() -> Result<()> {
    if is_stable()? {
        return Ok(());
    }
    afterwards(|| lab::run(&["apiserver", "restart"]));
    let flags = ["--feature-gates=MutatingAdmissionPolicy=true", &format!("--runtime-config={BETA}=true")];
    lab::run(&[&["apiserver", "restart"], &flags[..]].concat()).map(drop)
}

/// Has the API server add a container `proxy` to each Pod with this label `app`, as a mesh's webhook would. Policies
/// run in the order of their names, so this one runs after the product's.
pub fn inject_sidecar(app: &str, load: &str) -> Result<()> {
    let sidecar = format!(
        "[JSONPatch{{op: 'add', path: '/spec/containers/-', value: Object.spec.containers{{name: 'proxy', \
         image: 'lab.local/load:1', args: ['{load}'], \
         resources: Object.spec.containers.resources{{limits: {{'memory': '64Mi'}}}}}}}}]"
    );
    let version = if is_stable()? { STABLE } else { BETA };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    temporary(&json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": version, "kind": "MutatingAdmissionPolicy", "metadata": {"name": "service-mesh"}, "spec": {
            "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"app": app}}},
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": sidecar}}],
        }},
        {"apiVersion": version, "kind": "MutatingAdmissionPolicyBinding", "metadata": {"name": "service-mesh"},
         "spec": {"policyName": "service-mesh"}},
    ]}))?;
    let probe = Manifest::new("probe", "", "").label("app", app).0.to_string();
    let create = ["kubectl", "create", "--dry-run=server", "-o", "json", "-f", "-"];
    poll("the injection", || Ok(lab::feed(&create, &probe)?.contains("proxy")))
}
