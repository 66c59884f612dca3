//! What `kubectl resize set` is about to ask for.

use crate::model::{Pod, Sizes};

/// The resize of one Pod.
pub struct Plan {
    pub pod: Pod,
    /// Only what the user named.
    pub changes: Sizes,
    /// The whole spec, with the changes.
    pub target: Sizes,
}
