//! Growth on a node that is full.

pub mod preemption;
pub mod queue;
