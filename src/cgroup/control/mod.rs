//! One cgroup, with what the journal holds on it, and how to read it.

mod writes;
use std::path::{Path, PathBuf};

use super::dir::Dir;
use super::journal::Entry;
use super::tripwire::Minder;
use super::{Error, Host, files, layout, optional};
use crate::model::{Bytes, Limit, Management, Reading, Traces, Usage};

#[derive(Debug)]
pub struct Cgroup {
    dir: Dir,
    /// crun puts the processes in a child, with the same limits.
    child: Option<Dir>,
    management: Management,
    entry: Entry,
    /// Kept from the first tripwire on, so that the next is quick to set.
    minder: Option<Minder>,
    /// The `memory.high` in the entry is a tripwire, not a fence.
    tripwire: bool,
    /// Since it was last taken.
    pub reclaimed: Bytes,
}

impl Cgroup {
    pub fn open(host: &Host, path: &Path) -> Result<Self, Error> {
        let dir = Dir::open(path)?;
        let below_root = path.strip_prefix(&host.root).map_err(|_| {
            Error::Unusable(format!("{} is not below the cgroup root, {}", path.display(), host.root.display()))
        })?;
        let entry = host.recall(Entry::new(below_root.to_owned(), dir.id()?));
        let child = layout::runtime_child(path).map(|child| Dir::open(&child)).transpose()?;
        Ok(Self {
            management: dir.management()?,
            dir,
            child,
            entry,
            minder: None,
            tripwire: false,
            reclaimed: Bytes::ZERO,
        })
    }

    pub fn id(&self) -> u64 {
        self.entry.id
    }

    pub fn path(&self) -> &Path {
        &self.dir.path
    }

    /// The systemd unit that owns it.
    pub fn unit(&self) -> Option<&str> {
        let name = self.dir.path.file_name()?.to_str()?;
        matches!(self.dir.path.extension()?.to_str()?, "scope" | "slice" | "service").then_some(name)
    }

    pub fn is_clean(&self) -> bool {
        self.entry.is_clean()
    }

    pub fn is_fenced(&self) -> bool {
        self.entry.high.is_some() && !self.tripwire
    }

    /// The file that changes when the tripwire is crossed, if there is one.
    pub fn alarm(&self) -> Option<PathBuf> {
        self.tripwire.then(|| self.path().join("memory.events"))
    }

    pub fn is_populated(&self) -> Result<bool, Error> {
        self.dir.read("cgroup.events", files::cgroup_events)
    }

    /// Outermost first.
    fn layers(&self) -> impl DoubleEndedIterator<Item = &Dir> {
        [&self.dir].into_iter().chain(&self.child)
    }

    /// The tightest value of all layers, which is the one in force.
    fn tightest<T: Ord>(&self, read: impl Fn(&Dir) -> Result<Limit<T>, Error>) -> Result<Limit<T>, Error> {
        self.layers().try_fold(Limit::Unlimited, |tightest, dir| Ok(read(dir)?.min(tightest)))
    }

    pub fn usage(&self) -> Result<Usage, Error> {
        self.dir.usage()
    }

    pub fn read(&self) -> Result<Reading, Error> {
        let high = self.own_high()?;
        Ok(Reading {
            cpu_max: self.tightest(Dir::cpu_max)?,
            memory_max: self.tightest(Dir::memory_max)?,
            // With PSI switched off, some kernels have the file and refuse to read it.
            stall: self.dir.read("memory.pressure", files::memory_pressure).ok(),
            management: self.management,
            cpu_time: optional(self.dir.read("cpu.stat", files::cpu_stat))?.unwrap_or_default(),
            traces: Traces {
                fence: high.filter(|_| !self.tripwire),
                tripwire: high.and(self.entry.high).filter(|_| self.tripwire).map(|record| record.value),
                // A tripwire that was erased is a leftover like any other.
                temporary: self.entry.is_temporary() && !(self.tripwire && high.is_some()),
                untold: !self.entry.untold.is_empty(),
            },
            usage: self.usage()?,
        })
    }

    fn own_high(&self) -> Result<Option<Bytes>, Error> {
        let Some(record) = self.entry.high else { return Ok(None) };
        let high = self.dir.memory_high()?;
        Ok(high.finite().filter(|_| record.stands(high) || high == record.original()))
    }
}
