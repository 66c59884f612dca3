//! A WorkloadSize and its `spec`. The doc comments of the spec are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::WorkloadStatus;
use crate::model::formats::handed_hours::HandedHours;
use crate::model::formats::template_record::KeptSize;
use crate::model::pod::Owner;
use crate::model::policy::schema;
use crate::model::resources::{Quantities, Resources};
use crate::model::uid::Uid;

/// The object, as far as it is read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkloadSize {
    pub namespace: String,
    pub name: String,
    pub uid: Uid,
    pub resource_version: String,
    pub generation: i64,
    pub has_owner: bool,
    /// The controller has created it.
    pub is_automatic: bool,
    /// It has the label by which the admission policy finds it.
    pub is_marked: bool,
    pub spec: WorkloadSpec,
    /// Why `spec.containers` cannot be read.
    pub mistake: Option<String>,
    pub status: Option<WorkloadStatus>,
    /// The past use that a user has handed it, until that is in the status.
    pub handed: Option<HandedHours>,
}

impl WorkloadSize {
    /// Whether its status is about Pods that come from no Job.
    pub fn has_had_own_pods(&self) -> bool {
        self.status.as_ref().is_some_and(|status| !["", "Job"].contains(&status.pod_owner.as_str()))
    }
}

/// The workload, and the sizes that its Pods are to keep. They lapse when the resources in its template change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadSpec {
    pub workload: WorkloadRef,
    /// The kept sizes. Running Pods are resized to them once, and new Pods start with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub containers: Vec<KeptContainer>,
}

/// The Pods' controller. For a ReplicaSet's Pods it is the Deployment, and for those of a CronJob's Job the CronJob.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadRef {
    /// Such as Deployment, StatefulSet, DaemonSet, CronJob, or an operator's own kind.
    #[schemars(length(max = 63), pattern(r"^[A-Z][A-Za-z0-9]*$"))]
    pub kind: String,
    /// Its name, in the same namespace.
    #[schemars(length(max = 253))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeptContainer {
    /// The name of a container or a sidecar, which may be an injected one.
    #[schemars(length(max = 63))]
    pub name: String,
    /// The requests to keep. One that is left out stays the template's.
    #[serde(default, skip_serializing_if = "Quantities::is_empty")]
    #[schemars(schema_with = "schema::quantities")]
    pub requests: Quantities,
    /// The limits to keep. One that is left out stays the template's.
    #[serde(default, skip_serializing_if = "Quantities::is_empty")]
    #[schemars(schema_with = "schema::quantities")]
    pub limits: Quantities,
    /// Any text, such as a time. Change it to keep a size again after it has lapsed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub kept_at: Option<String>,
    /// Requests and limits that the container has in the template that this size is for. The size then waits for that
    /// template. Without them, it is for the template of the newest Pod.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    #[schemars(schema_with = "schema::any_resources")]
    pub for_template: Resources,
}

impl KeptContainer {
    pub fn kept(&self) -> KeptSize {
        let size = Resources { requests: self.requests, limits: self.limits };
        KeptSize { size, kept_at: self.kept_at.clone(), for_template: self.for_template }
    }
}

impl WorkloadRef {
    /// The name that its WorkloadSize must have, so that it has only one.
    pub fn object_name(&self) -> String {
        format!("{}-{}", self.kind.to_ascii_lowercase(), self.name)
    }

    /// Whether a Pod's controller is this workload or, by its name, comes from it. The admission policy has the same rule.
    pub fn is_behind(&self, controller: &Owner) -> bool {
        let ending = controller.name.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('-'));
        match controller.kind.as_str() {
            kind if kind == self.kind => controller.name == self.name,
            "Job" => Self::may_run_jobs(&self.kind) && ending.is_some_and(is_generated),
            "ReplicaSet" => self.kind != "CronJob" && ending.is_some_and(|hash| !hash.contains('-')),
            _ => false,
        }
    }

    pub fn may_run_jobs(kind: &str) -> bool {
        !["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"].contains(&kind)
    }

    /// Whether a Job that this object owns is one of a series of runs, and so no workload of its own.
    pub fn runs_job(&self, name: &str) -> bool {
        self.kind == "CronJob" || self.is_behind(&Owner { kind: "Job".into(), name: name.into() })
    }
}

/// A time or a count, or the five characters that the API server adds to a `generateName`.
fn is_generated(ending: &str) -> bool {
    let is_number = !ending.is_empty() && ending.chars().all(|c| c.is_ascii_digit());
    is_number || (ending.len() == 5 && ending.chars().all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c)))
}

impl From<&Owner> for WorkloadRef {
    fn from(Owner { kind, name }: &Owner) -> Self {
        Self { kind: kind.clone(), name: name.clone() }
    }
}

/// As kubectl takes it.
impl std::fmt::Display for WorkloadRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.kind.to_ascii_lowercase(), self.name)
    }
}
