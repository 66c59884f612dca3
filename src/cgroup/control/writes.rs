//! Carries out writes on one cgroup, with their safeguards.

use super::Cgroup;
use crate::cgroup::dir::{Dir, Precision};
use crate::cgroup::journal::{Controller, Entry};
use crate::cgroup::{Error, Host, files, optional};
use crate::model::{Bytes, Limit, MilliCpu, Term, Write};

impl Cgroup {
    pub fn apply(&mut self, host: &Host, write: Write) -> Result<(), Error> {
        match write {
            Write::Cpu(limit) => self.set_cpu(host, limit),
            Write::RaiseMemory(limit) => {
                self.raise_under_tripwire(host, limit)?;
                if self.tripwire { self.undo(host) } else { Ok(()) }
            }
            Write::Reclaim(amount) => self.reclaim(amount),
            Write::Fence(level) => self.set_fence(host, level),
            Write::Tripwire(level) => self.set_tripwire(host, level),
            Write::LowerMemory { to, headroom, term } => self.lower_memory(host, to, headroom, term),

            Write::Undo => self.undo(host),
            Write::TellSystemd => self.tell_systemd(host),
        }
    }

    /// For a limit that is in the spec. It leaves any tripwire in place, and the debt to systemd for the caller to store:
    /// if the agent dies first, the kubelet tells systemd.
    pub(in crate::cgroup) fn grow(&mut self, host: &Host, write: Write) -> Result<(), Error> {
        if let Write::RaiseMemory(limit) = write {
            self.entry.untold.extend(self.debt(host, Controller::Memory));
            self.raise_memory(limit)
        } else {
            self.entry.untold.extend(self.debt(host, Controller::Cpu));
            self.apply(host, write)
        }
    }

    /// Whether the write needs no reclaim.
    pub(in crate::cgroup) fn is_quick(&self, write: Write) -> bool {
        match write {
            Write::RaiseMemory(_) => true,
            Write::Tripwire(level) => self.memory_limit().is_ok_and(|limit| limit <= Limit::At(level)),
            _ => false,
        }
    }

    /// A full disk must not keep a container from growing, or a fence from being lifted.
    pub(in crate::cgroup) fn store_if_possible(&self, host: &Host) {
        if let Err(error) = host.store(&self.entry) {
            tracing::warn!(%error, "going on without the journal");
        }
    }

    pub(super) fn journal_first(&mut self, host: &Host, entry: Entry) -> Result<(), Error> {
        host.store(&entry)?;
        self.entry = entry;
        Ok(())
    }

    /// On a node with no way to systemd a debt could never be paid. There the agent writes only limits that the kubelet
    /// has applied, or is about to.
    fn debt(&self, host: &Host, controller: Controller) -> Option<Controller> {
        (self.unit().is_some() && !host.systemd.is_absent()).then_some(controller)
    }

    pub(super) fn owe_systemd(&mut self, host: &Host, controller: Controller) {
        if self.debt(host, controller).is_some_and(|controller| self.entry.untold.insert(controller)) {
            self.store_if_possible(host);
        }
    }

    fn set_cpu(&mut self, host: &Host, limit: MilliCpu) -> Result<(), Error> {
        self.owe_systemd(host, Controller::Cpu);
        let Some(present) = optional(self.dir.read("cpu.max", files::cpu_max))? else {
            // systemd switches the controller on for a unit when the unit first needs it.
            let lacking = || Error::Unusable(format!("{} lacks the cpu controller", self.path().display()));
            let memory = self.memory_limit()?;
            return host.systemd.set_limits(self.unit().ok_or_else(lacking)?, Some(Limit::At(limit)), Some(memory));
        };
        let write = |dir: &Dir| dir.set_cpu_max(limit, self.precision);
        if present.limit < Limit::At(limit) {
            self.layers().try_for_each(write)
        } else {
            self.layers().rev().try_for_each(write)
        }
    }

    /// Leaves any tripwire where it is.
    pub(in crate::cgroup) fn raise_under_tripwire(&mut self, host: &Host, limit: Limit<Bytes>) -> Result<(), Error> {
        self.owe_systemd(host, Controller::Memory);
        self.raise_memory(limit)
    }

