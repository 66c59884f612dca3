//! Which Pods may be moved, and whether to evict one that its agent has asked for. An agent's word decides only which
//! of its own node's Pods goes: all that protects a workload is checked here.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::facts::Facts;
use crate::model::policy::workload::{LastMove, WorkloadSize, WorkloadStatus};
use crate::model::policy::{Inspection, Mode, Moves, OwnerRef, PodMetadata, PodPolicy};
use crate::model::{Event, MoveRequest, Phase, PodId, Time, Uid, UsageReport, text};

/// Their controllers make a replacement, and say how many replicas are ready.
const REPLACED_BY: [&str; 2] = ["ReplicaSet", "StatefulSet"];
/// A controller's count of ready replicas shows a move by then.
const BETWEEN_MOVES_OF_A_WORKLOAD: Duration = Duration::from_mins(2);
const BETWEEN_MOVES_FROM_A_NODE: Duration = Duration::from_secs(30);
const MOST_FROM_A_NODE: usize = 6;
const COUNTED_FOR: Duration = Duration::from_hours(1);
/// Each request gets one try, and a Pod no more than one in this time.
const BETWEEN_TRIES: Duration = Duration::from_secs(10);
/// An older request was left by an agent that has stopped. A node's clock may be some minutes off.
const REQUEST_LASTS: Duration = Duration::from_mins(10);

/// A move that is to be tried.
#[derive(Debug)]
pub struct Move {
    pub pod: PodId,
    pub owner: OwnerRef,
    pub request: MoveRequest,
    /// The workload has Pods of another controller too, whose readiness `owner` does not count.
    pub is_in_rollout: bool,
    pub object: WorkloadSize,
    /// It records the move, and has the offers for the replacement. It is written before the eviction.
    pub status: WorkloadStatus,
}

impl Move {
    pub fn done(&self) -> Event {
        let message = format!(
            "The Pod is evicted, because its node lacks {} for what its Pods need now or within the hour. To keep it \
             on its node, set rightSize.move to Never in its policy.",
            self.request.lacking
        );
        Event::normal("ContainerMoved", message)
    }

    pub fn refused(&self, cause: &str) -> Event {
        let message = format!("The Pod's node lacks {}, but the Pod is not moved: {cause}.", self.request.lacking);
        Event::normal("ContainerMoveSkipped", message)
    }
}

#[derive(Debug)]
pub struct Movers {
    least_replicas: usize,
    /// By namespace: the controllers that have so many Pods.
    replicated: HashMap<String, BTreeSet<Uid>>,
    /// The moves of the last hour, by node. Each workload's last one outlives a restart in its status.
    recent: BTreeSet<(String, Time)>,
    /// By Pod: the time of the request that was last tried, and of that try.
    tried: HashMap<Uid, (Time, Time)>,
}

impl Movers {
    pub fn new(least_replicas: usize) -> Self {
        Self { least_replicas, replicated: HashMap::new(), recent: BTreeSet::new(), tried: HashMap::new() }
    }

    /// Returns whether that changes which Pods may be moved.
    pub fn count_replicas(&mut self, namespace: &str, pods: &[&PodMetadata]) -> bool {
        let mut counts = HashMap::<_, usize>::new();
        for owner in pods.iter().filter_map(|pod| pod.owner.as_ref()) {
            *counts.entry(&owner.uid).or_default() += 1;
        }
        counts.retain(|_, count| *count >= self.least_replicas);
        let replicated: BTreeSet<_> = counts.into_keys().cloned().collect();
        self.replicated.insert(namespace.into(), replicated.clone()).is_none_or(|before| before != replicated)
    }

    /// Whether the Pod's policy, its workload and its `PodDisruptionBudget` allow a move.
    pub fn is_movable(&self, pod: &PodMetadata, policy: &PodPolicy, facts: &Facts) -> bool {
        let blocks = || policy.right_size.values().map(|sourced| sourced.block);
        let is_allowed = blocks().any(|block| block.mode() == Mode::Apply)
            && blocks().all(|block| block.moves != Some(Moves::Never))
            && policy.advice_only.is_none();
        let is_replaced = |owner: &&OwnerRef| owner.kind().is_built_in() && REPLACED_BY.contains(&&*owner.owner.kind);
        let Some(owner) = pod.owner.as_ref().filter(|_| is_allowed).filter(is_replaced) else { return false };
        let Some((replicated, budgets)) = self.replicated.get(&pod.id.namespace).zip(facts.budgets_of(pod)) else {
            // A controller that has just started is to change no Pod's mind.
            let told = pod.policy.as_ref().and_then(|text| PodPolicy::parse(text, &pod.id.uid)?.ok());
            return told.is_some_and(|told| told.movable);
        };
        // The API server evicts no Pod that has two budgets.
        replicated.contains(&owner.uid) && budgets.len() <= 1 && budgets.iter().all(|budget| budget.can_allow_one)
    }

