//! Pauses a cgroup's processes. Like any temporary setting, a freeze is known to the minder first.

use super::Cgroup;
use crate::cgroup::journal::Entry;
use crate::cgroup::{Error, Host, files};

const FILE: &str = "cgroup.freeze";

impl Cgroup {
    /// Returns whether it has frozen the cgroup just now. It needs the lease of a tripwire, and never waits.
    pub(in crate::cgroup) fn freeze(&mut self, host: &Host) -> Result<bool, Error> {
        // A freeze by someone else, as for a checkpoint, stays theirs. The agent's own is set again if it has been lost:
        // systemd 253 to 255 thaw a slice when a unit in it starts or stops.
        if self.lease.is_none() || self.dir.read(FILE, files::number)? != 0 {
            return Ok(false);
        }
        self.record(host, Entry { frozen: true, ..self.entry.clone() })?;
        self.dir.write(FILE, "1").map(|()| true)
    }

    /// Returns whether the agent had frozen the cgroup.
    pub(in crate::cgroup) fn thaw(&mut self, host: &Host) -> Result<bool, Error> {
        if !self.entry.frozen {
            return Ok(false);
        }
        self.dir.write(FILE, "0")?;
        self.entry.frozen = false;
        self.store_if_possible(host);
        self.tell_minder_if_possible();
        Ok(true)
    }
}
