//! Parsers, stored formats and cgroup handling, on fixtures. None of it needs a node.

mod architecture;
#[cfg(target_os = "linux")]
mod cgroups;
mod config;
mod connection;
mod fuzz;
#[cfg(target_os = "linux")]
mod layouts;
mod plugin;
mod pods;
mod quantities;
mod resources_maps;
#[cfg(target_os = "linux")]
mod tree;
