//! The open cgroups of one Pod, kept in step with its running containers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::unconfirmed::{UnconfirmedCgroups, possible_limits};
use super::{Cgroup, Error, Host, Layout, files, hugepages, layout, optional};
use crate::model::{
    Abilities, BoostRecord, Bytes, CpuTotals, OomCounts, Pod, Readings, Scope, Snapshot, Usage, Write, WriteError,
};

/// The cgroups of one Pod and of its running containers.
#[derive(Debug, Default)]
pub struct PodCgroups {
    /// With the container's ID, unless the Pod's status has yet to show it.
    open: BTreeMap<Scope, (Option<String>, Cgroup)>,
    unconfirmed: UnconfirmedCgroups,
    /// The Pod has a size of its own, so its cgroup is sampled as a container's is.
    has_pod_level: bool,
}

/// Where a running container is.
pub struct ContainerCgroup<'a> {
    pub name: &'a str,
    pub id: &'a str,
    pub path: &'a Path,
}

impl PodCgroups {
    pub fn single(scope: Scope, cgroup: Cgroup) -> Self {
        Self { open: [(scope, (None, cgroup))].into(), ..Self::default() }
    }

    /// Opens the cgroups that have appeared, and closes those of containers that have stopped.
    pub fn find(&mut self, host: &Host, layout: &mut Layout, pod: &Pod) -> Result<(), Error> {
        let running_id = |name: &str| pod.container(name)?.running.as_ref().map(|instance| &instance.id);
        self.has_pod_level = pod.pod_level().is_some();
        self.confirm_guesses(host, pod)?;
        self.close(host, |scope, id| matches!(scope, Scope::Container(name) if id.is_some() && running_id(name) != id));
        if !self.open.contains_key(&Scope::Pod) {
            let Some(path) = layout.pod(&pod.id.uid) else { return Ok(()) };
            self.open.extend(
                optional(Cgroup::open_pod(host, &path, self.has_pod_level))?.map(|cgroup| (Scope::Pod, (None, cgroup))),
            );
        }
        for container in pod.real_containers() {
            let (Some(instance), Some((_, parent))) = (&container.running, self.open.get(&Scope::Pod)) else {
                continue;
            };
            let scope = Scope::Container(container.name.clone());
            if !self.open.contains_key(&scope)
                && let Some(path) = layout::container(parent.path(), &instance.id)
                && let Some(cgroup) = optional(Cgroup::open(host, &path))?
                // A sandbox leaves empty cgroups for its containers.
                && optional(cgroup.is_populated())? == Some(true)
            {
                self.open.insert(scope, (Some(instance.id.clone()), cgroup));
            }
        }
        Ok(())
    }

    /// Opens the cgroups of containers that have started, though the Pod's status does not show that yet.
    pub fn find_unconfirmed(
        &mut self,
        host: &Host,
        pod: &Pod,
        boosts: &BTreeMap<String, BoostRecord>,
    ) -> Result<(), Error> {
        let Some((_, parent)) = self.open.get(&Scope::Pod) else { return Ok(()) };
        let unfinished = pod.real_containers().filter(|container| !container.is_finished);
        let (present, absent): (Vec<_>, _) =
            unfinished.partition(|container| self.open.contains_key(&Scope::Container(container.name.clone())));
        self.unconfirmed.note_running(&present);
        let is_open = |path: &Path| self.open.values().any(|(_, cgroup)| cgroup.path() == path);
        for (container, path) in
            self.unconfirmed.claim(parent.path(), absent, |each| possible_limits(pod, each, boosts), is_open)
        {
            let cgroup = optional(Cgroup::open(host, &path))?;
            self.open.extend(cgroup.map(|cgroup| (Scope::Container(container.name.clone()), (None, cgroup))));
        }
        Ok(())
    }

    /// Gives each cgroup that was known by its limits its container's ID, or closes it if the status says otherwise.
    fn confirm_guesses(&mut self, host: &Host, pod: &Pod) -> Result<(), Error> {
        let running =
            || pod.real_containers().filter_map(|container| Some((&container.name, container.running.as_ref()?)));
        let mut wrong = Vec::new();
        for (scope, (id, cgroup)) in self.open.iter_mut().filter(|(_, (id, _))| id.is_none()) {
            let Scope::Container(name) = scope else { continue };
            optional(cgroup.look_again())?;
            let has_other_cgroup = || {
                let own = running().find(|(other, _)| *other == name).zip(cgroup.path().parent());
                own.is_some_and(|((_, instance), parent)| layout::container(parent, &instance.id).is_some())
            };
            match running().find(|(_, instance)| layout::has_id(cgroup.path(), &instance.id)) {
                Some((owner, instance)) if owner == name => *id = Some(instance.id.clone()),
                None if !has_other_cgroup() => {}
                _ => wrong.push(scope.clone()),
            }
        }
        self.close(host, |scope, _| wrong.contains(scope));
        Ok(())
    }

