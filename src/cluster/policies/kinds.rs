//! `ResizePolicy` and `ClusterResizePolicy` in the API.

use kube::api::{Patch, PatchParams};
use kube::core::Request;
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::workload_sizes::UnparsedSpec;
use crate::cluster::Cluster;
use crate::cluster::errors::has_code;
use crate::cluster::object::{Kind, Object, created};
use crate::model::policy::{ClusterPolicySpec, GROUP, Pauses, PolicyId, PolicyStatus, ResizePolicy, VERSION};
use crate::model::{CallError, text};

/// A spec stays unparsed here, so that one that cannot be read does not stop the list.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Unparsed<const IS_NAMESPACED: bool>(Option<Value>);

pub type NamespacedPolicy = Unparsed<true>;
pub type ClusterPolicy = Unparsed<false>;

impl<const IS_NAMESPACED: bool> Kind for Unparsed<IS_NAMESPACED> {
    const NAMES: [&'static str; 4] = if IS_NAMESPACED {
        [GROUP, VERSION, "ResizePolicy", "resizepolicies"]
    } else {
        [GROUP, VERSION, "ClusterResizePolicy", "clusterresizepolicies"]
    };
    type Status = Value;
}

pub fn policy<const IS_NAMESPACED: bool>(mut object: Object<Unparsed<IS_NAMESPACED>>) -> ResizePolicy {
    let spec = object.spec.0.take().map(ClusterPolicySpec::deserialize).transpose();
    ResizePolicy {
        id: PolicyId { namespace: object.namespace(), name: object.name_any() },
        created: created(&object.metadata),
        generation: object.metadata.generation.unwrap_or_default(),
        spec: spec.map(Option::unwrap_or_default).map_err(|error| text::plain(&error.to_string(), 300)),
        status: PolicyStatus::deserialize(&object.status).ok(),
    }
}

impl Cluster {
    pub async fn write_policy_status(&self, id: &PolicyId, status: &PolicyStatus) -> Result<(), CallError> {
        let policies = match &id.namespace {
            Some(namespace) => Object::<NamespacedPolicy>::url_path(&(), Some(namespace)),
            None => Object::<ClusterPolicy>::url_path(&(), None),
        };
        let patch = Patch::Merge(json!({"status": status}));
        self.send(Request::new(policies).patch_subresource("status", &id.name, &PatchParams::default(), &patch)).await
    }

    /// Those of the product's kinds that the API server does not serve.
    pub async fn missing_policy_kinds(&self) -> anyhow::Result<Vec<&'static str>> {
        let served = match self.client.list_api_group_resources(&format!("{GROUP}/{VERSION}")).await {
            Ok(list) => list.resources,
            Err(error) if has_code(&error, 404) => Vec::new(),
            Err(error) => return Err(self.explain(&error)),
        };
        let kinds = [NamespacedPolicy::NAMES, ClusterPolicy::NAMES, UnparsedSpec::NAMES, Pauses::NAMES]
            .map(|[_, _, kind, _]| kind);
        Ok(kinds.into_iter().filter(|kind| !served.iter().any(|resource| resource.kind == *kind)).collect())
    }
}
