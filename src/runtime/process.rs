//! One process, held by its directory in `/proc`, so that no later process with the same PID is taken for it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs::FromRead;
use procfs::process::{Stat, Status};
use rustix::fs::{Access, AtFlags, FileType, Mode, OFlags, ResolveFlags, accessat, fstat, openat, openat2, readlinkat};
use rustix::process::{Signal, pidfd_send_signal};
use rustix::time::{ClockId, clock_gettime};

use crate::model::runtime::{OomScore, ProcessId};

/// The kernel's limit on one argument or variable.
const MAX_ENTRY: u64 = 128 << 10;
/// A process that has run for this long is no passing helper.
pub(super) const LASTING: Duration = Duration::from_mins(1);

#[derive(Debug)]
pub struct Process {
    dir: OwnedFd,
    pub id: ProcessId,
    /// These two are as they were when it was opened.
    pub resident_pages: u64,
    pub threads: i64,
}

/// A path that leads to what `handle` holds, whatever has become of its name.
pub(super) fn held_path(handle: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

/// Finds `path` as if `root` were `/`, and fails unless it is of this kind. Nothing is opened yet, because opening a
/// FIFO blocks, and opening a device may act.
pub fn locate(root: impl AsFd, path: &Path, kind: FileType) -> io::Result<OwnedFd> {
    let within = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    let handle = openat2(root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), within)?;
    let is_right = FileType::from_raw_mode(fstat(&handle)?.st_mode) == kind;
    if is_right { Ok(handle) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// Opens a regular file below `root`, and returns its length too. One of more than `most` bytes is refused.
pub fn open_small(root: impl AsFd, path: &Path, most: usize) -> io::Result<(File, usize)> {
    let handle = locate(root, path, FileType::RegularFile)?;
    let length = usize::try_from(fstat(&handle)?.st_size).ok().filter(|length| *length <= most);
    let length = length.ok_or(io::ErrorKind::FileTooLarge)?;
    // Without that flag, a lease on the file would hold up the call.
    let file =
        rustix::fs::open(held_path(&handle), OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    Ok((file.into(), length))
}

impl Process {
    pub fn open(pid: i32) -> io::Result<Self> {
        let dir = File::open(format!("/proc/{pid}"))?.into();
        let mut process = Self { dir, id: ProcessId { pid, started: 0 }, resident_pages: 0, threads: 0 };
        let stat = process.stat()?;
        (process.id.started, process.resident_pages, process.threads) = (stat.starttime, stat.rss, stat.num_threads);
        Ok(process)
    }

    fn entry(&self, name: &str, flags: OFlags) -> io::Result<File> {
        Ok(openat(&self.dir, name, flags | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    pub(super) fn file(&self, name: &str) -> io::Result<File> {
        self.entry(name, OFlags::RDONLY)
    }

    /// A process chooses its own name, which need not be text.
    fn parsed<T: FromRead>(&self, name: &str) -> io::Result<T> {
        let mut bytes = Vec::new();
        self.file(name)?.read_to_end(&mut bytes)?;
        T::from_read(String::from_utf8_lossy(&bytes).as_bytes()).map_err(io::Error::other)
    }

    pub(super) fn stat(&self) -> io::Result<Stat> {
        self.parsed("stat")
    }

    pub(super) fn status(&self) -> io::Result<Status> {
        self.parsed("status")
    }

    pub(super) fn age(&self) -> Duration {
        let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
        uptime.saturating_sub(Duration::from_secs(self.id.started / procfs::ticks_per_second().max(1)))
    }

    pub(super) fn exists(&self) -> bool {
        accessat(&self.dir, "stat", Access::EXISTS, AtFlags::empty()).is_ok()
    }

    pub(super) fn link(&self, name: &str) -> io::Result<String> {
        Ok(readlinkat(&self.dir, name, Vec::new())?.to_string_lossy().into_owned())
    }

    /// The entries in the first `most` bytes of one of its files, one at a time.
    pub(super) fn entries(&self, name: &str, separator: u8, most: u64) -> impl Iterator<Item = String> + use<> {
        let mut reader = self.file(name).ok().map(|file| BufReader::new(file.take(most)));
        std::iter::from_fn(move || {
            let mut entry = Vec::new();
            reader.as_mut()?.take(MAX_ENTRY).read_until(separator, &mut entry).ok().filter(|length| *length > 0)?;
            Some(String::from_utf8_lossy(entry.strip_suffix(&[separator]).unwrap_or(&entry)).into_owned())
        })
    }

    /// The names of its oldest threads.
    pub(super) fn thread_names(&self, most: usize) -> Vec<String> {
        let tasks = std::fs::read_dir(held_path(&self.dir).join("task")).into_iter().flatten().flatten();
        let name = |task: std::fs::DirEntry| std::fs::read_to_string(task.path().join("comm")).ok();
        tasks.take(most).filter_map(name).map(|name| name.trim_end().to_owned()).collect()
    }

    /// Its container's `/`.
    pub(super) fn root(&self) -> io::Result<File> {
        self.entry("root", OFlags::PATH | OFlags::DIRECTORY)
    }

    /// A small file in its container. A relative path begins at its working directory.
    pub(super) fn read_text(&self, path: &str, most: usize) -> io::Result<String> {
        let (file, length) = open_small(self.root()?, &Path::new(&self.link("cwd")?).join(path), most)?;
        let mut bytes = vec![0; length];
        (&file).read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(super) fn oom_score(&self) -> io::Result<OomScore> {
        io::read_to_string(self.file("oom_score_adj")?)?.trim().parse().map(OomScore).map_err(io::Error::other)
    }

    pub(super) fn set_oom_score(&self, OomScore(score): OomScore) -> io::Result<()> {
        self.entry("oom_score_adj", OFlags::WRONLY)?.write_all(score.to_string().as_bytes())
    }

    pub(super) fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(pidfd_send_signal(&self.dir, signal)?)
    }
}
