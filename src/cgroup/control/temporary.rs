//! Temporary settings. Each is in the journal, and known to a minder, before it is in the kernel.

use std::path::PathBuf;

use super::reclaim::RECLAIM_LIMIT;
use super::{Cgroup, Level};
use crate::cgroup::journal::{Controller, Entry, Override};
use crate::cgroup::minder::{Minder, Setting, Starting};
use crate::cgroup::{Error, Host, deadline};
use crate::model::{Bytes, Limit};

impl Cgroup {
    pub(super) fn set_fence(&mut self, host: &Host, level: Bytes) -> Result<(), Error> {
        self.start_minder(host)?;
        self.tripwire = false;
        self.set_high(host, level)
    }

    pub(super) fn set_tripwire(&mut self, host: &Host, level: Bytes) -> Result<(), Error> {
        if host.is_beside_kubelet() {
            self.start_minder_briefly(host)?;
        } else {
            self.start_minder(host)?;
        }
        self.tripwire = true;
        self.set_high(host, level)
    }

    pub(super) fn set_high(&mut self, host: &Host, level: Bytes) -> Result<(), Error> {
        let record = Override::before_writing(self.entry.high, self.dir.memory_high()?, level);
        self.journal_first(host, Entry { high: Some(record), ..self.entry.clone() })?;
        self.mind(host, Setting::High, record)?;
        // MemoryQoS may have set a lower one.
        deadline::within(RECLAIM_LIMIT, || self.dir.set_memory_high(Limit::At(level).min(record.original())))
    }

    /// Prepares for a temporary `memory.max`.
    pub(super) fn record_temporary_max(&mut self, host: &Host, limit: Bytes) -> Result<(), Error> {
        self.start_minder(host)?;
        let record = Override::before_writing(self.entry.max, self.memory_limit()?, limit);
        self.journal_first(host, Entry { max: Some(record), ..self.entry.clone() })?;
        self.mind(host, Setting::Max, record)
    }

    fn start_minder(&mut self, host: &Host) -> Result<(), Error> {
        self.renew_lease(host)?;
        if self.minder.is_none() {
            let started = Minder::start(&host.systemd, &self.layers_below_root());
            self.minder = Some(started.inspect_err(|_| host.doubt_minders())?);
        }
        Ok(())
    }

    /// Nobody watches a Pod during its writes, so a tripwire does not wait for a slow systemd. It is asked for again.
    fn start_minder_briefly(&mut self, host: &Host) -> Result<(), Error> {
        self.renew_lease(host)?;
        if self.minder.is_some() {
            return Ok(());
        }
        let starting = match self.starting_minder.take().filter(Starting::is_current) {
            None => Starting::new(&host.systemd, self.layers_below_root(), &host.starting_minders)?,
            starting => starting,
        };
        let Some(started) = starting.as_ref().and_then(Starting::wait_briefly) else {
            self.starting_minder = starting;
            return Err(Error::MinderIsStarting);
        };
        self.minder = Some(started.inspect_err(|_| host.doubt_minders())?);
        Ok(())
    }

    /// For a test with no systemd, which holds the other end of the socket in a minder's place.
    #[cfg(feature = "internals")]
    pub fn set_minder(&mut self, socket: std::os::unix::net::UnixStream) {
        self.minder = Some(Minder::behind(socket));
    }

    fn layers_below_root(&self) -> Vec<PathBuf> {
        let child = self.child.as_ref().and_then(|child| child.path.file_name());
        let mut layers = vec![self.entry.cgroup.clone()];
        layers.extend(child.map(|name| self.entry.cgroup.join(name)));
        layers
    }

    fn mind(&mut self, host: &Host, setting: Setting, record: Override) -> Result<(), Error> {
        self.tell_minder(host, |minder| minder.mind(setting, record))
    }

    pub(super) fn tell_minder(
        &mut self,
        host: &Host,
        tell: impl FnOnce(&mut Minder) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(Err(error)) = self.minder.as_mut().map(tell) else { return Ok(()) };
        self.lose_minder(host, &error)?;
        Err(error)
    }

    /// Keeps the temporary settings from lapsing. It never waits.
    pub(in crate::cgroup) fn renew_lease(&mut self, host: &Host) -> Result<(), Error> {
        match self.minder.as_mut().map(Minder::renew) {
            Some(Err(error)) => self.lose_minder(host, &error),
            _ => Ok(()),
        }
    }

    /// No temporary setting stands without its minder.
    fn lose_minder(&mut self, host: &Host, error: &Error) -> Result<(), Error> {
        self.minder = None;
        if !self.entry.is_temporary() && !self.entry.frozen {
            return Ok(());
        }
        tracing::warn!(cgroup = %self.path().display(), %error, "temporary settings have lapsed");
        self.undo_all(host)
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
        // A tripwire's minder stays, so that the next one is quick to set. A sum of limits seldom has a tripwire.
        if (!self.tripwire || self.level == Level::Pod) && !self.entry.frozen {
            self.minder = None;
        }
        (self.entry.max, self.entry.high, self.tripwire) = (None, None, false);
        self.store_if_possible(host);
        Ok(())
    }
}
