//! The `resize-agent/usage` annotation, in which the agent says what a Pod uses and which size would fit it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Amounts, Bytes, Hours, MilliCpu, Quantities, Resources, Time};

/// `docs/formats.md` gives the format. A later release may add fields to this version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageReport {
    pub version: u32,
    pub uid: String,
    pub at: Time,
    pub containers: BTreeMap<String, ContainerUsage>,
    #[serde(default, rename = "move", skip_serializing_if = "Option::is_none")]
    pub move_request: Option<MoveRequest>,
    /// The resources in which the Pod is near its HPA's target even at its baseline.
    #[serde(default, rename = "nearTarget", skip_serializing_if = "BTreeSet::is_empty")]
    pub near_target: BTreeSet<String>,
}

/// The agent asks the controller to evict the Pod, because its node has too little room.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MoveRequest {
    pub at: Time,
    /// What the node lacks, or is forecast to lack within the next hour.
    pub lacking: Amounts,
    /// The room that the node would have free without the Pod. A replacement that fits it could come back.
    pub room: Amounts,
    /// By container: the requests that the replacement needs.
    pub needs: BTreeMap<String, Quantities>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerUsage {
    #[serde(with = "humantime_serde")]
    pub watched: Duration,
    /// It has been watched for the policy's `learn`.
    pub learned: bool,
    /// The mean of about the last hour. Memory includes the page cache that is hot.
    #[serde(rename = "use")]
    pub used: Amounts,
    /// The highest need of the last week.
    pub peak: Amounts,
    /// The most memory that a start has needed.
    pub start_peak: Bytes,
    /// The most CPU that a start has needed, if one was measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_cpu: Option<MilliCpu>,
    pub kills: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_kill_at: Option<Time>,
    /// The memory limit that it has needed lately, if that is above its baseline's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed_limit: Option<Bytes>,
    /// The share of the time in which it waited for its CPU limit.
    pub throttled_percent: u64,
    pub advice: Resources,
    /// Its requests, where they are its share of its node's forecast and not its own advice.
    #[serde(skip_serializing_if = "Quantities::is_empty")]
    pub share: Quantities,
    /// Its requests, where they follow an HPA. The advice for those is the baseline.
    #[serde(rename = "underHPA", skip_serializing_if = "Quantities::is_empty")]
    pub under_hpa: Quantities,
    /// The resources of which it needs more than it requests, while its node has no room.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub starved: Vec<String>,
    #[serde(skip_serializing_if = "Hours::is_empty")]
    pub hours: Hours,
    /// The resources that the agent right-sizes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sized: Vec<String>,
    /// Why the advice, or what is applied of it, does not follow the use.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rescues: Vec<RescueRecord>,
    /// The Pod's `resize-agent/reset` when the watching began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reset: Option<Time>,
}

/// A memory limit was raised, in one step or in several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RescueRecord {
    /// The time of the first step.
    #[schemars(with = "String")]
    pub at: Time,
    /// The limit until then.
    #[schemars(with = "String")]
    pub limit: Bytes,
    /// The heap has passed that limit, and was not killed afterwards.
    pub prevented: bool,
}

impl RescueRecord {
    /// The latest are kept, for each container.
    pub const MOST: usize = 16;
}

impl UsageReport {
    pub const VERSION: u32 = 1;

    /// `None` if the text is unreadable, of a later version, or copied from another Pod.
    pub fn parse(text: &str, uid: &str) -> Option<Self> {
        super::parse(text, Self::VERSION, uid)
    }

    /// Without what was learned before the Pod's last reset. `None` if that leaves nothing.
    pub fn since(mut self, reset: Option<Time>) -> Option<Self> {
        self.containers.retain(|_, usage| usage.reset == reset);
        (!self.containers.is_empty()).then_some(self)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../../tests/fixtures/usage-v1.json");

    #[test]
    fn a_stored_annotation_is_written_back_as_it_was() {
        let with_move = include_str!("../../../tests/fixtures/usage-v1-move.json");
        let with_rescues = include_str!("../../../tests/fixtures/usage-v1-rescues.json");
        for stored in [STORED, with_move, with_rescues, include_str!("../../../tests/fixtures/usage-v1-hpa.json")] {
            assert_eq!(UsageReport::parse(stored, "1f0c").unwrap().to_text(), stored.trim());
        }
    }

    #[test]
    fn a_copy_and_a_later_version_are_ignored() {
        assert_eq!(UsageReport::parse(STORED, "another"), None);
        assert_eq!(UsageReport::parse(&STORED.replace(r#""version":1"#, r#""version":2"#), "1f0c"), None);
    }
}
