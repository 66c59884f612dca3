//! The namespaces whose WorkloadSizes may be out of date, and which of them is next.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use crate::model::policy::{OwnerRef, PodMetadata};
use crate::model::{Time, Uid};

/// A namespace that churns through Pods while its writes fail must not fill the memory.
const MOST_GONE: usize = 256;
/// A workload that has no Pod left may have been deleted, so its WorkloadSize is tried for only this long.
const TRIED_FOR: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Turns {
    /// A user waits for these, or a workload that cannot make Pods does.
    urgent: BTreeSet<String>,
    /// Each with the writes that its last turn has found, and at least one.
    due: BTreeMap<String, usize>,
    /// Their sum.
    waiting: usize,
    /// The last one to have had its turn.
    last: String,
    /// By namespace: the Pods that have gone, until their last reports are in a status.
    gone: HashMap<String, Vec<PodMetadata>>,
    /// By workload: when the tries to create its WorkloadSize end, unless it has a Pod.
    tried_until: HashMap<Uid, Time>,
}

impl Turns {
    pub fn is_empty(&self) -> bool {
        self.urgent.is_empty() && self.due.is_empty()
    }

    pub fn add(&mut self, namespace: &str) {
        if !self.due.contains_key(namespace) {
            self.due.insert(namespace.into(), 1);
            self.waiting += 1;
        }
    }

    pub fn waiting_writes(&self) -> usize {
        self.waiting
    }

    pub fn add_urgent(&mut self, namespace: &str) {
        self.urgent.insert(namespace.into());
    }

    pub fn pod_has_gone(&mut self, pod: &PodMetadata) {
        let gone = self.gone.entry(pod.id.namespace.clone()).or_default();
        gone.drain(..gone.len().saturating_sub(MOST_GONE - 1));
        gone.push(pod.clone());
    }

    pub fn gone(&self, namespace: &str) -> &[PodMetadata] {
        self.gone.get(namespace).map_or(&[], Vec::as_slice)
    }

    pub fn creating(&mut self, workload: &OwnerRef, now: Time) {
        self.tried_until.entry(workload.uid.clone()).or_insert(now + TRIED_FOR);
    }

    pub fn give_up(&mut self, workload: &OwnerRef) {
        self.tried_until.insert(workload.uid.clone(), Time::default());
    }

    pub fn has_given_up(&self, workload: &OwnerRef, now: Time) -> bool {
        self.tried_until.get(&workload.uid).is_some_and(|until| now >= *until)
    }

    pub fn forget_old(&mut self, now: Time) {
        self.tried_until.retain(|_, until| now < *until);
    }

    /// The urgent ones, and then the others from where the last round has stopped.
    pub fn in_order(&self) -> Vec<(String, bool)> {
        let (earlier, later): (Vec<_>, Vec<_>) =
            self.due.keys().filter(|name| !self.urgent.contains(*name)).partition(|name| **name <= self.last);
        let others = later.into_iter().chain(earlier).map(|name| (name.clone(), false));
        self.urgent.iter().map(|name| (name.clone(), true)).chain(others).collect()
    }

    /// A namespace stays due until it needs no write, so a write that has failed is tried again.
    pub fn had_turn(&mut self, namespace: &str, writes: usize) {
        if !self.urgent.remove(namespace) {
            self.last = namespace.into();
        }
        self.waiting -= self.due.remove(namespace).unwrap_or_default();
        if writes == 0 {
            self.gone.remove(namespace);
        } else {
            self.due.insert(namespace.into(), writes);
            self.waiting += writes;
        }
    }
}
