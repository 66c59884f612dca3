//! All that the plugin reads on a Pod, and changes of annotations that depend on what it has read.

use std::collections::BTreeMap;

use anyhow::bail;
use futures::Stream;
use kube::api::Patch;
use serde_json::json;

use super::lookup::Selection;
use super::object::Object;
use super::wire::PodSpec;
use super::{Cluster, health, pod_level};
use crate::model::{Annotations, CallError, Health, Pod, PodExtras, PodId, Seen};

/// The agent, the kubelet and other controllers may write to the Pod at the same time.
const ATTEMPTS: usize = 20;

/// One version of a Pod.
pub(crate) struct PodDetails {
    pub pod: Pod,
    pub extras: PodExtras,
    pub health: Health,
    version: Option<String>,
}

impl From<Object<PodSpec>> for PodDetails {
    fn from(object: Object<PodSpec>) -> Self {
        let health = health::of(&object.status);
        let version = object.metadata.resource_version.clone();
        let (pod, extras) = pod_level::read(object);
        Self { pod, extras, health, version }
    }
}

impl Cluster {
    pub(crate) async fn pod_details(&self, namespace: &str, name: &str) -> anyhow::Result<PodDetails> {
        self.pod_as(namespace, name).await
    }

    pub(crate) async fn details_of_pods(&self, selection: &Selection) -> anyhow::Result<Vec<PodDetails>> {
        self.pods_as(selection).await
    }

    /// Unlike the public `pod`, `pods` and `watch_pods`, these three give each Pod the entry for its own size.
    pub(crate) async fn whole_pod(&self, namespace: &str, name: &str) -> anyhow::Result<Pod> {
        Ok(self.pod_details(namespace, name).await?.pod)
    }

    pub(crate) async fn whole_pods(&self, selection: &Selection) -> anyhow::Result<Vec<Pod>> {
        Ok(self.details_of_pods(selection).await?.into_iter().map(|details| details.pod).collect())
    }

    pub(crate) fn watch_whole_pods(&self, selection: &Selection) -> impl Stream<Item = Seen<Pod>> + Send + use<> {
        self.watch::<PodSpec, _>(selection.namespace.as_deref(), selection.config(), |pod| pod_level::read(pod).0)
    }

    /// Reads the Pod, and makes the changes that `edit` returns for it, unless it has changed meanwhile: then it begins
    /// again. `None` removes an annotation. Returns the annotations that the changes were made to.
    pub(crate) async fn edit_annotations(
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
