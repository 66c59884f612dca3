//! `HorizontalPodAutoscaler`s, reduced to what bears on the requests that they divide by.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::model::pod::Owner;
use crate::model::resources::Unit;

/// The controller that it scales, and the requests that it measures use against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hpa {
    pub target: Owner,
    pub resources: Vec<ScaledResource>,
}

/// One resource on whose utilisation an HPA scales.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScaledResource {
    /// The HPA's.
    pub name: String,
    pub resource: String,
    /// `None` is the sum over the Pod's containers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// `None` from a controller of another release, which leaves the request at its baseline.
    #[serde(flatten)]
    pub scaling: Option<Scaling>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scaling {
    pub target: Utilization,
    pub min_replicas: u32,
    pub standing: Standing,
}

/// Use as a share of the request, in percent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Utilization(pub NonZeroU32);

impl Utilization {
    pub fn percent(self) -> u64 {
        self.0.get().into()
    }
}

impl std::fmt::Display for Utilization {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}%", self.0)
    }
}

/// Where a workload stands with its HPA. A request may be under its baseline only in the first state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    AtMinimum,
    /// One Pod is near the target even at its baseline. The HPA adds up all Pods, so the others have to make up for it.
    NearTarget,
    AboveMinimum,
    /// The HPA has yet to count the replicas.
    Unknown,
    /// It can add no replica, so a growth that has no room would have no substitute.
    CannotScaleUp,
}

impl Standing {
    /// From the replicas in an HPA's status. An HPA that may go to none has one Pod at the least while it has any.
    pub fn of(current: u32, desired: u32, min_replicas: u32, max_replicas: u32) -> Self {
        match current.max(desired) {
            _ if max_replicas <= min_replicas => Self::CannotScaleUp,
            0 => Self::Unknown,
            replicas if replicas <= min_replicas.max(1) => Self::AtMinimum,
            _ => Self::AboveMinimum,
        }
    }
}

impl ScaledResource {
    /// Whether the HPA counts this container's use of the resource, and divides by its request.
    pub fn measures<U: Unit>(&self, container: &str) -> bool {
        self.resource == U::NAME && self.container.as_ref().is_none_or(|name| name == container)
    }
}
