//! Changes a running Pod's CPU and memory in place. `docs/architecture.md` is the map of the code.
//!
//! The product is two programs, and this library is what they share. These parts of it are meant for use:
//!
//! - `agent::main` and `plugin::main` run `resize-agent` and `kubectl resize`.
//! - [`model::annotations`] names the annotations, and [`model::Status`] is the format of `resize-agent/status`.
//! - [`model::Condition`] and [`model::Reason`] are the values in a Pod's conditions.
//! - [`model::resources_map`] and [`model::quantity`] read sizes as the agent does.
//!
//! Every other public item is an internal of the first release. Those keep compiling and working, but they do not
//! grow: whatever is new is private to the crate, and [`decide`] exports only adapters and unchanged types.

#[cfg(target_os = "linux")]
pub mod agent;
#[cfg(target_os = "linux")]
pub mod cgroup;
pub mod cluster;
#[cfg(target_os = "linux")]
mod controller;
#[cfg(target_os = "linux")]
mod daemon;
pub mod decide;
pub mod model;
pub mod plugin;

// The stories' model names the crate as its users do.
#[cfg(test)]
extern crate self as resize_agent;
#[cfg(test)]
#[path = "../tests/inside/mod.rs"]
mod inside;
#[cfg(private_parsers)]
#[path = "../tests/fuzz/private_parsers.rs"]
pub mod private_parsers;
