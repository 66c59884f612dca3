//! `kubectl resize`. It runs on a user's machine, with that user's rights, and knows nothing of cgroups.

mod cancel;
mod cli;
mod connection;
mod explain;
mod follow;
mod output;
mod plan;
mod preview;
mod queue;
mod set;
mod status;
mod subject;
mod view;

pub use cli::main;
