//! The commands of `resize-agent`, and the loop that joins decisions, cgroups and the cluster.

mod alarms;
mod apply;
mod args;
mod cli;
mod clock;
mod doctor;
mod effects;
mod http;
mod metrics;
mod release;
mod run;
mod signals;
mod start;
mod watches;

pub use cli::main;
