//! The objects that the controller watches, reduced to what a Pod's policy depends on.

use std::fmt;

use super::ControllerKind;
use super::hpa::Hpa;
use super::pause::Pauses;
use super::selector::{Labels, Selector};
use super::spec::ClusterPolicySpec;
use super::status::PolicyStatus;
use super::workload::{FailedCreate, Quota, WorkloadSize};
use crate::model::LimitRange;
use crate::model::autoscaling::Vpa;
use crate::model::pod::{Owner, Pod};
use crate::model::resources::Amounts;
use crate::model::time::Time;
use crate::model::uid::Uid;
use crate::model::watch_event::WatchEvent;

/// Names a policy of either kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PolicyId {
    /// `None` for a ClusterResizePolicy.
    pub namespace: Option<String>,
    pub name: String,
}

/// As kubectl takes it.
impl fmt::Display for PolicyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.namespace.is_some() { "ResizePolicy" } else { "ClusterResizePolicy" };
        write!(f, "{kind}/{}", self.name)
    }
}

/// A policy of either kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResizePolicy {
    pub id: PolicyId,
    pub created: Time,
    pub generation: i64,
    /// The error says why it cannot be read. A ResizePolicy has an empty namespace selector.
    pub spec: Result<ClusterPolicySpec, String>,
    pub status: Option<PolicyStatus>,
}

/// A `PodDisruptionBudget`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    /// `None` selects no Pod.
    pub selector: Option<Selector>,
    /// It allows an eviction while all of its Pods are ready.
    pub can_allow_one: bool,
}

/// What the API server says just before a Pod is moved.
#[derive(Clone, Debug)]
pub struct Inspection {
    pub pod: Pod,
    /// Those of the Pod's controller, with the Pod.
    pub replicas: u64,
    pub ready_replicas: u64,
    /// Its words, if it refuses a dry run of the eviction.
    pub refusal: Option<String>,
    /// The admission policy that sizes new Pods is installed.
    pub sizes_at_creation: bool,
}

/// An object in a namespace. A Namespace counts as being in itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named<T> {
    /// Empty for a ClusterResizePolicy.
    pub namespace: String,
    pub name: String,
    pub value: T,
}

/// An event of any of the controller's watches but that of Pods.
#[derive(Debug)]
pub enum ClusterEvent {
    Policy(WatchEvent<Named<ResizePolicy>>),
    ClusterPolicy(WatchEvent<Named<ResizePolicy>>),
    Namespace(WatchEvent<Named<Labels>>),
    /// Without its recommendations, which change every minute.
    Vpa(WatchEvent<Named<Vpa>>),
    Hpa(WatchEvent<Named<Hpa>>),
    LimitRange(WatchEvent<Named<LimitRange>>),
    WorkloadSize(WatchEvent<Named<Box<WorkloadSize>>>),
    Quota(WatchEvent<Named<Quota>>),
    Budget(WatchEvent<Named<Budget>>),
    /// What it has allocatable.
    Node(WatchEvent<Named<Amounts>>),
    FailedCreate(WatchEvent<Named<FailedCreate>>),
    Pause(WatchEvent<Pauses>),
}

impl ClusterEvent {
    pub fn trouble(&self) -> Option<&str> {
        match self {
            Self::Policy(seen) | Self::ClusterPolicy(seen) => seen.trouble(),
            Self::Namespace(seen) => seen.trouble(),
            Self::Vpa(seen) => seen.trouble(),
            Self::Hpa(seen) => seen.trouble(),
            Self::LimitRange(seen) => seen.trouble(),
            Self::WorkloadSize(seen) => seen.trouble(),
            Self::Quota(seen) => seen.trouble(),
            Self::Budget(seen) => seen.trouble(),
            Self::Node(seen) => seen.trouble(),
            Self::FailedCreate(seen) => seen.trouble(),
            Self::Pause(seen) => seen.trouble(),
        }
    }
}

/// A Pod's controller, with all that it takes to read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnerRef {
    pub api_version: String,
    pub owner: Owner,
    pub uid: Uid,
}

impl OwnerRef {
    pub fn kind(&self) -> ControllerKind {
        let group = self.api_version.split_once('/').map_or("", |(group, _)| group);
        ControllerKind { group: group.into(), kind: self.owner.kind.clone() }
    }
}
