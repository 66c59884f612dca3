//! What every cgroup on the machine shares: the root, the journal and systemd.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};

use super::dir::Dir;
use super::journal::{Entry, Journal};
use super::minder::Minder;
use super::systemd::Systemd;
use super::{Cgroup, Error, optional};

#[derive(Debug)]
pub struct Host {
    pub root: PathBuf,
    /// Without one, nothing temporary can be written.
    journal: Option<Journal>,
    pub systemd: Systemd,
    /// A fence needs a minder, as a tripwire always does. Otherwise only the journal undoes it.
    minders_required: AtomicBool,
    /// A probe has shown that minders work, and none has failed to start since.
    minders_work: AtomicBool,
}

/// The result of [`Host::release`].
#[derive(Debug, Default)]
pub struct Released {
    pub cgroups: Vec<PathBuf>,
    pub errors: Vec<Error>,
}

impl Host {
    pub fn new(root: &Path, journal: Option<Journal>) -> Self {
        Self {
            root: root.to_owned(),
            journal,
            systemd: Systemd::default(),
            minders_required: AtomicBool::new(false),
            minders_work: AtomicBool::new(false),
        }
    }

    pub(crate) fn require_minders(&self) {
        self.minders_required.store(true, Relaxed);
    }

    pub(super) fn requires_minders(&self) -> bool {
        self.minders_required.load(Relaxed)
    }

    /// Blocks while a trial service starts and ends.
    pub(crate) fn probe_minder(&self) -> Result<(), Error> {
        Minder::probe(&self.systemd).inspect(|()| self.minders_work.store(true, Relaxed))
    }

    pub(super) fn doubt_minders(&self) {
        self.minders_work.store(false, Relaxed);
    }

    pub(super) fn has_minders(&self) -> bool {
        self.minders_work.load(Relaxed) && self.systemd.is_connected()
    }

    /// Fails unless `root` is cgroup v2 with the memory and cpu controllers.
    pub fn check(root: &Path) -> Result<(), Error> {
        let unusable = |problem: &str| Err(Error::Unusable(format!("{} {problem}", root.display())));
        match statfs(root) {
            Err(cause) => {
                return unusable(&format!(
                    "cannot be opened ({}); point --cgroup-root at the cgroup v2 mount",
                    cause.desc()
                ));
            }
            Ok(filesystem) if filesystem.filesystem_type() != CGROUP2_SUPER_MAGIC => {
                return unusable(
                    "is not cgroup v2; boot with systemd.unified_cgroup_hierarchy=1, or point --cgroup-root at its mount",
                );
            }
            Ok(_) => {}
        }
        let controllers = Dir::open(root)?.read("cgroup.controllers", |text| Some(text.to_owned()))?;
        match ["memory", "cpu"].into_iter().find(|wanted| !controllers.split_whitespace().any(|name| name == *wanted)) {
            Some(missing) => unusable(&format!(
                "lacks the {missing} controller, which cgroup v1 may hold; boot with systemd.unified_cgroup_hierarchy=1"
            )),
            None => Ok(()),
        }
    }

    pub(super) fn store(&self, entry: &Entry) -> Result<(), Error> {
        self.journal.as_ref().ok_or_else(|| Error::Unusable("there is no journal".into()))?.store(entry)
    }

    pub(super) fn recall(&self, blank: Entry) -> Entry {
        self.journal.as_ref().and_then(|journal| journal.recall(&blank)).unwrap_or(blank)
    }

    /// Undoes everything in the journal. One bad entry does not stop the rest, and every fence is lifted before
    /// systemd, which may be slow to answer, is told anything.
    pub fn release(&self) -> Released {
        let mut released = Released::default();
        let entries =
            self.journal.as_ref().map_or(Ok(Vec::new()), Journal::entries).unwrap_or_else(|error| vec![Err(error)]);
        let mut undone = Vec::new();
        for entry in entries {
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
            Some(mut cgroup) => cgroup.undo(self).map(|()| Some(cgroup)),
            None => self.store(&Entry::new(entry.cgroup, entry.id)).map(|()| None),
        }
    }
}
