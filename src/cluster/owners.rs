//! The controllers above a Pod.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;

use super::Cluster;
use super::calls::pods;
use super::convert::{controller, controller_reference};
use super::object::{Metadata, is_name, named};
use crate::model::{CallError, Owner, Pod};

/// More controllers than any real chain has.
const MAX_DEPTH: usize = 8;

/// A kind of controller that the agent's roles let it read.
struct Readable {
    group: &'static str,
    kind: &'static str,
    plural: &'static str,
    /// Older roles lack the right, and must keep working.
    is_optional: bool,
}

static READABLE: [Readable; 6] = [
    Readable { group: "apps", kind: "ReplicaSet", plural: "replicasets", is_optional: false },
    Readable { group: "apps", kind: "StatefulSet", plural: "statefulsets", is_optional: false },
    Readable { group: "batch", kind: "Job", plural: "jobs", is_optional: false },
    Readable { group: "apps", kind: "Deployment", plural: "deployments", is_optional: true },
    Readable { group: "apps", kind: "DaemonSet", plural: "daemonsets", is_optional: true },
    Readable { group: "batch", kind: "CronJob", plural: "cronjobs", is_optional: true },
];

fn readable(kind: &str) -> Option<&'static Readable> {
    READABLE.iter().find(|readable| readable.kind == kind)
}

fn group(owner: &OwnerReference) -> &str {
    owner.api_version.split_once('/').map_or("", |(group, _)| group)
}

/// A list of objects of any kind.
#[derive(Deserialize)]
struct MetadataList {
    items: Option<Vec<Metadata>>,
}

impl Cluster {
    /// The controller of the Pod's controller.
    pub async fn grandparent(&self, pod: &Pod) -> Result<Option<Owner>, CallError> {
        let Some(owner) = &pod.owner else { return Ok(None) };
        let Some(kind) = readable(&owner.kind).filter(|kind| !kind.is_optional) else { return Ok(None) };
        Ok(self.read_controller(kind, &pod.id.namespace, &owner.name).await?.as_ref().and_then(controller))
    }

    /// The controllers above the Pod's own, nearest first. The last is the topmost, or one that cannot be read.
    pub(crate) async fn ancestors(&self, pod: &Pod) -> Result<Vec<Owner>, CallError> {
        if pod.owner.as_ref().is_none_or(|owner| readable(&owner.kind).is_none()) {
            return Ok(Vec::new());
        }
        // An `Owner` has no API group, so the Pod is read again.
        let list: MetadataList = self.fetch(pods(&pod.id).list_metadata(&named(&pod.id.name))).await?;
        let mut found = list.items.into_iter().flatten().map(|item| item.metadata);
        let Some(own) = found.find(|metadata| metadata.uid.as_deref() == Some(&*pod.id.uid)) else {
            return Ok(Vec::new());
        };
        let chain = self.controllers(&pod.id.namespace, &own).await?;
        Ok(chain.into_iter().skip(1).map(|owner| Owner { kind: owner.kind, name: owner.name }).collect())
    }

    /// An object's controller, and each one above it.
    pub(super) async fn controllers(
        &self,
        namespace: &str,
        object: &ObjectMeta,
    ) -> Result<Vec<OwnerReference>, CallError> {
        let mut chain = Vec::<OwnerReference>::new();
        let mut next = controller_reference(object).cloned();
        while let Some(owner) = next.take() {
            let is_same = |seen: &OwnerReference| {
                group(seen) == group(&owner) && seen.kind == owner.kind && seen.name == owner.name
            };
            if chain.len() == MAX_DEPTH || chain.iter().any(is_same) {
                break;
            }
            if let Some(kind) = readable(&owner.kind).filter(|kind| kind.group == group(&owner)) {
                let metadata = self.read_controller(kind, namespace, &owner.name).await?;
                next = metadata.as_ref().and_then(controller_reference).cloned();
            }
            chain.push(owner);
        }
        Ok(chain)
    }

    async fn read_controller(
        &self,
        kind: &Readable,
        namespace: &str,
        name: &str,
    ) -> Result<Option<ObjectMeta>, CallError> {
        if !is_name(name) {
            return Ok(None);
        }
        let all = Request::new(format!("/apis/{}/v1/namespaces/{namespace}/{}", kind.group, kind.plural));
        match self.fetch::<Metadata>(all.get_metadata(name, &GetParams::default())).await {
            Ok(object) => Ok(Some(object.metadata)),
            Err(CallError::Stale) => Ok(None),
            Err(CallError::Unauthorized(_) | CallError::Rejected(_)) if kind.is_optional => Ok(None),
            Err(error) => Err(error),
        }
    }
}
