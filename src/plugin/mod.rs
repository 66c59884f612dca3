//! `kubectl resize`. It runs on a user's machine, with that user's rights, and knows nothing of cgroups.

mod cancel;
mod cli;
mod connection;
mod drift;
mod explain;
mod follow;
mod health;
mod heaps;
mod history;
mod hpa;
mod import;
mod interrupt;
mod keep;
mod meaning;
mod output;
mod owners;
mod pause;
mod plan;
mod policy;
mod preview;
mod protection;
mod queue;
pub mod replay;
mod request;
mod reset;
mod risks;
mod scope;
mod set;
mod status;
mod subject;
mod table;
mod template;
mod terminal;
mod top;
mod view;

pub use cli::main;
