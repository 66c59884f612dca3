//! The namespaces to watch: only those where this node has a Pod whose annotations let the agent act by itself.

use std::collections::{BTreeSet, HashMap};

use super::Chore;
use super::listed::Listed;
use crate::model::{LimitRange, PodId, Uid, Vpa};

#[derive(Debug, Default)]
pub struct Namespace {
    pods: BTreeSet<Uid>,
    pub vpas: Listed<Box<Vpa>>,
    pub limit_ranges: Listed<LimitRange>,
}

#[derive(Debug, Default)]
pub struct Namespaces(HashMap<String, Namespace>);

impl Namespaces {
    pub fn get(&self, name: &str) -> Option<&Namespace> {
        self.0.get(name)
    }

    /// Returns the Pods that the change concerns.
    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut Namespace)) -> Vec<Uid> {
        let Some(namespace) = self.0.get_mut(name) else { return Vec::new() };
        change(namespace);
        namespace.pods.iter().cloned().collect()
    }

    /// A namespace's first Pod starts its watches.
    pub fn join(&mut self, pod: &PodId) -> Option<Chore> {
        let pods = &mut self.0.entry(pod.namespace.clone()).or_default().pods;
        (pods.insert(pod.uid.clone()) && pods.len() == 1).then(|| Chore::Watch(pod.namespace.clone()))
    }

    /// Its last one stops them.
    pub fn leave(&mut self, pod: &PodId) -> Option<Chore> {
        let pods = &mut self.0.get_mut(&pod.namespace)?.pods;
        if !pods.remove(&pod.uid) || !pods.is_empty() {
            return None;
        }
        self.0.remove_entry(&pod.namespace).map(|(name, _)| Chore::Unwatch(name))
    }
}
