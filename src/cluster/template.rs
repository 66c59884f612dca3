//! A workload's Pod template, from which its new Pods get their size.

use serde::Deserialize;

use super::Cluster;
use super::lookup::Workload;
use super::wire::{Container, PodSpec};
use crate::model::{Resources, Sizes};

pub(crate) struct Template {
    pub sizes: Sizes,
    /// A change of the template replaces the Pods that run.
    pub rolls_out: bool,
}

impl Cluster {
    pub(crate) async fn template(&self, kind: Workload, namespace: &str, name: &str) -> anyhow::Result<Template> {
        let workload = self.workload(kind, namespace, name).await?;
        let spec = &workload["spec"];
        let pod = PodSpec::deserialize(&spec["template"]["spec"])?;
        let rolls_out = match kind {
            Workload::Deployment => spec["paused"] != true,
            Workload::StatefulSet | Workload::DaemonSet => spec["updateStrategy"]["type"] != "OnDelete",
            Workload::ReplicaSet | Workload::Job => false,
        };
        Ok(Template { sizes: pod.init_containers.iter().chain(&pod.containers).map(size).collect(), rolls_out })
    }
}

/// In a new Pod, a request that the template leaves out is the limit.
fn size(container: &Container) -> (String, Resources) {
    let Resources { requests, limits } = container.resources.sizes();
    (container.name.clone(), Resources { requests: requests.or(limits), limits })
}
