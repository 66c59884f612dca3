//! The API server, with the admission policy that sizes new Pods. Each workload has a namespace of its own.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use super::player::Traits;
use crate::fleet::{Move, WorkloadWrite};
use crate::model::policy::workload::{Offer, WorkloadRef, WorkloadSize, WorkloadSpec};
use crate::model::policy::{ClusterEvent, Hpa, Inspection, Named, OwnerRef, PodMetadata, ScaledResource};
use crate::model::{
    Amounts, Anchor, Annotate, Annotations, Call, CallError, Container, Owner, Phase, Pod, PodId, Publication, Reply,
    Resources, Sizes, Time, Uid, WatchEvent, annotations,
};

/// The name of every Pod's one container, of its image, and of every Deployment.
pub const CONTAINER: &str = "app";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node-{}", self.0)
    }
}

/// What a Pod is created from.
#[derive(Clone, Copy, Debug)]
pub struct Template {
    pub workload: usize,
    pub revision: u32,
    pub request: Amounts,
    pub traits: Traits,
}

pub struct StoredPod {
    pub pod: Pod,
    pub node: NodeId,
    workload: usize,
    annotations: BTreeMap<String, String>,
    replica_set: OwnerRef,
    created: Time,
}

impl StoredPod {
    /// As the controller's watch shows it.
    pub fn metadata(&self) -> PodMetadata {
        let bare = PodMetadata {
            id: self.pod.id.clone(),
            created: self.created,
            owner: Some(self.replica_set.clone()),
            is_terminating: self.pod.phase == Phase::Terminating,
            ..PodMetadata::default()
        };
        bare.with_annotations(&self.annotations)
    }

    fn annotate(&mut self, key: &str, value: Option<String>) {
        match value {
            Some(value) => self.annotations.insert(key.into(), value),
            None => self.annotations.remove(key),
        };
        self.pod.annotations = Annotations::read(&self.pod.id.uid, self.annotations.clone());
    }
}

pub enum PodEvent {
    Changed(Uid),
    Deleted(Box<StoredPod>),
}

/// How often a Pod's spec has changed, and a WorkloadSize's status.
#[derive(Clone, Copy, Default)]
pub struct Writes {
    pub resizes: u64,
    pub statuses: u64,
}

impl Writes {
    pub fn since(self, earlier: Self) -> Self {
        Self { resizes: self.resizes - earlier.resizes, statuses: self.statuses - earlier.statuses }
    }
}

#[derive(Default)]
pub struct Api {
    sizes_at_creation: bool,
    pods: HashMap<Uid, StoredPod>,
    /// By namespace.
    workload_sizes: HashMap<String, WorkloadSize>,
    pod_events: Vec<PodEvent>,
    cluster_events: Vec<ClusterEvent>,
    created: u64,
    writes: Writes,
    moved: Vec<usize>,
}

pub fn namespace(workload: usize) -> String {
    format!("workload-{workload}")
}

pub fn deployment(namespace: &str) -> OwnerRef {
    owner_ref(namespace, "Deployment", CONTAINER.into())
}

fn owner_ref(namespace: &str, kind: &str, name: String) -> OwnerRef {
    let uid = format!("{namespace}/{name}").into();
    OwnerRef { api_version: "apps/v1".into(), owner: Owner { kind: kind.into(), name }, uid }
}

impl Api {
    pub fn new(sizes_at_creation: bool) -> Self {
        Self { sizes_at_creation, ..Self::default() }
    }

    pub fn pod(&self, uid: &Uid) -> Option<&StoredPod> {
        self.pods.get(uid)
    }

    pub fn writes(&self) -> Writes {
        self.writes
    }

    pub fn has_events(&self) -> bool {
        !self.pod_events.is_empty() || !self.cluster_events.is_empty()
    }

    pub fn take_pod_events(&mut self) -> Vec<PodEvent> {
        std::mem::take(&mut self.pod_events)
    }

    pub fn take_cluster_events(&mut self) -> Vec<ClusterEvent> {
        std::mem::take(&mut self.cluster_events)
    }

