//! Talks to the API server: watch, convert, patch, events.

mod autoscaling;
mod backoff;
mod calls;
mod config_maps;
mod connect;
mod convert;
mod details;
mod downward;
mod errors;
mod extras;
mod health;
mod kubeconfig;
mod kueue;
mod launch;
mod lookup;
mod object;
mod owners;
mod patch;
mod pod_level;
mod policies;
mod proxy;
mod publish;
mod resource_list;
mod restarts;
mod template;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod watch;
mod wire;

pub use connect::Cluster;
pub use convert::pod_from_json;
pub(crate) use details::PodDetails;
pub use kubeconfig::Access;
pub(crate) use kubeconfig::Overrides;
pub use lookup::{Selection, Workload};
pub(crate) use policies::{Election, PodEntry};
pub(crate) use template::{Template, TemplatePlace};
