//! What all features work with: a Pod's resizes, the node's room, the cgroup writes and what users are told.
//!
//! It has no I/O and no clock, and imports no feature. `docs/architecture.md` follows a resize through it.

pub mod actuator;
pub mod intent;
pub mod proposer;
pub mod resize;
pub mod room;
pub mod status;
pub mod step;
pub mod usage;
