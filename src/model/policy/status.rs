//! The `status` of a policy. The doc comments are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blocks::Block;
use crate::model::time::Time;

/// What the controller has found. It is empty while no controller runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation of the spec that this status is about.
    pub observed_generation: i64,
    /// How many Pods the policy governs. Pods that have ended, and those that the agent ignores, do not count.
    #[schemars(with = "i64")]
    pub pods: u64,
    /// The two lists of overlaps, in a few words.
    pub overlap: String,
    /// What beats a block of this policy on some of its Pods. It lists the largest overlaps only.
    pub overridden_by: Vec<Overlap>,
    /// The policies that lose a block to this one on some of its Pods. It lists the largest overlaps only.
    pub overrides: Vec<Overlap>,
    /// The condition Valid is false if the spec has a mistake. A policy that cannot be read governs nothing.
    pub conditions: Vec<PolicyCondition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Overlap {
    /// The other policy's kind and name, or the annotation that some Pods have.
    pub name: String,
    /// The namespace of a ResizePolicy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The blocks that both set.
    pub blocks: Vec<Block>,
    /// How many Pods both apply to.
    #[schemars(with = "i64")]
    pub pods: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyCondition {
    /// The only type is Valid.
    #[serde(rename = "type")]
    pub kind: String,
    /// True or False.
    pub status: String,
    /// Accepted, Unreadable or Contradictory.
    pub reason: String,
    /// What is wrong with the spec.
    pub message: String,
    /// When the status last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Time,
}
