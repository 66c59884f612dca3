//! The controller's decisions: which policy each Pod has, which Pod is written next, and what each status says.

pub mod absence;
pub mod backlog;
mod census;
mod chains;
mod facts;
mod merge;
mod moves;
mod near_target;
pub mod pod_index;
mod replacements;
mod turns;
pub mod workload;
mod workloads;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

pub use self::census::Census;
use self::chains::Chains;
use self::facts::{Affected, Facts};
pub use self::moves::Move;
use self::moves::Movers;
use self::near_target::NearTarget;
use self::replacements::Replacements;
use self::turns::Turns;
use self::workload::suspension;
use self::workloads::Round;
pub use self::workloads::WorkloadWrite;
use crate::model::policy::workload::{Suspension, WorkloadRef};
use crate::model::policy::{ClusterEvent, Inspection, Named, OwnerRef, PodMetadata, PodPolicy, PolicyId, PolicyStatus};
use crate::model::{Config, Time, Uid, WatchEvent};

/// The time between two calls of [`Governor::resync`].
pub const RESYNC: Duration = Duration::from_mins(10);
/// The most writes to WorkloadSizes at a time, so that an urgent one never waits for long.
const BATCH: usize = 100;
/// Nor does a new Pod, while the namespaces are looked through: no turn follows those of so many Pods.
const PODS_AT_A_TIME: usize = 2000;
/// The watch has shown a write within this time.
const WATCH_LAG: Duration = Duration::from_secs(30);

/// What a Pod needs of the controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// The controllers above this one, because one is its workload, and an autoscaler may target any.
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
    chains: Chains,
    replacements: Replacements,
    movers: Movers,
    near_target: NearTarget,
    /// By Pod: the writes that the watch has yet to show.
    written: HashMap<Uid, (Option<String>, Time)>,
    outdated: Option<Outdated>,
    turns: Turns,
    are_all_workloads_due: bool,
}

impl Governor {
    pub fn new(config: Config) -> Self {
        Self {
            facts: Facts::new(config.namespaces),
            chains: Chains::default(),
            replacements: Replacements::default(),
            movers: Movers::new(2),
            near_target: NearTarget::default(),
            written: HashMap::new(),
            outdated: Some(Outdated::Everything),
            turns: Turns::default(),
            are_all_workloads_due: true,
        }
    }

    /// For a model in which each Pod stands for one replica of several.
    pub fn with_every_pod_replicated(self) -> Self {
        Self { movers: Movers::new(1), ..self }
    }

    /// Nothing is written before every kind has been listed, or a restart would take policies from Pods.
    pub fn is_ready(&self) -> bool {
        self.facts.is_synced()
    }

    pub fn on_event(&mut self, fact: ClusterEvent) {
        let is_about_pods = !matches!(fact, ClusterEvent::Node(_) | ClusterEvent::Pause(_));
        let is_urgent = match &fact {
            ClusterEvent::WorkloadSize(WatchEvent::Present(Named { value, .. })) => {
                value.status.iter().flat_map(|status| &status.last_move).for_each(|last| self.movers.remember(last));
                let observed = value.status.as_ref().map(|status| status.observed_generation);
                !value.spec.containers.is_empty() && observed != Some(value.generation)
            }
            ClusterEvent::Quota(_) | ClusterEvent::LimitRange(_) | ClusterEvent::FailedCreate(_) => true,
            _ => false,
        };
        let affected = self.facts.apply(fact);
        match &affected {
            Affected::Nothing => {}
            Affected::Namespace(name) if is_urgent && self.facts.can_size_workloads() => self.turns.add_urgent(name),
            Affected::Namespace(name) => self.turns.add(name),
            Affected::Everything => self.are_all_workloads_due = true,
        }
        if is_about_pods {
            self.outdate(affected);
        }
    }

    fn outdate(&mut self, affected: Affected) {
        match (affected, &mut self.outdated) {
            (Affected::Nothing, _) | (_, Some(Outdated::Everything)) => {}
            (Affected::Everything, _) => self.outdated = Some(Outdated::Everything),
            (Affected::Namespace(name), Some(Outdated::Namespaces(names))) => _ = names.insert(name),
            (Affected::Namespace(name), None) => self.outdated = Some(Outdated::Namespaces([name].into())),
        }
    }

