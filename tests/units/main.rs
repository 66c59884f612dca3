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
#[cfg(target_os = "linux")]
mod processes;
mod quantities;
mod resources_maps;
mod runtimes;
#[cfg(target_os = "linux")]
mod tree;
