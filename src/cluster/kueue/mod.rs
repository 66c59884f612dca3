//! The Workloads that charge a Pod's growth to Kueue. The agent is their controller.

mod marks;
mod parent;
mod sizing;
mod workload;

use std::collections::BTreeMap;

use futures::{Stream, StreamExt};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::core::{ObjectList, Request};
use kube::runtime::watcher;
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

pub use self::marks::hold;
use self::marks::{MANAGED, POD_SET, QUEUES};
use self::sizing::{Ranges, sizing};
use self::workload::WorkloadSpec;
use super::Cluster;
use super::object::{Kind, Object, named};
use super::wire::holding;
use crate::model::{CallError, Charge, ChargeCall, ChargeState, NodeEvent, Pod, Span, Time, WatchEvent};

/// On the agent's Workloads: the Node's UID, because a name can be too long for a label.
const NODE: &str = "resize-agent/node";
const CHARGE: &str = "resize-agent/charge";

/// The part of a Pod that decides its flavor.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Placement {
    node_selector: Value,
    tolerations: Value,
    affinity: Value,
}

impl Kind for Placement {
    const NAMES: [&'static str; 4] = ["", "v1", "Pod", "pods"];
    type Status = IgnoredAny;
}

/// The `resize-agent/charge` annotation.
#[derive(serde::Serialize, Deserialize)]
struct Stored {
    pod: String,
    span: Span,
    /// By resource: the flavors of the Pod's own Workload.
    flavors: BTreeMap<String, String>,
}

fn charge(workload: Object<WorkloadSpec>) -> Option<Charge> {
    let stored: Stored = serde_json::from_str(workload.annotations().get(CHARGE)?).ok()?;
    let holds = |kind: &str| holding(&workload.status.conditions).any(|condition| condition.kind == kind);
    let mut assigned = workload.status.admission.pod_set_assignments.iter().flat_map(|assignment| &assignment.flavors);
    let state = if holds("Evicted") || holds("Finished") || workload.spec.active == Some(false) {
        ChargeState::Revoked
    } else if assigned.any(|(resource, flavor)| stored.flavors.get(resource).is_some_and(|own| own != flavor)) {
        ChargeState::WrongFlavor
    } else if holds("Admitted") {
        ChargeState::Admitted { ready: holds("PodsReady") }
    } else {
        ChargeState::Pending
    };
    Some(Charge {
        namespace: workload.metadata.namespace?,
        name: workload.metadata.name?,
        pod: stored.pod.into(),
        span: stored.span,
        state,
    })
}

fn workloads(namespace: &str) -> Request {
    Request::new(Object::<WorkloadSpec>::url_path(&(), Some(namespace)))
}

impl Cluster {
    pub fn watch_charges(&self) -> impl Stream<Item = NodeEvent> + Send + use<> {
        let ours = watcher::Config::default().labels(&format!("{NODE}={}", self.node_uid));
        self.watch(None, ours, charge)
            .filter_map(|seen: WatchEvent<_>| std::future::ready(seen.transpose().map(NodeEvent::Charge)))
    }

    pub async fn delete_charge(&self, namespace: &str, name: &str) -> Result<(), CallError> {
        match self.send(workloads(namespace).delete(name, &DeleteParams::default())).await {
            Err(CallError::Stale) => Ok(()),
            other => other,
        }
    }

