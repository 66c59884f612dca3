//! The controller's copy of the policies, and of the objects that they are weighed against.

use crate::model::policy::workload::{FailedCreate, Quota, WorkloadSize};
use crate::model::policy::{
    Budget, ClusterEvent, ClusterPolicySpec, Hpa, Labels, Named, PodMetadata, PolicyId, ResizePolicy, WatchedPauses,
};
use crate::model::{Amounts, LimitRange, Namespaces, Vpa, WatchEvent};
use crate::node::step::store::Store;

/// Where an event may have changed what a Pod or a WorkloadSize is to have.
pub enum Affected {
    Nothing,
    Namespace(String),
    Everything,
}

/// A policy that selects a Pod.
#[derive(Clone, Copy)]
pub struct Selecting<'a> {
    pub id: &'a PolicyId,
    pub spec: &'a ClusterPolicySpec,
}

/// The objects of one kind, found by namespace.
#[derive(Debug)]
struct Objects<T>(Store<Named<T>>);

fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

impl<T> Objects<T> {
    fn new() -> Self {
        Self(Store::default())
    }

    fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &T> + use<'_, T> {
        self.0.with_prefix(key(namespace, "")).map(|object| &object.value)
    }

    /// `is_same` tells whether two versions of an object give every Pod the same policy.
    fn apply(&mut self, event: WatchEvent<Named<T>>, is_same: fn(&T, &T) -> bool) -> Affected {
        let is_known = |new: &Named<T>| {
            self.0.get(&key(&new.namespace, &new.name)).is_some_and(|old| is_same(&old.value, &new.value))
        };
        let affected = match &event {
            WatchEvent::Present(object) if is_known(object) => Affected::Nothing,
            WatchEvent::Present(object) | WatchEvent::Gone(object) if object.namespace.is_empty() => {
                Affected::Everything
            }
            WatchEvent::Present(object) | WatchEvent::Gone(object) => Affected::Namespace(object.namespace.clone()),
            WatchEvent::ListBegan | WatchEvent::ListEnded | WatchEvent::Unserved | WatchEvent::Trouble(_) => {
                let before = self.0.iter().count();
                self.0.apply(event, |object| key(&object.namespace, &object.name));
                return if self.0.iter().count() == before { Affected::Nothing } else { Affected::Everything };
            }
        };
        self.0.apply(event, |object| key(&object.namespace, &object.name));
        affected
    }
}

#[derive(Debug)]
pub struct Facts {
    /// Those that the agents serve.
    served: Namespaces,
    policies: Objects<ResizePolicy>,
    cluster_policies: Objects<ResizePolicy>,
    namespaces: Objects<Labels>,
    vpas: Objects<Vpa>,
    hpas: Objects<Hpa>,
    limit_ranges: Objects<LimitRange>,
    workload_sizes: Objects<Box<WorkloadSize>>,
    /// The cluster has the CRD.
    has_workload_kind: bool,
    quotas: Objects<Quota>,
    budgets: Objects<Budget>,
    nodes: Objects<Amounts>,
    failures: Objects<FailedCreate>,
    pauses: WatchedPauses,
}

impl Facts {
    pub fn new(served: Namespaces) -> Self {
        Self {
            served,
            policies: Objects::new(),
            cluster_policies: Objects::new(),
            namespaces: Objects::new(),
            vpas: Objects::new(),
            hpas: Objects::new(),
            limit_ranges: Objects::new(),
            workload_sizes: Objects::new(),
            has_workload_kind: false,
            quotas: Objects::new(),
            budgets: Objects::new(),
            nodes: Objects::new(),
            failures: Objects::new(),
            pauses: WatchedPauses::default(),
        }
    }

    pub fn apply(&mut self, fact: ClusterEvent) -> Affected {
        let has_same_rules =
            |old: &ResizePolicy, new: &ResizePolicy| (old.created, &old.spec) == (new.created, &new.spec);
        match fact {
            ClusterEvent::Policy(event) => self.policies.apply(event, has_same_rules),
            ClusterEvent::ClusterPolicy(event) => self.cluster_policies.apply(event, has_same_rules),
            ClusterEvent::Namespace(event) => self.namespaces.apply(event, PartialEq::eq),
            ClusterEvent::Vpa(event) => self.vpas.apply(event, PartialEq::eq),
            ClusterEvent::Hpa(event) => self.hpas.apply(event, PartialEq::eq),
            ClusterEvent::LimitRange(event) => self.limit_ranges.apply(event, PartialEq::eq),
            ClusterEvent::WorkloadSize(event) => {
                let had_kind = self.has_workload_kind;
                self.has_workload_kind =
                    matches!(event, WatchEvent::ListEnded) || (had_kind && !matches!(event, WatchEvent::Unserved));
                let affected = self.workload_sizes.apply(event, PartialEq::eq);
                if had_kind == self.has_workload_kind { affected } else { Affected::Everything }
            }
            ClusterEvent::Quota(event) => self.quotas.apply(event, PartialEq::eq),
            ClusterEvent::Budget(event) => {
                let was_synced = self.budgets.0.is_synced();
                let affected = self.budgets.apply(event, PartialEq::eq);
                if was_synced == self.budgets.0.is_synced() { affected } else { Affected::Everything }
            }
            ClusterEvent::Node(event) => self.nodes.apply(event, PartialEq::eq),
            ClusterEvent::FailedCreate(event) => self.failures.apply(event, PartialEq::eq),
            ClusterEvent::Pause(event) => {
                if self.pauses.apply(event) {
                    Affected::Everything
                } else {
                    Affected::Nothing
                }
            }
        }
    }

