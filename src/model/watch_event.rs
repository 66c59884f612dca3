//! The events of a watch.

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
