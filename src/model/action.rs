//! What the decisions ask for, and how it went.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::{
    Bytes, ChargeCall, Event, Limit, MilliCpu, PreemptionMode, Reason, Report, Scope, Sizes, Source, StatusAdditions,
};

/// A Pod has at most one batch of writes, one call and one publication under way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// In order; the first that does not succeed ends the batch.
    Write(Vec<(Scope, Write)>),
    Call(Call),
    Publish(Publication),
    Event(Event),
    /// For the log and the metrics.
    Note(Transition),
    /// For the metrics: a victim is being shrunk, or evicted.
    Preempted(PreemptionMode),
}

/// An [`Action`], whose shape is public and fixed, with what was added beside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Effect {
    pub action: Action,
    /// Empty unless the action reports on a resize.
    pub additions: StatusAdditions,
}

/// A write of one of the agent's own annotations. It takes the place of a [`Publication`], and is answered like one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Annotate {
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
    /// Makes a temporary `memory.max` a lasting one.
    Keep,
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
            Self::Keep => f.write_str("keep memory.max"),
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
    /// Looks up the controller of the Pod's controller.
    FindOwner,
    Evict {
        dry_run: bool,
    },
    Charge(ChargeCall),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Publication {
    Report(Box<Report>),
    /// By container; `None` removes one.
    Floors(BTreeMap<String, Option<Bytes>>),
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
