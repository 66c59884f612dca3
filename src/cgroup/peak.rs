//! The peak of a cgroup's usage from one sample to the next, on Linux 6.12 and later.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::dir::Dir;
use super::files;
use crate::model::Bytes;

/// An open `memory.peak`. A write resets the peak for this open file alone, so other readers see no difference.
#[derive(Debug)]
pub struct RecentPeak(File);

impl RecentPeak {
    /// `None` on an older kernel, where the file is absent or read-only.
    pub fn open(dir: &Dir) -> Option<Self> {
        dir.open_read_write("memory.peak").ok().map(Self)
    }

    /// The peak since the last call; at the first, since the cgroup was made.
    pub fn take(&self) -> Option<Bytes> {
        let mut buffer = [0; 32];
        let length = self.0.read_at(&mut buffer, 0).ok()?;
        self.0.write_at(b"reset\n", 0).ok()?;
        files::number(str::from_utf8(&buffer[..length]).ok()?).map(Bytes)
    }
}
