//! What a rescue may do and what a container needs, under its ceilings.
//!
//! `policy/rescue.rs` makes a proposal of it. `resize/emergency.rs` takes a memory limit into the kernel when the
//! control plane is too slow for that.

pub mod arming;
pub mod gauge;
pub mod idle_ceilings;
mod ladder;
pub mod lever;
pub mod lookout;
pub mod memory;
pub mod postmortem;
