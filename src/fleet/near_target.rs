//! The HPAs of which a Pod is near the target even at its baseline. No agent sees another node's Pods, so the controller
//! passes that on to the other replicas.

use std::collections::{BTreeSet, HashMap};

use super::chains::Chains;
use super::facts::Facts;
use crate::model::policy::{PodMetadata, ScaledResource, Standing};

/// By namespace: the name of each such HPA, with the resource.
#[derive(Debug, Default)]
pub struct NearTarget(HashMap<String, BTreeSet<(String, String)>>);

impl NearTarget {
    /// Returns whether that changes anything.
    pub fn find(&mut self, namespace: &str, pods: &[&PodMetadata], chains: &Chains, facts: &Facts) -> bool {
        let mut found = BTreeSet::new();
        for pod in pods.iter().filter(|pod| !pod.near_target.is_empty() && !pod.is_terminating) {
            let chain = chains.of(pod).unwrap_or_default();
            let scaled =
                facts.hpas(namespace).filter(|hpa| chain.contains(&&hpa.target)).flat_map(|hpa| &hpa.resources);
            found.extend(scaled.filter(|scaled| pod.near_target.contains(&scaled.resource)).map(key));
        }
        let has_changed = found != self.0.remove(namespace).unwrap_or_default();
        if !found.is_empty() {
            self.0.insert(namespace.into(), found);
        }
        has_changed
    }

    pub fn pass_on(&self, namespace: &str, resources: &mut [ScaledResource]) {
        let is_near = |scaled: &ScaledResource| self.0.get(namespace).is_some_and(|found| found.contains(&key(scaled)));
        for scaling in resources.iter_mut().filter(|scaled| is_near(scaled)).filter_map(|it| it.scaling.as_mut()) {
            if scaling.standing == Standing::AtMinimum {
                scaling.standing = Standing::NearTarget;
            }
        }
    }
}

fn key(scaled: &ScaledResource) -> (String, String) {
    (scaled.name.clone(), scaled.resource.clone())
}
