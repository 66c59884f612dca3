//! The events of a watch.

use super::{Charge, LimitRange, Node, Pod, Vpa};

/// Every list, the first or after a gap, is whole between `ListBegan` and `ListEnded`.
#[derive(Debug)]
pub enum Seen<T> {
    ListBegan,
    Present(T),
    ListEnded,
    Gone(T),
    /// The cluster lacks the CRD, so far.
    Unserved,
    Trouble(String),
}

impl<T> Seen<T> {
    pub fn trouble(&self) -> Option<&str> {
        if let Self::Trouble(cause) = self { Some(cause) } else { None }
    }
}

impl<T> Seen<Option<T>> {
    /// `None` for an object that could not be read.
    pub fn transpose(self) -> Option<Seen<T>> {
        Some(match self {
            Self::Present(object) => Seen::Present(object?),
            Self::Gone(object) => Seen::Gone(object?),
            Self::ListBegan => Seen::ListBegan,
            Self::ListEnded => Seen::ListEnded,
            Self::Unserved => Seen::Unserved,
            Self::Trouble(cause) => Seen::Trouble(cause),
        })
    }
}

/// An event of any of the agent's watches.
#[derive(Debug)]
pub enum News {
    Node(Seen<Node>),
    Pod(Seen<Box<Pod>>),
    /// With the namespace.
    Vpa(String, Seen<Box<Vpa>>),
    LimitRange(String, Seen<LimitRange>),
    Charge(Seen<Charge>),
}

impl News {
    pub fn trouble(&self) -> Option<&str> {
        match self {
            Self::Node(seen) => seen.trouble(),
            Self::Pod(seen) => seen.trouble(),
            Self::Vpa(_, seen) => seen.trouble(),
            Self::LimitRange(_, seen) => seen.trouble(),
            Self::Charge(seen) => seen.trouble(),
        }
    }
}