    fn close(&mut self, host: &Host, gone: impl Fn(&Scope, Option<&String>) -> bool) {
        for (_, (_, mut cgroup)) in self.open.extract_if(.., |scope, (id, _)| gone(scope, id.as_ref())) {
            if let Err(error) = cgroup.close(host) {
                tracing::warn!(%error, "the cgroup of a container that has stopped could not be released");
            }
        }
    }

    /// A temporary setting stands only while someone watches its cgroup, so this also renews the leases.
    pub fn read(&mut self, host: &Host) -> Result<Snapshot, Error> {
        self.renew_leases(host)?;
        let mut cgroups = Readings::new();
        for (scope, (_, cgroup)) in &mut self.open {
            cgroups.extend(optional(cgroup.read())?.map(|reading| (scope.clone(), reading)));
        }
        self.close(host, |scope, _| !cgroups.contains_key(scope));
        let has_new_cgroup = self.unconfirmed.has_recent();
        Ok(Snapshot { cgroups, abilities: self.abilities(host), has_new_cgroup, ..Snapshot::default() })
    }

    /// Like `read`, with no usage. Nobody is watching the memory meanwhile, so it renews no lease.
    pub fn read_limits(&self, host: &Host) -> Result<Snapshot, Error> {
        let read = |(scope, (_, cgroup)): (&Scope, &(_, Cgroup))| Ok((scope.clone(), cgroup.limits()?));
        let cgroups = self.open.iter().map(read).collect::<Result<_, Error>>()?;
        Ok(Snapshot { cgroups, abilities: self.abilities(host), limits_only: true, ..Snapshot::default() })
    }

    fn abilities(&self, host: &Host) -> Abilities {
        let has_units = self.open.values().any(|(_, cgroup)| cgroup.unit().is_some());
        let has_unconfirmed = self.open.iter().any(|(scope, (id, _))| *scope != Scope::Pod && id.is_none());
        Abilities {
            writes_ahead: !(has_units && host.systemd.is_off()),
            sets_temporary: host.can_mind(),
            may_call_systemd: !(has_unconfirmed && self.unconfirmed.has_just_claimed()),
        }
    }

    /// The Pod's totals are read first.
    pub fn ooms(&self) -> BTreeMap<Scope, OomCounts> {
        let read = |(scope, (_, cgroup)): (&Scope, &(_, Cgroup))| {
            let events = |file| cgroup.dir().read(file, files::memory_events).ok();
            let mut counts = events("memory.events")?;
            if *scope == Scope::Pod && counts.at_limit > 0 {
                counts.at_own_limit = events("memory.events.local").map_or(0, |local| local.at_limit);
            }
            Some((scope.clone(), counts))
        };
        self.open.iter().filter_map(read).collect()
    }

    fn renew_leases(&mut self, host: &Host) -> Result<(), Error> {
        self.open.values_mut().try_for_each(|(_, cgroup)| optional(cgroup.renew_lease(host)).map(drop))
    }

    /// `memory.current` by container name. It renews the leases, and is `None` if a cgroup calls for a whole reading.
    pub fn memory_totals(&mut self, host: &Host) -> Option<BTreeMap<String, Bytes>> {
        let sized = self.open.iter_mut().filter(|(scope, _)| **scope != Scope::Pod || self.has_pod_level);
        sized.map(|(scope, (_, cgroup))| Some((scope.name().to_owned(), cgroup.glance(host)?))).collect()
    }

    /// The usage alone, by container name. What cannot be read leaves a gap in the history.
    pub fn sample(&mut self) -> Vec<(String, Usage)> {
        let sized = self.open.iter_mut().filter(|(scope, _)| **scope != Scope::Pod || self.has_pod_level);
        sized.filter_map(|(scope, (_, cgroup))| Some((scope.name().to_owned(), cgroup.usage().ok()?))).collect()
    }

    /// By container name. Like a gap in the history, one that cannot be read is left out.
    pub fn cpu_totals(&self) -> BTreeMap<String, CpuTotals> {
        let read = |(scope, (_, cgroup)): (&Scope, &(_, Cgroup))| {
            Some((scope.name().to_owned(), cgroup.dir().cpu_totals().ok()?))
        };
        self.open.iter().filter(|(scope, _)| **scope != Scope::Pod || self.has_pod_level).filter_map(read).collect()
    }

    /// Puts back the Pod's limits on huge pages, by page size, and says whether one had been zeroed.
    pub fn restore_hugepages(&self, limits: &BTreeMap<Bytes, Bytes>) -> Result<bool, Error> {
        self.open.get(&Scope::Pod).map_or(Ok(false), |(_, pod)| hugepages::restore(pod.dir(), limits))
    }

    /// The files that hold those limits.
    pub fn hugepage_files(&self, limits: &BTreeMap<Bytes, Bytes>) -> Vec<PathBuf> {
        let Some((_, pod)) = self.open.get(&Scope::Pod) else { return Vec::new() };
        limits.keys().flat_map(|page| hugepages::files(*page)).map(|file| pod.path().join(file)).collect()
    }

