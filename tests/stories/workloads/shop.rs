//! A made-up cluster with a Deployment `web`, which carries out the controller's writes.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::fleet::pod_index::PodIndex;
use crate::fleet::{Governor, Move, WorkloadWrite};
use crate::model::policy::workload::{
    FailedCreate, KeptContainer, Replica, State, WorkloadRef, WorkloadSize, WorkloadSpec, WorkloadStatus,
};
use crate::model::policy::{ClusterEvent, OwnerRef, PodMetadata};
use crate::model::{Amounts, Bytes, ContainerUsage, Event, MilliCpu, Owner, Quantities, Resources, Time, WatchEvent};
use crate::policies::controller::{NOW, apply, cluster, named, pod, policy};
use crate::world::pod::resources;

pub const TEMPLATE: &str = "cpu=1/2 memory=512Mi/768Mi";
pub const APPLY: &str = "{rightSize: {mode: Apply}}";

pub const OVER_QUOTA: &str =
    "exceeded quota: q, requested: limits.memory=2Gi, used: limits.memory=1Gi, limited: limits.memory=2Gi";

pub struct Shop {
    pub governor: Governor,
    pub pods: Vec<PodMetadata>,
    pub object: Option<WorkloadSize>,
    pub events: Vec<Event>,
    /// Those that the controller has planned, and that nobody has carried out.
    pub moves: Vec<Move>,
    pub writes: usize,
    /// What the next keep says of its template.
    pub for_template: Resources,
    pub now: Time,
    /// The Pods' controller, and their workload.
    owners: [OwnerRef; 2],
}

pub fn owner(kind: &str, name: &str) -> OwnerRef {
    let api_version = if kind.ends_with("Job") { "batch/v1" } else { "apps/v1" }.into();
    OwnerRef { api_version, owner: Owner { kind: kind.into(), name: name.into() }, uid: name.into() }
}

/// A report that advises these requests, in millicores and MiB.
pub fn learned(cpu: u64, memory: u64) -> ContainerUsage {
    let (cpu, memory) = (MilliCpu(cpu), Bytes::mib(memory));
    ContainerUsage {
        learned: true,
        peak: Amounts { cpu, memory },
        advice: Resources { requests: Quantities { cpu: Some(cpu), memory: Some(memory) }, ..Resources::default() },
        start_cpu: Some(MilliCpu(1)),
        sized: vec!["cpu".into(), "memory".into()],
        ..ContainerUsage::default()
    }
}

impl Shop {
    pub fn new(spec: Option<&str>) -> Self {
        let mut governor = cluster();
        if let Some(spec) = spec {
            apply(&mut governor, policy("shop/web", 1, spec));
        }
        let owners = [owner("ReplicaSet", "web-5d9"), owner("Deployment", "web")];
        governor.found_owners(&owners[0], owners[1..].into(), NOW);
        Self {
            owners,
            governor,
            pods: Vec::new(),
            object: None,
            events: Vec::new(),
            moves: Vec::new(),
            writes: 0,
            for_template: Resources::default(),
            now: NOW,
        }
    }

    /// For another kind of workload.
    pub fn of(mut self, controller: OwnerRef, workload: OwnerRef) -> Self {
        self.owners = [controller, workload];
        self.wait(0);
        self
    }

    /// Later Pods have this controller, which belongs to the same workload.
    pub fn next_controller(&mut self, controller: OwnerRef) -> &mut Self {
        self.owners[0] = controller;
        self.wait(0)
    }

    pub fn add(&mut self, template: &str, image: &str, usage: Option<ContainerUsage>) -> &mut Self {
        self.add_unseen(template, image, usage).settle()
    }

    /// The Pod's namespace has no turn yet.
    pub fn add_unseen(&mut self, template: &str, image: &str, usage: Option<ContainerUsage>) -> &mut Self {
        self.now = self.now + Duration::from_secs(10);
        let (image, template, usage) = (image.into(), resources(template), usage.map(Box::new));
        self.pods.push(PodMetadata {
            created: self.now,
            owner: Some(self.owners[0].clone()),
            replicas: vec![Replica { name: "app".into(), image, init: false, template, kept: None, usage }],
            ..pod("shop", &format!("web-{}", self.now.0))
        });
        self.governor.pod_changed(None, self.pods.last().unwrap(), false, self.now);
        self
    }