    /// A new Pod, which has yet to be bound and inserted.
    pub fn admit(&mut self, template: Template, now: Time) -> StoredPod {
        self.created += 1;
        let namespace = namespace(template.workload);
        let replica_set = owner_ref(&namespace, "ReplicaSet", format!("{CONTAINER}-{}", template.revision));
        let name = format!("{}-{}", replica_set.owner.name, self.created);
        let spec = Resources::only_requests(template.request);
        let is_free = |offer: &&Offer| {
            let offered = offer.size.requests.amounts();
            template.traits.fixed.hold(offered, template.request) == offered
        };
        let offer = self.offer(&namespace, spec).filter(is_free);
        let container = Container {
            name: CONTAINER.into(),
            image: CONTAINER.into(),
            spec: offer.map_or(spec, |offer| offer.size),
            sides: vec!["requests"],
            is_unprobed: true,
            downward: template.traits.fixed.as_read_fields(),
            ..Container::default()
        };
        let pod = Pod {
            id: PodId { uid: self.created.to_string().into(), namespace, name },
            generation: 1,
            owner: Some(replica_set.owner.clone()),
            containers: vec![container],
            anchor: template.traits.is_anchored.then_some(Anchor::Mark),
            ..Pod::default()
        };
        let workload = template.workload;
        let mut stored = StoredPod {
            pod,
            node: NodeId::default(),
            workload,
            annotations: BTreeMap::new(),
            replica_set,
            created: now,
        };
        stored.annotate(annotations::TEMPLATE, offer.map(|offer| offer.record.clone()));
        stored
    }

    /// The choice that `deploy/at-creation/policy.yaml` makes, for a Burstable Pod with one container and one image.
    fn offer(&self, namespace: &str, template: Resources) -> Option<&Offer> {
        let object = self.workload_sizes.get(namespace).filter(|object| object.is_marked && self.sizes_at_creation)?;
        object.status.as_ref()?.offers.iter().find(|offer| offer.template == template)
    }

    pub fn insert(&mut self, stored: StoredPod) -> Uid {
        let uid = stored.pod.id.uid.clone();
        self.pods.insert(uid.clone(), stored);
        self.pod_events.push(PodEvent::Changed(uid.clone()));
        uid
    }

    fn change(&mut self, uid: &Uid) -> Result<&mut StoredPod, CallError> {
        let stored = self.pods.get_mut(uid).ok_or(CallError::Stale)?;
        self.pod_events.push(PodEvent::Changed(uid.clone()));
        Ok(stored)
    }

    pub fn update(&mut self, uid: &Uid, change: impl FnOnce(&mut Pod)) {
        if let Ok(stored) = self.change(uid) {
            change(&mut stored.pod);
        }
    }

    pub fn evict(&mut self, uid: &Uid) {
        self.update(uid, |pod| (pod.phase, pod.is_disrupted) = (Phase::Terminating, true));
    }

    /// The Pod stands for one of two replicas, of which the other is always ready.
    pub fn inspect(&self, uid: &Uid) -> Option<Inspection> {
        let stored = self.pod(uid)?;
        let pod = Pod { node: Some(stored.node.to_string()), ..stored.pod.clone() };
        let sizes_at_creation = self.sizes_at_creation;
        Some(Inspection { pod, replicas: 2, ready_replicas: 2, refusal: None, sizes_at_creation })
    }

