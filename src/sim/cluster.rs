//! The parts of the cluster, and the watches between them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::api::{Api, NodeId, PodEvent, Template, Writes};
use super::clock::Clock;
use super::controller::Controller;
use super::node::Node;
use super::scheduler;
use super::score::ratio;
use crate::model::policy::{RightSizeBlock, ScaledResource};
use crate::model::{Amounts, Phase, Uid};

pub const BETWEEN_DRAINS: Duration = Duration::from_mins(15);

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// What each node has allocatable.
    pub node_size: Amounts,
    pub sizer: Sizer,
    /// It decides all that comes by chance, such as the rollouts, which is the same for every sizer.
    pub seed: u64,
    /// The admission policy that sizes new Pods is installed.
    pub sizes_at_creation: bool,
}

/// Who chooses the Pods' requests.
#[derive(Clone, Copy, Debug)]
pub enum Sizer {
    /// The agents and the controller, under one policy with this block in the mode `Apply`.
    Agent(RightSizeBlock),
    Vpa,
    Template,
}

pub struct Cluster {
    node_size: Amounts,
    api: Api,
    nodes: BTreeMap<NodeId, Node>,
    last_node: NodeId,
    /// The nodes have agents if there is one.
    controller: Option<Controller>,
    clock: Clock,
}

impl Cluster {
    pub fn new(Setup { node_size, sizer, sizes_at_creation, .. }: Setup, workloads: usize) -> Self {
        let controller = match sizer {
            Sizer::Agent(block) => Some(Controller::new(block, workloads)),
            Sizer::Vpa | Sizer::Template => None,
        };
        Self {
            node_size,
            api: Api::new(sizes_at_creation),
            nodes: BTreeMap::new(),
            last_node: NodeId::default(),
            controller,
            clock: Clock::default(),
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn filled_nodes(&self) -> f64 {
        let filled = |node: &Node| {
            let (requested, size) = (node.requests().sum::<Amounts>(), node.size());
            ratio(requested.cpu.0, size.cpu.0).max(ratio(requested.memory.0, size.memory.0))
        };
        let emptiest = self.nodes().map(filled).reduce(f64::min);
        emptiest.map_or(0.0, |share| ratio(self.nodes.len() as u64 - 1, 1) + share)
    }

    pub fn writes(&self) -> Writes {
        self.api.writes()
    }

    /// The workloads whose Pods the controller has evicted since the last call.
    pub fn take_moved(&mut self) -> Vec<usize> {
        self.api.take_moved()
    }

    pub fn share_of_node(&self, request: Amounts) -> u64 {
        request.part_of(self.node_size)
    }

    pub fn begin_beat(&mut self, clock: Clock) {
        self.clock = clock;
    }

    /// Runs until nobody has anything to do before the next beat.
    pub fn settle(&mut self) {
        loop {
            for event in self.api.take_pod_events() {
                self.show(&event);
            }
            let mut is_busy = false;
            for node in self.nodes.values_mut() {
                is_busy |= node.run(&mut self.api, self.clock.now());
            }
            if let Some(controller) = &mut self.controller {
                is_busy |= controller.run(&mut self.api, self.clock.now());
            } else {
                self.api.take_cluster_events();
            }
            if !(is_busy || self.api.has_events()) || !self.clock.next_round() {
                return;
            }
        }
    }

    fn show(&mut self, event: &PodEvent) {
        let (stored, is_gone) = match event {
            PodEvent::Changed(uid) => (self.api.pod(uid), false),
            PodEvent::Deleted(stored) => (Some(&**stored), true),
        };
        let Some(stored) = stored else { return };
        if let Some(node) = self.nodes.get_mut(&stored.node) {
            node.watched(&stored.pod, is_gone, self.clock.now());
        }
        if let Some(controller) = &mut self.controller {
            controller.watched(stored.metadata(), is_gone, self.clock.now());
        }
    }

    /// The Pod is admitted, bound and started at once. The node autoscaler adds a node if none has room.
    pub fn create(&mut self, template: Template) -> Uid {
        let template = Template { request: template.request.min(self.node_size), ..template };
        let mut stored = self.api.admit(template, self.clock.now());
        let request = stored.pod.room_desired();
        stored.node = scheduler::place(&self.nodes, request).unwrap_or_else(|| self.add_node());
        if let Some(node) = self.nodes.get_mut(&stored.node) {
            node.start(&mut stored.pod, template.workload, self.clock.now());
        }
        self.api.insert(stored)
    }

    /// What the Pod's spec asks for.
    pub fn request(&self, uid: &Uid) -> Amounts {
        self.api.pod(uid).map(|stored| stored.pod.room_desired()).unwrap_or_default()
    }

    pub fn is_terminating(&self, uid: &Uid) -> bool {
        self.api.pod(uid).is_some_and(|stored| stored.pod.phase == Phase::Terminating)
    }

    pub fn is_on_cordoned_node(&self, uid: &Uid) -> bool {
        self.api.pod(uid).and_then(|stored| self.nodes.get(&stored.node)).is_some_and(Node::is_cordoned)
    }

    pub fn show_hpa(&mut self, workload: usize, resources: Vec<ScaledResource>) {
        self.api.write_hpa(workload, resources);
    }

    pub fn terminate(&mut self, uid: &Uid) {
        self.api.update(uid, |pod| pod.phase = Phase::Terminating);
    }

    pub fn evict(&mut self, uid: &Uid) {
        self.api.evict(uid);
    }

    /// Returns the room that the Pod held.
    pub fn delete(&mut self, uid: &Uid) -> Option<Amounts> {
        let node = self.api.delete(uid)?;
        self.nodes.get_mut(&node)?.stop(uid)
    }

    /// A growth for which the node has no room is not sent, and the answer is then false.
    pub fn resize_if_it_fits(&mut self, uid: &Uid, request: Amounts) -> bool {
        let request = request.min(self.node_size);
        let node = self.api.pod(uid).and_then(|stored| self.nodes.get_mut(&stored.node));
        let fits = node.is_some_and(|node| node.claim(uid, request));
        if fits {
            self.api.set_request(uid, request);
        }
        fits
    }

    /// The Pod's program uses this much until the next beat. Returns its node, and the room that it holds there.
    pub fn run_program(&mut self, uid: &Uid, used: Amounts) -> Option<(NodeId, Amounts)> {
        let node = self.api.pod(uid)?.node;
        Some((node, self.nodes.get_mut(&node)?.run_program(uid, used, self.clock.beat())?))
    }

    /// Cordons the node that the autoscaler would drain now, and returns its Pods' workloads.
    pub fn begin_drain(&mut self) -> Vec<usize> {
        let node = scheduler::to_drain(&self.nodes).and_then(|id| self.nodes.get_mut(&id));
        node.map(Node::cordon).unwrap_or_default()
    }

    pub fn remove_empty_nodes(&mut self) {
        for (id, node) in self.nodes.extract_if(.., |_, node| node.pod_count() == 0) {
            self.api.remove_node(id, node.size());
        }
    }

    fn add_node(&mut self) -> NodeId {
        self.last_node = self.last_node.next();
        self.nodes.insert(self.last_node, Node::new(self.node_size, self.controller.is_some(), self.clock.now()));
        self.api.add_node(self.last_node, self.node_size);
        self.last_node
    }
}
