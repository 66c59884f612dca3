//! The namespaces to watch: only those where this node has a Pod whose annotations let the agent act by itself.

use std::collections::{BTreeSet, HashMap};

use super::store::Store;
use crate::model::policy::PodPolicy;
use crate::model::{Container, LimitRange, PodId, SizeBounds, Uid, Vpa, WatchEvent};

/// The objects in one namespace that limit what the agent does by itself.
#[derive(Debug, Default)]
pub struct Namespace {
    /// The Pods for whose sake it is watched.
    pods: BTreeSet<Uid>,
    vpas: Store<Box<Vpa>>,
    limit_ranges: Store<LimitRange>,
}

impl Namespace {
    pub fn vpas(&self) -> &Store<Box<Vpa>> {
        &self.vpas
    }

    pub fn limit_ranges(&self) -> &Store<LimitRange> {
        &self.limit_ranges
    }
}

/// The LimitRanges of a Pod's namespace: from its watch if that runs for the Pod, and otherwise by the controller's word.
#[derive(Clone, Copy)]
pub struct LimitRanges<'a> {
    pub namespace: Option<&'a Namespace>,
    pub policy: Option<&'a PodPolicy>,
}

impl LimitRanges<'_> {
    pub fn for_containers(self) -> Vec<SizeBounds> {
        match self.namespace {
            Some(namespace) => namespace.limit_ranges.iter().flat_map(|range| &range.containers).copied().collect(),
            None => self.policy.iter().flat_map(|policy| &policy.limit_ranges).copied().map(Into::into).collect(),
        }
    }

    /// What they say about the sum of its containers.
    pub fn for_pods(self) -> Vec<SizeBounds> {
        match self.namespace {
            Some(namespace) => namespace.limit_ranges.iter().flat_map(|range| &range.pods).copied().collect(),
            None => self.policy.iter().flat_map(|policy| &policy.pod_limit_ranges).copied().map(Into::into).collect(),
        }
    }

    /// Those that hold for one entry. A Pod's own size is bound only as a sum.
    pub fn of(self, container: &Container) -> Vec<SizeBounds> {
        if container.is_pod_level() { Vec::new() } else { self.for_containers() }
    }
}

/// The watched namespaces, by name.
#[derive(Debug, Default)]
pub struct WatchedNamespaces(HashMap<String, Namespace>);

impl WatchedNamespaces {
    pub fn get(&self, name: &str) -> Option<&Namespace> {
        self.0.get(name)
    }

    /// The Pods for whose sake the namespace is watched.
    pub fn pods_in(&self, name: &str) -> Vec<Uid> {
        self.get(name).map(|namespace| namespace.pods.iter().cloned().collect()).unwrap_or_default()
    }

    pub fn apply_vpa(&mut self, name: &str, event: WatchEvent<Box<Vpa>>) {
        if let Some(namespace) = self.0.get_mut(name) {
            namespace.vpas.apply(event, |vpa| vpa.name.clone());
        }
    }

    pub fn apply_limit_range(&mut self, name: &str, event: WatchEvent<LimitRange>) {
        if let Some(namespace) = self.0.get_mut(name) {
            namespace.limit_ranges.apply(event, |range| range.name.clone());
        }
    }

    /// Returns true for the namespace's first Pod, which is when its watches start.
    pub fn join(&mut self, pod: &PodId) -> bool {
        let pods = &mut self.0.entry(pod.namespace.clone()).or_default().pods;
        let is_new = pods.insert(pod.uid.clone());
        is_new && pods.len() == 1
    }

    /// Returns true for the namespace's last Pod, which is when its watches stop.
    pub fn leave(&mut self, pod: &PodId) -> bool {
        let Some(namespace) = self.0.get_mut(&pod.namespace) else { return false };
        let was_last = namespace.pods.remove(&pod.uid) && namespace.pods.is_empty();
        if was_last {
            self.0.remove(&pod.namespace);
        }
        was_last
    }
}
