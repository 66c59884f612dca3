//! The cgroups of containers that have just started. The Pod's status names a container's cgroup only a second or more
//! after its first instruction, and in an API outage never, so until then the cgroup is known by its limits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::dir::Dir;
use super::{files, layout};
use crate::model::{BoostRecord, Bytes, Container, MilliCpu, Pod, Quantities, Role};

/// A runtime has given a cgroup its limits and its first process within this time.
const SET_UP: Duration = Duration::from_secs(5);

/// What one Pod's search for new cgroups has to remember.
#[derive(Debug, Default)]
pub struct UnconfirmedCgroups {
    /// The cgroups that belong to no known container, such as the sandbox's, and when each was first seen.
    unclaimed: BTreeMap<PathBuf, Instant>,
    /// The init containers that have been seen to run. The next cgroup is most likely that of the container after them.
    past_inits: BTreeSet<String>,
    last_claim: Option<Instant>,
}

impl UnconfirmedCgroups {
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
        possible_limits: impl Fn(&Container) -> [Quantities; 3],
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
            let is_its =
                |container: &&Container| possible_limits(container).into_iter().any(|limits| has_limits(&dir, limits));
            if let Some(index) = absent.iter().position(is_its) {
                self.last_claim = Some(Instant::now());
                claimed.push((absent.remove(index), dir.path));
            } else {
                let first_seen = earlier.get(&dir.path).copied().unwrap_or_else(Instant::now);
                self.unclaimed.insert(dir.path, first_seen);
            }
        }
        claimed
    }

    /// Those that may still turn out to be a container's.
    pub fn recent(&self) -> impl Iterator<Item = &Path> {
        self.unclaimed.iter().filter(|(_, first_seen)| first_seen.elapsed() < SET_UP).map(|(path, _)| path.as_path())
    }

    /// Whether the runtime may still be at work on a cgroup that has been claimed.
    pub fn has_just_claimed(&self) -> bool {
        self.last_claim.is_some_and(|at| at.elapsed() < SET_UP)
    }

    pub fn has_recent(&self) -> bool {
        self.recent().next().is_some()
    }
}

/// The limits that the runtime may give the container: the applied ones, the spec's, and those from before a boost.
pub fn possible_limits(pod: &Pod, container: &Container, boosts: &BTreeMap<String, BoostRecord>) -> [Quantities; 3] {
    let (of_cpu, of_memory) = (pod.limiter::<MilliCpu>(container), pod.limiter::<Bytes>(container));
    let applied = Quantities { cpu: of_cpu.applied().limits.cpu, memory: of_memory.applied().limits.memory };
    let spec = Quantities { cpu: of_cpu.spec.limits.cpu, memory: of_memory.spec.limits.memory };
    let unboosted = boosts.get(&of_cpu.name).map(|boost| boost.before).or(spec.cpu);
    [applied, spec, Quantities { cpu: unboosted, ..spec }]
}

/// A cgroup with no CPU limit passes for any, because the kubelet may be set to enforce none. One with no limit at all
/// is taken for the sandbox's.
fn has_limits(dir: &Dir, limits: Quantities) -> bool {
    let (Ok(memory), Ok(cpu)) = (dir.memory_max(), dir.cpu_max()) else { return false };
    let has_memory_limit = match (memory.finite(), limits.memory) {
        (Some(held), Some(limit)) => held.stands_for(limit),
        (None, None) => cpu.finite().is_some(),
        _ => false,
    };
    has_memory_limit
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
            ("c", "max", "30000 100000", 1),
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
        let mut unconfirmed = UnconfirmedCgroups::default();
        let unboosted = |container: &Container| possible_limits(&Pod::default(), container, &BTreeMap::new());
        let claimed =
            unconfirmed.claim(pod.path(), containers.iter().collect(), unboosted, |path| path.ends_with("known"));
        let claimed: BTreeMap<_, _> = claimed.into_iter().map(|(container, path)| (&*container.name, path)).collect();
        assert_eq!(claimed, [("one", pod.path().join("b")), ("two", pod.path().join("a"))].into());
        assert!(unconfirmed.has_recent() && unconfirmed.has_just_claimed());

        let init = Container { role: Role::Init, ..container("init", 64, 100) };
        let mut owner_of_b = |has_run: &[&Container]| {
            unconfirmed.note_running(has_run);
            unconfirmed.claim(pod.path(), vec![&init, &containers[0]], unboosted, |_| false)[0].0.name.clone()
        };
        assert_eq!([owner_of_b(&[]), owner_of_b(&[&init])], ["init", "one"]);

        let mut boosted = container("boosted", 0, 3000);
        boosted.spec.limits.memory = None;
        let boosts = [("boosted".into(), BoostRecord { before: MilliCpu(300), limit: MilliCpu(3000) })].into();
        let with_boost = |container: &Container| possible_limits(&Pod::default(), container, &boosts);
        assert!(unconfirmed.claim(pod.path(), vec![&boosted], unboosted, |_| false).is_empty());
        assert_eq!(unconfirmed.claim(pod.path(), vec![&boosted], with_boost, |_| false)[0].1, pod.path().join("c"));
    }
}
