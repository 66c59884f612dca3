//! Talks to the API server: watch, convert, patch, events.

mod autoscaling;
mod calls;
mod connect;
mod convert;
mod errors;
mod extras;
mod kueue;
mod lookup;
mod object;
mod owners;
mod publish;
mod requests;
mod watch;
mod wire;

pub use connect::{Access, Cluster};
pub use convert::pod_from_json;
pub use lookup::{Selection, Workload};
