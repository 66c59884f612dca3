//! All that the plugin reads on a Pod, and changes of annotations that depend on what it has read.

use std::collections::BTreeMap;

use anyhow::bail;

use kube::api::Patch;
use serde_json::json;

use super::Cluster;
use super::lookup::Selection;
use super::object::{Object, controller_reference};
use super::owners::owner_ref;
use super::pod::{health, spread};
use super::wire::PodSpec;
use crate::model::policy::{ControllerKind, Labels};
use crate::model::{Annotations, CallError, Health, Pod, PodId};

/// The agent, the kubelet and other controllers may write to the Pod at the same time.
const ATTEMPTS: usize = 20;

/// One version of a Pod.
pub struct PodDetails {
    pub pod: Pod,
    pub labels: Labels,
    pub controller: Option<ControllerKind>,
    pub health: Health,
    /// No other Pod of its workload may be on the same node.
    pub needs_own_node: bool,
    version: Option<String>,
}

impl From<Object<PodSpec>> for PodDetails {
    fn from(object: Object<PodSpec>) -> Self {
        let health = health::of(&object.status);
        let version = object.metadata.resource_version.clone();
        let labels = object.metadata.labels.as_ref().map(Labels::from).unwrap_or_default();
        let controller = controller_reference(&object.metadata).map(|owner| owner_ref(owner).kind());
        let needs_own_node = spread::needs_own_node(&object.spec, &labels);
        Self { pod: object.into(), labels, controller, health, needs_own_node, version }
    }
}

impl Cluster {
    pub async fn pod_details(&self, namespace: &str, name: &str) -> anyhow::Result<PodDetails> {
        self.pod_as(namespace, name).await
    }

    pub async fn details_of_pods(&self, selection: &Selection) -> anyhow::Result<Vec<PodDetails>> {
        self.pods_as(selection).await
    }

    /// Reads the Pod, and makes the changes that `edit` returns for it, unless it has changed meanwhile: then it begins
    /// again. `None` removes an annotation. Returns the annotations that the changes were made to.
    pub async fn edit_annotations(
        &self,
        id: &PodId,
        edit: impl Fn(&Pod) -> BTreeMap<&'static str, Option<String>>,
    ) -> anyhow::Result<Annotations> {
        for _ in 0..ATTEMPTS {
            let PodDetails { pod, version, .. } = self.pod_details(&id.namespace, &id.name).await?;
            if pod.id.uid != id.uid {
                bail!("it was replaced by a new Pod of the same name.");
            }
            let changes = edit(&pod);
            if changes.is_empty() {
                return Ok(pod.annotations);
            }
            let patch = json!({"metadata": {"resourceVersion": version, "annotations": changes}});
            match self.patch(id, None, &Patch::Strategic(patch), false).await {
                Err(CallError::Stale) => {}
                Err(error) => bail!(error),
                Ok(()) => return Ok(pod.annotations),
            }
        }
        bail!("the Pod keeps changing; try again.")
    }
}
