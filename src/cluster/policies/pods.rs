//! The metadata of every Pod in the cluster, and the one annotation that the controller writes.

use std::borrow::Cow;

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
use crate::model::policy::workload::Replica;
use crate::model::policy::{Block, PodMetadata};
use crate::model::{CallError, HarmReport, PodId, Status, TemplateRecord, UsageReport, annotations, resources_map};

const PAGE: u32 = 500;
const MIRROR: &str = "kubernetes.io/config.mirror";

/// A Pod in the controller's store. It is cut down as it is parsed, because the store holds every Pod.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Metadata")]
pub struct PodEntry {
    /// Only what kube needs to find the entry, and to resume a watch.
    key: ObjectMeta,
    pub pod: PodMetadata,
}

impl From<Metadata> for PodEntry {
    fn from(Metadata { mut metadata }: Metadata) -> Self {
        let mut notes = metadata.annotations.take().unwrap_or_default();
        // The agent ignores an annotation that has a mistake.
        let is_set = |block: &Block| match block.annotation() {
            Some(annotations::GUARD) => annotations::flag(&notes, annotations::GUARD).is_some(),
            key => key.and_then(|key| notes.get(key)).is_some_and(|text| resources_map::parse_rules(text).is_ok()),
        };
        let uid = metadata.uid.take().unwrap_or_default();
        let owner = controller_reference(&metadata).map(owner_ref);
        let records = notes.get(annotations::TEMPLATE).filter(|_| owner.is_some());
        let records = records.map(|text| TemplateRecord::parse_all(text)).unwrap_or_default();
        let report = notes.get(annotations::USAGE).filter(|_| !records.is_empty());
        let report = report.and_then(|text| UsageReport::parse(text, &uid));
        let status =
            notes.get(annotations::STATUS).filter(|_| owner.is_some()).and_then(|text| Status::parse(text, &uid));
        let resized_at = status.and_then(|status| status.changed_at_will());
        let is_learned = records.iter().filter_map(|record| record.given).any(|given| given.size != given.chosen);
        let pod = PodMetadata {
            changed_at: resized_at.or(is_learned.then(|| created(&metadata))),
            harm: notes.get(annotations::HARM).and_then(|text| HarmReport::parse(text, &uid)).map(Box::new),
            id: PodId {
                uid: uid.into(),
                namespace: metadata.namespace.clone().unwrap_or_default(),
                name: metadata.name.clone().unwrap_or_default(),
            },
            created: created(&metadata),
            labels: metadata.labels.as_ref().map(Into::into).unwrap_or_default(),
            owner,
            is_exempt: annotations::flag(&notes, annotations::IGNORE) == Some(true) || notes.contains_key(MIRROR),
            is_terminating: metadata.deletion_timestamp.is_some(),
            annotated: Block::ALL.into_iter().filter(is_set).collect(),
            policy: notes.remove(annotations::POLICY),
            was_sized: records.iter().any(|record| record.given.is_some()),
            replicas: Replica::all(records, report),
        };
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
