//! How a container started: the size that its program saw, and the memory that it needed to get going.

use serde::{Deserialize, Serialize};

use super::{Bytes, Resources};

/// The status annotation keeps this, so that it outlives a restart of the agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    /// The beginning of the ID of the latest run.
    pub run: String,
    /// The size that this run started with.
    pub size: Resources,
    /// The highest unreclaimable memory during the start-up of any run.
    pub peak: Bytes,
    /// The agent was not there. It took the peak from `memory.peak`, which does not say when it was.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
}
