//! The metadata of every Pod in the cluster, and the one annotation that the controller writes.

use std::borrow::Cow;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::Patch;
use kube::core::NamespaceResourceScope;
use kube::runtime::watcher;
use kube::{Api, Resource};
use serde::Deserialize;
use serde_json::json;

use crate::cluster::Cluster;
use crate::cluster::backoff::backing_off;
use crate::cluster::object::{Metadata, controller_reference, created};
use crate::cluster::owners::owner_ref;
use crate::cluster::watch::{WATCH_SECONDS, describe_failure};
use crate::model::policy::PodMetadata;
use crate::model::{CallError, PodId, annotations};

const PAGE: u32 = 500;

/// A Pod in the controller's store. It is cut down as it is parsed, because the store holds every Pod.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Metadata")]
pub struct PodEntry {
    /// Only what kube needs to find the entry, and to resume a watch.
    key: ObjectMeta,
    pub pod: Arc<PodMetadata>,
}

impl From<Metadata> for PodEntry {
    fn from(Metadata { mut metadata }: Metadata) -> Self {
        let bare = PodMetadata {
            id: PodId {
                uid: metadata.uid.take().unwrap_or_default().into(),
                namespace: metadata.namespace.clone().unwrap_or_default(),
                name: metadata.name.clone().unwrap_or_default(),
            },
            created: created(&metadata),
            labels: metadata.labels.as_ref().map(Into::into).unwrap_or_default(),
            owner: controller_reference(&metadata).map(owner_ref),
            is_terminating: metadata.deletion_timestamp.is_some(),
            ..PodMetadata::default()
        };
        let parsed = bare.with_annotations(&metadata.annotations.unwrap_or_default());
        // A copy has none of the spare capacity that parsing leaves, which is a fifth of the controller's memory.
        let pod = Arc::new(parsed.clone());
        let ObjectMeta { name, namespace, resource_version, .. } = metadata;
        Self { key: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, pod }
    }
}

impl Resource for PodEntry {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn group((): &()) -> Cow<'_, str> {
        Pod::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        Pod::version(&())
    }

    fn kind((): &()) -> Cow<'_, str> {
        Pod::kind(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        Pod::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.key
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.key
    }

    /// The API server then leaves out each Pod's spec and status.
    fn metadata_api() -> bool {
        true
    }
}

impl Cluster {
    /// The Pods that have not ended. An error is a failure that the watch recovers from.
    pub fn watch_pod_metadata(&self) -> impl Stream<Item = Result<watcher::Event<PodEntry>, String>> + use<> {
        let live = watcher::Config::default().fields("status.phase!=Succeeded,status.phase!=Failed");
        let events = watcher(Api::all(self.watch_client.clone()), live.page_size(PAGE).timeout(WATCH_SECONDS));
        backing_off(events).map(|event| event.map_err(|error| describe_failure(&error)))
    }

    /// Through `pods/status`, so the controller needs no right to patch Pods. `None` removes the annotation.
    pub async fn write_pod_policy(&self, pod: &PodId, text: Option<&str>) -> Result<(), CallError> {
        let patch = json!({"metadata": {"uid": pod.uid, "annotations": {annotations::POLICY: text}}});
        self.patch(pod, Some("status"), &Patch::Merge(patch), false).await
    }
}
