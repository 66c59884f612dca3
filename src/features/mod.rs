//! What the agent does by itself, each in one place. None has I/O or a clock, and `engine/pod/` gives each its turn.

pub mod baseline;
pub mod boost;
pub mod forecast;
pub mod guard;
pub mod hpa;
pub mod kueue;
pub mod preemption;
pub mod rescue;
pub mod right_size;
pub mod runtime;
pub mod vpa;
pub mod workload_size;
