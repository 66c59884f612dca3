//! The controllers above a Pod.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, ObjectMeta, OwnerReference};
use kube::api::GetParams;
use kube::core::Request;

use super::Cluster;
use super::calls::pods;
use super::object::{List, Metadata, controller, controller_reference, is_name, named};
use crate::model::policy::OwnerRef;
use crate::model::{CallError, Owner, Pod};

/// More controllers than any real chain has.
const MAX_DEPTH: usize = 8;

/// A kind of controller that the agent's roles let it read.
struct Readable {
    group: &'static str,
    kind: &'static str,
    plural: &'static str,
}

static READABLE: [Readable; 6] = [
    Readable { group: "apps", kind: "ReplicaSet", plural: "replicasets" },
    Readable { group: "apps", kind: "StatefulSet", plural: "statefulsets" },
    Readable { group: "batch", kind: "Job", plural: "jobs" },
    Readable { group: "apps", kind: "Deployment", plural: "deployments" },
    Readable { group: "apps", kind: "DaemonSet", plural: "daemonsets" },
    Readable { group: "batch", kind: "CronJob", plural: "cronjobs" },
];

fn readable(kind: &str) -> Option<&'static Readable> {
    READABLE.iter().find(|readable| readable.kind == kind)
}

fn group(owner: &OwnerReference) -> &str {
    owner.api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Which controllers a walk up a chain reads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// Those in `READABLE`.
    Workloads,
    /// Any other kind too, where the caller has the right.
    AnyKind,
}

fn above_first(chain: Vec<OwnerReference>) -> Vec<Owner> {
    chain.into_iter().skip(1).map(|owner| Owner { kind: owner.kind, name: owner.name }).collect()
}

pub(super) fn owner_ref(owner: &OwnerReference) -> OwnerRef {
    OwnerRef {
        api_version: owner.api_version.clone(),
        owner: Owner { kind: owner.kind.clone(), name: owner.name.clone() },
        uid: owner.uid.as_str().into(),
    }
}

impl Cluster {
    /// The controller of the Pod's controller.
    pub async fn grandparent(&self, pod: &Pod) -> Result<Option<Owner>, CallError> {
        let Some(owner) = &pod.owner else { return Ok(None) };
        let Some(kind) = readable(&owner.kind) else { return Ok(None) };
        Ok(self.read_controller(kind, &pod.id.namespace, &owner.name).await?.as_ref().and_then(controller))
    }

    /// The controllers above the Pod's own, nearest first. The last is the topmost, or one that cannot be read.
    pub async fn ancestors(&self, pod: &Pod) -> Result<Vec<Owner>, CallError> {
        if pod.owner.as_ref().is_none_or(|owner| readable(&owner.kind).is_none()) {
            return Ok(Vec::new());
        }
        // An `Owner` has no API group, so the Pod is read again.
        let list: List<Metadata> = self.fetch(pods(&pod.id).list_metadata(&named(&pod.id.name))).await?;
        let mut found = list.into_items().into_iter().map(|item| item.metadata);
        let Some(own) = found.find(|metadata| metadata.uid.as_deref() == Some(&*pod.id.uid)) else {
            return Ok(Vec::new());
        };
        self.controllers(&pod.id.namespace, &own).await.map(above_first)
    }

    /// The same for a Pod's controller of any kind, such as an operator's.
    pub async fn owners_above(&self, namespace: &str, first: &OwnerRef) -> Result<Vec<OwnerRef>, CallError> {
        let Owner { kind, name } = first.owner.clone();
        let first = OwnerReference { api_version: first.api_version.clone(), kind, name, ..OwnerReference::default() };
        Ok(self.chain(namespace, Some(first), Reach::AnyKind).await?.iter().skip(1).map(owner_ref).collect())
    }