    pub fn take_moved(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.moved)
    }

    /// Returns the node that it was on.
    pub fn delete(&mut self, uid: &Uid) -> Option<NodeId> {
        let stored = self.pods.remove(uid)?;
        let node = stored.node;
        self.pod_events.push(PodEvent::Deleted(Box::new(stored)));
        Some(node)
    }

    pub fn set_request(&mut self, uid: &Uid, request: Amounts) {
        self.resize(uid, &Sizes::from_iter([(CONTAINER.into(), Resources::only_requests(request))]));
    }

    fn resize(&mut self, uid: &Uid, changes: &Sizes) {
        let spec = |stored: &StoredPod| Some(stored.pod.spec().with(changes)).filter(|new| *new != stored.pod.spec());
        let Some(spec) = self.pod(uid).and_then(spec) else { return };
        self.writes.resizes += 1;
        self.update(uid, |pod| {
            pod.generation += 1;
            pod.containers.iter_mut().for_each(|container| container.spec = spec.of(&container.name));
        });
    }

    /// An agent's call, which is based on the `known` version of the Pod.
    pub fn call(&mut self, known: &Pod, call: &Call) -> Reply {
        let uid = &known.id.uid;
        let latest = |api: &Self| api.pod(uid).map(|stored| Box::new(stored.pod.clone()));
        let is_stale = self.pod(uid).is_none_or(|stored| stored.pod.generation != known.generation);
        match call {
            Call::Validate(_) | Call::Resize(_) if is_stale => {
                Reply::Patched { result: Err(CallError::Stale), latest: latest(self) }
            }
            Call::Validate(_) => Reply::Patched { result: Ok(()), latest: None },
            Call::Resize(changes) => {
                self.resize(uid, changes);
                Reply::Patched { result: Ok(()), latest: latest(self) }
            }
            Call::FindOwner => Reply::FoundOwners(Ok(vec![deployment(&known.id.namespace).owner])),
            Call::RemoveRequest | Call::Evict { .. } | Call::Charge(_) => {
                Reply::Called(Err(CallError::Rejected(format!("the model serves no {call}"))))
            }
        }
    }

    pub fn publish(&mut self, uid: &Uid, publication: Publication) -> Result<(), CallError> {
        if !publication.floors.is_empty() {
            return Err(CallError::Rejected("the model has no guard".into()));
        }
        let stored = self.change(uid)?;
        if let Some(report) = publication.report {
            stored.annotate(annotations::STATUS, Some(report.status.to_text()));
            stored.pod.condition = Some(report.status.outcome.because(report.message));
        }
        for Annotate { key, value } in publication.annotations {
            stored.annotate(key, value);
        }
        Ok(())
    }

    pub fn write_pod_policy(&mut self, uid: &Uid, text: Option<String>) -> Result<(), CallError> {
        self.change(uid).map(|stored| stored.annotate(annotations::POLICY, text))
    }

    pub fn write_workload_size(&mut self, write: WorkloadWrite) {
        let object = match write {
            WorkloadWrite::Create { namespace, workload } => {
                let workload = WorkloadRef::from(&workload.owner);
                WorkloadSize {
                    namespace,
                    name: workload.object_name(),
                    generation: 1,
                    has_owner: true,
                    is_automatic: true,
                    spec: WorkloadSpec { workload, containers: Vec::new() },
                    ..WorkloadSize::default()
                }
            }
            WorkloadWrite::Status { object, status, .. } => {
                self.writes.statuses += 1;
                WorkloadSize { status: Some(*status), ..self.latest(*object) }
            }
            WorkloadWrite::Move(planned) => {
                let Move { pod, object, status, .. } = *planned;
                self.writes.statuses += 1;
                self.evict(&pod.uid);
                self.moved.extend(self.pods.get(&pod.uid).map(|stored| stored.workload));
                WorkloadSize { is_marked: status.has_offers(), status: Some(status), ..self.latest(object) }
            }
            WorkloadWrite::Metadata { object, is_marked, .. } => WorkloadSize { is_marked, ..self.latest(*object) },
            WorkloadWrite::TakeHours { object } => WorkloadSize { handed: None, ..self.latest(*object) },
            WorkloadWrite::Delete { object } => {
                self.workload_sizes.remove(&object.namespace);
                return self.cluster_events.push(ClusterEvent::WorkloadSize(WatchEvent::Gone(named(object))));
            }
        };
        self.cluster_events.push(ClusterEvent::WorkloadSize(WatchEvent::Present(named(object.clone().into()))));
        self.workload_sizes.insert(object.namespace.clone(), object);
    }

    fn latest(&mut self, known: WorkloadSize) -> WorkloadSize {
        self.workload_sizes.remove(&known.namespace).unwrap_or(known)
    }

    pub fn write_hpa(&mut self, workload: usize, resources: Vec<ScaledResource>) {
        let namespace = namespace(workload);
        let value = Hpa { target: deployment(&namespace).owner, resources };
        self.cluster_events.push(ClusterEvent::Hpa(WatchEvent::Present(Named {
            namespace,
            name: CONTAINER.into(),
            value,
        })));
    }

    pub fn add_node(&mut self, id: NodeId, size: Amounts) {
        self.cluster_events.push(ClusterEvent::Node(WatchEvent::Present(named_node(id, size))));
    }

    pub fn remove_node(&mut self, id: NodeId, size: Amounts) {
        self.cluster_events.push(ClusterEvent::Node(WatchEvent::Gone(named_node(id, size))));
    }
}

fn named(object: Box<WorkloadSize>) -> Named<Box<WorkloadSize>> {
    Named { namespace: object.namespace.clone(), name: object.name.clone(), value: object }
}

fn named_node(id: NodeId, size: Amounts) -> Named<Amounts> {
    Named { namespace: String::new(), name: id.to_string(), value: size }
}
