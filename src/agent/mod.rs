//! The commands of `resize-agent`, and the loop that joins decisions, cgroups and the cluster.

mod apply;
mod cli;
mod clock;
mod effects;
mod http;
mod metrics;
mod release;
mod run;
mod signals;
mod start;

pub use cli::main;
