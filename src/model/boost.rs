//! What is kept about a start-up boost, and what the Pod's status says about the starts that it serves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{MilliCpu, Time};

/// One container's boost. The status annotation has it before the spec does, so the way back outlives the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BoostRecord {
    /// The CPU limit before the boost.
    pub before: MilliCpu,
    /// The boost is in force for as long as the spec has this CPU limit.
    pub limit: MilliCpu,
}

/// When a Pod's containers have started and ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lifecycle {
    /// When the kubelet admitted the Pod.
    pub admitted_at: Option<Time>,
    /// The containers that may end and not be started again.
    pub may_complete: BTreeSet<String>,
    /// By container name, for those that have ended at least once.
    pub past_runs: BTreeMap<String, PastRuns>,
}

/// The runs of one container that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PastRuns {
    pub count: u32,
    pub last_ended_at: Time,
    /// `None` if the kubelet no longer tells.
    pub last_lasted: Option<Duration>,
}

impl PastRuns {
    /// Whether the container has ended more than once, and its last run was shorter than this.
    pub fn keep_ending_within(self, span: Duration) -> bool {
        self.count >= 2 && self.last_lasted.is_some_and(|lasted| lasted < span)
    }
}
