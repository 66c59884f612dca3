//! The open cgroups of one Pod, kept in step with its running containers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Cgroup, Error, Host, Layout, layout, optional};
use crate::model::{Bytes, Observation, Pod, Scope, Usage, Write, WriteError};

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
            self.open.extend(optional(Cgroup::open(host, &path))?.map(|cgroup| (Scope::Pod, (None, cgroup))));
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
            if let Err(error) = cgroup.release(host) {
                tracing::warn!(%error, "a cgroup that is no longer watched could not be released");
            }
        }
    }

    pub fn observe(&mut self, host: &Host) -> Result<Observation, Error> {
        let mut seen = Observation::new();
        for (scope, (_, cgroup)) in &self.open {
            seen.extend(optional(cgroup.read())?.map(|reading| (scope.clone(), reading)));
        }
        self.close(host, |scope, _| !seen.contains_key(scope));
        Ok(seen)
    }

    /// The containers' usage alone. What cannot be read leaves a gap in the history.
    pub fn sample(&self) -> Vec<(String, Usage)> {
        let sample = |(scope, (_, cgroup)): (&Scope, &(_, Cgroup))| match scope {
            Scope::Container(name) => Some((name.clone(), cgroup.usage().ok()?)),
            Scope::Pod => None,
        };
        self.open.iter().filter_map(sample).collect()
    }

    /// Blocks while the kernel reclaims, and while systemd answers.
    pub fn apply(&mut self, host: &Host, batch: &[(Scope, Write)]) -> Result<(), WriteError> {
        batch.iter().try_for_each(|(scope, write)| {
            let (_, cgroup) = self.open.get_mut(scope).ok_or(WriteError::Overtaken)?;
            Ok(cgroup.apply(host, *write)?)
        })
    }

    pub fn release(mut self, host: &Host) {
        self.close(host, |_, _| true);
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
