//! One cgroup, with what the journal holds on it, and how to read it.

mod freezer;
mod reclaim;
mod temporary;
mod writes;

use std::path::{Path, PathBuf};

use super::dir::{Dir, MemorySample, Precision};
use super::journal::Entry;
use super::minder::Lease;
use super::peak::RecentPeak;
use super::{Error, Host, files, layout, optional};
use crate::model::{Bytes, Limit, Management, Overrides, Reading, Usage};

/// Whose cgroup it is. One outside any Pod counts as a container's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    /// Of a Pod whose limits are the sums of its containers'.
    Pod,
    PodWithOwnSize,
    Container,
}

/// An open cgroup. Every write goes through it, so that the journal and systemd keep in step.
#[derive(Debug)]
pub struct Cgroup {
    dir: Dir,
    /// crun puts the processes in a child, with the same limits.
    child: Option<Dir>,
    management: Management,
    entry: Entry,
    /// Held while there is a temporary setting.
    lease: Option<Lease>,
    level: Level,
    /// The `memory.high` in the entry is a tripwire, not a fence.
    tripwire: bool,
    /// Of lasting limits.
    precision: Precision,
    /// The last memory limit that was written just short.
    short_of: Option<Bytes>,
    /// `memory.oom.group` has been seen set.
    oom_group: bool,
    /// The OOM kills at the last glance.
    glanced_kills: u64,
    recent_peak: Option<RecentPeak>,
    /// The kernel has `memory.reclaim`, without which nothing shows whether slab can be freed.
    can_reclaim: bool,
    /// The slab that the kernel calls reclaimable and could not reclaim, such as that of open or tmpfs files.
    pinned_slab: Bytes,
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
            recent_peak: RecentPeak::open(&dir),
            can_reclaim: dir.has("memory.reclaim"),
            dir,
            child,
            entry,
            lease: None,
            level: Level::Container,
            tripwire: false,
            precision: Precision::Exact,
            short_of: None,
            oom_group: false,
            glanced_kills: 0,
            pinned_slab: Bytes::ZERO,
            reclaimed: Bytes::ZERO,
        })
    }

    /// The kubelet skips a Pod's cgroup whose file already holds the new limit. systemd would then keep the old one,
    /// and write it back later. So a Pod's slice is written just short, and whoever tells systemd first makes it exact.
    pub(super) fn open_pod(host: &Host, path: &Path, has_own_size: bool) -> Result<Self, Error> {
        let cgroup = Self::open(host, path)?;
        let is_short = cgroup.unit().is_some() && host.is_beside_kubelet();
        let precision = if is_short { Precision::JustShort } else { Precision::Exact };
        let level = if has_own_size { Level::PodWithOwnSize } else { Level::Pod };
        Ok(Self { precision, recent_peak: cgroup.recent_peak.filter(|_| has_own_size), level, ..cgroup })
    }

    /// For a cgroup that was opened while its runtime was still setting it up.
    pub(super) fn look_again(&mut self) -> Result<(), Error> {
        self.management = self.dir.management()?;
        if self.child.is_none()
            && let Some(child) = layout::runtime_child(self.path())
        {
            self.child = Some(Dir::open(&child)?);
            self.tell_minder_if_possible();
        }
        Ok(())
    }

    pub(super) fn dir(&self) -> &Dir {
        &self.dir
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
        // This tripwire stands for long, and a container whose page cache fills its own limit must not ring it.
        let file = if self.level == Level::PodWithOwnSize { "memory.events.local" } else { "memory.events" };
        self.tripwire.then(|| self.path().join(file))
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

    /// It begins a new interval for the recent peak.
    pub fn usage(&mut self) -> Result<Usage, Error> {
        let MemorySample { usage, reclaimable_slab } = self.dir.sample()?;
        self.pinned_slab = self.pinned_slab.min(reclaimable_slab);
        let slab = if self.can_reclaim { reclaimable_slab - self.pinned_slab } else { Bytes::ZERO };
        Ok(Usage {
            unreclaimable: usage.unreclaimable - slab,
            heap: usage.heap - slab,
            recent_peak: self.recent_peak.as_ref().and_then(RecentPeak::take),
            slab,
            pinned_slab: self.pinned_slab,
            ..usage
        })
    }

    /// `memory.current`. `None` if its tripwire has gone, if it has none and a process was killed, or if a read fails.
    pub fn glance(&mut self, host: &Host) -> Option<Bytes> {
        let had_tripwire = self.tripwire;
        self.renew_lease(host).ok()?;
        if had_tripwire {
            self.own_high().ok()??;
        } else {
            let kills = self.dir.read("memory.events", files::memory_events).ok()?.kills;
            (std::mem::replace(&mut self.glanced_kills, kills) == kills).then_some(())?;
        }
        self.dir.memory_current().ok()
    }

    /// The limit in force. One that was written just short counts in full.
    fn memory_limit(&self) -> Result<Limit<Bytes>, Error> {
        let in_file = self.tightest(Dir::memory_max)?;
        let is_meant = |meant: &Bytes| in_file.finite().is_some_and(|held| held.stands_for(*meant - Bytes(1)));
        Ok(self.short_of.filter(is_meant).map_or(in_file, Limit::At))
    }

    pub fn read(&mut self) -> Result<Reading, Error> {
        Ok(Reading {
            usage: self.usage()?,
            // With PSI switched off, some kernels have the file and refuse to read it.
            stall: self.dir.read("memory.pressure", files::memory_pressure).ok(),
            cpu_time: optional(self.dir.read("cpu.stat", files::cpu_stat))?.unwrap_or_default(),
            ..self.limits()?
        })
    }

    /// A reading with no usage, which takes a fifth of the files.
    pub(super) fn limits(&self) -> Result<Reading, Error> {
        let high = self.own_high()?;
        let (own_cpu_max, least_cpu) = self.dir.cpu_limits()?;
        let child_cpu_max = self.child.as_ref().map(Dir::cpu_max).transpose()?;
        Ok(Reading {
            cpu_max: own_cpu_max.min(child_cpu_max.unwrap_or_default()),
            memory_max: self.memory_limit()?,
            management: Management { least_cpu, ..self.management },
            overrides: Overrides {
                fence: high.filter(|_| !self.tripwire),
                tripwire: high.and(self.entry.high).filter(|_| self.tripwire).map(|record| record.value),
                // A tripwire that was erased is a leftover like any other.
                temporary: self.entry.is_temporary() && !(self.tripwire && high.is_some()),
                systemd_stale: !self.entry.untold.is_empty(),
            },
            ..Reading::default()
        })
    }

    fn own_high(&self) -> Result<Option<Bytes>, Error> {
        let Some(record) = self.entry.high else { return Ok(None) };
        let high = self.dir.memory_high()?;
        Ok(high.finite().filter(|_| record.stands(high) || high == record.original()))
    }
}
