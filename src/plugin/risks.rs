//! The risks of a plan: those that the agent has named, and those that the plugin finds by itself.

use super::plan::Plan;
use crate::cluster::Cluster;
use crate::decide::status::risks;
use crate::model::{Limit, Pod, PodExtras};

/// `pod` is the latest version. The plugin looks too, because the agent may be older, and reads no `ConfigMap`.
pub async fn find(cluster: &Cluster, pod: &Pod, plan: &Plan) -> anyhow::Result<Vec<String>> {
    let spec = pod.spec();
    let target = spec.with(&plan.changes);
    let mut extras = PodExtras::default();
    for name in pod.real_containers().map(|container| &container.name) {
        if Limit::from(target.in_effect(name).limits.memory) < Limit::from(spec.in_effect(name).limits.memory) {
            extras.launches.extend(cluster.full_launch(&pod.id, name).await?.map(|launch| (name.clone(), launch)));
        }
    }
    Ok(risks::from_pod(pod, &extras, &target))
}

/// The same, and then what the agent's status says about the request that waits for its confirmation.
pub async fn find_with_agents(cluster: &Cluster, pod: &Pod, plan: &Plan) -> anyhow::Result<Vec<String>> {
    let mut found = find(cluster, pod, plan).await?;
    let stored = pod.stored_status();
    for risk in stored.and_then(|stored| stored.additions.risks).unwrap_or_default() {
        if !found.contains(&risk) {
            found.push(risk);
        }
    }
    Ok(found)
}
