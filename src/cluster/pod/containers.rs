//! From the containers in a Pod's spec and status to the model's.

use super::{launch, restarts};
use crate::cluster::wire::{self, ContainerStatus, PodSpec, PodStatus, Run};
use crate::model::{Bytes, Container, Instance, MilliCpu, PastRuns, Quantities, Resources, Role, Unit};

/// Init containers first. Images matter only for a workload, so the others' take no memory.
pub fn of(spec: &PodSpec, status: &PodStatus, has_owners: bool) -> Vec<Container> {
    let finished = restarts::finished(spec, status);
    let may_complete = restarts::may_complete(spec);
    let mut launches = launch::of(spec);
    let init = spec.init_containers.iter().map(|spec| {
        let role = if spec.is_sidecar() { Role::Sidecar } else { Role::Init };
        (spec, role, &status.init_container_statuses)
    });
    let main = spec.containers.iter().map(|spec| (spec, Role::Main, &status.container_statuses));
    let absent = ContainerStatus::default();
    let read = |(spec, role, statuses): (&wire::Container, Role, &Vec<ContainerStatus>)| Container {
        image: if has_owners { spec.image.clone() } else { String::new() },
        launch: launches.remove(&spec.name),
        may_complete: may_complete.contains(&spec.name),
        is_finished: finished.contains(&spec.name),
        ..container(spec, role, statuses.iter().find(|status| status.name == spec.name).unwrap_or(&absent))
    };
    init.chain(main).map(read).collect()
}

/// All that does not depend on the rest of the Pod.
fn container(spec: &wire::Container, role: Role, status: &ContainerStatus) -> Container {
    let restarts = |name: &&str| {
        spec.resize_policy
            .iter()
            .any(|policy| policy.resource_name == *name && policy.restart_policy == "RestartContainer")
    };
    let running = status.state.running.as_ref().zip(status.container_id.as_ref()).map(|(run, id)| Instance {
        id: id.rsplit('/').next().unwrap_or_default().to_owned(),
        started: run.started_at.unwrap_or_default(),
    });
    // An init container that has ended keeps its last values in the status, though nothing holds them.
    let is_reported = role != Role::Init || running.is_some();
    let last_end = |is_wanted: fn(&Run) -> bool| {
        status.state.terminated.iter().chain(&status.last_state.terminated).find(|end| is_wanted(end))?.finished_at
    };
    Container {
        name: spec.name.clone(),
        role,
        spec: spec.resources.sizes().without_zeros(),
        sides: spec.resources.present(),
        restarts_for: [MilliCpu::NAME, Bytes::NAME].into_iter().filter(restarts).collect(),
        is_unprobed: role != Role::Init && spec.readiness_probe.or(spec.startup_probe).is_none(),
        reported: status.resources.filter(|_| is_reported).map(Resources::without_zeros),
        allocated: status.allocated_resources.map(Quantities::without_zeros),
        running,
        is_unready: status.state.running.is_some() && !status.ready,
        past_runs: past_runs(status),
        last_oom_kill: last_end(Run::is_oom_kill),
        last_sigkill: last_end(Run::is_plain_sigkill),
        ..Container::default()
    }
}

fn past_runs(status: &ContainerStatus) -> Option<PastRuns> {
    let Some(last) = status.state.terminated.as_ref().or(status.last_state.terminated.as_ref()) else {
        // The kubelet forgets the last run once it has removed that container, and only the count stays.
        let last_ended_at = status.state.running.as_ref().and_then(|run| run.started_at).unwrap_or_default();
        let runs = PastRuns { count: status.restart_count, last_ended_at, ..PastRuns::default() };
        return (runs.count > 0).then_some(runs);
    };
    let last_ended_at = last.finished_at.unwrap_or_default();
    Some(PastRuns {
        // The count of restarts rises only when the next run begins.
        count: status.restart_count.saturating_add(status.state.running.is_none().into()),
        last_ended_at,
        last_lasted: Some(last_ended_at.since(last.started_at.unwrap_or(last_ended_at))),
        last_exit_code: Some(last.exit_code),
    })
}
