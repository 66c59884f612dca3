//! What the engine and the agent's loop say to each other, besides watch events and actions.

use crate::model::{CallError, Owner, Uid, WriteError};

/// How much of a Pod's cgroups to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Only memory usage, for `Engine::sampled`.
    Usage,
    /// For `Engine::step`.
    Everything,
}

/// How an action went.
#[derive(Debug)]
pub enum Reply {
    Written(Result<(), WriteError>),
    Called(Result<Option<Owner>, CallError>),
    Published(Result<(), CallError>),
    /// With `--dry-run`, a write or a call was only logged.
    Rehearsed,
}

/// Work that follows from a watch event, and is no Pod's step.
#[derive(Debug, PartialEq, Eq)]
pub enum Chore {
    /// The Pod is gone; its cgroups may still need undoing.
    Forget(Uid),
    /// Start to watch the VPAs and LimitRanges of this namespace.
    Watch(String),
    Unwatch(String),
}
