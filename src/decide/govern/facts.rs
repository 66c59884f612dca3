//! The controller's copy of the policies, and of the objects that they are weighed against.

use crate::decide::step::store::Store;
use crate::model::policy::{ClusterPolicySpec, Fact, Hpa, Labels, Named, PodMetadata, PolicyId, ResizePolicy};
use crate::model::{ContainerBounds, Namespaces, Seen, Vpa};

/// The Pods whose policy an event may have changed.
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
    fn apply(&mut self, event: Seen<Named<T>>, is_same: fn(&T, &T) -> bool) -> Affected {
        let is_known = |new: &Named<T>| {
            self.0.get(&key(&new.namespace, &new.name)).is_some_and(|old| is_same(&old.value, &new.value))
        };
        let affected = match &event {
            Seen::Present(object) if is_known(object) => Affected::Nothing,
            Seen::Present(object) | Seen::Gone(object) if object.namespace.is_empty() => Affected::Everything,
            Seen::Present(object) | Seen::Gone(object) => Affected::Namespace(object.namespace.clone()),
            Seen::ListBegan | Seen::ListEnded | Seen::Unserved | Seen::Trouble(_) => {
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
    limit_ranges: Objects<Vec<ContainerBounds>>,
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
        }
    }

    pub fn apply(&mut self, fact: Fact) -> Affected {
        let has_same_rules =
            |old: &ResizePolicy, new: &ResizePolicy| (old.created, &old.spec) == (new.created, &new.spec);
        match fact {
            Fact::Policy(event) => self.policies.apply(event, has_same_rules),
            Fact::ClusterPolicy(event) => self.cluster_policies.apply(event, has_same_rules),
            Fact::Namespace(event) => self.namespaces.apply(event, PartialEq::eq),
            Fact::Vpa(event) => self.vpas.apply(event, PartialEq::eq),
            Fact::Hpa(event) => self.hpas.apply(event, PartialEq::eq),
            Fact::LimitRange(event) => self.limit_ranges.apply(event, PartialEq::eq),
        }
    }

    pub fn is_synced(&self) -> bool {
        self.policies.0.is_synced()
            && self.cluster_policies.0.is_synced()
            && self.namespaces.0.is_synced()
            && self.vpas.0.is_synced()
            && self.hpas.0.is_synced()
            && self.limit_ranges.0.is_synced()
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

    pub fn bounds(&self, namespace: &str) -> impl Iterator<Item = &ContainerBounds> {
        self.limit_ranges.in_namespace(namespace).flatten()
    }
}
