//! The calls that resize or evict a Pod.

use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderValue};
use kube::Resource;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::Cluster;
use super::errors::classify;
use super::object::Object;
use super::wire::PodSpec;
use crate::model::{Call, CallError, Owner, Pod, PodId, Role, Sizes, annotations};

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn pods(pod: &PodId) -> Request {
    Request::new(Object::<PodSpec>::url_path(&(), Some(&pod.namespace)))
}

/// The start of a JSON patch that holds only for this Pod, with this spec and this request. A resource version would
/// fail on every change of the status or a label too, so a busy Pod could never be resized.
fn preconditions(pod: &Pod) -> Vec<Value> {
    let notes =
        [(annotations::REQUEST, &pod.annotations.request), (annotations::REQUEST_ID, &pod.annotations.request_id)];
    let notes = notes.into_iter().filter_map(|(key, value)| Some((annotation_path(key), json!(value.as_ref()?))));
    let fields = [("/metadata/uid".into(), json!(pod.id.uid)), ("/metadata/generation".into(), json!(pod.generation))];
    notes.chain(fields).map(|(path, value)| json!({"op": "test", "path": path, "value": value})).collect()
}

pub(super) fn annotation_path(key: &str) -> String {
    format!("/metadata/annotations/{}", key.replace('/', "~1"))
}

/// Names only what changes, so that every other value stays as its owner wrote it.
fn resize_patch(pod: &Pod, changes: &Sizes) -> Vec<Value> {
    let mut patch = preconditions(pod);
    let mut add = |place: String, value: Value| patch.push(json!({"op": "add", "path": place, "value": value}));
    for (list, main) in [("containers", true), ("initContainers", false)] {
        for (index, container) in pod.containers.iter().filter(|c| (c.role == Role::Main) == main).enumerate() {
            let Value::Object(written) = json!(changes.of(&container.name)) else { continue };
            for (key, values) in written {
                let side = format!("/spec/{list}/{index}/resources/{key}");
                match values {
                    Value::Object(values) if container.sides.contains(&&*key) => {
                        values.into_iter().for_each(|(resource, value)| add(format!("{side}/{resource}"), value));
                    }
                    whole => add(side, whole),
                }
            }
        }
    }
    patch
}

impl Cluster {
    /// Only `FindOwner` has an answer.
    pub async fn call(&self, pod: &Pod, call: &Call) -> Result<Option<Owner>, CallError> {
        let done = match call {
            Call::Charge(call) => self.charge(pod, call).await,
            Call::Evict { dry_run } => {
                let options = json!({"preconditions": {"uid": pod.id.uid}, "dryRun": dry_run.then_some(["All"])});
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.id.name}, "deleteOptions": options});
                let (params, body) =
                    (PostParams { dry_run: *dry_run, ..PostParams::default() }, eviction.to_string().into_bytes());
                self.send(pods(&pod.id).create_subresource("eviction", &pod.id.name, &params, body)).await
            }
            Call::FindOwner => return self.grandparent(pod).await,
            Call::Validate(changes) => {
                self.patch(&pod.id, Some("resize"), resize_patch(pod, changes).into(), true).await
            }
            Call::Resize(changes) => {
                self.patch(&pod.id, Some("resize"), resize_patch(pod, changes).into(), false).await
            }
            Call::RemoveRequest => {
                let mut patch = preconditions(pod);
                patch.push(json!({"op": "remove", "path": annotation_path(annotations::REQUEST)}));
                self.patch(&pod.id, Some("status"), patch.into(), false).await
            }
        };
        done.map(|()| None)
    }

    /// A list is a JSON patch, and an object a strategic merge patch.
    pub(super) async fn patch(
        &self,
        pod: &PodId,
        subresource: Option<&str>,
        patch: Value,
        dry_run: bool,
    ) -> Result<(), CallError> {
        let params = PatchParams { dry_run, field_manager: Some("resize-agent".into()), ..PatchParams::default() };
        let is_json_patch = patch.is_array();
        let (pods, patch) = (pods(pod), Patch::Strategic(patch));
        let request = match subresource {
            Some(subresource) => pods.patch_subresource(subresource, &pod.name, &params, &patch),
            None => pods.patch(&pod.name, &params, &patch),
        };
        let request = request.map(|mut request| {
            if is_json_patch {
                request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
            }
            request
        });
        self.send(request).await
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