    pub fn is_synced(&self) -> bool {
        self.policies.0.is_synced()
            && self.cluster_policies.0.is_synced()
            && self.namespaces.0.is_synced()
            && self.vpas.0.is_synced()
            && self.hpas.0.is_synced()
            && self.limit_ranges.0.is_synced()
            && self.workload_sizes.0.is_synced()
    }

    /// Whether the cluster has WorkloadSizes, and all that they are checked against has been listed.
    pub fn can_size_workloads(&self) -> bool {
        self.is_synced()
            && self.has_workload_kind
            && self.quotas.0.is_synced()
            && self.nodes.0.is_synced()
            && self.failures.0.is_synced()
            && self.pauses.is_known()
    }

    pub fn is_paused(&self, namespace: &str) -> bool {
        self.pauses.level(namespace).is_some()
    }

    pub fn serves(&self, namespace: &str) -> bool {
        self.served.covers(namespace)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        self.namespaces.0.iter().map(|namespace| &namespace.name)
    }

    pub fn workload_sizes(&self, namespace: &str) -> impl Iterator<Item = &WorkloadSize> {
        self.workload_sizes.in_namespace(namespace).map(Box::as_ref)
    }

    pub fn workload_size(&self, namespace: &str, name: &str) -> Option<&WorkloadSize> {
        self.workload_sizes.0.get(&key(namespace, name)).map(|object| &*object.value)
    }

    pub fn quotas(&self, namespace: &str) -> impl Iterator<Item = &Quota> {
        self.quotas.in_namespace(namespace)
    }

    /// The `PodDisruptionBudget`s that select the Pod. `None` until they are listed, which only moves wait for.
    pub fn budgets_of(&self, pod: &PodMetadata) -> Option<Vec<&Budget>> {
        let selects = |budget: &&Budget| budget.selector.as_ref().is_some_and(|it| it.matches(&pod.labels));
        self.budgets.0.is_synced().then(|| self.budgets.in_namespace(&pod.id.namespace).filter(selects).collect())
    }

    pub fn failures(&self, namespace: &str) -> impl Iterator<Item = &FailedCreate> {
        self.failures.in_namespace(namespace)
    }

    /// What the nodes have allocatable, each size once.
    pub fn node_sizes(&self) -> Vec<Amounts> {
        let mut sizes: Vec<_> = self.nodes.in_namespace("").copied().collect();
        sizes.sort_by_key(|size| (size.cpu, size.memory));
        sizes.dedup();
        sizes
    }

    pub fn knows_namespace(&self, namespace: &str) -> bool {
        self.namespaces.in_namespace(namespace).next().is_some()
    }

    pub fn policies(&self) -> impl Iterator<Item = &ResizePolicy> {
        self.policies.0.iter().chain(self.cluster_policies.0.iter()).map(|object| &object.value)
    }

    /// The policies that select a Pod, the strongest first: those of its namespace, and within a kind the oldest. A
    /// creation time is in whole seconds, so the name settles a tie.
    pub fn policies_of(&self, pod: &PodMetadata) -> Vec<Selecting<'_>> {
        let namespace = &pod.id.namespace;
        let is_served = !pod.is_exempt && self.served.covers(namespace);
        let Some(labels) = self.namespaces.in_namespace(namespace).next().filter(|_| is_served) else {
            return Vec::new();
        };
        let candidates = self.policies.in_namespace(namespace).chain(self.cluster_policies.in_namespace(""));
        let mut selecting: Vec<_> = candidates
            .filter_map(|policy| Some((policy, policy.spec.as_ref().ok()?)))
            .filter(|(_, spec)| spec.namespace_selector.matches(labels) && spec.common.selector.matches(&pod.labels))
            .collect();
        selecting.sort_by_key(|(policy, _)| (policy.id.namespace.is_none(), policy.created, &policy.id.name));
        selecting.into_iter().map(|(policy, spec)| Selecting { id: &policy.id, spec }).collect()
    }

    pub fn has_autoscalers(&self, namespace: &str) -> bool {
        self.vpas(namespace).next().is_some() || self.hpas(namespace).next().is_some()
    }

    pub fn vpas(&self, namespace: &str) -> impl Iterator<Item = &Vpa> {
        self.vpas.in_namespace(namespace)
    }

    pub fn hpas(&self, namespace: &str) -> impl Iterator<Item = &Hpa> {
        self.hpas.in_namespace(namespace)
    }

    pub fn limit_ranges(&self, namespace: &str) -> impl Iterator<Item = &LimitRange> {
        self.limit_ranges.in_namespace(namespace)
    }
}
