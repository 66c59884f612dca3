//! The events of a watch.

use super::policy::Pauses;
use super::{Charge, LimitRange, Node, Pod, Vpa};

/// Every list, the first or after a gap, is whole between `ListBegan` and `ListEnded`.
#[derive(Debug)]
pub enum WatchEvent<T> {
    ListBegan,
    Present(T),
    ListEnded,
    Gone(T),
    /// The cluster lacks the CRD, so far.
    Unserved,
    Trouble(String),
}

impl<T> WatchEvent<T> {
    pub fn trouble(&self) -> Option<&str> {
        if let Self::Trouble(cause) = self { Some(cause) } else { None }
    }
}

impl<T> WatchEvent<Option<T>> {
    /// `None` for an object that could not be read.
    pub fn transpose(self) -> Option<WatchEvent<T>> {
        Some(match self {
            Self::Present(object) => WatchEvent::Present(object?),
            Self::Gone(object) => WatchEvent::Gone(object?),
            Self::ListBegan => WatchEvent::ListBegan,
            Self::ListEnded => WatchEvent::ListEnded,
            Self::Unserved => WatchEvent::Unserved,
            Self::Trouble(cause) => WatchEvent::Trouble(cause),
        })
    }
}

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
