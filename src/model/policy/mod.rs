//! `ResizePolicy` and `ClusterResizePolicy`, the objects that they are weighed against, and what a Pod gets of them.

mod blocks;
mod controllers;
mod objects;
mod pod_policy;
mod right_size;
mod schema;
mod selector;
mod spec;
mod status;
pub(crate) mod workload;

pub(crate) use blocks::{Block, BoostBlock};
pub(crate) use controllers::{AdviceOnly, ControllerKind};
pub(crate) use objects::{Fact, Hpa, Named, OwnerRef, PodMetadata, PolicyId, ResizePolicy};
pub(crate) use pod_policy::{ByContainer, GuardBlock, PodPolicy, ScaledResource, Sourced};
pub(crate) use right_size::{Mode, RightSizeBlock};
pub(crate) use selector::Labels;
pub(crate) use spec::{ClusterPolicySpec, ContainerBlocks, PolicySpec};
pub(crate) use status::{Overlap, PolicyCondition, PolicyStatus};

/// The API group and version of all three kinds.
pub(crate) const GROUP: &str = "policy.resize-agent";
pub(crate) const VERSION: &str = "v1alpha1";
