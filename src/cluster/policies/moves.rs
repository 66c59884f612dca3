//! What the controller reads before it evicts a Pod.

use kube::api::{GetParams, ListParams};
use kube::core::Request;
use serde::Deserialize;
use serde_json::Value;

use super::workload_sizes::MARK;
use crate::cluster::Cluster;
use crate::cluster::calls::pods;
use crate::cluster::object::{Kind, List, Object, is_name, named};
use crate::cluster::wire::PodSpec;
use crate::model::policy::{Budget, Inspection, OwnerRef, Selector};
use crate::model::{Anchor, CallError, Pod, PodId};

/// A `PodDisruptionBudget`'s `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct BudgetSpec {
    selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    expected_pods: i32,
    desired_healthy: i32,
}

impl Kind for BudgetSpec {
    const NAMES: [&'static str; 4] = ["policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"];
    type Status = BudgetStatus;
}

pub fn budget(Object { spec, status, .. }: Object<BudgetSpec>) -> Budget {
    Budget { selector: spec.selector, can_allow_one: status.expected_pods > status.desired_healthy }
}

impl Cluster {
    /// `owner` is a ReplicaSet or a StatefulSet. The error is `Stale` if it or the Pod has gone.
    pub async fn inspect(&self, id: &PodId, owner: &OwnerRef) -> Result<Inspection, CallError> {
        let listed: List<Object<PodSpec>> = self.fetch(pods(id).list(&named(&id.name))).await?;
        let pod = listed.into_items().into_iter().map(Pod::from).find(|pod| pod.id.uid == id.uid);
        let mut pod = pod.filter(|_| is_name(&owner.owner.name)).ok_or(CallError::Stale)?;
        let path = format!("/apis/apps/v1/namespaces/{}/{}s", id.namespace, owner.owner.kind.to_lowercase());
        let controller: Value = self.fetch(Request::new(path).get(&owner.owner.name, &GetParams::default())).await?;
        let count = |pointer| controller.pointer(pointer).and_then(Value::as_u64).unwrap_or_default();
        // A Pod does not show whether its template or the scheduler has named its node.
        if controller.pointer("/spec/template/spec/nodeName").is_some() {
            pod.anchor = Some(Anchor::NodeName);
        }
        let refusal = match self.evict(id, true).await {
            Err(CallError::Rejected(words)) => Some(words),
            other => other.map(|()| None)?,
        };
        Ok(Inspection {
            pod,
            replicas: count("/spec/replicas"),
            ready_replicas: count("/status/readyReplicas"),
            refusal,
            sizes_at_creation: self.sizes_at_creation().await?,
        })
    }

    /// Whether an admission policy is bound to the WorkloadSizes that have offers. Helm gives it a name of its own.
    async fn sizes_at_creation(&self) -> Result<bool, CallError> {
        for version in ["v1", "v1beta1"] {
            let path = format!("/apis/admissionregistration.k8s.io/{version}/mutatingadmissionpolicybindings");
            let bindings: List<Value> = match self.fetch(Request::new(path).list(&ListParams::default())).await {
                Err(CallError::Stale) => continue,
                other => other?,
            };
            let is_ours = |binding: &Value| binding["spec"]["paramRef"]["selector"]["matchLabels"][MARK].is_string();
            return Ok(bindings.into_items().iter().any(is_ours));
        }
        Ok(false)
    }
}