    /// Whether the owner is known to be gone, replaced or being deleted. The garbage collector would take what it owns.
    pub async fn is_gone(&self, namespace: &str, owner: &OwnerRef) -> Result<bool, CallError> {
        let Owner { kind, name } = owner.owner.clone();
        let reference = OwnerReference { api_version: owner.api_version.clone(), kind, name, ..<_>::default() };
        let Some(path) = self.path_of(namespace, &reference).await? else { return Ok(false) };
        let found = if_allowed(self.read_metadata(path, &reference.name).await.map(Some))?;
        let is_it = |found: ObjectMeta| found.uid.as_deref() == Some(&owner.uid) && found.deletion_timestamp.is_none();
        Ok(found.is_some_and(|found| !found.is_some_and(is_it)))
    }

    /// An object's controller, and each one above it.
    pub(super) async fn controllers(
        &self,
        namespace: &str,
        object: &ObjectMeta,
    ) -> Result<Vec<OwnerReference>, CallError> {
        self.chain(namespace, controller_reference(object).cloned(), Reach::Workloads).await
    }

    async fn chain(
        &self,
        namespace: &str,
        mut next: Option<OwnerReference>,
        reach: Reach,
    ) -> Result<Vec<OwnerReference>, CallError> {
        let mut chain = Vec::<OwnerReference>::new();
        while let Some(owner) = next.take() {
            let is_same = |seen: &OwnerReference| {
                group(seen) == group(&owner) && seen.kind == owner.kind && seen.name == owner.name
            };
            if chain.len() == MAX_DEPTH || chain.iter().any(is_same) {
                break;
            }
            let metadata = match readable(&owner.kind).filter(|kind| kind.group == group(&owner)) {
                Some(kind) => self.read_controller(kind, namespace, &owner.name).await?,
                None if reach == Reach::AnyKind => self.read_other_controller(namespace, &owner).await?,
                None => None,
            };
            next = metadata.as_ref().and_then(controller_reference).cloned();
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
        let path = format!("/apis/{}/v1/namespaces/{namespace}/{}", kind.group, kind.plural);
        self.read_metadata(path, name).await
    }

    async fn read_other_controller(
        &self,
        namespace: &str,
        owner: &OwnerReference,
    ) -> Result<Option<ObjectMeta>, CallError> {
        let Some(path) = self.path_of(namespace, owner).await? else { return Ok(None) };
        if_allowed(self.read_metadata(path, &owner.name).await)
    }

    /// An owner reference names a kind, and only discovery knows its path.
    async fn path_of(&self, namespace: &str, owner: &OwnerReference) -> Result<Option<String>, CallError> {
        let version = &owner.api_version;
        if !version.splitn(2, '/').all(is_name) {
            return Ok(None);
        }
        let root = if group(owner).is_empty() { format!("/api/{version}") } else { format!("/apis/{version}") };
        let discovery = http::Request::get(&root).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest);
        let served: Option<APIResourceList> = if_allowed(if_present(self.fetch(discovery).await))?;
        let mut resources = served.into_iter().flat_map(|list| list.resources);
        let found =
            resources.find(|resource| resource.kind == owner.kind && resource.namespaced && is_name(&resource.name));
        Ok(found.map(|resource| format!("{root}/namespaces/{namespace}/{}", resource.name)))
    }

    async fn read_metadata(&self, path: String, name: &str) -> Result<Option<ObjectMeta>, CallError> {
        if !is_name(name) {
            return Ok(None);
        }
        let object = self.fetch::<Metadata>(Request::new(path).get_metadata(name, &GetParams::default())).await;
        if_present(object.map(|object| object.metadata))
    }
}

fn if_present<T>(result: Result<T, CallError>) -> Result<Option<T>, CallError> {
    match result {
        Err(CallError::Stale) => Ok(None),
        other => other.map(Some),
    }
}

fn if_allowed<T>(result: Result<Option<T>, CallError>) -> Result<Option<T>, CallError> {
    match result {
        Err(CallError::Unauthorized(_) | CallError::Rejected(_)) => Ok(None),
        other => other,
    }
}
