//! The commands of `resize-agent`, and the loop that joins decisions, cgroups and the cluster.

mod alarms;
mod apply;
mod archive;
mod args;
mod cli;
mod doctor;
mod effects;
mod metrics;
mod node;
mod patches;
mod processes;
mod release;
mod restart;
mod run;
mod stand_in;
mod start;
mod watches;

pub use cli::main;