    pub(super) async fn charge(&self, pod: &Pod, call: &ChargeCall) -> Result<(), CallError> {
        let namespace = &pod.id.namespace;
        match call {
            ChargeCall::Delete(name) => self.delete_charge(namespace, name).await,
            ChargeCall::MarkReady(name) => {
                let ready = json!({
                    "type": "PodsReady", "status": "True", "reason": "Started", "message": "The Pod is running",
                    "lastTransitionTime": Time::from(std::time::SystemTime::now()),
                });
                // Server-side apply merges conditions by type, and so leaves Kueue's alone.
                let patch = json!({
                    "apiVersion": Object::<WorkloadSpec>::api_version(&()),
                    "kind": "Workload",
                    "status": {"conditions": [ready]},
                });
                let params = PatchParams::apply("resize-agent").force();
                self.send(workloads(namespace).patch_subresource("status", name, &params, &Patch::Apply(patch))).await
            }
            ChargeCall::Create(span) => {
                let body = self.workload_for(pod, span).await?.to_string().into_bytes();
                match self.send(workloads(namespace).create(&PostParams::default(), body)).await {
                    // It is there already.
                    Err(CallError::Stale) => Ok(()),
                    other => other,
                }
            }
        }
    }

    async fn list<K: Kind>(&self, namespace: &str, which: &ListParams) -> Result<Vec<Object<K>>, CallError> {
        match self
            .fetch::<ObjectList<Object<K>>>(Request::new(Object::<K>::url_path(&(), Some(namespace))).list(which))
            .await
        {
            Err(CallError::Stale) => {
                Err(CallError::Rejected(format!("the cluster does not serve {}", Object::<K>::api_version(&()))))
            }
            list => Ok(list?.items),
        }
    }

    async fn workload_for(&self, pod: &Pod, span: &Span) -> Result<Value, CallError> {
        let namespace = &pod.id.namespace;
        let placed = self.list::<Placement>(namespace, &named(&pod.id.name)).await?.pop().ok_or(CallError::Stale)?;
        let labels = placed.labels();
        let parent = self.parent_workload(namespace, &placed.metadata).await?;
        let ranges = self.list::<Ranges>(namespace, &ListParams::default()).await?;
        let ranges: Vec<_> = ranges.into_iter().map(|range| range.spec).collect();
        let from = span.from;
        let to = span.to;
        let growth = span.to - span.from;
        let sizing = sizing(growth, &ranges);

        let assignments = &parent.status.admission.pod_set_assignments;
        let own =
            assignments.iter().find(|assignment| Some(&assignment.name) == labels.get(POD_SET)).or(assignments.first());
        let mut flavors = own.map(|own| own.flavors.clone()).unwrap_or_default();
        // What is named only to keep a default out may be given any flavor.
        flavors.retain(|resource, _| match &**resource {
            "cpu" => growth.cpu.0 > 0,
            "memory" => growth.memory.0 > 0,
            _ => false,
        });
        let stored = Stored { pod: pod.id.uid.to_string(), span: span.clone(), flavors };
        // An owner reference to a Pod that Kueue itself manages crashes Kueue's controller.
        let owner = (!labels.contains_key(MANAGED))
            .then(|| [json!({"apiVersion": "v1", "kind": "Pod", "name": pod.id.name, "uid": pod.id.uid})]);
        Ok(json!({
            "apiVersion": Object::<WorkloadSpec>::api_version(&()),
            "kind": "Workload",
            "metadata": {
                "name": format!("resize-{}-{:x}-{:x}-{:x}-{:x}", pod.id.uid, from.cpu.0, to.cpu.0, from.memory.0, to.memory.0),
                "labels": {NODE: self.node_uid},
                "annotations": {CHARGE: json!(stored).to_string()},
                "ownerReferences": owner,
            },
            "spec": {
                "queueName": QUEUES.iter().find_map(|key| labels.get(*key)).unwrap_or(&parent.spec.queue_name),
                "priority": parent.spec.priority,
                "priorityClassRef": parent.spec.priority_class_ref,
                "podSets": [{"name": "growth", "count": 1, "template": {"spec": {
                    "nodeSelector": placed.spec.node_selector,
                    "tolerations": placed.spec.tolerations,
                    "affinity": placed.spec.affinity,
                    "restartPolicy": "Never",
                    "resources": sizing.pod,
                    "containers": [{"name": "growth", "image": "none", "resources": sizing.container}],
                }}}],
            },
        }))
    }
}
