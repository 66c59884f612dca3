//! One node: its programs, a kubelet that does at once what it has room for, and the agent's engine.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::api::{Api, CONTAINER};
use super::program::Program;
use crate::engine::{Backend, Engine};
use crate::model::{
    self, Amounts, Bytes, Config, CpuTotals, Instance, KubeletVersion, Lru, NodeEvent, Phase, Pod, ReadPlan, Reason,
    Refusal, Reply, Scope, Snapshot, Time, Uid, Usage, WatchEvent, Write, WriteError,
};
use crate::node::step::Plan;

/// The clock stands still within a round, so an engine that always has more to do must not keep it from ending.
const TURNS_PER_POD: usize = 8;

/// A Pod, as its node knows it.
struct Tenant {
    workload: usize,
    /// What the kubelet has admitted, and what the spec asks for.
    held: Amounts,
    desired: Amounts,
    program: Program,
}

pub struct Node {
    size: Amounts,
    tenants: BTreeMap<Uid, Tenant>,
    /// The Pods whose latest spec the kubelet has not applied.
    resizing: BTreeSet<Uid>,
    is_cordoned: bool,
    agent: Option<Engine>,
    /// The agent gets them in the next round.
    replies: Vec<(Uid, Reply)>,
}

impl Node {
    pub fn new(size: Amounts, has_agent: bool, now: Time) -> Self {
        let agent = has_agent.then(|| {
            let mut engine = Engine::new(Config::default(), None);
            let node = model::Node { allocatable: size, ..model::Node::default() };
            engine.on_event(NodeEvent::Node(WatchEvent::Present(node)), now);
            engine.on_event(NodeEvent::Pause(WatchEvent::ListEnded), now);
            engine.on_event(NodeEvent::Pod(WatchEvent::ListEnded), now);
            engine
        });
        Self {
            size,
            tenants: BTreeMap::new(),
            resizing: BTreeSet::new(),
            is_cordoned: false,
            agent,
            replies: Vec::new(),
        }
    }

    pub fn size(&self) -> Amounts {
        self.size
    }

    pub fn pod_count(&self) -> usize {
        self.tenants.len()
    }

    pub fn used(&self) -> Amounts {
        self.tenants.values().map(|tenant| tenant.program.used()).sum()
    }

    pub fn pods_above_memory_request(&self) -> usize {
        self.tenants.values().filter(|tenant| tenant.program.used().memory > tenant.held.memory).count()
    }

    /// Each Pod's, as the scheduler counts them.
    pub fn requests(&self) -> impl Iterator<Item = Amounts> {
        self.tenants.values().map(|tenant| tenant.held.max(tenant.desired))
    }

    pub fn is_cordoned(&self) -> bool {
        self.is_cordoned
    }

    /// Returns its Pods' workloads.
    pub fn cordon(&mut self) -> Vec<usize> {
        self.is_cordoned = true;
        self.tenants.values().map(|tenant| tenant.workload).collect()
    }

    pub fn start(&mut self, pod: &mut Pod, workload: usize, now: Time) {
        let held = pod.room_desired();
        self.tenants.insert(pod.id.uid.clone(), Tenant { workload, held, desired: held, program: Program::default() });
        pod.phase = Phase::Running;
        pod.kubelet.version = KubeletVersion::Before1_36;
        pod.kubelet.admitted_at = Some(now);
        for container in &mut pod.containers {
            container.running = Some(Instance { id: pod.id.uid.to_string(), started: now });
        }
        report_applied(pod);
    }

    /// Returns the room that the Pod held.
    pub fn stop(&mut self, uid: &Uid) -> Option<Amounts> {
        self.resizing.remove(uid);
        self.tenants.remove(uid).map(|tenant| tenant.held)
    }

    /// Returns the room that the Pod holds.
    pub fn run_program(&mut self, uid: &Uid, used: Amounts, beat: Duration) -> Option<Amounts> {
        let tenant = self.tenants.get_mut(uid)?;
        tenant.program.run(used, beat);
        Some(tenant.held)
    }

    /// Gives the Pod this much room, if the others leave it.
    pub fn claim(&mut self, uid: &Uid, request: Amounts) -> bool {
        let others = self.tenants.iter().filter(|(other, _)| *other != uid).map(|(_, tenant)| tenant.held);
        let fits = (others.sum::<Amounts>() + request).fits_in(self.size);
        if let Some(tenant) = self.tenants.get_mut(uid) {
            tenant.held = if fits { request } else { tenant.held };
        }
        fits
    }

