//! The cgroups of containers that have just started. The Pod's status names a container's cgroup only a second or more
//! after its first instruction, and in an API outage never, so until then the cgroup is known by its limits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::dir::Dir;
use super::{files, layout};
use crate::model::{Container, Quantities, Role};

/// A runtime has given a cgroup its limits and its first process within this time.
const SET_UP: Duration = Duration::from_secs(5);

/// What one Pod's search for new cgroups has to remember.
#[derive(Debug, Default)]
pub struct Newcomers {
    /// The cgroups that belong to no known container, such as the sandbox's, and when each was first seen.
    unclaimed: BTreeMap<PathBuf, Instant>,
    /// The init containers that have been seen to run. The next cgroup is most likely that of the container after them.
    past_inits: BTreeSet<String>,
}

impl Newcomers {
    pub fn note_running(&mut self, containers: &[&Container]) {
        let inits = containers.iter().filter(|container| container.role == Role::Init);
        self.past_inits.extend(inits.map(|container| container.name.clone()));
    }

    /// Pairs `absent` containers with cgroups that have their limits. The kubelet starts containers in the order of
    /// the spec, which settles a tie.
    pub fn claim<'a>(
        &mut self,
        pod: &Path,
        mut absent: Vec<&'a Container>,
        is_open: impl Fn(&Path) -> bool,
    ) -> Vec<(&'a Container, PathBuf)> {
        let earlier = std::mem::take(&mut self.unclaimed);
        if absent.is_empty() {
            return Vec::new();
        }
        absent.sort_by_key(|container| self.past_inits.contains(&container.name));
        let unknown = layout::children(pod).filter(|path| !is_open(path));
        let mut unknown: Vec<_> = unknown.filter_map(|path| Dir::open(&path).ok()).collect();
        unknown.sort_by_cached_key(|dir| dir.id().ok());
        let mut claimed = Vec::new();
        for dir in unknown {
            let is_its = |container: &&Container| {
                has_limits(&dir, container.applied().limits) || has_limits(&dir, container.spec.limits)
            };
            if let Some(index) = absent.iter().position(is_its) {
                claimed.push((absent.remove(index), dir.path));
            } else {
                let first_seen = earlier.get(&dir.path).copied().unwrap_or_else(Instant::now);
                self.unclaimed.insert(dir.path, first_seen);
            }
        }
        claimed
    }

    /// Whether one of them may still turn out to be a container's.
    pub fn has_recent(&self) -> bool {
        self.unclaimed.values().any(|first_seen| first_seen.elapsed() < SET_UP)
    }
}

/// A cgroup with no CPU limit passes for any, because the kubelet may be set to enforce none.
fn has_limits(dir: &Dir, limits: Quantities) -> bool {
    let (Ok(memory), Ok(cpu)) = (dir.memory_max(), dir.cpu_max()) else { return false };
    memory.finite().zip(limits.memory).is_some_and(|(held, limit)| held.stands_for(limit))
        && cpu.finite().is_none_or(|held| limits.cpu.is_some_and(|limit| held.stands_for(limit)))
        && dir.read("cgroup.events", files::cgroup_events).is_ok_and(|is_populated| is_populated)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::model::{Bytes, MilliCpu, Resources};

    fn container(name: &str, mib: u64, cpu: u64) -> Container {
        let limits = Quantities { cpu: Some(MilliCpu(cpu)), memory: Some(Bytes::mib(mib)) };
        Container { name: name.into(), spec: Resources { limits, ..<_>::default() }, ..<_>::default() }
    }

    #[test]
    fn a_cgroup_goes_to_the_container_that_has_its_limits_once_it_has_a_process() {
        let pod = tempfile::tempdir().unwrap();
        let cgroups = [
            ("sandbox", "max", "max 100000", 1),
            ("a", "67108864", "20000 100000", 1),
            ("b", "67108864", "10000 100000", 1),
            ("empty", "33554432", "max 100000", 0),
            ("known", "33554432", "max 100000", 1),
        ];
        for (name, memory, cpu, populated) in cgroups {
            let dir = pod.path().join(name);
            fs::create_dir(&dir).unwrap();
            fs::write(dir.join("memory.max"), memory).unwrap();
            fs::write(dir.join("cpu.max"), cpu).unwrap();
            fs::write(dir.join("cgroup.events"), format!("populated {populated}\n")).unwrap();
        }
        let containers = [container("one", 64, 100), container("two", 64, 200), container("three", 32, 100)];
        let mut newcomers = Newcomers::default();
        let claimed = newcomers.claim(pod.path(), containers.iter().collect(), |path| path.ends_with("known"));
        let claimed: BTreeMap<_, _> = claimed.into_iter().map(|(container, path)| (&*container.name, path)).collect();
        assert_eq!(claimed, [("one", pod.path().join("b")), ("two", pod.path().join("a"))].into());
        assert!(newcomers.has_recent());

        let init = Container { role: Role::Init, ..container("init", 64, 100) };
        let mut owner_of_b = |has_run: &[&Container]| {
            newcomers.note_running(has_run);
            newcomers.claim(pod.path(), vec![&init, &containers[0]], |_| false)[0].0.name.clone()
        };
        assert_eq!([owner_of_b(&[]), owner_of_b(&[&init])], ["init", "one"]);
    }
}
