//! Which size fits a container's profile, and when a change is worth a resize. The agent and `kubectl resize replay`
//! share it.

pub mod advice;
pub mod cache_trial;
pub mod replay;
pub mod start;
pub mod terms;