    pub fn watched(&mut self, pod: &Pod, is_gone: bool, now: Time) {
        if let Some(tenant) = self.tenants.get_mut(&pod.id.uid) {
            tenant.desired = pod.room_desired();
            if !pod.kubelet_agrees() {
                self.resizing.insert(pod.id.uid.clone());
            }
        }
        if let Some(agent) = &mut self.agent {
            let event = if is_gone { WatchEvent::Gone } else { WatchEvent::Present };
            agent.on_event(NodeEvent::Pod(event(Box::new(pod.clone()))), now);
        }
    }

    /// One round. Returns whether the agent waits for a reply.
    pub fn run(&mut self, api: &mut Api, now: Time) -> bool {
        self.run_kubelet(api);
        let Some(agent) = &mut self.agent else { return false };
        for (uid, reply) in self.replies.drain(..) {
            agent.replied(&uid, reply, now);
        }
        let mut backend = Reach { tenants: &self.tenants, api, replies: &mut self.replies };
        for _ in 0..TURNS_PER_POD * agent.pod_count() {
            if agent.due_at().is_none_or(|due| due > now) {
                break;
            }
            agent.turn(&mut backend, now);
        }
        !self.replies.is_empty()
    }

    fn run_kubelet(&mut self, api: &mut Api) {
        for uid in std::mem::take(&mut self.resizing) {
            let Some(pod) = api.pod(&uid).map(|stored| &stored.pod) else { continue };
            if self.claim(&uid, pod.room_desired()) {
                api.update(&uid, report_applied);
                continue;
            }
            if pod.refusal().is_none() {
                api.update(&uid, report_deferred);
            }
            self.resizing.insert(uid);
        }
    }
}

fn report_applied(pod: &mut Pod) {
    for container in &mut pod.containers {
        container.reported = Some(container.spec);
        container.allocated = Some(container.spec.requests);
    }
    pod.kubelet.observed_generation = Some(pod.generation);
    pod.kubelet.refusal = None;
}

fn report_deferred(pod: &mut Pod) {
    let verdict = Reason::Deferred.because("The node has no room");
    pod.kubelet.observed_generation = Some(pod.generation);
    pod.kubelet.refusal = Some(Refusal { verdict, generation: Some(pod.generation) });
}

/// What the agent reaches of its node and of the API server. No Pod has a limit, so no write changes anything.
struct Reach<'a> {
    tenants: &'a BTreeMap<Uid, Tenant>,
    api: &'a mut Api,
    replies: &'a mut Vec<(Uid, Reply)>,
}

impl Reach<'_> {
    fn reading(&self, pod: &Pod) -> Option<model::Reading> {
        self.tenants.get(&pod.id.uid).map(|tenant| tenant.program.reading())
    }
}

impl Backend for Reach<'_> {
    fn read_limits(&mut self, _: &Pod) -> Option<Snapshot> {
        None
    }

    fn grow(&mut self, _: &Pod, _: &[(Scope, Write)]) -> Result<(), WriteError> {
        Ok(())
    }

    fn memory_totals(&mut self, pod: &Pod) -> Option<BTreeMap<String, Bytes>> {
        self.reading(pod).map(|reading| [(CONTAINER.into(), reading.usage.current)].into())
    }

    fn sample(&mut self, pod: &Pod) -> Vec<(String, Usage)> {
        self.reading(pod).map(|reading| (CONTAINER.into(), reading.usage)).into_iter().collect()
    }

    fn read(&mut self, pod: &Pod, _: ReadPlan) -> Result<Snapshot, String> {
        let both = |reading| [(Scope::Pod, reading), (Scope::Container(CONTAINER.into()), reading)].into();
        Ok(Snapshot { cgroups: self.reading(pod).map(both).unwrap_or_default(), ..Snapshot::default() })
    }

    fn carry_out(&mut self, pod: &Pod, plan: Plan) {
        let uid = &pod.id.uid;
        let written = plan.has_writes().then_some(Reply::Written(Ok(())));
        let called = plan.call.map(|(_, call)| self.api.call(pod, &call));
        let published = plan.publication.map(|publication| Reply::Published(self.api.publish(uid, publication)));
        self.replies.extend([written, called, published].into_iter().flatten().map(|reply| (uid.clone(), reply)));
    }

    fn cpu_totals(&mut self, pod: &Pod) -> BTreeMap<String, CpuTotals> {
        self.reading(pod).map(|reading| (CONTAINER.into(), reading.cpu_time)).into_iter().collect()
    }

    fn lru(&self) -> Lru {
        Lru::Classic
    }
}