    pub fn remove_all(&mut self) -> &mut Self {
        self.pods.drain(..).for_each(|pod| self.governor.pod_changed(Some(&pod), &pod, true, self.now));
        self.settle()
    }

    pub fn keep(&mut self, container: &str, size: &str) -> &mut Self {
        let Resources { requests, limits } = resources(size);
        let mut object = self.object.take().unwrap_or_else(|| blank(&self.owners[1]));
        object.generation += 1;
        object.spec.containers = vec![KeptContainer {
            name: container.into(),
            requests,
            limits,
            kept_at: Some(object.generation.to_string()),
            for_template: self.for_template,
        }];
        self.store(object);
        self.settle()
    }

    pub fn on_event(&mut self, fact: ClusterEvent) -> &mut Self {
        self.governor.on_event(fact);
        self.settle()
    }

    pub fn wait(&mut self, minutes: u64) -> &mut Self {
        self.now = self.now + Duration::from_mins(minutes);
        self.governor.resync(self.now);
        self.governor.found_owners(&self.owners[0], self.owners[1..].into(), self.now);
        self.settle()
    }

    pub fn store(&mut self, object: WorkloadSize) {
        self.governor.on_event(ClusterEvent::WorkloadSize(WatchEvent::Present(named(
            "shop",
            &object.name,
            object.clone().into(),
        ))));
        self.object = Some(object);
    }

    pub fn next_writes(&mut self) -> Vec<WorkloadWrite> {
        let index: PodIndex = self.pods.iter().cloned().map(Arc::new).collect();
        self.governor.workload_writes(|namespace| index.in_namespace(namespace), self.now)
    }

    pub fn settle(&mut self) -> &mut Self {
        for _ in 0..5 {
            for write in self.next_writes() {
                self.writes += 1;
                self.carry_out(write);
            }
        }
        assert!(!self.governor.has_workloads_due(), "it keeps writing: {:#?}", self.object);
        self
    }

    pub fn carry_out(&mut self, write: WorkloadWrite) {
        let present = self.object.take().unwrap_or_default();
        match write {
            WorkloadWrite::Create { workload, .. } => {
                assert_eq!(workload, self.owners[1]);
                self.store(WorkloadSize { is_automatic: true, has_owner: true, ..blank(&workload) });
            }
            WorkloadWrite::Status { status, events, .. } => {
                self.events.extend(events);
                self.store(WorkloadSize { status: serde_json::from_value(json!(status)).unwrap(), ..present });
            }
            WorkloadWrite::Metadata { owner, is_marked, .. } => {
                self.store(WorkloadSize { has_owner: present.has_owner || owner.is_some(), is_marked, ..present });
            }
            WorkloadWrite::TakeHours { .. } => self.store(WorkloadSize { handed: None, ..present }),
            WorkloadWrite::Move(planned) => {
                self.object = Some(present);
                self.moves.push(*planned);
            }
            WorkloadWrite::Delete { object } => {
                self.governor.on_event(ClusterEvent::WorkloadSize(WatchEvent::Gone(named(
                    "shop",
                    &object.name.clone(),
                    object,
                ))));
            }
        }
    }

    pub fn status(&self) -> &WorkloadStatus {
        self.object.as_ref().unwrap().status.as_ref().unwrap()
    }

    #[track_caller]
    pub fn offers(&self, state: State, size: &str) {
        let status = self.status();
        assert_eq!((status.state, status.new_pod().of("app")), (state, resources(size)), "{status:#?}");
        assert_eq!(self.object.as_ref().unwrap().is_marked, status.has_offers());
    }

    #[track_caller]
    pub fn said_once(&mut self, reason: &str, words: &str) {
        let events = std::mem::take(&mut self.events);
        assert!(
            matches!(&events[..], [event] if event.reason == reason && event.message.contains(words)),
            "{events:?}"
        );
    }

    pub fn refuse(&mut self, controller: &str, message: &str) -> &mut Self {
        let failure = FailedCreate::new(owner("ReplicaSet", controller).owner, self.now, message.into());
        self.on_event(ClusterEvent::FailedCreate(WatchEvent::Present(named("shop", controller, failure))))
    }
}

fn blank(workload: &OwnerRef) -> WorkloadSize {
    let workload = WorkloadRef::from(&workload.owner);
    let (name, spec) = (workload.object_name(), WorkloadSpec { workload, containers: Vec::new() });
    WorkloadSize { namespace: "shop".into(), name, generation: 1, spec, ..WorkloadSize::default() }
}
