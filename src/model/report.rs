//! What the agent says about a resize: conditions and events.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString)]
pub enum Condition {
    #[strum(serialize = "ResizePending")]
    Pending,
    #[strum(serialize = "ResizeInProgress")]
    InProgress,
    #[strum(serialize = "ResizeCompleted")]
    Completed,
    #[strum(serialize = "ResizeFailed")]
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString, IntoStaticStr, Serialize, Deserialize)]
pub enum Reason {
    Deferred,
    Gated,
    QuotaExceeded,
    Preempting,
    NotRunning,
    Growing,
    Observing,
    Shrinking,
    WaitingForMemory,
    WaitingForKubelet,
    Completed,
    Partial,
    Rescued,
    Infeasible,
    MemoryInUse,
    Unsupported,
    InvalidRequest,
    Rejected,
    TimedOut,
    Conflict,
    CgroupError,
    Cancelled,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Verdict {
        Verdict { reason: self, message: message.into() }
    }

    pub fn condition(self) -> Condition {
        match self {
            Self::Deferred | Self::Gated | Self::QuotaExceeded | Self::Preempting | Self::NotRunning => {
                Condition::Pending
            }
            Self::Growing | Self::Observing | Self::Shrinking | Self::WaitingForMemory | Self::WaitingForKubelet => {
                Condition::InProgress
            }
            Self::Completed | Self::Partial | Self::Rescued => Condition::Completed,
            Self::Infeasible
            | Self::MemoryInUse
            | Self::Unsupported
            | Self::InvalidRequest
            | Self::Rejected
            | Self::TimedOut
            | Self::Conflict
            | Self::CgroupError
            | Self::Cancelled => Condition::Failed,
        }
    }

    pub fn is_outcome(self) -> bool {
        matches!(self.condition(), Condition::Completed | Condition::Failed)
    }
}

/// A reason, with the numbers and the next step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub reason: Reason,
    pub message: String,
}

impl Verdict {
    pub fn and(self, sentence: &str) -> Self {
        self.reason.because(format!("{} {sentence}", self.message))
    }
}

/// The reasons of the events that are also counted by namespace, and logged.
pub mod counted_events {
    pub const OOM_KILLED: &str = "ContainerOOMKilled";
    pub const THRASHING: &str = "ContainerThrashing";
    pub const CEILING: &str = "ContainerRescueCeiling";
    pub const LIMITED: &str = "ContainerRescueLimited";
    pub const RISKY: &str = "ResizeRisky";
    pub const INVALID: &str = "ResizeAnnotationInvalid";
    pub const RESCUE_SKIPPED: &str = "ContainerRescueSkipped";
    pub const BOOST_SKIPPED: &str = "ContainerBoostSkipped";
    pub const BOOST_PROLONGED: &str = "ContainerBoostProlonged";
    pub const RIGHT_SIZE_SKIPPED: &str = "ContainerRightSizeSkipped";
    pub const RIGHT_SIZE_BACKED_OFF: &str = "ContainerRightSizeBackedOff";
    pub const HEAP_EXHAUSTED: &str = "ContainerHeapExhausted";
    pub const LEAKING: &str = "ContainerLeaking";
    pub const TRIMMED: &str = "ContainerTrimmed";
    pub const STARVED: &str = "ContainerStarved";
    pub const KEPT_SIZE_SKIPPED: &str = "ContainerKeptSizeSkipped";
    pub const OWNED_BY_VPA: &str = "ResizeOwnedByVPA";
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub severity: Severity,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Severity {
    Normal,
    Warning,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Normal, reason, message: message.into() }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, reason, message: message.into() }
    }
}