    /// Forgets what has grown old, and has every Pod and every WorkloadSize looked at again.
    pub fn resync(&mut self, now: Time) {
        self.chains.forget_old(now);
        self.turns.forget_old(now);
        self.replacements.forget_old(now);
        self.movers.forget_old(&self.facts, now);
        self.written.retain(|_, (_, at)| now.since(*at) < WATCH_LAG);
        self.outdated = Some(Outdated::Everything);
        self.are_all_workloads_due = true;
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

    pub fn found_owners(&mut self, owner: &OwnerRef, above: Vec<OwnerRef>, now: Time) {
        self.chains.insert(owner, above, now);
    }

    /// A workload that some chains lead to is no more, so they are looked up again.
    pub fn owner_is_gone(&mut self, namespace: &str, owner: &OwnerRef) {
        self.chains.forget_through(owner);
        self.turns.give_up(owner);
        self.outdate(Affected::Namespace(namespace.into()));
    }

    /// Something that the controller reads has changed on a Pod, or the Pod has gone. `before` is `None` for a new one.
    pub fn pod_changed(&mut self, before: Option<&PodMetadata>, pod: &PodMetadata, is_gone: bool, now: Time) {
        match before.filter(|before| before.id.uid == pod.id.uid) {
            None if !is_gone => self.replacements.came(pod, now),
            Some(before) if !before.is_terminating && (is_gone || pod.is_terminating) => {
                self.replacements.left(pod, now);
            }
            _ => {}
        }
        if is_gone {
            self.replacements.gone(pod, now);
        }
        if pod.harm.as_ref().is_some_and(|report| report.disrupted) {
            self.replacements.excuse(pod);
        }
        let has_come_near_target =
            !pod.near_target.is_empty() && before.is_none_or(|it| it.near_target != pod.near_target);
        let is_urgent = has_come_near_target || self.movers.open_request(pod, now).is_some();
        if !is_gone && is_urgent && self.facts.can_size_workloads() {
            self.turns.add_urgent(&pod.id.namespace);
        } else if pod.owner.is_some() {
            self.turns.add(&pod.id.namespace);
        }
        if is_gone && !pod.replicas.is_empty() && self.facts.can_size_workloads() {
            self.turns.pod_has_gone(pod);
        }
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
        if let Some(owner) = self.unknown_owner(pod) {
            return Need::Owners(owner.clone());
        }
        let wanted = self.policy_of(pod, now).map(|policy| policy.to_text());
        let written = self.written.get(&pod.id.uid).filter(|(_, at)| now.since(*at) < WATCH_LAG);
        if *written.map_or(&pod.policy, |(text, _)| text) == wanted { Need::Nothing } else { Need::Annotation(wanted) }
    }

    /// The Pod's controller, if those above it matter and have yet to be looked up.
    fn unknown_owner<'a>(&self, pod: &'a PodMetadata) -> Option<&'a OwnerRef> {
        let namespace = &pod.id.namespace;
        let owner = pod.owner.as_ref().filter(|_| !pod.is_exempt && self.chains.of(pod).is_none())?;
        let would_matter = self.facts.has_autoscalers(namespace) || self.chains.workload_of(pod).is_none();
        let may_get_any = || {
            !self.facts.policies_of(pod).is_empty()
                || self.facts.workload_sizes(namespace).any(|object| object.spec.workload.is_behind(&owner.owner))
        };
        (would_matter && may_get_any()).then_some(owner)
    }

    /// `None` if no policy selects the Pod, and its workload has nothing to tell it.
    fn policy_of(&self, pod: &PodMetadata, now: Time) -> Option<PodPolicy> {
        let namespace = &pod.id.namespace;
        let policies = self.facts.policies_of(pod);
        let workload = self.chains.workload_of(pod).filter(|_| !pod.is_exempt && self.facts.serves(namespace));
        let object =
            workload.and_then(|it| self.facts.workload_size(namespace, &WorkloadRef::from(&it.owner).object_name()));
        if policies.is_empty() && object.is_none() {
            return None;
        }
        let mut policy = merge::pod_policy(pod, &policies, &self.chains.of(pod).unwrap_or_default(), &self.facts, now);
        self.near_target.pass_on(namespace, &mut policy.hpa);
        // A successor's boost would begin before the status is written.
        let last = object.and_then(|object| object.status.as_ref()?.suspension);
        let suspension = self.replacements.harm(pod).and_then(|harm| suspension::after(last, harm, now)).or(last);
        policy.advice_only = policy.advice_only.or(suspension.and_then(Suspension::in_force));
        policy.movable = self.movers.is_movable(pod, &policy, &self.facts);
        policy.workload = object.and_then(|object| workload::for_pod(object, &policy, pod, now));
        (!policies.is_empty() || policy.workload.is_some()).then_some(policy)
    }

    /// Whether `workload_writes` may have any.
    pub fn has_workloads_due(&self) -> bool {
        self.facts.can_size_workloads() && (self.are_all_workloads_due || !self.turns.is_empty())
    }

    /// As far as is known: a namespace that has yet to be looked through counts as one.
    pub fn waiting_workload_writes(&self) -> usize {
        if self.facts.can_size_workloads() { self.turns.waiting_writes() } else { 0 }
    }

    /// The next few writes to WorkloadSizes. `pods_in` is asked only for the namespaces that have their turn.
    pub fn workload_writes<'a, Pods: Iterator<Item = &'a PodMetadata>>(
        &mut self,
        mut pods_in: impl FnMut(&str) -> Pods,
        now: Time,
    ) -> Vec<WorkloadWrite> {
        if std::mem::take(&mut self.are_all_workloads_due) {
            self.facts.namespaces().for_each(|namespace| self.turns.add(namespace));
        }
        let nodes = self.facts.node_sizes();
        let (mut writes, mut pods_seen) = (Vec::new(), 0);
        for (namespace, is_urgent) in self.turns.in_order() {
            if writes.len() >= BATCH || pods_seen >= PODS_AT_A_TIME {
                break;
            }
            let owned: Vec<_> = pods_in(&namespace).filter(|pod| pod.owner.is_some()).collect();
            let pods = owned.as_slice();
            // One that is urgent all the time must not keep the others from their turns.
            pods_seen += if is_urgent { 0 } else { pods.len() };
            let have_jobs_changed = self.chains.find_own_pods(&namespace, pods, self.facts.workload_sizes(&namespace));
            let has_load_changed = self.near_target.find(&namespace, pods, &self.chains, &self.facts);
            if self.movers.count_replicas(&namespace, pods) || have_jobs_changed || has_load_changed {
                self.outdate(Affected::Namespace(namespace.clone()));
            }
            // A status that is made from some of the Pods would have to be written again.
            let lacks_pods = pods.iter().any(|pod| !pod.is_terminating && self.unknown_owner(pod).is_some());
            if lacks_pods && !is_urgent {
                self.turns.had_turn(&namespace, 1);
                continue;
            }
            let round = Round {
                namespace: &namespace,
                facts: &self.facts,
                chains: &self.chains,
                replacements: &self.replacements,
                movers: &self.movers,
                turns: &self.turns,
                nodes: &nodes,
                now,
            };
            let mut own = round.writes(pods);
            self.turns.had_turn(&namespace, own.len().max(lacks_pods.into()));
            own.sort_by_key(|write| !write.is_awaited());
            writes.extend(own);
        }
        writes.truncate(BATCH);
        for write in &writes {
            match write {
                WorkloadWrite::Move(planned) => self.movers.trying(planned, now),
                WorkloadWrite::Create { workload, .. } => self.turns.creating(workload, now),
                _ => {}
            }
        }
        writes
    }

    /// The error says why the Pod is not to be evicted.
    pub fn permit_move(&mut self, planned: &mut Move, found: &Inspection, now: Time) -> Result<(), String> {
        if self.facts.is_paused(&planned.pod.namespace) {
            return Err("automatic resizes are paused".into());
        }
        self.movers.permit(planned, found, now)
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
