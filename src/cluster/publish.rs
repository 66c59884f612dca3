//! Conditions, the agent's annotations, and events.

use kube::api::{Patch, PostParams};
use kube::core::Request;
use serde_json::{Map, Value, json};
use strum::IntoEnumIterator;

use super::Cluster;
use crate::model::{Annotate, CallError, Condition, Event, PodId, Publication, Report, Time, annotations, text};

/// Conditions merge by type, so this patch cannot touch the kubelet's.
fn conditions(report: &Report) -> Vec<Value> {
    let holding = report.status.outcome.condition();
    let entry = |condition: Condition| {
        let holds = condition == holding;
        let mut entry = json!({
            "type": condition.to_string(),
            "status": if holds { "True" } else { "False" },
            "reason": holds.then_some(report.status.outcome),
            "message": holds.then_some(&report.message),
        });
        if report.was.is_none_or(|was| was != holding && (holds || condition == was)) {
            entry["lastTransitionTime"] = json!(report.at);
        }
        entry
    };
    Condition::iter().map(entry).collect()
}

impl Cluster {
    /// Through `pods/status`, so the agent needs no right to patch Pods. The UID keeps it off a namesake.
    pub async fn publish(&self, pod: &PodId, publication: &Publication) -> Result<(), CallError> {
        let Publication { report, floors, annotations: others } = publication;
        let floors = floors.iter().map(|(name, floor)| {
            // The mark is no quantity, so that an older plugin does not show it as a container's floor.
            let value = if annotations::is_floor_mark(name) { json!(floor.map(|_| "true")) } else { json!(floor) };
            (format!("{}{name}", annotations::FLOOR_PREFIX), value)
        });
        let others = others.iter().map(|Annotate { key, value }| ((*key).into(), json!(value)));
        let status = report.iter().map(|report| (annotations::STATUS.into(), report.status.to_text().into()));
        let all: Map<_, _> = status.chain(floors).chain(others).collect();
        let mut patch = json!({"metadata": {"uid": pod.uid, "annotations": all}});
        if let Some(report) = report {
            patch["status"] = json!({"conditions": conditions(report)});
        }
        self.patch(pod, Some("status"), &Patch::Strategic(patch), false).await
    }

    pub async fn record(&self, pod: &PodId, node: &str, event: &Event, at: Time) -> Result<(), CallError> {
        let subject =
            json!({"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid});
        self.record_on(subject, node, event, at).await
    }

    /// Not through kube's `Recorder`, which needs the rights to create and patch events in `events.k8s.io`.
    pub(super) async fn record_on(&self, subject: Value, host: &str, event: &Event, at: Time) -> Result<(), CallError> {
        let [namespace, name] = ["namespace", "name"].map(|key| subject[key].as_str().unwrap_or_default());
        let body = json!({
            "metadata": {"generateName": format!("{name}-")},
            "involvedObject": subject,
            "type": event.severity.to_string(),
            "reason": event.reason,
            "message": text::plain(&event.message, 1000),
            "source": {"component": "resize-agent", "host": host},
            "reportingComponent": "resize-agent",
            "reportingInstance": host,
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        });
        let events = Request::new(format!("/api/v1/namespaces/{namespace}/events"));
        self.send(events.create(&PostParams::default(), body.to_string().into_bytes())).await
    }
}
