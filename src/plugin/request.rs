//! A request as annotations on its Pod. One that may have risks is sent behind a gate of its own, so that the agent
//! can name the risks and does nothing until the user has seen them.

use std::collections::BTreeMap;

use super::plan::Plan;
use crate::cluster::Cluster;
use crate::model::annotations::{self, ACCEPT_RISK, GATES, REQUEST, REQUEST_ID};
use crate::model::{Annotations, Pod, PodId};
use crate::node::status::risks;

/// The new values by annotation. `None` removes one.
type Changes = BTreeMap<&'static str, Option<String>>;

/// A request that is on its Pod.
pub struct SentRequest {
    pod: PodId,
    id: String,
    gate: Option<String>,
    /// The Pod's annotations just before.
    earlier: Annotations,
}

impl SentRequest {
    pub async fn send(
        cluster: &Cluster,
        Plan { pod, changes, target, .. }: &Plan,
        accepts_risk: bool,
    ) -> anyhow::Result<Self> {
        let text = serde_json::to_string(changes)?;
        let id = format!("kubectl-{:08x}", fastrand::u32(..));
        let gate = risks::are_possible(pod, target).then(|| annotations::confirmation_gate(&id));
        let edit = |pod: &Pod| {
            let mut changes = change_gates(pod, annotations::is_confirmation_gate, gate.as_deref());
            changes.extend([(REQUEST, Some(text.clone())), (REQUEST_ID, Some(id.clone()))]);
            changes.extend(accepts_risk.then(|| (ACCEPT_RISK, Some(id.clone()))));
            changes
        };
        let earlier = cluster.edit_annotations(&pod.id, edit).await?;
        Ok(Self { pod: pod.id.clone(), id, gate, earlier })
    }

    pub fn id(&self) -> &String {
        &self.id
    }

    pub fn gate(&self) -> Option<&str> {
        self.gate.as_deref()
    }

    /// Removes its gate, so that the agent goes ahead.
    pub async fn confirm(&self, cluster: &Cluster, accepts_risk: bool) -> anyhow::Result<()> {
        let edit = |pod: &Pod| {
            let mut changes = self.remove_gate(pod);
            changes.extend(accepts_risk.then(|| (ACCEPT_RISK, Some(self.id.clone()))));
            changes
        };
        cluster.edit_annotations(&self.pod, edit).await.map(drop)
    }

    /// Puts back the request that it replaced. False if it was gone already, as when an agent got there first.
    pub async fn take_back(&self, cluster: &Cluster) -> anyhow::Result<bool> {
        let is_there = |set: &Annotations| set.request.is_some() && set.request_id.as_ref() == Some(&self.id);
        let edit = |pod: &Pod| {
            let mut changes = self.remove_gate(pod);
            if is_there(&pod.annotations) {
                changes.extend([(REQUEST, self.request_to_put_back()), (REQUEST_ID, self.earlier.request_id.clone())]);
                if pod.annotations.accept_risk != self.earlier.accept_risk {
                    changes.insert(ACCEPT_RISK, self.earlier.accept_risk.clone());
                }
            }
            changes
        };
        Ok(is_there(&cluster.edit_annotations(&self.pod, edit).await?))
    }

    /// The agent would carry out a request that comes back, even one that had failed or was never confirmed.
    fn request_to_put_back(&self) -> Option<String> {
        let earlier = &self.earlier;
        let ticket = earlier.status_of(&self.pod.uid).and_then(|status| status.request);
        let has_failed = ticket.is_some_and(|ticket| ticket.failed && Some(ticket.digest) == earlier.request_digest());
        earlier.request.clone().filter(|_| !has_failed && earlier.confirmation_gate().is_none())
    }

    fn remove_gate(&self, pod: &Pod) -> Changes {
        change_gates(pod, |gate| Some(gate) == self.gate(), None)
    }
}

/// Removes the Pod's request, whoever made it, with the gate that `set` has put before it.
pub async fn withdraw(cluster: &Cluster, pod: &Pod) -> anyhow::Result<()> {
    let is_same = |now: &Annotations| now.request == pod.annotations.request;
    let edit = |now: &Pod| {
        if !is_same(&now.annotations) {
            return Changes::new();
        }
        let mut changes = change_gates(now, annotations::is_confirmation_gate, None);
        changes.insert(REQUEST, None);
        changes
    };
    let found = cluster.edit_annotations(&pod.id, edit).await?;
    anyhow::ensure!(is_same(&found), "its resize request has just changed; cancel again");
    Ok(())
}

/// Empty if the gates stay as they are, so that their text stays as its owner wrote it.
fn change_gates(pod: &Pod, is_removed: impl Fn(&str) -> bool, added: Option<&str>) -> Changes {
    let written = pod.annotations.written_gates();
    let gates: Vec<&str> = written.iter().copied().filter(|gate| !is_removed(gate)).chain(added).collect();
    if gates == written {
        return Changes::new();
    }
    [(GATES, (!gates.is_empty()).then(|| gates.join(",")))].into()
}
