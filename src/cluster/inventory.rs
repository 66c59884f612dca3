//! The lists that `report` and `import` read once.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

use super::object::{Kind, Object};
use super::wire::NodeSpec;
use super::{Cluster, autoscaling};
use crate::model::policy::Named;
use crate::model::{Amounts, CallError, Quantities, Vpa};

const STARTUP_CPU_BOOSTS: (&str, &str) = ("autoscaling.x-k8s.io/v1alpha1", "startupcpuboosts");

/// What a node has allocatable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeSize {
    pub room: Amounts,
    pub pods: u32,
    pub has_gpus: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct SizedNode {}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct SizedStatus {
    allocatable: Allocatable,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Allocatable {
    #[serde(flatten)]
    room: Quantities,
    pods: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

impl Kind for SizedNode {
    const NAMES: [&'static str; 4] = NodeSpec::NAMES;
    type Status = SizedStatus;
}

pub(super) fn named<K: Kind, T>(object: Object<K>, convert: fn(Object<K>) -> T) -> Named<T> {
    Named { namespace: object.namespace().unwrap_or_default(), name: object.name_any(), value: convert(object) }
}

impl Cluster {
    pub(super) async fn list_named<K: Kind, T>(
        &self,
        namespace: Option<&str>,
        convert: fn(Object<K>) -> T,
    ) -> Result<Vec<Named<T>>, CallError> {
        Ok(self.list_all(namespace).await?.into_iter().map(|object| named(object, convert)).collect())
    }

    /// By name.
    pub async fn node_sizes(&self) -> Result<BTreeMap<String, NodeSize>, CallError> {
        let size = |node: Object<SizedNode>| {
            let Allocatable { room, pods, others } = node.status.allocatable;
            let has_gpus = others.iter().any(|(name, count)| name.contains("gpu") && count != "0");
            NodeSize {
                room: room.amounts(),
                pods: pods.and_then(|count| count.parse().ok()).unwrap_or(u32::MAX),
                has_gpus,
            }
        };
        Ok(self.list_named(None, size).await?.into_iter().map(|node| (node.name, node.value)).collect())
    }

    /// A user who may not read them gets none.
    pub async fn vpas(&self, namespace: Option<&str>) -> Result<Vec<Named<Vpa>>, CallError> {
        match self.list_named(namespace, autoscaling::vpa).await {
            Err(CallError::Unauthorized(_)) => Ok(Vec::new()),
            other => other,
        }
    }

    /// With every field that they have.
    pub async fn whole_vpas(&self, namespace: Option<&str>) -> Result<Vec<Value>, CallError> {
        self.list_at(&<Object<autoscaling::VpaSpec> as kube::Resource>::url_path(&(), namespace)).await
    }

    pub async fn startup_cpu_boosts(&self, namespace: Option<&str>) -> Result<Vec<Value>, CallError> {
        let (version, plural) = STARTUP_CPU_BOOSTS;
        let within = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        self.list_at(&format!("/apis/{version}{within}/{plural}")).await
    }
}
