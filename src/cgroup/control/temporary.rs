//! Temporary settings. Each is known to the minder, and in the journal, before it is in the kernel.

use std::path::Path;
use std::time::Instant;

use super::Cgroup;
use super::reclaim::RECLAIM_LIMIT;
use crate::cgroup::journal::{Controller, Entry, Override};
use crate::cgroup::minder::{Lease, Minder};
use crate::cgroup::{Error, Host, deadline};
use crate::model::{Bytes, Limit, Unit};

/// Where the minder has the cgroups, whatever the agent's own mount.
const HOST_ROOT: &str = "/sys/fs/cgroup";

impl Cgroup {
    pub(super) fn set_fence(&mut self, host: &Host, level: Bytes) -> Result<(), Error> {
        host.start_minder()?;
        self.take_lease(host)?;
        self.tripwire = false;
        self.set_high(host, level)
    }

    /// Nobody watches a Pod during its writes, so a tripwire does not wait for a minder to start. It is asked for again.
    pub(super) fn set_tripwire(&mut self, host: &Host, level: Bytes) -> Result<(), Error> {
        self.take_lease(host)?;
        self.tripwire = true;
        self.set_high(host, level)
    }

    pub(super) fn set_high(&mut self, host: &Host, level: Bytes) -> Result<(), Error> {
        let present = self.dir.memory_high()?;
        let record = Override::before_writing(self.entry.high, present, level);
        self.record(host, Entry { high: Some(record), ..self.entry.clone() })?;
        // MemoryQoS may have set a lower one.
        let high = Limit::At(level).min(record.original());
        // The deadline's thread would prolong the stall of a heap whose tripwire moves up with its limit.
        if high > present && Limit::At(self.dir.memory_current()?.share(9, 8)) < high {
            return self.dir.set_memory_high(high);
        }
        deadline::within(RECLAIM_LIMIT, || self.dir.set_memory_high(high))
    }

    /// Prepares for a temporary `memory.max`.
    pub(super) fn record_temporary_max(&mut self, host: &Host, limit: Bytes) -> Result<(), Error> {
        host.start_minder()?;
        self.take_lease(host)?;
        let record = Override::before_writing(self.entry.max, self.memory_limit()?, limit);
        self.record(host, Entry { max: Some(record), ..self.entry.clone() })
    }

    /// To be called before the settings in `entry` are written.
    pub(super) fn record(&mut self, host: &Host, entry: Entry) -> Result<(), Error> {
        if self.lease.as_ref().is_some_and(|lease| !lease.minder().is_ready()) {
            return Err(Error::MinderIsNotReady);
        }
        let recorded = self.tell_minder(&entry).and_then(|()| self.journal(host, entry));
        recorded.inspect_err(|_| self.tell_minder_if_possible())
    }

    /// The minder is enough for a rescue's tripwire and freeze, because a full disk must not cost a kill.
    fn journal(&mut self, host: &Host, entry: Entry) -> Result<(), Error> {
        if !self.tripwire || entry.max.is_some() {
            return self.journal_first(host, entry);
        }
        self.entry = entry;
        self.store_if_possible(host);
        Ok(())
    }

    fn take_lease(&mut self, host: &Host) -> Result<(), Error> {
        self.renew_lease(host)?;
        if self.lease.is_none() {
            let minder = host.minder().filter(Minder::is_ready).ok_or(Error::MinderIsNotReady)?;
            self.lease = Some(Lease::new(&minder, Instant::now()));
        }
        Ok(())
    }

    fn tell_minder(&self, entry: &Entry) -> Result<(), Error> {
        let child = self.child.as_ref().and_then(|child| child.path.file_name()).map(Path::new);
        self.lease.as_ref().map_or(Ok(()), |lease| lease.mind(Path::new(HOST_ROOT), entry, child))
    }

    /// For a setting that has ended. A minder that is behind gets the news later, and one that has ended needs none.
    pub(super) fn tell_minder_if_possible(&mut self) {
        _ = self.tell_minder(&self.entry);
        self.lease.take_if(|_| !self.entry.is_temporary() && !self.entry.frozen);
    }

    /// Keeps the temporary settings from lapsing, or undoes them if it is too late for that. It never waits.
    pub(in crate::cgroup) fn renew_lease(&mut self, host: &Host) -> Result<(), Error> {
        let Some(Err(error)) = self.lease.as_ref().map(|lease| lease.renew(Instant::now())) else { return Ok(()) };
        tracing::warn!(cgroup = %self.path().display(), %error, "temporary settings have lapsed");
        let undone = self.undo_all(host);
        self.lease = None;
        undone
    }

    /// Like `undo`, and it ends a freeze too, even if the rest fails.
    pub(in crate::cgroup) fn undo_all(&mut self, host: &Host) -> Result<(), Error> {
        let undone = self.undo(host);
        self.thaw(host).and(undone)
    }

    /// The limit before the fence, so that the program is never free to run into a limit that is about to go. A freeze
    /// stays, because it has to outlast the runtime's update that erases the tripwire.
    pub(super) fn undo(&mut self, host: &Host) -> Result<(), Error> {
        if let Some(record) = self.entry.max
            && self.layers().any(|dir| dir.memory_max().is_ok_and(|max| record.stands(max)))
        {
            self.owe_systemd(host, Controller::Memory);
            self.raise_memory(record.original())?;
        }
        if let Some(record) = self.entry.high
            && record.stands(self.dir.memory_high()?)
        {
            self.dir.set_memory_high(record.original())?;
        }
        (self.entry.max, self.entry.high, self.tripwire) = (None, None, false);
        self.store_if_possible(host);
        self.tell_minder_if_possible();
        Ok(())
    }
}
