//! `ResizePolicy` and `ClusterResizePolicy`, the objects that they are weighed against, and what a Pod gets of them.

mod blocks;
mod controllers;
mod headroom;
mod hpa;
mod objects;
pub mod pause;
mod pod_metadata;
mod pod_policy;
mod right_size;
mod schema;
mod selector;
mod spec;
mod status;
pub mod workload;

pub use blocks::{Block, BoostBlock, RuntimeBlock};
pub use controllers::{AdviceOnly, ControllerKind};
pub use hpa::{Hpa, ScaledResource, Scaling, Standing, Utilization};
pub use objects::{Budget, ClusterEvent, Inspection, Named, OwnerRef, PolicyId, ResizePolicy};
pub use pause::{Pause, PauseLevel, Pauses, WatchedPauses};
pub use pod_metadata::PodMetadata;
pub use pod_policy::{ByContainer, GuardBlock, PodPolicy, Sourced, VpaMinimum};
pub use right_size::{Mode, Moves, RightSizeBlock};
pub use selector::{Labels, Selector};
pub use spec::{ClusterPolicySpec, ContainerBlocks, PolicySpec};
pub use status::{Overlap, PolicyCondition, PolicyStatus};

/// The API group and version of all four kinds.
pub const GROUP: &str = "policy.resize-agent";
pub const VERSION: &str = "v1alpha1";
