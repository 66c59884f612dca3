//! Finds, reads and writes cgroups; tells systemd; keeps the journal.

mod control;
mod deadline;
mod dir;
pub mod files;
mod host;
mod hugepages;
pub mod journal;
mod layout;
mod minder;
pub mod monitor;
mod node;
mod peak;
mod pod;
mod release;
mod systemd;
pub mod unconfirmed;

use std::io;
use std::path::{Path, PathBuf};

pub use control::Cgroup;
pub use host::Host;
pub use layout::Layout;
pub use node::{NodeMeter, lru};
pub use pod::{ContainerCgroup, PodCgroups};

use crate::model::WriteError;

/// Why a cgroup could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {verb} {}: {cause}", path.display())]
    File { verb: &'static str, path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Systemd(String),
    #[error("usage rose too close to the new limit")]
    UsageRose,
    #[error("the minder is starting, or is behind with its reading")]
    MinderIsNotReady,
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    fn on(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { verb, path: path.to_owned(), cause }
    }

    /// The file, or its whole cgroup, is not there.
    pub fn is_missing(&self) -> bool {
        let removed = Some(nix::errno::Errno::ENODEV as i32);
        matches!(self, Self::File { cause, .. } if cause.kind() == io::ErrorKind::NotFound || cause.raw_os_error() == removed)
    }
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        match error {
            Error::UsageRose | Error::MinderIsNotReady => Self::Overtaken,
            Error::Systemd(cause) => Self::Systemd(cause),
            _ if error.is_missing() => Self::Overtaken,
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// For a file that only some kernels have.
fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_missing() => Ok(None),
        other => other.map(Some),
    }
}
