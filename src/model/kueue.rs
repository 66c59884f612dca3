//! Kueue's hold on a Pod, and the Workloads through which the agent charges growth to its quota.

use super::{Amounts, Sizes, Uid};

/// What a resize means for a Pod that Kueue admitted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kueue {
    /// Kueue compares the Pod with its Workload, and deletes it at any difference.
    Fragile,
    /// A Job's Pod, or a member of a group. It survives a resize, which Kueue does not notice.
    Unmetered,
}

/// A Workload for the room between two sizes of a Pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    pub namespace: String,
    pub name: String,
    pub pod: Uid,
    pub span: Span,
    pub state: ChargeState,
}

/// The growth that one charge pays for.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Span {
    pub from: Amounts,
    pub to: Amounts,
    /// The sizes to go back to if Kueue takes the quota away.
    pub before: Sizes,
}

/// What Kueue has decided about a charge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChargeState {
    Pending,
    /// Kueue's `waitForPodsReady` evicts a Workload that is never marked ready.
    Admitted {
        ready: bool,
    },
    /// It was admitted on other machines' quota than the Pod's own.
    WrongFlavor,
    /// Evicted, finished or deactivated.
    Revoked,
}

/// A call that changes a charge. An existing one goes by its Workload's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChargeCall {
    Create(Span),
    MarkReady(String),
    Delete(String),
}
