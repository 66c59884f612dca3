//! Which WorkloadSizes to create, update and delete and which of their Pods to move, a namespace at a time.

use std::collections::BTreeMap;

use super::chains::Chains;
use super::facts::Facts;
use super::merge;
use super::moves::{Move, Movers};
use super::replacements::Replacements;
use super::turns::Turns;
use super::workload::{self, Limits, Pods};
use crate::model::policy::workload::{Change, LastMove, WorkloadRef, WorkloadSize, WorkloadStatus};
use crate::model::policy::{OwnerRef, PodMetadata, PodPolicy};
use crate::model::{Amounts, Event, Owner, PodId, Time, Uid};

const LONGEST_NAME: usize = 253;

/// One call, or a few, for one WorkloadSize.
#[derive(Debug)]
pub enum WorkloadWrite {
    Create {
        namespace: String,
        workload: OwnerRef,
    },
    /// The events are recorded once the status is written, and so only once.
    Status {
        object: Box<WorkloadSize>,
        status: Box<WorkloadStatus>,
        events: Vec<Event>,
    },
    /// Gives it an owner, and sets or removes the label by which the admission policy finds it.
    Metadata {
        object: Box<WorkloadSize>,
        owner: Option<OwnerRef>,
        is_marked: bool,
    },
    Delete {
        object: Box<WorkloadSize>,
    },
    /// Removes the annotation with the hours that a user has handed it, which are in the status now.
    TakeHours {
        object: Box<WorkloadSize>,
    },
    Move(Box<Move>),
}

impl WorkloadWrite {
    /// The WorkloadSize, if it exists. The writes to one must keep their order.
    pub fn object(&self) -> Option<&Uid> {
        match self {
            Self::Create { .. } => None,
            Self::Move(planned) => Some(&planned.object.uid),
            Self::Status { object, .. }
            | Self::Metadata { object, .. }
            | Self::Delete { object }
            | Self::TakeHours { object } => Some(&object.uid),
        }
    }

    /// Whether a user waits for it, or a workload that cannot make Pods does.
    pub fn is_awaited(&self) -> bool {
        match self {
            Self::Status { object, events, .. } => !events.is_empty() || !object.spec.containers.is_empty(),
            Self::Metadata { object, .. } => !object.spec.containers.is_empty(),
            Self::Move(_) => true,
            Self::Create { .. } | Self::Delete { .. } | Self::TakeHours { .. } => false,
        }
    }
}

/// One namespace's turn.
pub struct Round<'a> {
    pub namespace: &'a str,
    pub facts: &'a Facts,
    pub chains: &'a Chains,
    pub replacements: &'a Replacements,
    pub movers: &'a Movers,
    pub turns: &'a Turns,
    pub nodes: &'a [Amounts],
    pub now: Time,
}

