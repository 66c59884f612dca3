//! What every cgroup on the machine shares: the root, the journal, systemd and the minder.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};

use super::Error;
use super::dir::Dir;
use super::journal::{Entry, Journal};
use super::minder::{self, Minder};
use super::systemd::Systemd;

/// The machine's cgroup root, its journal, and the way to its systemd.
#[derive(Debug)]
pub struct Host {
    pub root: PathBuf,
    /// Without one, nothing temporary can be written.
    journal: Option<Journal>,
    pub systemd: Systemd,
    /// A probe has shown that a minder works, and none has failed to start since.
    minder_works: AtomicBool,
    minder: Mutex<Option<Minder>>,
    /// Held while one is started, so that nobody has to wait for `minder` meanwhile.
    starting_minder: Mutex<()>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Host {
    pub fn new(root: &Path, journal: Option<Journal>) -> Self {
        Self {
            root: root.to_owned(),
            journal,
            systemd: Systemd::default(),
            minder_works: AtomicBool::new(false),
            minder: Mutex::default(),
            starting_minder: Mutex::default(),
        }
    }

    /// Only the running agent monitors systemd, and only it has a kubelet that finishes what it leaves.
    pub(super) fn is_beside_kubelet(&self) -> bool {
        self.systemd.is_monitored()
    }

    /// Blocks while a trial service starts and ends.
    pub fn probe_minder(&self) -> Result<(), Error> {
        minder::probe(&self.systemd).inspect(|()| self.minder_works.store(true, Relaxed))
    }

    /// Whether the minder runs, or can be expected to start.
    pub(super) fn can_mind(&self) -> bool {
        self.minder_works.load(Relaxed) && self.systemd.is_connected()
    }

    /// The one that runs. To ask for it ends the leases that have run out, and keeps an idle one running.
    pub(super) fn minder(&self) -> Option<Minder> {
        lock(&self.minder).clone().filter(|minder| minder.tend(Instant::now()).is_ok())
    }

    /// Blocks while it starts, unless it runs already.
    pub(super) fn start_minder(&self) -> Result<(), Error> {
        let _alone = lock(&self.starting_minder);
        if self.minder().is_none() {
            let started = Minder::start(&self.systemd).inspect_err(|_| self.minder_works.store(false, Relaxed))?;
            *lock(&self.minder) = Some(started);
        }
        Ok(())
    }

    /// For a test with no systemd, which holds the other end of the socket in the minder's place.
    #[cfg(feature = "internals")]
    pub fn set_minder(&self, socket: std::os::unix::net::UnixStream) {
        *lock(&self.minder) = Minder::behind(socket).ok();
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

    /// All that the journal holds. A journal that cannot be listed gives one error.
    pub(super) fn entries(&self) -> Vec<Result<Entry, Error>> {
        let Some(journal) = &self.journal else { return Vec::new() };
        journal.entries().unwrap_or_else(|error| vec![Err(error)])
    }
}
