//! The input and the output of one reconcile step of one Pod, and the words that all the layers above share.

pub mod backoff;
pub mod emergency;
mod input;
pub mod least_limit;
pub mod namespaces;
pub mod ownership;
pub mod pins;
mod plan;
pub mod pod_range;
pub mod rules;
pub mod settings;
pub mod spec_log;
pub mod store;
pub mod support;
pub mod validate;

use std::time::Duration;

pub use input::Input;
pub use plan::{Caller, Plan, Preemption, Shortfall};

/// The time between samples of a Pod that has nothing else going on.
pub const SWEEP: Duration = Duration::from_secs(10);