    /// Blocks while the kernel reclaims, and while systemd answers.
    pub fn apply(&mut self, host: &Host, batch: &[(Scope, Write)]) -> Result<(), WriteError> {
        for (index, (scope, write)) in batch.iter().enumerate() {
            self.renew_leases(host)?;
            let (_, cgroup) = self.open.get_mut(scope).ok_or(WriteError::Overtaken)?;
            match (write, batch.get(index + 1)) {
                // The tripwire is about to move, and a heap must not find it gone in between.
                (Write::RaiseMemory(limit), Some((next, Write::Tripwire(_)))) if next == scope => {
                    cgroup.raise_under_tripwire(host, *limit)?;
                }
                _ => cgroup.apply(host, *write)?,
            }
        }
        Ok(())
    }

    /// Freezes these cgroups, and thaws any other that the agent has frozen. Returns how each change went.
    pub fn keep_frozen(&mut self, host: &Host, frozen: &BTreeSet<Scope>) -> Vec<(Scope, Result<(), Error>)> {
        let change = |(scope, (_, cgroup)): (&Scope, &mut (_, Cgroup))| {
            let changed = if frozen.contains(scope) { cgroup.freeze(host) } else { cgroup.thaw(host) };
            (!matches!(changed, Ok(false))).then(|| (scope.clone(), changed.map(drop)))
        };
        self.open.iter_mut().filter_map(change).collect()
    }

    /// Whether `apply` will not have to wait, as in a rescue that moves a tripwire up with its limit.
    pub fn is_quick(&self, batch: &[(Scope, Write)]) -> bool {
        batch.iter().all(|(scope, write)| self.open.get(scope).is_some_and(|(_, cgroup)| cgroup.is_quick(*write)))
    }

    /// Like `apply`, for a batch that only raises memory limits and changes CPU limits. It never waits, and the journal
    /// comes after the kernel.
    pub fn grow(&mut self, host: &Host, batch: &[(Scope, Write)]) -> Result<(), WriteError> {
        let result = batch.iter().try_for_each(|(scope, write)| {
            let (_, cgroup) = self.open.get_mut(scope).ok_or(WriteError::Overtaken)?;
            Ok(cgroup.grow(host, *write)?)
        });
        let written = self.open.iter().filter(|(scope, _)| batch.iter().any(|(other, _)| other == *scope));
        written.for_each(|(_, (_, cgroup))| cgroup.store_if_possible(host));
        result
    }

    /// Blocks while systemd answers.
    pub fn release(self, host: &Host) {
        for (_, mut cgroup) in self.open.into_values() {
            if let Err(error) = cgroup.release(host) {
                tracing::warn!(%error, "a cgroup that is no longer watched could not be released");
            }
        }
    }

    pub fn is_clean(&self) -> bool {
        self.open.values().all(|(_, cgroup)| cgroup.is_clean())
    }

    pub fn fences(&self) -> usize {
        self.open.values().filter(|(_, cgroup)| cgroup.is_fenced()).count()
    }

    pub fn alarms(&self) -> Vec<PathBuf> {
        self.open.values().filter_map(|(_, cgroup)| cgroup.alarm()).collect()
    }

    /// The files in which someone else can take a tripwire away, or lower the limit above it.
    pub fn tripwire_settings(&self) -> impl Iterator<Item = PathBuf> {
        let guarded = self.open.values().map(|(_, cgroup)| cgroup).filter(|cgroup| cgroup.alarm().is_some());
        guarded.flat_map(|cgroup| ["memory.high", "memory.max"].map(|file| cgroup.path().join(file)))
    }

    /// The files in which the runtime gives a starting container its CPU limit and its first process. It writes the
    /// limit more than once, and the last time just before the first instruction.
    pub fn start_settings(&self) -> impl Iterator<Item = PathBuf> {
        let known = self.open.values().map(|(_, cgroup)| cgroup.path().join("cpu.max"));
        known.chain(self.unconfirmed.recent().flat_map(|path| ["cpu.max", "cgroup.events"].map(|file| path.join(file))))
    }

    /// The Pod's own cgroup, in which those of its containers come and go.
    pub fn pod_path(&self) -> Option<PathBuf> {
        self.open.get(&Scope::Pod).map(|(_, cgroup)| cgroup.path().to_owned())
    }

    pub fn containers(&self) -> impl Iterator<Item = ContainerCgroup<'_>> {
        self.open.iter().filter(|(scope, _)| **scope != Scope::Pod).map(|(scope, (id, cgroup))| {
            let path = cgroup.path();
            ContainerCgroup { name: scope.name(), id: id.as_deref().unwrap_or_else(|| layout::id(path)), path }
        })
    }

    pub fn take_reclaimed(&mut self) -> Bytes {
        self.open.values_mut().fold(Bytes::ZERO, |sum, (_, cgroup)| sum + std::mem::take(&mut cgroup.reclaimed))
    }
}
