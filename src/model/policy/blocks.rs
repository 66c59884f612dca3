//! The blocks of a policy, each of which switches on one feature. The doc comments are what `kubectl explain` prints.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema;
use crate::model::annotations;
use crate::model::size_rules::{Size, SizeList};
use crate::model::units::MilliCpu;

/// The part of a policy that wins or loses as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Block {
    Guard,
    Rescue,
    Boost,
    RightSize,
    Yield,
    Runtime,
}

impl Block {
    pub const ALL: [Self; 6] = [Self::Guard, Self::Rescue, Self::Boost, Self::RightSize, Self::Yield, Self::Runtime];

    /// The annotation through which a Pod sets the block for itself.
    pub fn annotation(self) -> Option<&'static str> {
        match self {
            Self::Guard => Some(annotations::GUARD),
            Self::Rescue => Some(annotations::MAX),
            Self::Boost | Self::RightSize | Self::Runtime => None,
            Self::Yield => Some(annotations::MIN),
        }
    }
}

/// Raises a container's limits before it is OOM-killed, or when it is throttled, and lowers them again after a quiet
/// time. An empty block switches rescue off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RescueBlock {
    /// The ceilings for the limits. In a container with no memory limit, the memory request follows the heap up to its
    /// ceiling. A resource that is left out is not rescued.
    #[serde(default, skip_serializing_if = "SizeList::is_empty")]
    #[schemars(schema_with = "schema::ceilings")]
    pub max: SizeList,
}

/// Raises a container's CPU limit while it starts, or starts again, until it is ready. An empty block switches the
/// boost off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = schema::timeout_needs_cpu()))]
pub struct BoostBlock {
    /// The CPU limit during the start: a quantity such as 2 or 500m, or a factor of the container's own limit such as
    /// 4x. In a Guaranteed Pod the request rises too, as far as the node has free room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::higher_cpu")]
    pub cpu: Option<Size<MilliCpu>>,
    /// How long a container that is not ready keeps the boost, from 1s to 1h. The default is 2m.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "humantime_serde")]
    #[schemars(schema_with = "schema::timeout")]
    pub timeout: Option<Duration>,
}

impl BoostBlock {
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_mins(2))
    }
}

/// Lets the agent shrink a container to make room for a Pod of higher priority, where its config allows preemption. An
/// empty block withholds that consent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct YieldBlock {
    /// The lowest requests. A container is never shrunk under what it uses.
    #[serde(default, skip_serializing_if = "SizeList::is_empty")]
    #[schemars(schema_with = "schema::floors")]
    pub min: SizeList,
}

/// What the agent may ask of a container's language runtime. An empty block allows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RuntimeBlock {
    /// Whether a JVM with the G1 or the Serial collector is asked to give back the heap that it does not need. Each time,
    /// that pauses it for a full collection. The default is false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trim: bool,
}
