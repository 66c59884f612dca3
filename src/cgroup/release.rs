//! Undoes what the journal holds, in every cgroup that it names.

use std::path::PathBuf;

use super::journal::Entry;
use super::{Cgroup, Error, Host, optional};

/// The result of [`Host::release`].
#[derive(Debug, Default)]
pub struct Released {
    pub cgroups: Vec<PathBuf>,
    pub errors: Vec<Error>,
}

impl Host {
    /// Undoes everything in the journal. One bad entry does not stop the rest, and every fence is lifted before
    /// systemd, which may be slow to answer, is told anything.
    pub fn release(&self) -> Released {
        let mut released = Released::default();
        let mut undone = Vec::new();
        for entry in self.entries() {
            match entry.and_then(|entry| self.undo(entry)) {
                Ok(cgroup) => undone.extend(cgroup),
                Err(error) => released.errors.push(error),
            }
        }
        for mut cgroup in undone {
            released.errors.extend(cgroup.release(self).err());
            released.cgroups.push(cgroup.path().to_owned());
        }
        released
    }

    fn undo(&self, entry: Entry) -> Result<Option<Cgroup>, Error> {
        match optional(Cgroup::open(self, &self.root.join(&entry.cgroup)))?.filter(|cgroup| cgroup.id() == entry.id) {
            Some(mut cgroup) => cgroup.undo_all(self).map(|()| Some(cgroup)),
            None => self.store(&Entry::new(entry.cgroup, entry.id)).map(|()| None),
        }
    }
}
