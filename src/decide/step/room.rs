//! What a growth that lacks room says to the preemptor, and what it hears back.

use crate::model::Amounts;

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
