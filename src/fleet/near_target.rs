//! The workloads of which a Pod is near its HPA's target even at its baseline. No agent sees another node's Pods, so
//! the controller passes that on to the other replicas.

use std::collections::{BTreeSet, HashMap};

use super::chains::Chains;
use crate::model::Owner;
use crate::model::policy::workload::WorkloadRef;
use crate::model::policy::{PodMetadata, ScaledResource, Standing};

/// By namespace: each controller above such a Pod, with the resource.
#[derive(Debug, Default)]
pub struct NearTarget(HashMap<String, BTreeSet<(WorkloadRef, String)>>);

impl NearTarget {
    /// Returns whether that changes anything.
    pub fn find(&mut self, namespace: &str, pods: &[&PodMetadata], chains: &Chains) -> bool {
        let mut found = BTreeSet::new();
        for pod in pods.iter().filter(|pod| !pod.near_target.is_empty() && !pod.is_terminating) {
            for owner in chains.of(pod).unwrap_or_default() {
                found.extend(pod.near_target.iter().map(|resource| (WorkloadRef::from(owner), resource.clone())));
            }
        }
        let has_changed = found != self.0.remove(namespace).unwrap_or_default();
        if !found.is_empty() {
            self.0.insert(namespace.into(), found);
        }
        has_changed
    }

    /// `chain` has the controllers above the Pod that is to be told of `resources`.
    pub fn pass_on(&self, namespace: &str, chain: &[&Owner], resources: &mut [ScaledResource]) {
        let Some(found) = self.0.get(namespace) else { return };
        for ScaledResource { resource, scaling, .. } in resources {
            let is_near = chain.iter().any(|owner| found.contains(&(WorkloadRef::from(*owner), resource.clone())));
            if let Some(scaling) = scaling.as_mut().filter(|it| is_near && it.standing == Standing::AtMinimum) {
                scaling.standing = Standing::NearTarget;
            }
        }
    }
}
