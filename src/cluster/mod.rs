//! Talks to the API server: watch, convert, patch, events.

mod autoscaling;
mod backoff;
mod calls;
mod config_maps;
mod connect;
mod details;
mod errors;
mod inventory;
mod kubeconfig;
mod kueue;
mod lookup;
mod object;
mod owners;
mod patch;
mod pod;
mod policies;
pub mod prometheus;
mod proxy;
mod publish;
mod resource_list;
mod template;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod traces;
mod watch;
mod wire;

pub use connect::Cluster;

pub use details::PodDetails;
pub use inventory::NodeSize;
pub use kubeconfig::Access;
pub use kubeconfig::Overrides;
pub use lookup::{Selection, Workload};
pub use policies::{Election, PodEntry, hpa_from_json};
pub use template::{Template, TemplatePlace};
pub use traces::Traces;

/// Reads a Pod as `kubectl get -o json` prints it.
#[cfg(feature = "internals")]
pub fn pod_from_json(json: serde_json::Value) -> serde_json::Result<crate::model::Pod> {
    serde_json::from_value::<object::Object<wire::PodSpec>>(json).map(Into::into)
}
