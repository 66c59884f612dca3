//! What is kept about a start-up boost.

use serde::{Deserialize, Serialize};

use super::MilliCpu;

/// One container's boost. The status annotation has it before the spec does, so the way back outlives the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoostRecord {
    /// The CPU limit before the boost.
    pub before: MilliCpu,
    /// The boost is in force for as long as the spec has this CPU limit.
    pub limit: MilliCpu,
}