    /// The Pod's request, if it has yet to be tried.
    pub fn open_request<'a>(&self, pod: &'a PodMetadata, now: Time) -> Option<&'a MoveRequest> {
        let request = pod.move_request.as_deref().filter(|request| now.since(request.at) < REQUEST_LASTS)?;
        let is_new = |(asked, tried): &(Time, Time)| *asked != request.at && now >= *tried + BETWEEN_TRIES;
        self.tried.get(&pod.id.uid).is_none_or(is_new).then_some(request)
    }

    pub fn trying(&mut self, planned: &Move, now: Time) {
        self.tried.insert(planned.pod.uid.clone(), (planned.request.at, now));
    }

    pub fn remember(&mut self, last: &LastMove) {
        self.recent.insert((last.node.clone(), last.at));
    }

    pub fn forget_old(&mut self, facts: &Facts, now: Time) {
        self.recent.retain(|(_, at)| now.since(*at) < COUNTED_FOR);
        self.tried.retain(|_, (_, at)| now.since(*at) < COUNTED_FOR);
        self.replicated.retain(|namespace, _| facts.knows_namespace(namespace));
    }

    /// The last word before an eviction. It counts the move, and puts its node into the status.
    pub fn permit(&mut self, planned: &mut Move, found: &Inspection, now: Time) -> Result<(), String> {
        check_pod(planned, found)?;
        check_workload(planned, found, now)?;
        let node = found.pod.node.clone().unwrap_or_default();
        let from_node = self.recent.range((node.clone(), now - COUNTED_FOR)..=(node.clone(), Time(u64::MAX)));
        let times: Vec<_> = from_node.map(|(_, at)| *at).collect();
        if times.len() >= MOST_FROM_A_NODE {
            return Err(format!("{MOST_FROM_A_NODE} Pods have been moved from its node in the last hour"));
        } else if times.iter().any(|at| now.since(*at) < BETWEEN_MOVES_FROM_A_NODE) {
            return Err("another Pod has just been moved from its node".into());
        }
        if let Some(last) = &mut planned.status.last_move {
            last.node = node;
            self.remember(last);
        }
        Ok(())
    }
}

fn check_pod(planned: &Move, Inspection { pod, refusal, .. }: &Inspection) -> Result<(), String> {
    let report = pod.annotations.usage.as_ref().and_then(|text| UsageReport::parse(text, &planned.pod.uid));
    if pod.phase != Phase::Running || report.is_none_or(|report| report.move_request.is_none()) {
        Err("its agent no longer asks for that".into())
    } else if !pod.can_leave_its_node() {
        Err(pod.anchor.map_or_else(|| "such a Pod is never moved".into(), |anchor| anchor.to_string()))
    } else {
        refusal.as_ref().map_or(Ok(()), |words| Err(format!("the API server says: {}", text::plain(words, 300))))
    }
}

fn check_workload(planned: &Move, found: &Inspection, now: Time) -> Result<(), String> {
    let last = planned.object.status.as_ref().and_then(|status| status.last_move.as_ref());
    let others_ready = found.ready_replicas.saturating_sub((!found.pod.awaits_readiness).into());
    let status = &planned.status;
    let replacement =
        if found.sizes_at_creation { status.new_pod_named(&planned.pod.name) } else { status.templates() };
    if others_ready < found.replicas.saturating_sub(1).max(1) {
        Err("it is its workload's only replica, or another is not ready".into())
    } else if planned.is_in_rollout {
        Err("its workload is in a rollout".into())
    } else if last.is_some_and(|last| now.since(last.at) < BETWEEN_MOVES_OF_A_WORKLOAD) {
        Err("another Pod of its workload has just been moved".into())
    } else if status.total(&replacement).requests.amounts().fits_in(planned.request.room) {
        Err("its replacement would fit the room that it leaves, and could come back".into())
    } else {
        Ok(())
    }
}
