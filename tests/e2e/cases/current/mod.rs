//! What only Kubernetes 1.36 and later can resize. `tests/current` runs these cases.

mod init_containers;
mod pod_level;

use crate::harness::prelude::*;

pub fn all() -> Vec<Case> {
    [pod_level::cases, init_containers::cases].into_iter().flat_map(|cases| cases()).collect()
}

/// Waits until the container has climbed, and fails if anything in its Pod is killed first.
fn survives_its_climb(pod: &Pod, container: &str) -> Result<()> {
    let (log, events) = (pod.log_of_run(container, 0), pod.cgroup().file("memory.events"));
    lab::ssh(&format!("load await {log} has climbed {events} lacks 'oom_kill 0' 300"))?;
    pod.never_killed()
}
