//! The Pods that hold room on a node, by their workloads.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::cluster::{Cluster, PodDetails, Selection};
use crate::model::policy::workload::WorkloadRef;
use crate::model::{Amounts, Pod};
use crate::plugin::owners;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Name {
    pub namespace: String,
    #[serde(flatten)]
    pub workload: WorkloadRef,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.workload)
    }
}

pub struct Workload {
    pub name: Name,
    /// There is at least one.
    pub details: Vec<PodDetails>,
}

impl Workload {
    pub fn pods(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.details.iter().map(|details| &details.pod)
    }
}

/// The room that a Pod would take at the size that its user chose.
pub fn chosen(pod: &Pod) -> Amounts {
    pod.room_for(&pod.baseline())
}

/// In the order of their names.
pub async fn list(cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<Vec<Workload>> {
    let selection = Selection { namespace: namespace.map(Into::into), labels: None, field: None };
    let mut all = cluster.details_of_pods(&selection).await?;
    all.retain(|PodDetails { pod, .. }| pod.phase.is_live() && pod.node.is_some() && pod.annotations.reserve.is_none());
    let (owners, failure) = owners::workloads(cluster, all.iter().map(|details| &details.pod)).await;
    // A Pod would not be found under its HPA, or under its WorkloadSize.
    if let Some(failure) = failure {
        anyhow::bail!("cannot follow a Pod to its workload: {failure}");
    }
    let mut groups = BTreeMap::<Name, Vec<_>>::new();
    for (details, owner) in all.into_iter().zip(&owners) {
        // The owner of a static Pod is its node.
        let workload = match owner.kind.as_str() {
            "Node" => WorkloadRef { kind: "Pod".into(), name: details.pod.id.name.clone() },
            _ => owner.into(),
        };
        groups.entry(Name { namespace: details.pod.id.namespace.clone(), workload }).or_default().push(details);
    }
    Ok(groups.into_iter().map(|(name, details)| Workload { name, details }).collect())
}
