//! Carries out writes on one cgroup, with their safeguards.

use std::io::ErrorKind;
use std::time::Duration;

use super::Cgroup;
use crate::cgroup::dir::Dir;
use crate::cgroup::journal::{Controller, Entry, Override};
use crate::cgroup::tripwire::Minder;
use crate::cgroup::{Error, Host, deadline, files, optional};
use crate::model::{Bytes, Limit, MilliCpu, Term, Write};

/// No write reclaims for longer, so that growth or a rising heap can interrupt a shrink.
const RECLAIM_LIMIT: Duration = Duration::from_secs(1);

impl Cgroup {
    pub fn apply(&mut self, host: &Host, write: Write) -> Result<(), Error> {
        match write {
            Write::Cpu(limit) => self.set_cpu(host, limit),
            Write::RaiseMemory(limit) => {
                self.owe_systemd(host, Controller::Memory);
                self.raise_memory(limit)?;
                if self.tripwire { self.undo(host) } else { Ok(()) }
            }
            Write::Reclaim(amount) => self.reclaim(amount),
            Write::Fence(level) => {
                self.tripwire = false;
                self.set_fence(host, level)
            }
            Write::Tripwire(level) => self.set_tripwire(host, level),
            Write::LowerMemory { to, headroom, term } => self.lower_memory(host, to, headroom, term),
            Write::Keep => {
                self.entry.max = None;
                self.entry.untold.extend(self.unit().map(|_| Controller::Memory));
                host.store(&self.entry)
            }
            Write::Undo => self.undo(host),
            Write::TellSystemd => self.tell_systemd(host),
        }
    }

    /// A full disk must not keep a container from growing, or a fence from being lifted.
    fn store_if_possible(&self, host: &Host) {
        if let Err(error) = host.store(&self.entry) {
            tracing::warn!(%error, "going on without the journal");
        }
    }

    fn owe_systemd(&mut self, host: &Host, controller: Controller) {
        if self.unit().is_some() && self.entry.untold.insert(controller) {
            self.store_if_possible(host);
        }
    }

    fn set_cpu(&mut self, host: &Host, limit: MilliCpu) -> Result<(), Error> {
        self.owe_systemd(host, Controller::Cpu);
        let Some(present) = optional(self.dir.read("cpu.max", files::cpu_max))? else {
            // systemd switches the controller on for a unit when the unit first needs it.
            let lacking = || Error::Unusable(format!("{} lacks the cpu controller", self.path().display()));
            let memory = self.dir.memory_max()?;
            return host.systemd.set_limits(self.unit().ok_or_else(lacking)?, Some(Limit::At(limit)), Some(memory));
        };
        if present.limit < Limit::At(limit) {
            self.layers().try_for_each(|dir| dir.set_cpu_max(limit))
        } else {
            self.layers().rev().try_for_each(|dir| dir.set_cpu_max(limit))
        }
    }

    fn raise_memory(&self, limit: Limit<Bytes>) -> Result<(), Error> {
        self.layers().try_for_each(|dir| if dir.memory_max()? < limit { dir.set_memory_max(limit) } else { Ok(()) })
    }

