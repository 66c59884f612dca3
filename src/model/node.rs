//! The agent's own Node.

use super::{Amounts, Bytes};

/// A Node, reduced to what a resize depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub allocatable: Amounts,
    pub memory_capacity: Bytes,
    /// It reports memory, disk or PID pressure.
    pub under_pressure: bool,
    /// It reports disk or PID pressure, under which the kubelet defers every resize.
    pub defers_resizes: bool,
    pub has_swap: bool,
}
