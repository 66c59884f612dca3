//! The controller's decisions: which policy each Pod has, which Pod is written next, and what a policy's status says.

pub mod backlog;
mod census;
mod facts;
mod merge;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

pub use self::census::Census;
use self::facts::{Affected, Facts};
use crate::model::policy::{Fact, OwnerRef, PodMetadata, PolicyId, PolicyStatus};
use crate::model::{Config, Owner, Time, Uid};

/// No watch shows a controller's own owner change, which is rare, so a chain is looked up again after this long.
const CHAIN_LIFETIME: Duration = Duration::from_hours(1);
/// The watch has shown a write within this time.
const WATCH_LAG: Duration = Duration::from_secs(30);

/// What a Pod needs of the controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// The controllers above this one, because an autoscaler may target any of them.
    Owners(OwnerRef),
    /// This text for `resize-agent/policy`. `None` removes the annotation.
    Annotation(Option<String>),
}

/// The namespaces whose Pods are to be looked at again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outdated {
    Namespaces(BTreeSet<String>),
    Everything,
}

impl Outdated {
    pub fn covers(&self, namespace: &str) -> bool {
        match self {
            Self::Namespaces(names) => names.contains(namespace),
            Self::Everything => true,
        }
    }
}

/// All that the controller knows of the cluster, but for the Pods themselves.
#[derive(Debug)]
pub struct Governor {
    facts: Facts,
    /// By the UID of a Pod's controller: those above it, and when they were looked up.
    chains: HashMap<Uid, (Vec<Owner>, Time)>,
    /// By Pod: the writes that the watch has yet to show.
    written: HashMap<Uid, (Option<String>, Time)>,
    outdated: Option<Outdated>,
}

impl Governor {
    pub fn new(config: Config) -> Self {
        Self {
            facts: Facts::new(config.namespaces),
            chains: HashMap::new(),
            written: HashMap::new(),
            outdated: Some(Outdated::Everything),
        }
    }

    /// Nothing is written before every kind has been listed, or a restart would take policies from Pods.
    pub fn is_ready(&self) -> bool {
        self.facts.is_synced()
    }

    pub fn hear(&mut self, fact: Fact) {
        match (self.facts.apply(fact), &mut self.outdated) {
            (Affected::Nothing, _) | (_, Some(Outdated::Everything)) => {}
            (Affected::Everything, _) => self.outdated = Some(Outdated::Everything),
            (Affected::Namespace(name), Some(Outdated::Namespaces(names))) => _ = names.insert(name),
            (Affected::Namespace(name), None) => self.outdated = Some(Outdated::Namespaces([name].into())),
        }
    }

    /// Forgets what has grown old, and has every Pod looked at again.
    pub fn resync(&mut self, now: Time) {
        self.chains.retain(|_, (_, at)| now.since(*at) < CHAIN_LIFETIME);
        self.written.retain(|_, (_, at)| now.since(*at) < WATCH_LAG);
        self.outdated = Some(Outdated::Everything);
    }

    /// What has changed since the last call.
    pub fn take_outdated(&mut self) -> Option<Outdated> {
        self.outdated.take_if(|_| self.facts.is_synced())
    }

    /// The watch has shown a version of a Pod.
    pub fn saw(&mut self, pod: &PodMetadata) {
        if self.written.get(&pod.id.uid).is_some_and(|(text, _)| *text == pod.policy) {
            self.written.remove(&pod.id.uid);
        }
    }

    pub fn found_owners(&mut self, owner: &OwnerRef, above: Vec<Owner>, now: Time) {
        self.chains.insert(owner.uid.clone(), (above, now));
    }

    pub fn writing(&mut self, pod: &PodMetadata, text: Option<String>, now: Time) {
        self.written.insert(pod.id.uid.clone(), (text, now));
    }

    pub fn write_failed(&mut self, pod: &PodMetadata) {
        self.written.remove(&pod.id.uid);
    }

    pub fn need(&self, pod: &PodMetadata, now: Time) -> Need {
        // A Pod that is created with its namespace may be heard of first. The namespace's event brings it back.
        if !self.is_ready() || pod.is_terminating || !self.facts.knows_namespace(&pod.id.namespace) {
            return Need::Nothing;
        }
        let policies = self.facts.policies_of(pod);
        let wanted = if policies.is_empty() {
            None
        } else {
            let mut chain = Vec::new();
            if let Some(owner) = pod.owner.as_ref().filter(|_| self.facts.has_autoscalers(&pod.id.namespace)) {
                let Some((above, _)) = self.chains.get(&owner.uid) else { return Need::Owners(owner.clone()) };
                chain.extend([&owner.owner].into_iter().chain(above));
            }
            Some(merge::pod_policy(pod, &policies, &chain, &self.facts).to_text())
        };
        let written = self.written.get(&pod.id.uid).filter(|(_, at)| now.since(*at) < WATCH_LAG);
        if *written.map_or(&pod.policy, |(text, _)| text) == wanted { Need::Nothing } else { Need::Annotation(wanted) }
    }

    pub fn census<'a>(&self, pods: impl Iterator<Item = &'a PodMetadata>) -> Census {
        Census::take(&self.facts, pods)
    }

    /// The statuses that differ from those that the policies have.
    pub fn new_statuses(&self, census: &Census, now: Time) -> Vec<(PolicyId, PolicyStatus)> {
        let changed = self.facts.policies().filter_map(|policy| {
            let status = census.status_of(policy, now);
            (policy.status.as_ref() != Some(&status)).then(|| (policy.id.clone(), status))
        });
        changed.collect()
    }
}
