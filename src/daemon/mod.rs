//! What the agent and the controller share as long-running programs: config, clock, signals, HTTP routes and metrics.

pub mod clock;
pub mod config;
pub mod http;
pub mod metrics;
pub mod signals;
