//! The events of a watch.

use super::{LimitRange, Node, Pod, Vpa};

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
    fn trouble(&self) -> Option<&str> {
        if let Self::Trouble(cause) = self { Some(cause) } else { None }
    }
}

#[derive(Debug)]
pub enum News {
    Node(Seen<Node>),
    Pod(Seen<Box<Pod>>),
    /// With the namespace.
    Vpa(String, Seen<Box<Vpa>>),
    LimitRange(String, Seen<LimitRange>),
}

impl News {
    pub fn trouble(&self) -> Option<&str> {
        match self {
            Self::Node(seen) => seen.trouble(),
            Self::Pod(seen) => seen.trouble(),
            Self::Vpa(_, seen) => seen.trouble(),
            Self::LimitRange(_, seen) => seen.trouble(),
        }
    }
}
