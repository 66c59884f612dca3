//! What the plugin and `doctor` ask of the API server.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use futures::Stream;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Resource;
use kube::api::{GetParams, ListParams, Patch, PostParams};
use kube::core::{Request, Selector};
use kube::runtime::watcher;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Cluster;
use super::errors::has_code;
use super::object::{Kind, List, Object};
use super::patch::{self, annotation_path, metadata_path};
use super::wire::{NodeSpec, PodSpec};
use crate::model::{CallError, Node, Pod, PodId, WatchEvent};

const PAGE: u32 = 500;

/// Which Pods to list or watch.
#[derive(Clone, Debug)]
pub struct Selection {
    /// `None` is all.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub field: Option<(&'static str, String)>,
}

impl Selection {
    pub fn on_node(node: &str) -> Self {
        Self { namespace: None, labels: None, field: Some(("spec.nodeName", node.into())) }
    }

    pub(super) fn config(&self) -> watcher::Config {
        let field_selector = self.field.as_ref().map(|(field, value)| format!("{field}={value}"));
        watcher::Config { label_selector: self.labels.clone(), field_selector, ..watcher::Config::default() }
    }
}

/// A kind of controller, by any of kubectl's names for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Workload {
    #[strum(to_string = "deployment", serialize = "deployments", serialize = "deploy")]
    Deployment,
    #[strum(to_string = "statefulset", serialize = "statefulsets", serialize = "sts")]
    StatefulSet,
    #[strum(to_string = "daemonset", serialize = "daemonsets", serialize = "ds")]
    DaemonSet,
    #[strum(to_string = "replicaset", serialize = "replicasets", serialize = "rs")]
    ReplicaSet,
    #[strum(to_string = "job", serialize = "jobs")]
    Job,
}

impl Workload {
    fn in_namespace(self, namespace: &str) -> Request {
        let group = if self == Self::Job { "batch" } else { "apps" };
        Request::new(format!("/apis/{group}/v1/namespaces/{namespace}/{self}s"))
    }
}

impl Cluster {
    pub async fn pod(&self, namespace: &str, name: &str) -> anyhow::Result<Pod> {
        self.pod_as(namespace, name).await
    }

    pub(super) async fn pod_as<T: From<Object<PodSpec>>>(&self, namespace: &str, name: &str) -> anyhow::Result<T> {
        match self.api::<PodSpec>(Some(namespace)).get(name).await {
            Ok(pod) => Ok(pod.into()),
            Err(error) if has_code(&error, 404) => bail!("there is no Pod \"{name}\" in the namespace {namespace}"),
            Err(error) => Err(self.explain(&error)),
        }
    }

    pub async fn pods(&self, selection: &Selection) -> anyhow::Result<Vec<Pod>> {
        self.pods_as(selection).await
    }

    pub(super) async fn pods_as<T: From<Object<PodSpec>>>(&self, selection: &Selection) -> anyhow::Result<Vec<T>> {
        let watcher::Config { label_selector, field_selector, .. } = selection.config();
        let mut params = ListParams { label_selector, field_selector, limit: Some(PAGE), ..ListParams::default() };
        let mut pods = Vec::new();
        loop {
            let page = self
                .api::<PodSpec>(selection.namespace.as_deref())
                .list(&params)
                .await
                .map_err(|error| self.explain(&error))?;
            pods.extend(page.items.into_iter().map(T::from));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(pods);
            }
        }
    }

    /// The objects of one namespace, or of all. There are none if the cluster lacks the kind.
    pub(super) async fn list_all<K: Kind>(&self, namespace: Option<&str>) -> Result<Vec<Object<K>>, CallError> {
        self.list_at(&Object::<K>::url_path(&(), namespace)).await
    }

    pub(super) async fn list_at<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, CallError> {
        let mut params = ListParams::default().limit(PAGE);
        let mut all = Vec::new();
        loop {
            let mut page: List<T> = match self.fetch(Request::new(path).list(&params)).await {
                Err(CallError::Stale) if all.is_empty() => return Ok(all),
                other => other?,
            };
            params.continue_token = page.metadata.continue_.take().filter(|token| !token.is_empty());
            all.extend(page.into_items());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    pub fn watch_pods(&self, selection: &Selection) -> impl Stream<Item = WatchEvent<Pod>> + Send + use<> {
        self.watch::<PodSpec, _>(selection.namespace.as_deref(), selection.config(), Pod::from)
    }

    pub(super) async fn workload(&self, kind: Workload, namespace: &str, name: &str) -> anyhow::Result<Value> {
        match self.fetch(kind.in_namespace(namespace).get(name, &GetParams::default())).await {
            Err(CallError::Stale) => bail!("there is no {kind} \"{name}\" in the namespace {namespace}"),
            other => Ok(other?),
        }
    }

    /// The label selector of a workload's Pods.
    pub async fn selector(&self, kind: Workload, namespace: &str, name: &str) -> anyhow::Result<String> {
        let mut workload = self.workload(kind, namespace, name).await?;
        let selector: LabelSelector =
            serde_json::from_value(workload["spec"]["selector"].take()).context("it has no selector")?;
        Ok(Selector::try_from(selector)?.to_string())
    }

    /// `None` if the user may not read Nodes.
    pub async fn node_if_allowed(&self, name: &str) -> anyhow::Result<Option<Node>> {
        match self.api::<NodeSpec>(None).get(name).await {
            Ok(node) => Ok(Some(node.into())),
            Err(error) if has_code(&error, 403) => Ok(None),
            Err(error) if has_code(&error, 404) => bail!("there is no node \"{name}\"; see `kubectl get nodes`"),
            Err(error) => Err(self.explain(&error)),
        }
    }

    /// Whether the caller has a right in every namespace. `resource` may be such as `pods/resize`.
    pub async fn may(&self, verb: &str, group: &str, resource: &str) -> anyhow::Result<bool> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
        let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
        let reviews = Request::new(SelfSubjectAccessReview::url_path(&(), None));
        let request = reviews.create(&PostParams::default(), serde_json::to_vec(&review)?);
        let answer: SelfSubjectAccessReview = self.fetch(request).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    /// Sets annotations with the user's own right to patch the Pod; `None` removes one. With `expected`, only if that
    /// annotation still holds that text, and then each one to be removed must be there.
    pub async fn annotate(
        &self,
        pod: &PodId,
        expected: Option<(&str, &str)>,
        changes: &[(&str, Option<&str>)],
    ) -> Result<(), CallError> {
        let patch = if let Some((key, text)) = expected {
            let mut operations =
                vec![patch::test(metadata_path("uid"), &*pod.uid), patch::test(annotation_path(key), text)];
            operations.extend(changes.iter().map(|&(key, value)| match value {
                Some(value) => patch::add(annotation_path(key), value),
                None => patch::remove(annotation_path(key)),
            }));
            patch::json(operations)
        } else {
            let annotations: BTreeMap<_, _> = changes.iter().copied().collect();
            Patch::Strategic(json!({"metadata": {"uid": pod.uid, "annotations": annotations}}))
        };
        self.patch(pod, None, &patch, false).await
    }
}
