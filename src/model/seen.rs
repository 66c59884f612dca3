//! What the watches of an agent show.

use super::policy::Pauses;
use super::{Charge, LimitRange, Node, Pod, Vpa, WatchEvent};

/// An event of any of the agent's watches.
#[derive(Debug)]
pub enum NodeEvent {
    Node(WatchEvent<Node>),
    Pod(WatchEvent<Box<Pod>>),
    /// A Pod that the scheduler has chosen this node for, and has yet to bind.
    Nominee(WatchEvent<Box<Pod>>),
    /// With the namespace.
    Vpa(String, WatchEvent<Box<Vpa>>),
    LimitRange(String, WatchEvent<LimitRange>),
    Charge(WatchEvent<Charge>),
    Pause(WatchEvent<Pauses>),
}

impl NodeEvent {
    pub fn trouble(&self) -> Option<&str> {
        match self {
            Self::Node(seen) => seen.trouble(),
            Self::Pod(seen) | Self::Nominee(seen) => seen.trouble(),
            Self::Vpa(_, seen) => seen.trouble(),
            Self::LimitRange(_, seen) => seen.trouble(),
            Self::Charge(seen) => seen.trouble(),
            Self::Pause(seen) => seen.trouble(),
        }
    }
}
