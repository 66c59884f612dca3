//! The order and the pace of the controller's writes to Pods. A new Pod waits for nothing, because its boost and its
//! rescue wait for its policy. All others take turns, since each write also wakes a kubelet and an agent.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use crate::model::Time;
use crate::model::policy::PodMetadata;
use crate::node::step::backoff::doubled;

/// At most 100 Pods a second.
const GAP: Duration = Duration::from_millis(10);
/// A slow API server slows the backlog, and is left free for new Pods.
const MOST_UNDER_WAY: usize = 4;
/// A Pod's own pause doubles with each failure in a row.
const AFTER_FAILURE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(64);
/// So many failures in a row are the API server's trouble, and not that of some Pods.
const OUTAGE: u32 = 8;
/// A Pod that is older has had its start.
const NEW: Duration = Duration::from_mins(1);

/// A Pod's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodKey {
    pub namespace: String,
    pub name: String,
}

impl From<&PodMetadata> for PodKey {
    fn from(pod: &PodMetadata) -> Self {
        Self { namespace: pod.id.namespace.clone(), name: pod.id.name.clone() }
    }
}

/// Why a Pod's annotation is out of date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The Pod itself has changed, and someone may be waiting to see the effect.
    OfPod,
    /// Something has changed for many Pods at once.
    OfMany,
}

/// The Pods that need a write.
#[derive(Debug, Default)]
pub struct Backlog {
    new_pods: VecDeque<PodKey>,
    /// It may have a Pod twice, and then `waiting` says whether the second place still counts.
    order: VecDeque<PodKey>,
    waiting: HashSet<PodKey>,
    /// Each Pod here and in `under_way` has the count of its failures.
    resting: BTreeMap<(Time, PodKey), u32>,
    under_way: HashMap<PodKey, u32>,
    failures_in_a_row: u32,
    not_before: Time,
}

impl Backlog {
    pub fn add(&mut self, pod: &PodMetadata, change: Change, now: Time) {
        let has_own_policy = pod.policy.as_ref().is_some_and(|text| text.contains(&*pod.id.uid));
        let key = PodKey::from(pod);
        if now.since(pod.created) < NEW && !has_own_policy {
            self.new_pods.push_back(key);
        } else if change == Change::OfPod {
            self.waiting.insert(key.clone());
            self.order.push_front(key);
        } else if self.waiting.insert(key.clone()) {
            self.order.push_back(key);
        }
    }

    pub fn waiting(&self) -> usize {
        self.new_pods.len() + self.waiting.len() + self.resting.len()
    }

    /// When `next` will have a Pod. `None` if that takes an `add` or a `finished`.
    pub fn due(&self) -> Option<Time> {
        if !self.new_pods.is_empty() {
            return Some(Time::default());
        }
        let retry_at = self.resting.keys().next().map(|(time, _)| self.not_before.max(*time));
        let due = if self.waiting.is_empty() { retry_at } else { Some(self.not_before) };
        due.filter(|_| self.under_way.len() < MOST_UNDER_WAY)
    }

    pub fn next(&mut self, now: Time) -> Option<PodKey> {
        if let Some(key) = self.new_pods.pop_front() {
            return Some(key);
        }
        self.due().filter(|due| *due <= now)?;
        let (key, failures) = match self.resting.first_entry().filter(|first| first.key().0 <= now) {
            Some(first) => (first.key().1.clone(), first.remove()),
            None => (std::iter::from_fn(|| self.order.pop_front()).find(|key| self.waiting.remove(key))?, 0),
        };
        if self.waiting.is_empty() {
            self.order = VecDeque::new();
        }
        self.under_way.insert(key.clone(), failures);
        // A timer fires a little late, which must not add up.
        self.not_before = self.not_before.max(now - GAP) + GAP;
        Some(key)
    }

    pub fn finished(&mut self, key: &PodKey) {
        if self.under_way.remove(key).is_some() {
            self.failures_in_a_row = 0;
        }
    }

    /// The API server could not serve a write, so the Pod gets another turn, ahead of the others, after a pause.
    pub fn failed(&mut self, key: PodKey, now: Time) {
        let failures = self.under_way.remove(&key).unwrap_or_default();
        let pause = doubled(AFTER_FAILURE, failures, LONGEST_PAUSE);
        self.resting.retain(|(_, other), _| *other != key);
        self.resting.insert((now + pause, key), failures.saturating_add(1));
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        if self.failures_in_a_row >= OUTAGE {
            self.not_before = now + AFTER_FAILURE;
        }
    }
}
