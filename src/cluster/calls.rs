//! The calls that change a Pod's spec, or its request.

use std::time::Duration;

use kube::Resource;
use kube::api::{Patch, PatchParams};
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

/// A strategic merge patch that names only what changes, so that every other value stays as its owner wrote it.
fn resize_patch(pod: &Pod, changes: &Sizes) -> Value {
    let mut patch = json!({"metadata": {"resourceVersion": pod.resource_version}});
    for (list, main) in [("containers", true), ("initContainers", false)] {
        let listed = pod.containers.iter().filter(|container| (container.role == Role::Main) == main);
        let entries = listed.filter_map(|c| Some(json!({"name": c.name, "resources": changes.get(&c.name)?})));
        let entries: Vec<_> = entries.collect();
        if !entries.is_empty() {
            patch["spec"][list] = entries.into();
        }
    }
    patch
}

impl Cluster {
    /// Only `FindOwner` has an answer.
    pub async fn call(&self, pod: &Pod, call: &Call) -> Result<Option<Owner>, CallError> {
        let done = match call {
            Call::FindOwner => return self.grandparent(pod).await,
            Call::Validate(changes) => self.patch(&pod.id, "resize", resize_patch(pod, changes), true).await,
            Call::Resize(changes) => self.patch(&pod.id, "resize", resize_patch(pod, changes), false).await,
            Call::RemoveRequest => {
                let metadata =
                    json!({"resourceVersion": pod.resource_version, "annotations": {annotations::REQUEST: null}});
                self.patch(&pod.id, "status", json!({"metadata": metadata}), false).await
            }
        };
        done.map(|()| None)
    }

    pub(super) async fn patch(
        &self,
        pod: &PodId,
        subresource: &str,
        patch: Value,
        dry_run: bool,
    ) -> Result<(), CallError> {
        let params = PatchParams { dry_run, field_manager: Some("resize-agent".into()), ..PatchParams::default() };
        let pods = Request::new(Object::<PodSpec>::url_path(&(), Some(&pod.namespace)));
        self.send(pods.patch_subresource(subresource, &pod.name, &params, &Patch::Strategic(patch))).await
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
