//! What one reconcile step of a Pod asks for.

use std::collections::BTreeSet;

use crate::model::runtime::Order;
use crate::model::{Amounts, Call, Event, PreemptionMode, Publication, Scope, Status, Time, Transition, Write};

/// The part of a Pod's state that made an API call, and so gets its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Request,
    Victim,
    /// The dry runs that find out how far a rescue can go.
    ReachProbe,
    Kueue,
    Placeholder,
    OwnerLookup,
    /// Nothing waits for the reply: the watch shows whether the call worked.
    Nobody,
}

/// It has one slot for each counterpart. So a Pod has at most one batch of writes, one call and one publication under way.
#[derive(Debug, Default)]
pub struct Plan {
    /// These cgroups are to be frozen until the next step, and no others. That comes ahead of the writes.
    pub frozen: BTreeSet<Scope>,
    /// In order; the first that does not succeed ends the batch.
    pub writes: Vec<(Scope, Write)>,
    /// The Pod's new list of sent patches, which is to be stored on the node ahead of the call.
    pub sent_patches: Option<Vec<Status>>,
    pub call: Option<(Caller, Call)>,
    pub publication: Option<Publication>,
    /// For the processes of the containers of these names.
    pub orders: Vec<(String, Order)>,
    pub events: Vec<Event>,
    /// For the log and the metrics.
    pub transitions: Vec<Transition>,
    /// For the metrics: how each new victim makes room.
    pub preempted: Vec<PreemptionMode>,
    /// The room that preemption is to make.
    pub shortfall: Option<Shortfall>,
    /// The time of the next step.
    pub wake: Option<Time>,
}

impl Plan {
    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    /// Asks for the next step at `time`, or sooner.
    pub fn wake_by(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }
}

/// The room that a growth lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub lacking: Amounts,
    /// The growth is in the Pod's spec already, so the scheduler keeps freed room from new Pods.
    pub in_spec: bool,
}

/// What preemption can do for a growth that lacks room.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Preemption {
    /// It is off or not needed, or the first victims are still in their dry runs.
    #[default]
    None,
    Impossible {
        why: String,
    },
    /// Every victim has passed its dry run. The growth is to be submitted, so that the scheduler keeps the room for it.
    Ready,
    Underway {
        /// For example `shrinking default/a, evicting default/b`.
        measures: String,
    },
}
