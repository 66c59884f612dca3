//! Whether a container is starting, and how far its CPU may be boosted. `policy/boost.rs` acts on both.

pub mod reach;
pub mod start;
