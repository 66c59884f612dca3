//! The calls that resize or evict a Pod.

use std::time::Duration;

use json_patch::PatchOperation;
use json_patch::jsonptr::PointerBuf;
use k8s_openapi::api::policy::v1::Eviction;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, Preconditions};
use kube::Resource;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::Cluster;
use super::errors::classify;
use super::object::Object;
use super::patch::{self, annotation_path, metadata_path};
use super::wire::PodSpec;
use crate::model::{Call, CallError, Pod, PodId, Reply, Role, Sizes, annotations};

/// A request, or why it could not be built.
type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn pods(pod: &PodId) -> Request {
    Request::new(Object::<PodSpec>::url_path(&(), Some(&pod.namespace)))
}

/// The start of a JSON patch that holds only for this Pod, with this spec and this request. A resource version would
/// fail on every change of the status or a label too, so a busy Pod could never be resized.
fn preconditions(pod: &Pod) -> Vec<PatchOperation> {
    let mut tests = Vec::new();
    if let Some(request) = pod.annotations.request.as_deref() {
        tests.push(patch::test(annotation_path(annotations::REQUEST), request));
    }
    if let Some(id) = pod.annotations.request_id.as_deref() {
        tests.push(patch::test(annotation_path(annotations::REQUEST_ID), id));
    }
    tests.push(patch::test(metadata_path("uid"), &*pod.id.uid));
    tests.push(patch::test(metadata_path("generation"), pod.generation));
    tests
}

/// Names only what changes, so that every other value stays as its owner wrote it.
fn resize_patch(pod: &Pod, changes: &Sizes) -> Patch<Value> {
    let mut operations = preconditions(pod);
    let listed = |list: &'static str, main: bool| {
        let containers = pod.real_containers().filter(move |container| (container.role == Role::Main) == main);
        let path = move |index: usize| PointerBuf::from_tokens(["spec", list, &index.to_string(), "resources"]);
        containers.enumerate().map(move |(index, container)| (container, path(index)))
    };
    let own = pod.pod_level().map(|own| (own, PointerBuf::from_tokens(["spec", "resources"])));
    for (container, resources) in listed("containers", true).chain(listed("initContainers", false)).chain(own) {
        let Value::Object(sides) = json!(changes.of(&container.name)) else { continue };
        for (side, values) in sides {
            let path = resources.with_trailing_token(&side);
            match values {
                Value::Object(values) if container.sides.contains(&side.as_str()) => {
                    for (resource, value) in values {
                        operations.push(patch::add(path.with_trailing_token(resource), value));
                    }
                }
                whole => operations.push(patch::add(path, whole)),
            }
        }
    }
    patch::json(operations)
}

fn remove_request_patch(pod: &Pod) -> Patch<Value> {
    let mut operations = preconditions(pod);
    operations.push(patch::remove(annotation_path(annotations::REQUEST)));
    patch::json(operations)
}

fn patch_request(pod: &PodId, subresource: Option<&str>, patch: &Patch<Value>, dry_run: bool) -> Built {
    let params = PatchParams { dry_run, field_manager: Some("resize-agent".into()), ..PatchParams::default() };
    match subresource {
        Some(subresource) => pods(pod).patch_subresource(subresource, &pod.name, &params, patch),
        None => pods(pod).patch(&pod.name, &params, patch),
    }
}

/// The UID keeps it off a namesake.
fn eviction(pod: &PodId, dry_run: bool) -> Eviction {
    Eviction {
        metadata: ObjectMeta { name: Some(pod.name.clone()), ..ObjectMeta::default() },
        delete_options: Some(DeleteOptions {
            preconditions: Some(Preconditions { uid: Some(pod.uid.to_string()), resource_version: None }),
            dry_run: dry_run.then(|| vec!["All".into()]),
            ..DeleteOptions::default()
        }),
    }
}

impl Cluster {
    pub async fn call(&self, pod: &Pod, call: &Call) -> Reply {
        match call {
            Call::Charge(call) => Reply::Called(self.charge(pod, call).await),
            Call::Evict { dry_run } => Reply::Called(self.evict(&pod.id, *dry_run).await),
            Call::FindOwner => Reply::FoundOwners(self.ancestors(pod).await),
            Call::Validate(changes) => self.resize_and_read(pod, changes, true).await,
            Call::Resize(changes) => self.resize_and_read(pod, changes, false).await,
            Call::RemoveRequest => {
                Reply::Called(self.patch(&pod.id, Some("status"), &remove_request_patch(pod), false).await)
            }
        }
    }

    pub async fn resize(&self, pod: &Pod, changes: &Sizes, dry_run: bool) -> Result<(), CallError> {
        self.patch(&pod.id, Some("resize"), &resize_patch(pod, changes), dry_run).await
    }

    /// The same, with the latest version of the Pod where that is news.
    async fn resize_and_read(&self, pod: &Pod, changes: &Sizes, dry_run: bool) -> Reply {
        let request = patch_request(&pod.id, Some("resize"), &resize_patch(pod, changes), dry_run);
        let (result, latest) = match self.fetch::<Object<PodSpec>>(request).await {
            Ok(patched) => (Ok(()), Some(patched).filter(|_| !dry_run)),
            Err(CallError::Stale) => {
                // An empty dry run answers with the Pod, and needs no right to get Pods.
                let request = patch_request(&pod.id, Some("resize"), &patch::json(Vec::new()), true);
                (Err(CallError::Stale), self.fetch(request).await.ok())
            }
            Err(error) => (Err(error), None),
        };
        Reply::Patched { result, latest: latest.map(|latest| Box::new(latest.into())) }
    }

    pub async fn evict(&self, pod: &PodId, dry_run: bool) -> Result<(), CallError> {
        let params = PostParams { dry_run, ..PostParams::default() };
        let body = serde_json::to_vec(&eviction(pod, dry_run)).map_err(kube::core::request::Error::SerializeBody);
        let request = body.and_then(|body| pods(pod).create_subresource("eviction", &pod.name, &params, body));
        self.send(request).await
    }

    pub(super) async fn patch(
        &self,
        pod: &PodId,
        subresource: Option<&str>,
        patch: &Patch<Value>,
        dry_run: bool,
    ) -> Result<(), CallError> {
        self.send(patch_request(pod, subresource, patch, dry_run)).await
    }

    /// Sends a request whose answer does not matter: the watch brings the result.
    pub(super) async fn send(&self, request: Built) -> Result<(), CallError> {
        self.fetch::<IgnoredAny>(request).await.map(drop)
    }

    pub(super) async fn fetch<T: DeserializeOwned>(&self, request: Built) -> Result<T, CallError> {
        let request = request.map_err(|error| CallError::Rejected(error.to_string()))?;
        match tokio::time::timeout(TIMEOUT, self.client.request(request)).await {
            Ok(answer) => answer.map_err(|error| classify(&error)),
            Err(_) => Err(CallError::Unavailable(format!("no answer within {}s", TIMEOUT.as_secs()))),
        }
    }
}
