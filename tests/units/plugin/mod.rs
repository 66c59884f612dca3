//! What `kubectl resize` prints and does, against a mock of the API server and of the agent.

mod api;
mod estimate;
mod explain;
mod heaps;
mod import;
mod inventory;
mod keep;
mod replay;
mod replay_cluster;
mod replay_exports;
mod report;
mod reset;
mod set;
#[cfg(target_os = "linux")]
mod terminal;
mod top;
mod waiting;
