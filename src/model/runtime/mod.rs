//! What a container's running processes show of its language runtime. All of it is the tenant's input, so only figures
//! and the names of known flags are kept.

mod cap;
pub mod counters;
mod invocation;
mod jvm_options;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::cap::{CapBasis, CapSetting, HeapCap};
pub use self::counters::{Collector, Counters};
pub use self::invocation::Invocation;
pub use self::jvm_options::JvmOptions;
use super::{Bytes, MemorySetting};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum RuntimeKind {
    #[serde(rename = "JVM")]
    #[strum(to_string = "JVM")]
    Jvm,
    Go,
    #[serde(rename = "Node.js")]
    #[strum(to_string = "Node.js")]
    NodeJs,
    #[serde(rename = ".NET")]
    #[strum(to_string = ".NET")]
    DotNet,
}

/// No two processes of one boot have the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: i32,
    /// In clock ticks since the boot.
    pub started: u64,
}

/// A container's main runtime, at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Runtime {
    pub process: ProcessId,
    pub kind: RuntimeKind,
    /// `None` if nothing caps its heap.
    pub cap: Option<CapSetting>,
    /// A JVM never gives back this much of its heap.
    pub least_heap: Bytes,
    pub counters: Option<Counters>,
}

/// One look at a container's processes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observation {
    /// The container's ID.
    pub run: String,
    /// The memory settings other than the runtime's cap.
    pub settings: Vec<MemorySetting>,
    pub runtime: Option<Runtime>,
}

/// What the engine asks of a container's processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Up to this many collections, and no further one after a pause that is longer than this.
    Trim {
        process: ProcessId,
        collections: u32,
        longest_pause: Duration,
    },
    OomScore(OomScore),
}

/// A value of `oom_score_adj`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OomScore(pub i16);

impl OomScore {
    /// The range that the kubelet gives to the containers of Burstable Pods.
    pub const BURSTABLE: std::ops::RangeInclusive<Self> = Self(3)..=Self(999);
}

/// What comes back from a container's processes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RuntimeNews {
    Seen(Box<Observation>),
    Trimmed(Result<Trimmed, TrimRefusal>),
}

/// What one trim has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trimmed {
    /// The committed heap.
    pub before: Bytes,
    pub after: Bytes,
    pub longest_pause: Duration,
    /// The JVM has ended in a collection, or has not come out of it in time.
    pub is_cut_short: bool,
}

/// Why a trim that was ordered did not happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TrimRefusal {
    #[error("other JVMs on its node have their turn")]
    Busy,
    #[error("the JVM has ended")]
    Gone,
    #[error("the JVM is frozen or stopped")]
    Frozen,
    #[error("it is not a HotSpot JVM that handles SIGQUIT, and that signal could kill it")]
    NoHandler,
    #[error("it has a user namespace of its own, in which the JVM does not know the agent as root")]
    UserNamespace,
    #[error("the agent lacks the capability KILL, which it needs to attach")]
    NoRight,
    #[error("its /tmp is missing or read-only, so the agent cannot attach")]
    NoTmp,
    #[error("the JVM did not answer the agent as HotSpot does")]
    NoAnswer,
    #[error("the agent cannot write to its state directory")]
    NoJournal,
    #[error("the agent runs with --dry-run")]
    DryRun,
}