    /// Falling short is no error: the next reading shows it, and the fence reclaims too.
    fn reclaim(&mut self, amount: Bytes) -> Result<(), Error> {
        let before = self.dir.memory_current()?;
        let ask = |options| match self.dir.write("memory.reclaim", &format!("{}{options}", amount.0)) {
            Err(Error::File { cause, .. })
                if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(())
            }
            other => optional(other).map(drop),
        };
        // Before Linux 6.11 there is no way to say that the heap is to stay out of swap.
        deadline::within(RECLAIM_LIMIT, || match ask(" swappiness=0") {
            Err(Error::File { cause, .. }) if cause.kind() == ErrorKind::InvalidInput => ask(""),
            other => other,
        })?;
        self.reclaimed = self.reclaimed + (before - self.dir.memory_current()?);
        Ok(())
    }

    fn journal_first(&mut self, host: &Host, entry: Entry) -> Result<(), Error> {
        host.store(&entry)?;
        self.entry = entry;
        Ok(())
    }

    fn set_fence(&mut self, host: &Host, level: Bytes) -> Result<(), Error> {
        let record = Override::before_writing(self.entry.high, self.dir.memory_high()?, level);
        self.journal_first(host, Entry { high: Some(record), ..self.entry.clone() })?;
        // MemoryQoS may have set a lower one.
        deadline::within(RECLAIM_LIMIT, || self.dir.set_memory_high(Limit::At(level).min(record.original())))
    }

    fn set_tripwire(&mut self, host: &Host, level: Bytes) -> Result<(), Error> {
        let original = Override::before_writing(self.entry.high, self.dir.memory_high()?, level).original();
        let mut minder = self.minder.take().map_or_else(|| Minder::start(host, &self.entry.cgroup), Ok)?;
        minder.mind(level, original)?;
        (self.minder, self.tripwire) = (Some(minder), true);
        self.set_fence(host, level)
    }

    fn lower_memory(&mut self, host: &Host, to: Bytes, headroom: Bytes, term: Term) -> Result<(), Error> {
        let mut entry = self.entry.clone();
        match term {
            Term::Temporary => {
                entry.max = Some(Override::before_writing(entry.max, self.tightest(Dir::memory_max)?, to));
            }
            Term::Lasting => entry.untold.extend(self.unit().map(|_| Controller::Memory)),
        }
        self.journal_first(host, entry)?;
        for dir in self.layers().rev() {
            if dir.memory_max()? > Limit::At(to) {
                // The kernel kills to meet a limit below the usage, so nothing may come between these two lines.
                if dir.memory_current()? + headroom > to {
                    return Err(Error::UsageRose);
                }
                dir.set_memory_max(Limit::At(to))?;
            }
        }
        if term == Term::Lasting && self.entry.max.take().is_some() {
            self.store_if_possible(host);
        }
        Ok(())
    }

    /// The limit before the fence, so that the program is never free to run into a limit that is about to go.
    pub(in crate::cgroup) fn undo(&mut self, host: &Host) -> Result<(), Error> {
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
        Ok(())
    }

    /// Only the limits that the agent wrote: any other may be one that the kubelet is changing at this moment.
    fn tell_systemd(&mut self, host: &Host) -> Result<(), Error> {
        if let Some(unit) = self.unit().filter(|_| !self.entry.untold.is_empty()) {
            let (cpu, fence) = (self.dir.cpu_max()?, self.own_high()?);
            let owed = |controller| self.entry.untold.contains(&controller);
            let memory = owed(Controller::Memory).then(|| self.dir.memory_max()).transpose()?;
            host.systemd.set_limits(unit, owed(Controller::Cpu).then_some(cpu), memory)?;
            // systemd has just rewritten every file: with a rounded quota, and without the fence.
            if let (Limit::At(exact), Limit::At(rounded)) = (cpu, self.dir.cpu_max()?)
                && rounded != exact
                && rounded.stands_for(exact)
            {
                self.dir.set_cpu_max(exact)?;
            }
            if let Some(record) = fence.and(self.entry.high) {
                self.set_fence(host, record.value)?;
            }
        }
        self.entry.untold.clear();
        self.store_if_possible(host);
        Ok(())
    }

    /// Leaves nothing behind, in the kernel or in the journal.
    pub fn release(&mut self, host: &Host) -> Result<(), Error> {
        if self.is_clean() {
            return Ok(());
        }
        if optional(self.undo(host).and_then(|()| self.tell_systemd(host)))?.is_none() {
            self.journal_first(host, Entry::new(self.entry.cgroup.clone(), self.entry.id))?;
        }
        Ok(())
    }
}
