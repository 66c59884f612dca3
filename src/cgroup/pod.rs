//! The open cgroups of one Pod, kept in step with its running containers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Cgroup, Error, Host, Layout, hugepages, layout, optional};
use crate::model::{Abilities, Bytes, MemoryRecord, Observation, Pod, Reading, Scope, Sight, Usage, Write, WriteError};

/// The cgroups of one Pod and of its running containers.
#[derive(Debug, Default)]
pub struct PodCgroups {
    /// With the container's ID.
    open: BTreeMap<Scope, (Option<String>, Cgroup)>,
}

impl PodCgroups {
    pub fn single(scope: Scope, cgroup: Cgroup) -> Self {
        Self { open: [(scope, (None, cgroup))].into() }
    }

    /// Opens the cgroups that have appeared, and closes those of containers that have stopped.
    pub fn find(&mut self, host: &Host, layout: &mut Layout, pod: &Pod) -> Result<(), Error> {
        let running_id = |name: &str| pod.container(name)?.running.as_ref().map(|instance| &instance.id);
        self.close(host, |scope, id| matches!(scope, Scope::Container(name) if running_id(name) != id));
        if !self.open.contains_key(&Scope::Pod) {
            let Some(path) = layout.pod(&pod.id.uid) else { return Ok(()) };
            self.open.extend(optional(Cgroup::open_pod(host, &path))?.map(|cgroup| (Scope::Pod, (None, cgroup))));
        }
        for container in &pod.containers {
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

    fn close(&mut self, host: &Host, gone: impl Fn(&Scope, Option<&String>) -> bool) {
        for (_, (_, mut cgroup)) in self.open.extract_if(.., |scope, (id, _)| gone(scope, id.as_ref())) {
            if let Err(error) = cgroup.close(host) {
                tracing::warn!(%error, "the cgroup of a container that has stopped could not be released");
            }
        }
    }

    pub fn observe(&mut self, host: &Host) -> Result<Observation, Error> {
        self.read_each(host, |_, cgroup| cgroup.read())
    }

    /// Like `observe`, with what the kernel has recorded since the last look, and what is safe to write.
    pub(crate) fn look(&mut self, host: &Host) -> Result<(Observation, Sight), Error> {
        let mut records = BTreeMap::new();
        let seen = self.read_each(host, |scope, cgroup| {
            let (usage, record) = cgroup.sample()?;
            if let Scope::Container(name) = scope {
                records.insert(name.clone(), record);
            }
            cgroup.reading_with(usage)
        })?;
        let has_units = self.open.values().any(|(_, cgroup)| cgroup.unit().is_some());
        let abilities = Abilities {
            writes_ahead: !(has_units && host.systemd.is_off()),
            sets_temporary: !host.requires_minders() || host.has_minders(),
        };
        Ok((seen, Sight { records, abilities }))
    }

    /// A temporary setting stands only while someone watches its cgroup, so this also renews the leases.
    fn read_each(
        &mut self,
        host: &Host,
        mut read: impl FnMut(&Scope, &mut Cgroup) -> Result<Reading, Error>,
    ) -> Result<Observation, Error> {
        self.renew_leases(host)?;
        let mut seen = Observation::new();
        for (scope, (_, cgroup)) in &mut self.open {
            seen.extend(optional(read(scope, cgroup))?.map(|reading| (scope.clone(), reading)));
        }
        self.close(host, |scope, _| !seen.contains_key(scope));
        Ok(seen)
    }

    fn renew_leases(&mut self, host: &Host) -> Result<(), Error> {
        self.open.values_mut().try_for_each(|(_, cgroup)| optional(cgroup.renew_lease(host)).map(drop))
    }

    /// The containers' usage alone. What cannot be read leaves a gap in the history.
    pub fn sample(&self) -> Vec<(String, Usage)> {
        let sample = |(scope, (_, cgroup)): (&Scope, &(_, Cgroup))| match scope {
            Scope::Container(name) => Some((name.clone(), cgroup.usage().ok()?)),
            Scope::Pod => None,
        };
        self.open.iter().filter_map(sample).collect()
    }

    /// Like `sample`, with what the kernel has recorded since the last look.
    pub(crate) fn sweep(&mut self) -> Vec<(String, Usage, MemoryRecord)> {
        let mut samples = Vec::new();
        for (scope, (_, cgroup)) in &mut self.open {
            if let Scope::Container(name) = scope
                && let Ok((usage, record)) = cgroup.sample()
            {
                samples.push((name.clone(), usage, record));
            }
        }
        samples
    }

    /// Puts back the Pod's limits on huge pages, by page size, and says whether one had been zeroed.
    pub(crate) fn restore_hugepages(&self, limits: &BTreeMap<Bytes, Bytes>) -> Result<bool, Error> {
        self.open.get(&Scope::Pod).map_or(Ok(false), |(_, pod)| hugepages::restore(pod.dir(), limits))
    }

    /// The files that hold those limits.
    pub(crate) fn hugepage_files(&self, limits: &BTreeMap<Bytes, Bytes>) -> Vec<PathBuf> {
        let Some((_, pod)) = self.open.get(&Scope::Pod) else { return Vec::new() };
        limits.keys().flat_map(|page| hugepages::files(*page)).map(|file| pod.path().join(file)).collect()
    }

    /// Blocks while the kernel reclaims, and while systemd answers.
    pub fn apply(&mut self, host: &Host, batch: &[(Scope, Write)]) -> Result<(), WriteError> {
        batch.iter().try_for_each(|(scope, write)| {
            self.renew_leases(host)?;
            let (_, cgroup) = self.open.get_mut(scope).ok_or(WriteError::Overtaken)?;
            Ok(cgroup.apply(host, *write)?)
        })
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

    pub fn take_reclaimed(&mut self) -> Bytes {
        self.open.values_mut().fold(Bytes::ZERO, |sum, (_, cgroup)| sum + std::mem::take(&mut cgroup.reclaimed))
    }
}