    pub(super) fn raise_memory(&mut self, limit: Limit<Bytes>) -> Result<(), Error> {
        for dir in self.layers() {
            if dir.memory_max()? < limit {
                dir.set_memory_max(limit, self.precision)?;
            }
        }
        self.note_shortfall(limit);
        Ok(())
    }

    fn note_shortfall(&mut self, limit: Limit<Bytes>) {
        self.short_of = limit.finite().filter(|_| self.precision == Precision::JustShort);
    }

    fn lower_memory(&mut self, host: &Host, to: Bytes, headroom: Bytes, term: Term) -> Result<(), Error> {
        let precision = match term {
            Term::Temporary => {
                self.record_temporary_max(host, to)?;
                Precision::Exact
            }
            Term::Lasting => {
                let mut entry = self.entry.clone();
                entry.untold.extend(self.debt(host, Controller::Memory));
                self.journal_first(host, entry)?;
                self.precision
            }
        };
        for dir in self.layers().rev() {
            if dir.memory_max()? > Limit::At(to) {
                // The kernel kills to meet a limit below the usage, so nothing may come between these two lines.
                if dir.memory_current()? + headroom > to {
                    return Err(Error::UsageRose);
                }
                dir.set_memory_max(Limit::At(to), precision)?;
            }
        }
        if term == Term::Lasting {
            self.note_shortfall(Limit::At(to));
            if self.entry.max.take().is_some() {
                self.store_if_possible(host);
                self.tell_minder_if_possible();
            }
        }
        Ok(())
    }

    /// Only the limits that the agent wrote: any other may be one that the kubelet is changing at this moment.
    fn tell_systemd(&mut self, host: &Host) -> Result<(), Error> {
        if let Some(unit) = self.unit().map(str::to_owned).filter(|_| !self.entry.untold.is_empty()) {
            let cpu = self.dir.cpu_max()?;
            let fence = self.own_high()?;
            let owed = |controller| self.entry.untold.contains(&controller);
            let memory = owed(Controller::Memory).then(|| self.memory_limit()).transpose()?;
            let cpu_owed = owed(Controller::Cpu).then_some(cpu);
            // Remembered, because a call that times out may still take effect before the next one.
            self.oom_group |= self.dir.oom_group()?;
            let told = host.systemd.set_limits(&unit, cpu_owed, memory);
            self.restore_after_systemd(host, cpu, fence)?;
            told?;
        }
        self.entry.untold.clear();
        self.store_if_possible(host);
        Ok(())
    }

    /// systemd rewrites every file of a unit: with a rounded quota, and without what it has never been told.
    fn restore_after_systemd(&mut self, host: &Host, cpu: Limit<MilliCpu>, fence: Option<Bytes>) -> Result<(), Error> {
        if self.oom_group && !self.dir.oom_group()? {
            self.dir.write("memory.oom.group", "1")?;
        }
        if let (Limit::At(exact), Limit::At(rounded)) = (cpu, self.dir.cpu_max()?)
            && rounded != exact
            && rounded.stands_for(exact)
        {
            self.dir.set_cpu_max(exact, Precision::Exact)?;
        }
        match fence.and(self.entry.high) {
            Some(record) => self.set_high(host, record.value),
            None => Ok(()),
        }
    }

    /// Leaves nothing behind, in the kernel or in the journal.
    pub fn release(&mut self, host: &Host) -> Result<(), Error> {
        if self.is_clean() {
            return Ok(());
        }
        if optional(self.undo_all(host).and_then(|()| self.tell_systemd(host)))?.is_none() {
            self.forget(host)?;
        }
        Ok(())
    }

    /// Like `release`, for a container that has stopped. Its unit goes too, so nothing waits for systemd.
    pub(in crate::cgroup) fn close(&mut self, host: &Host) -> Result<(), Error> {
        if self.is_clean() {
            return Ok(());
        }
        optional(self.undo_all(host))?;
        // If it runs after all, it is opened again, and the journal still has what systemd is owed.
        if optional(self.is_populated())? == Some(true) { Ok(()) } else { self.forget(host) }
    }

    fn forget(&mut self, host: &Host) -> Result<(), Error> {
        self.journal_first(host, Entry::new(self.entry.cgroup.clone(), self.entry.id))
    }
}
