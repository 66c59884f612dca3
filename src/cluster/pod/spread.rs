//! Whether the scheduler keeps the replicas of a Pod on different nodes.

use super::anchor::HOSTNAME;
use crate::cluster::wire::{AntiAffinityTerm, PodSpec};
use crate::model::policy::Labels;

/// By a host port, or by an anti-affinity that is required and selects the Pod itself.
pub fn needs_own_node(spec: &PodSpec, labels: &Labels) -> bool {
    let repels_itself = |term: &AntiAffinityTerm| {
        term.topology_key == HOSTNAME && term.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    };
    spec.containers.iter().flat_map(|container| &container.ports).any(|port| port.host_port != 0)
        || spec.affinity.pod_anti_affinity.required_during_scheduling_ignored_during_execution.iter().any(repels_itself)
}