impl Round<'_> {
    pub fn writes(&self, present: &[&PodMetadata]) -> Vec<WorkloadWrite> {
        let gone = self.turns.gone(self.namespace);
        let mut workloads = BTreeMap::<String, Pods>::new();
        let present = present.iter().map(|pod| (*pod, pod.is_terminating));
        for (pod, is_leaving) in present.chain(gone.iter().map(|pod| (pod, true))).filter(|(pod, _)| !pod.is_exempt) {
            if let Some(workload) = self.chains.workload_of(pod) {
                let pods = workloads.entry(WorkloadRef::from(&workload.owner).object_name()).or_default();
                if is_leaving { &mut pods.leaving } else { &mut pods.live }.push(pod);
                pods.replaced = pods.replaced.into_iter().chain(self.replacements.harm(pod)).max_by_key(|harm| harm.at);
            }
        }
        let limits = Limits {
            ranges: self.facts.limit_ranges(self.namespace).collect(),
            quotas: self.facts.quotas(self.namespace).collect(),
            nodes: self.nodes,
            is_paused: self.facts.is_paused(self.namespace),
            failures: self.facts.failures(self.namespace).collect(),
        };
        let mut writes = Vec::new();
        for object in self.facts.workload_sizes(self.namespace) {
            writes.extend(self.update(object, &workloads.remove(&object.name).unwrap_or_default(), &limits));
        }
        for (_, pods) in workloads.iter().filter(|(name, _)| name.len() <= LONGEST_NAME) {
            let governed = newest(pods).filter(|pod| !self.facts.policies_of(pod).is_empty());
            let is_open = |workload: &&OwnerRef| !pods.live.is_empty() || !self.turns.has_given_up(workload, self.now);
            let workload = governed.and_then(|pod| self.chains.workload_of(pod)).filter(is_open).cloned();
            writes
                .extend(workload.map(|workload| WorkloadWrite::Create { namespace: self.namespace.into(), workload }));
        }
        writes
    }

    fn update(&self, object: &WorkloadSize, pods: &Pods, limits: &Limits) -> Vec<WorkloadWrite> {
        let newest = newest(pods);
        // What an operator's first Jobs have shown says nothing about the Pods that follow them.
        let is_outgrown =
            |status: &WorkloadStatus| status.pod_owner == "Job" && newest.is_some_and(|pod| !pod.is_owned_by("Job"));
        let afresh =
            object.status.as_ref().is_some_and(is_outgrown).then(|| WorkloadSize { status: None, ..object.clone() });
        let object = afresh.as_ref().unwrap_or(object);
        let old = object.status.clone().unwrap_or_default();
        let stored = self.stand_in(&old);
        let WorkloadRef { kind, name } = object.spec.workload.clone();
        let workload = Owner { kind, name };
        let chain = newest.and_then(|pod| self.chains.of(pod)).unwrap_or(vec![&workload]);
        let policy_of = |pod| merge::pod_policy(pod, &self.facts.policies_of(pod), &chain, self.facts, self.now);
        let policy: PodPolicy = policy_of(newest.unwrap_or(&stored));

        let has_labels = newest.is_some() || !old.pod_owner.is_empty();
        let is_governed = has_labels && !policy.policies.is_empty();
        if object.is_automatic && object.spec.containers.is_empty() && object.mistake.is_none() && !is_governed {
            return vec![WorkloadWrite::Delete { object: object.clone().into() }];
        }

        let (mut status, events) = if self.facts.serves(self.namespace) {
            workload::next_status(object, pods, &policy, limits, self.now)
        } else {
            (workload::unserved(object), Vec::new())
        };
        if let Some(pod) = newest {
            status.pod_owner = pod.owner.as_ref().map(|owner| owner.owner.kind.clone()).unwrap_or_default();
            status.pod_owner_group = pod.owner.as_ref().map(|owner| owner.kind().group);
            // Most labels differ from Pod to Pod, and are not worth a write.
            if old.pod_owner.is_empty() || policy_of(&stored).policies != policy.policies {
                status.pod_labels = pod.labels.clone();
            }
        }
        let may_adopt = !object.has_owner && !pods.live.is_empty();
        let owner = newest.and_then(|pod| self.chains.workload_of(pod)).filter(|_| may_adopt).cloned();
        let is_marked = status.has_offers();
        let mut writes = Vec::new();
        if object.status.as_ref() != Some(&status) {
            writes.push(WorkloadWrite::Status { object: object.clone().into(), status: status.into(), events });
        }
        if owner.is_some() || is_marked != object.is_marked {
            writes.push(WorkloadWrite::Metadata { object: object.clone().into(), owner, is_marked });
        }
        if writes.is_empty() && object.handed.is_some() && !old.containers.is_empty() {
            writes.push(WorkloadWrite::TakeHours { object: object.clone().into() });
        }
        // A move is planned on a status that is up to date.
        if writes.is_empty() && self.facts.serves(self.namespace) {
            writes.extend(pods.live.iter().find_map(|pod| {
                self.movers.open_request(pod, self.now)?;
                self.plan_move(pod, &policy_of(pod), object, (pods, limits))
            }));
        }
        writes
    }

    fn plan_move(
        &self,
        pod: &PodMetadata,
        policy: &PodPolicy,
        object: &WorkloadSize,
        (pods, limits): (&Pods, &Limits),
    ) -> Option<WorkloadWrite> {
        let request = pod.move_request.as_deref().filter(|_| self.movers.is_movable(pod, policy, self.facts))?.clone();
        let mut moving = object.clone();
        let status = moving.status.as_mut().filter(|status| status.suspension.is_none_or(|it| !it.active))?;
        let needs = request.needs.clone();
        status.last_move = Some(LastMove { pod: pod.id.name.clone(), node: String::new(), at: self.now, needs });
        Change::merge(&mut status.history, [Change::of_move(&pod.id.name, &request, self.now)]);
        let (status, _) = workload::next_status(&moving, pods, policy, limits, self.now);
        let (owner, is_in_rollout) = (pod.owner.clone()?, pods.live.iter().any(|other| other.owner != pod.owner));
        let planned = Move { pod: pod.id.clone(), owner, request, is_in_rollout, object: object.clone(), status };
        Some(WorkloadWrite::Move(Box::new(planned)))
    }

    /// Stands for the next Pod of a workload that has none now.
    fn stand_in(&self, status: &WorkloadStatus) -> PodMetadata {
        let id = PodId { namespace: self.namespace.into(), ..PodId::default() };
        let owner = status.pod_owner_group.as_ref().map(|group| OwnerRef {
            api_version: format!("{group}/"),
            owner: Owner { kind: status.pod_owner.clone(), name: String::new() },
            uid: Uid::default(),
        });
        PodMetadata { id, owner, labels: status.pod_labels.clone(), ..PodMetadata::default() }
    }
}

/// A Pod may come and go between two turns of its namespace, and is then all that is known of its workload.
fn newest<'a>(pods: &Pods<'a>) -> Option<&'a PodMetadata> {
    let each = if pods.live.is_empty() { &pods.leaving } else { &pods.live };
    each.iter().copied().max_by_key(|pod| (pod.created, &pod.id.name))
}
