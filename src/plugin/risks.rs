//! The risks of a plan: those that the agent has named, and those that the plugin finds by itself.

use super::plan::Plan;
use crate::cluster::Cluster;
use crate::model::{Limit, Pod};
use crate::node::status::risks::{self, Risks};

pub const REFUSED: &str = "refused, because that memory limit is known to be too low. To accept the risk, add --yes.";

/// `pod` is the latest version. The plugin looks too, because the agent may be older, and reads no `ConfigMap`.
pub async fn find(cluster: &Cluster, pod: &Pod, plan: &Plan) -> anyhow::Result<Risks> {
    let spec = pod.spec();
    let target = spec.with(&plan.target.changes_from(&plan.pod.spec()));
    let mut pod = pod.clone();
    for container in pod.containers.iter_mut().filter(|container| !container.is_pod_level()) {
        let name = &container.name;
        if Limit::from(target.in_effect(name).limits.memory) < Limit::from(spec.in_effect(name).limits.memory)
            && let Some(launch) = cluster.full_launch(&pod.id, name).await?
        {
            container.launch = Some(launch);
        }
    }
    Ok(risks::from_pod(&pod, &target))
}

/// The same, and then what the agent's status says about the request that waits for its confirmation.
pub async fn find_with_agents(cluster: &Cluster, pod: &Pod, plan: &Plan) -> anyhow::Result<Risks> {
    let mut found = find(cluster, pod, plan).await?;
    let Some(told) = pod.status() else { return Ok(found) };

    for risk in told.risks.unwrap_or_default() {
        if !found.all().contains(&risk) {
            if told.deadly_risks.contains(&risk) { &mut found.deadly } else { &mut found.lesser }.push(risk);
        }
    }
    Ok(found)
}
