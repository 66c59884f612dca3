//! The workloads that have no Pod now, such as a CronJob between its runs. Their WorkloadSizes have their advice.

use super::row::{Name, Row};
use crate::cluster::{Cluster, PodDetails};
use crate::model::policy::workload::{WorkloadRef, WorkloadSize, WorkloadStatus};
use crate::model::{Bytes, CallError, MilliCpu, Qos, Resources, Sizes, Unit};
use crate::plugin::subject::Subject;

pub struct Idle {
    pub namespace: String,
    pub workload: WorkloadRef,
    status: WorkloadStatus,
}

/// Those of the subject that have advice. A user who may not read WorkloadSizes gets none.
pub async fn find(cluster: &Cluster, subject: &Subject, live: &[PodDetails]) -> Result<Vec<Idle>, CallError> {
    let selection = &subject.selection;
    let namespace = selection.namespace.as_deref();
    let found = match &subject.named {
        Some(named) if live.is_empty() => {
            cluster.workload_size(namespace.unwrap_or_default(), named).await.map(Vec::from_iter)
        }
        None if selection.labels.is_none() && selection.field.is_none() => {
            // A Job that has no Pod has ended for good.
            let may_run_again = |object: &WorkloadSize| object.spec.workload.kind != "Job";
            cluster.workload_sizes(namespace).await.map(|all| all.into_iter().filter(may_run_again).collect())
        }
        _ => Ok(Vec::new()),
    };
    let objects = match found {
        Err(CallError::Unauthorized(_)) => Vec::new(),
        other => other?,
    };
    let idle = |WorkloadSize { namespace, spec, status, .. }| {
        let status = status.filter(|status| status.containers.iter().any(|each| !each.learned.advice.is_empty()))?;
        let neighbours = live.iter().filter(|details| details.pod.id.namespace == namespace);
        let mut owners = neighbours.filter_map(|details| details.pod.owner.as_ref());
        let has_pod = owners.any(|owner| owner.kind == status.pod_owner && spec.workload.is_behind(owner));
        (!has_pod).then_some(Idle { namespace, workload: spec.workload, status })
    };
    Ok(objects.into_iter().filter_map(idle).collect())
}

impl Idle {
    /// Those of its last Pod.
    pub fn templates(&self) -> Sizes {
        self.status.templates()
    }

    pub fn chosen(&self) -> Sizes {
        self.status.containers.iter().map(|container| (container.name.clone(), container.chosen())).collect()
    }

    /// For the containers that have any. A WorkloadSize has only the requests, so the limits make room for those.
    pub fn advice(&self) -> Sizes {
        fn follow<U: Unit>(size: &mut Resources, advice: Option<U>, is_guaranteed: bool) {
            let (Some(request), limit) = (advice, U::of(size.limits)) else { return };
            let fitting = |limit: U| if is_guaranteed { request } else { limit.max(request.share(9, 8)) };
            size.set(Some(request), limit.map(fitting));
        }
        let is_guaranteed = Qos::of(&self.chosen()) == Qos::Guaranteed;
        let advised = self.status.containers.iter().filter(|container| !container.learned.advice.is_empty());
        let sizes = advised.map(|container| {
            let (mut size, advice) = (container.chosen(), container.learned.advice);
            follow::<MilliCpu>(&mut size, advice.cpu, is_guaranteed);
            follow::<Bytes>(&mut size, advice.memory, is_guaranteed);
            (container.name.clone(), size)
        });
        sizes.collect()
    }

    /// The figures are those of its next Pod.
    pub fn row(&self) -> Row {
        let sum = |sizes: Sizes| self.status.total(&sizes).requests.amounts();
        Row {
            name: Name { namespace: Some(self.namespace.clone()), name: Some(self.workload.to_string()) },
            chosen: sum(self.chosen()),
            request: sum(self.status.new_pod()),
            advice: sum(self.chosen().with(&self.advice())),
            peak: self.status.running().map(|container| container.peak).sum(),
            kills: self.status.summary.kills,
            ..Row::default()
        }
    }
}
