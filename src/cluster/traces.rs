//! What the product has left on a Pod, and its removal.

use kube::api::{Patch, PatchParams};
use serde_json::{Map, Value, json};
use strum::IntoEnumIterator;

use super::calls::pods;
use super::object::Object;
use super::wire::PodSpec;
use super::{Cluster, Selection};
use crate::model::annotations::is_written_by_product;
use crate::model::{CallError, Condition, Pod, PodId};

/// The admission policy lets only a write under this name remove the agent's annotations.
const FIELD_MANAGER: &str = "resize-agent-uninstall";

pub struct Traces {
    pub pod: PodId,
    annotations: Vec<String>,
    has_conditions: bool,
}

impl From<Object<PodSpec>> for Traces {
    fn from(object: Object<PodSpec>) -> Self {
        let keys = object.metadata.annotations.iter().flat_map(|all| all.keys());
        let annotations = keys.filter(|key| is_written_by_product(key)).cloned().collect();
        let Pod { id, condition, .. } = object.into();
        Self { pod: id, annotations, has_conditions: condition.is_some() }
    }
}

impl Cluster {
    /// Those of the Pods that have any.
    pub async fn traces(&self, selection: &Selection) -> anyhow::Result<Vec<Traces>> {
        let mut all = self.pods_as::<Traces>(selection).await?;
        all.retain(|traces| traces.has_conditions || !traces.annotations.is_empty());
        Ok(all)
    }

    pub async fn erase(&self, Traces { pod, annotations, has_conditions }: &Traces) -> Result<(), CallError> {
        let removed: Map<_, _> = annotations.iter().map(|key| (key.clone(), Value::Null)).collect();
        let mut patch = json!({"metadata": {"uid": pod.uid, "annotations": removed}});
        if *has_conditions {
            let deleted = Condition::iter().map(|condition| json!({"type": condition.to_string(), "$patch": "delete"}));
            patch["status"] = json!({"conditions": deleted.collect::<Vec<_>>()});
        }
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        self.send(pods(pod).patch_subresource("status", &pod.name, &params, &Patch::Strategic(patch))).await
    }
}
