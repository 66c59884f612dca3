//! What `kubectl resize` prints and does, against a mock of the API server and of the agent.

mod api;
mod explain;
mod heaps;
mod keep;
mod replay;
mod replay_cluster;
mod set;
#[cfg(target_os = "linux")]
mod terminal;
mod top;
mod waiting;
