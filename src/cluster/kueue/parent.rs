//! Finds the Workload that admitted a Pod.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ListParams;

use super::marks;
use super::workload::WorkloadSpec;
use crate::cluster::Cluster;
use crate::cluster::object::{Object, is_name, named};
use crate::cluster::wire::holding;
use crate::model::CallError;

const JOB_UID: &str = "kueue.x-k8s.io/job-uid";

/// An elastic job leaves finished Workloads behind, and may have a pending one too.
fn holds_quota(workload: &Object<WorkloadSpec>) -> bool {
    let is_finished = holding(&workload.status.conditions).any(|condition| condition.kind == "Finished");
    !is_finished && !workload.status.admission.pod_set_assignments.is_empty()
}

impl Cluster {
    pub(super) async fn parent_workload(
        &self,
        namespace: &str,
        pod: &ObjectMeta,
    ) -> Result<Object<WorkloadSpec>, CallError> {
        let mut found = Vec::new();
        for name in marks::workload_names(pod).into_iter().filter(|name| is_name(name)) {
            found.extend(self.list::<WorkloadSpec>(namespace, &named(name)).await?);
        }
        if !found.iter().any(holds_quota) {
            // Of nested jobs, only the top one has a Workload. A reference gives its UID with no right to read it.
            let owners = self.controllers(namespace, pod).await?;
            for owner in owners.iter().rev().filter(|owner| is_name(&owner.uid)) {
                let of_job = ListParams::default().labels(&format!("{JOB_UID}={}", owner.uid));
                found.extend(self.list::<WorkloadSpec>(namespace, &of_job).await?);
            }
        }
        let best = found.iter().position(holds_quota).unwrap_or_default();
        let parent = found.into_iter().nth(best);
        parent.ok_or_else(|| CallError::Rejected("the Workload that admitted this Pod was not found".into()))
    }
}
