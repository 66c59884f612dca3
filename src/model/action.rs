//! What the decisions ask for, and how it went.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::{Bytes, ChargeCall, Condition, Limit, MilliCpu, Owner, Pod, Reason, Sizes, Source, Status, Time};

/// How a part of a step's plan went.
#[derive(Debug)]
pub enum Reply {
    Written(Result<(), WriteError>),
    /// To `Call::Resize` and `Call::Validate`.
    Patched {
        result: Result<(), CallError>,
        /// The Pod that the patch has made or, if the patch was outdated, the one that it should have been based on.
        latest: Option<Box<Pod>>,
    },
    /// To `Call::FindOwner`: every controller above the Pod's own, nearest first.
    FoundOwners(Result<Vec<Owner>, CallError>),
    /// To any other call.
    Called(Result<(), CallError>),
    Published(Result<(), CallError>),
    /// With `--dry-run`, a write or a call was only logged.
    Rehearsed,
}

impl Reply {
    pub fn api_error(&self) -> Option<&CallError> {
        match self {
            Self::Patched { result, .. } | Self::Called(result) | Self::Published(result) => result.as_ref().err(),
            Self::FoundOwners(result) => result.as_ref().err(),
            Self::Written(_) | Self::Rehearsed => None,
        }
    }
}

/// A new value for one of the agent's own annotations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotate {
    pub key: &'static str,
    /// `None` removes the annotation.
    pub value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Cpu(MilliCpu),
    /// Never lowers the limit.
    RaiseMemory(Limit<Bytes>),
    Reclaim(Bytes),
    /// Sets `memory.high`, as a temporary setting.
    Fence(Bytes),
    /// Sets `memory.high`, so that it lapses with the agent.
    Tripwire(Bytes),
    /// Lowers `memory.max`, only if a fresh read of the usage leaves `headroom`.
    LowerMemory {
        to: Bytes,
        headroom: Bytes,
        term: Term,
    },

    /// Takes back every temporary setting.
    Undo,
    TellSystemd,
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu(limit) => write!(f, "set cpu.max to {limit}"),
            Self::RaiseMemory(limit) => write!(f, "raise memory.max to {limit}"),
            Self::Reclaim(amount) => write!(f, "reclaim {}", amount.approx()),
            Self::Fence(level) => write!(f, "fence at {level}"),
            Self::LowerMemory { to, .. } => write!(f, "lower memory.max to {to}"),
            Self::Tripwire(level) => write!(f, "set a tripwire at {level}"),

            Self::Undo => f.write_str("undo temporary settings"),
            Self::TellSystemd => f.write_str("tell systemd"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// Undone if the agent stops.
    Temporary,
    /// The spec's own value.
    Lasting,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    /// The cgroup went away, or its usage rose: look again.
    #[error("the cgroup changed meanwhile")]
    Overtaken,
    #[error("{0}")]
    Systemd(String),
    #[error("{0}")]
    Failed(String),
}

/// A call that changes the Pod holds only if its spec and its request are still those that were decided on.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Call {
    /// A dry run of `Resize`.
    Validate(Sizes),
    Resize(Sizes),
    RemoveRequest,
    /// Looks up the controllers above the Pod's own.
    FindOwner,
    Evict {
        dry_run: bool,
    },
    Charge(ChargeCall),
}

/// The conditions and the status annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub status: Status,
    pub message: String,
    pub at: Time,
    /// The condition that was true before, whose transition time changes too.
    pub was: Option<Condition>,
}

/// One write to `pods/status`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Publication {
    pub report: Option<Box<Report>>,
    /// By container; `None` removes one.
    pub floors: BTreeMap<String, Option<Bytes>>,
    pub annotations: Vec<Annotate>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The Pod changed, or is gone.
    #[error("the Pod changed meanwhile")]
    Stale,
    /// Worth another try.
    #[error("{0}")]
    Unavailable(String),
    /// The caller lacks the right, or the API server has just started and has yet to load the roles.
    #[error("{0}")]
    Unauthorized(String),
    #[error("{0}")]
    OverQuota(String),
    #[error("{0}")]
    OverCapacity(String),
    #[error("{0}")]
    Rejected(String),
}

impl CallError {
    /// Whether the same call may succeed a moment later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Unauthorized(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transition {
    pub source: Source,
    pub to: Reason,
    pub message: String,
    /// Since the resize was first seen.
    pub age: Duration,
    /// If it has just left the queue: how long it was there.
    pub waited: Option<Duration>,
}
