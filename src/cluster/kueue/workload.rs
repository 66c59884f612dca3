//! The fields of Kueue's Workload that the agent reads.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::cluster::object::Kind;
use crate::cluster::wire::Condition;

/// A Workload's queue and priority.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub queue_name: String,
    pub priority: Option<i32>,
    pub priority_class_ref: Value,
    pub active: Option<bool>,
}

/// What Kueue has decided about a Workload.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct WorkloadStatus {
    pub admission: Admission,
    pub conditions: Vec<Condition>,
}

/// The quota that a Workload holds. Empty until Kueue reserves some.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Admission {
    pub pod_set_assignments: Vec<Assignment>,
}

/// The flavor of each resource of one pod set.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Assignment {
    pub name: String,
    pub flavors: BTreeMap<String, String>,
}

impl Kind for WorkloadSpec {
    const NAMES: [&'static str; 4] = ["kueue.x-k8s.io", "v1beta2", "Workload", "workloads"];
    type Status = WorkloadStatus;
}
