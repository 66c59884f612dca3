//! One cgroup directory, held open so that a path that is re-created cannot be taken for it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::memory::MemController;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use super::{Error, files, optional};
use crate::model::{Bytes, CpuTotals, Limit, Management, MilliCpu, Usage};

/// The kernel's least quota, in microseconds.
const MIN_QUOTA: u64 = 1000;
/// The files that a glance reads each second. To open one costs more than to read it, so they stay open.
const KEPT_OPEN: [&str; 2] = ["memory.current", "memory.high"];

/// How closely a file is to hold a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Exact,
    /// One page, or one microsecond, less.
    JustShort,
}

/// One read of a cgroup's memory files.
#[derive(Clone, Copy, Debug)]
pub struct MemorySample {
    /// With all slab counted as heap.
    pub usage: Usage,

    pub reclaimable_slab: Bytes,
}

/// An open cgroup directory, through which its files are read and written.
#[derive(Debug)]
pub struct Dir {
    handle: File,
    kept_open: [OnceLock<File>; KEPT_OPEN.len()],
    pub path: PathBuf,
}

impl Dir {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let handle = File::open(path).map_err(Error::on("open", path))?;
        Ok(Self { handle, kept_open: Default::default(), path: path.to_owned() })
    }

    /// The kernel's id of the cgroup, which no later cgroup shares.
    pub fn id(&self) -> Result<u64, Error> {
        Ok(self.handle.metadata().map_err(Error::on("inspect", &self.path))?.ino())
    }

    fn file(&self, name: &str, access: OFlag) -> io::Result<File> {
        Ok(openat(&self.handle, name, access | OFlag::O_CLOEXEC, Mode::empty())?.into())
    }

    pub fn has(&self, name: &str) -> bool {
        self.file(name, OFlag::O_PATH).is_ok()
    }

    pub fn open_read_write(&self, name: &str) -> io::Result<File> {
        self.file(name, OFlag::O_RDWR)
    }

    fn error(&self, verb: &'static str, name: &str, cause: io::Error) -> Error {
        Error::File { verb, path: self.path.join(name), cause }
    }

    fn read_into(&self, name: &str, buffer: &mut [u8]) -> io::Result<usize> {
        let kept = KEPT_OPEN.iter().zip(&self.kept_open).find(|(kept, _)| **kept == name).map(|(_, file)| file);
        if let Some(file) = kept.and_then(OnceLock::get) {
            return file.read_at(buffer, 0);
        }
        let file = self.file(name, OFlag::O_RDONLY)?;
        match kept {
            Some(kept) => kept.get_or_init(|| file).read_at(buffer, 0),
            None => file.read_at(buffer, 0),
        }
    }

    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, Error> {
        let read = || {
            // The kernel gives a whole file in one call, and the longest, `memory.stat`, is under a quarter of this.
            let mut buffer = [0; 8192];
            let length = self.read_into(name, &mut buffer)?;
            let text = str::from_utf8(&buffer[..length]).ok().filter(|_| length < buffer.len());
            text.and_then(parse).ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "unexpected content"))
        };
        read().map_err(|cause| self.error("read", name, cause))
    }

    /// One `write` call, never repeated: an interrupted reclaim must not start again.
    pub fn write(&self, name: &str, value: &str) -> Result<(), Error> {
        let written =
            self.file(name, OFlag::O_WRONLY | OFlag::O_TRUNC).and_then(|mut file| file.write(value.as_bytes()));
        written.map(drop).map_err(|cause| self.error("write", name, cause))
    }

    pub fn memory_current(&self) -> Result<Bytes, Error> {
        self.read("memory.current", files::number).map(Bytes)
    }

    pub fn memory_max(&self) -> Result<Limit<Bytes>, Error> {
        self.read("memory.max", files::memory_limit)
    }

    pub fn memory_high(&self) -> Result<Limit<Bytes>, Error> {
        self.read("memory.high", files::memory_limit)
    }

    /// Whether an OOM kill takes all of the cgroup's processes.
    pub fn oom_group(&self) -> Result<bool, Error> {
        Ok(optional(self.read("memory.oom.group", files::number))? == Some(1))
    }

    /// A cgroup without the cpu controller has no limit.
    pub fn cpu_max(&self) -> Result<Limit<MilliCpu>, Error> {
        Ok(self.cpu_limits()?.0)
    }

    /// The limit, and the lowest one that the period allows. A new cgroup gets its period only with its first limit.
    pub fn cpu_limits(&self) -> Result<(Limit<MilliCpu>, MilliCpu), Error> {
        let Some(max) = optional(self.read("cpu.max", files::cpu_max))? else {
            return Ok((Limit::Unlimited, MilliCpu::ZERO));
        };
        Ok((max.limit, MilliCpu(MIN_QUOTA).scaled(1000, max.period.as_micros().try_into().unwrap_or(u64::MAX))))
    }

    /// The kubelet sets these when it creates the container.
    pub fn management(&self) -> Result<Management, Error> {
        let is_set =
            |name| optional(self.read(name, |text| Some(!text.trim().is_empty()))).map(|set| set == Some(true));
        let swap = optional(self.read("memory.swap.max", files::memory_limit))?.and_then(Limit::finite);
        Ok(Management {
            least_cpu: self.cpu_limits()?.1,
            pinned: is_set("cpuset.cpus")? || is_set("cpuset.mems")?,
            swaps: swap > Some(Bytes::ZERO),
        })
    }

    pub fn sample(&self) -> Result<MemorySample, Error> {
        // Cache that comes or goes between the reads must not look like heap.
        let before = self.memory_current()?;
        let (stat, counters) =
            self.read("memory.stat", |text| Some((files::memory_stat(text)?, files::memory_counters(text))))?;
        let current = self.memory_current()?;
        let heap = before.min(current) - stat.cache;
        let swapped = optional(self.read("memory.swap.current", files::number))?.map_or(Bytes::ZERO, Bytes);
        let dirty = stat.dirty.min(stat.cache);
        let page = Bytes(procfs::page_size());
        // A transparent huge page spans one page table: a page of eight-byte entries.
        let huge_page = page.scaled(page.0, 8);
        let usage = Usage {
            current,
            unreclaimable: heap + dirty + swapped,
            heap,
            dirty,
            peak: optional(self.read("memory.peak", files::number))?.map(Bytes),
            refaults: page.scaled(stat.refaults, 1),
            faulted: page.scaled(counters.faults, 1) + huge_page.scaled(counters.huge_faults, 1),
            evicted: page.scaled(counters.evicted_pages, 1),
            hot_cache: counters.hot_cache,
            inactive_cache: stat.inactive,
            ..Usage::default()
        };
        Ok(MemorySample { usage, reclaimable_slab: counters.reclaimable_slab })
    }

    pub(super) fn cpu_totals(&self) -> Result<CpuTotals, Error> {
        // With PSI switched off, some kernels have the file and refuse to read it.
        let waited = self.read("cpu.pressure", files::cpu_pressure).unwrap_or_default();
        Ok(CpuTotals { waited, ..self.read("cpu.stat", files::cpu_stat)? })
    }

    /// cgroups-rs opens files by path; this one leads to the held directory.
    fn held_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd()).into()
    }

    fn refused(&self, name: &str, error: &cgroups_rs::fs::error::Error) -> Error {
        let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
        let code = cause.and_then(io::Error::raw_os_error);
        self.error(
            "write",
            name,
            code.map_or_else(|| io::Error::other(error.to_string()), io::Error::from_raw_os_error),
        )
    }

    pub fn set_memory_max(&self, limit: Limit<Bytes>, precision: Precision) -> Result<(), Error> {
        // The kernel rounds down to a whole page.
        let less = Bytes(u64::from(precision == Precision::JustShort));
        let bytes = limit.finite().and_then(|bytes| i64::try_from((bytes - less).0).ok()).unwrap_or(-1);
        let controller = MemController::new(self.held_path(), self.held_path(), true);
        controller.set_limit(bytes).map_err(|error| self.refused("memory.max", &error))
    }

    pub fn set_memory_high(&self, limit: Limit<Bytes>) -> Result<(), Error> {
        self.write("memory.high", &files::memory_limit_text(limit))
    }

    /// Keeps the period, and converts as the kubelet does.
    pub fn set_cpu_max(&self, limit: MilliCpu, precision: Precision) -> Result<(), Error> {
        let period = self.read("cpu.max", files::cpu_max)?.period;
        let exact = u64::try_from(u128::from(limit.0) * period.as_micros() / 1000).unwrap_or(u64::MAX);
        // With a period of a millisecond, one microsecond is a whole millicore.
        let is_short = precision == Precision::JustShort && period.as_micros() > 1000;
        let quota = exact.saturating_sub(u64::from(is_short)).max(MIN_QUOTA);
        // The kernel refuses a quota below the burst.
        if optional(self.read("cpu.max.burst", files::number))?.is_some_and(|burst| burst > quota) {
            tracing::info!(cgroup = %self.path.display(), quota, "lowering cpu.max.burst to the new quota");
            self.write("cpu.max.burst", &quota.to_string())?;
        }
        let controller = CpuController::new(self.held_path(), self.held_path(), true);
        let quota = i64::try_from(quota).unwrap_or(-1);
        controller.set_cfs_quota_and_period(Some(quota), None).map_err(|error| self.refused("cpu.max", &error))
    }
}
