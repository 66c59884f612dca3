//! Changes a running Pod's CPU and memory in place. `docs/architecture.md` is the map.

#[cfg(target_os = "linux")]
pub mod agent;
#[cfg(target_os = "linux")]
pub mod cgroup;
pub mod cluster;
pub mod decide;
pub mod model;
pub mod plugin;

// The stories' model names the crate as its users do.
#[cfg(test)]
extern crate self as resize_agent;
#[cfg(test)]
#[path = "../tests/inside/mod.rs"]
mod inside;
