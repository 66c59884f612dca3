//! One cgroup's right to have temporary settings. It lasts for as long as the agent keeps reading that cgroup.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use super::{Minder, Slot};
use crate::cgroup::journal::{Entry, Override};
use crate::cgroup::{Error, files};
use crate::model::LEASE;

/// What the script gets for a file that the agent has not written. No file ever holds it.
const NONE: &str = "-";

/// To drop it has the minder undo whatever it was last told.
#[derive(Debug)]
pub struct Lease {
    minder: Minder,
    slot: usize,
}

impl Lease {
    pub fn new(minder: &Minder, now: Instant) -> Self {
        let slots = &mut minder.channel().slots;
        let slot = slots.iter().position(|slot| *slot == Slot::Free).unwrap_or(slots.len());
        slots.resize(slots.len().max(slot + 1), Slot::Free);
        slots[slot] = Slot::Held(now);
        Self { minder: minder.clone(), slot }
    }

    /// Fails if it has run out, or the minder has ended.
    pub fn renew(&self, now: Instant) -> Result<(), Error> {
        let mut channel = self.minder.channel();
        match &mut channel.slots[self.slot] {
            Slot::Held(renewed) if now.duration_since(*renewed) < LEASE => *renewed = now,
            _ => return Err(Error::Systemd("the lease on the temporary settings has run out".into())),
        }
        channel.tend(true, now)
    }

    pub fn minder(&self) -> &Minder {
        &self.minder
    }

    /// Replaces what the minder knows of the cgroup. `root` is the minder's own mount, and `child` is below the cgroup.
    pub fn mind(&self, root: &Path, entry: &Entry, child: Option<&Path>) -> Result<(), Error> {
        let cgroup = root.join(&entry.cgroup);
        let child = cgroup.join(child.unwrap_or(Path::new("")));
        let frozen = if entry.frozen { "1" } else { NONE };
        let values = format!("{} {} {frozen}", values(entry.max), values(entry.high));
        let mut channel = self.minder.channel();
        for (key, directory) in [("cgroup", cgroup), ("child", child)] {
            // The final slash keeps the shell from trimming a name.
            channel.queue(key, self.slot, directory.join("").as_os_str().as_bytes());
        }
        channel.queue("values", self.slot, values.as_bytes());
        channel.send(Instant::now())?;
        if channel.unsent.is_empty() { Ok(()) } else { Err(Error::MinderIsNotReady) }
    }
}

/// The two values that may be the agent's, and the original.
fn values(record: Option<Override>) -> String {
    let Some(record) = record else { return [NONE; 3].join(" ") };
    let earlier = record.earlier.unwrap_or(record.value);
    format!("{} {} {}", record.value.0, earlier.0, files::memory_limit_text(record.original()))
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut channel = self.minder.channel();
        channel.slots[self.slot] = Slot::Free;
        channel.queue("lapse", self.slot, b"");
        // A minder that has ended has undone it all.
        _ = channel.send(Instant::now());
    }
}
