//! The risks of a plan: those that the agent has named, and those that the plugin finds by itself.

use super::plan::Plan;
use crate::cluster::Cluster;
use crate::decide::status::risks::{self, Risks};
use crate::model::{Limit, Pod};

pub const REFUSED: &str = "refused, because that memory limit is known to be too low. To accept the risk, add --yes.";

/// `pod` is the latest version. The plugin looks too, because the agent may be older, and reads no `ConfigMap`.
pub async fn find(cluster: &Cluster, pod: &Pod, plan: &Plan) -> anyhow::Result<Risks> {
    let spec = pod.spec();
    let target = spec.with(&plan.target.changes_from(&plan.pod.spec()));
    let mut extras = plan.extras.clone();
    for name in pod.real_containers().map(|container| &container.name) {
        if Limit::from(target.in_effect(name).limits.memory) < Limit::from(spec.in_effect(name).limits.memory) {
            extras.launches.extend(cluster.full_launch(&pod.id, name).await?.map(|launch| (name.clone(), launch)));
        }
    }
    Ok(risks::from_pod(pod, &extras, &target))
}

/// The same, and then what the agent's status says about the request that waits for its confirmation.
pub async fn find_with_agents(cluster: &Cluster, pod: &Pod, plan: &Plan) -> anyhow::Result<Risks> {
    let mut found = find(cluster, pod, plan).await?;
    let told = pod.stored_status().map(|stored| stored.additions).unwrap_or_default();

    for risk in told.risks.unwrap_or_default() {
        if !found.all().contains(&risk) {
            if told.deadly_risks.contains(&risk) { &mut found.deadly } else { &mut found.lesser }.push(risk);
        }
    }
    Ok(found)
}
