//! What a Pod's status says about whether it runs.

use super::Time;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Why the scheduler has not placed the Pod.
    pub unscheduled: Option<Cause>,
    /// Why the Pod as a whole has failed, such as an eviction.
    pub failure: Option<Cause>,
    pub is_ready: bool,
    pub containers: Vec<ContainerHealth>,
}

/// A reason and a message, in Kubernetes' words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerHealth {
    pub name: String,
    pub state: RunState,
    pub restarts: u32,
    /// The end of the latest run that has ended.
    pub last_exit: Option<Exit>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunState {
    Waiting(Cause),
    Unready,
    Ready,
    Ended,
}

/// How a run of a container ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    pub code: i32,
    pub is_oom_kill: bool,
    pub at: Option<Time>,
}
