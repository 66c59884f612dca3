//! The cgroup writes that take a Pod's limits to a goal: growth and CPU at once, a memory shrink step by step.

pub mod actuator;
pub mod fence;
pub mod goal;
mod shrink;
mod writer;
