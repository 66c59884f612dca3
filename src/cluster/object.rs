//! An API object cut down to the fields that the agent reads. The full types cost several times the memory and the
//! parsing time, most of it for `managedFields`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::SystemTime;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta, OwnerReference};
use kube::api::ListParams;
use kube::core::DynamicResourceScope;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::model::{Owner, Time};

/// The `spec` of a kind of object, which also names the kind.
pub trait Kind: Clone + Debug + Default + DeserializeOwned + Send + Sync + 'static {
    /// Group, version, kind and plural.
    const NAMES: [&'static str; 4];
    type Status: Clone + Debug + Default + DeserializeOwned + Send + Sync;
}

/// An API object of the kind `K`, which kube can list and watch.
#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "")]
pub struct Object<K: Kind> {
    #[serde(deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: K,
    #[serde(default)]
    pub status: K::Status,
}

/// An object of any kind.
#[derive(Deserialize)]
pub struct Metadata {
    #[serde(deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
}

#[derive(Deserialize)]
pub struct List<T> {
    #[serde(default)]
    pub metadata: meta::ListMeta,
    items: Option<Vec<T>>,
}

impl<T> List<T> {
    pub fn into_items(self) -> Vec<T> {
        self.items.unwrap_or_default()
    }
}

/// Whether free text, as in an annotation or an owner reference, can go into a path or a selector as it is.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}

/// The agent's roles let it list some kinds that it may not get.
pub fn named(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

pub fn controller_reference(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

pub fn controller(metadata: &ObjectMeta) -> Option<Owner> {
    let owner = controller_reference(metadata)?;
    Some(Owner { kind: owner.kind.clone(), name: owner.name.clone() })
}

pub fn created(metadata: &ObjectMeta) -> Time {
    metadata.creation_timestamp.as_ref().map(|time| SystemTime::from(time.0).into()).unwrap_or_default()
}

fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    /// The fields of `metadata` that are kept.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Slim {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<meta::Time>,
        deletion_timestamp: Option<meta::Time>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        owner_references: Option<Vec<OwnerReference>>,
    }
    let slim = Slim::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: slim.name,
        namespace: slim.namespace,
        uid: slim.uid,
        resource_version: slim.resource_version,
        generation: slim.generation,
        creation_timestamp: slim.creation_timestamp,
        deletion_timestamp: slim.deletion_timestamp,
        labels: slim.labels,
        annotations: slim.annotations,
        owner_references: slim.owner_references,
        ..ObjectMeta::default()
    })
}

impl<K: Kind> kube::Resource for Object<K> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn group((): &()) -> Cow<'_, str> {
        K::NAMES[0].into()
    }

    fn version((): &()) -> Cow<'_, str> {
        K::NAMES[1].into()
    }

    fn kind((): &()) -> Cow<'_, str> {
        K::NAMES[2].into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::NAMES[3].into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
