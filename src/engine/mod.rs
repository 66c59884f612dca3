//! The whole node: watch events come in, Pods get their steps one at a time, and commands go from Pod to Pod.

mod backend;
mod glances;
pub mod pod;
mod schedule;
mod turn;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

pub use self::backend::Backend;
pub use self::pod::{Stored, Totals};

use self::pod::{PodState, Relation};
use self::schedule::{Due, Glances, Schedule};
use crate::features::forecast::Planner;
use crate::features::preemption::preemptor::Commands;
use crate::model::policy::{Pauses, WatchedPauses};
use crate::model::runtime::RuntimeNews;
use crate::model::{Amounts, CallError, Charge, Config, Node, NodeEvent, Pod, PodId, Reply, Time, Uid, WatchEvent};
use crate::node::room::ledger::Ledger;
use crate::node::step::namespaces::WatchedNamespaces;
use crate::node::step::store::{Listing, Store};
use crate::node::usage::profile::Profile;

/// The whole step after a head start waits for so long, because other Pods' growths often come with it.
const AFTER_HEAD_START: Duration = Duration::from_millis(50);

pub const DEFAULT_NAMESPACE: &str = "resize-agent";

/// Work that follows from a watch event, and is no Pod's step.
#[derive(Debug, PartialEq, Eq)]
pub enum WatchCommand {
    /// The Pod is gone; its cgroups may still need undoing.
    Forget(Uid),
    /// Start to watch the VPAs and LimitRanges of this namespace.
    Watch(String),
    Unwatch(String),
}

/// The state of every decision on one node. The agent's loop feeds it, and gives it its turns.
#[derive(Debug)]
pub struct Engine {
    config: Config,
    /// The Pod that the agent runs in.
    own_pod: Option<Uid>,
    /// Only a Pod in this namespace can be the reserve's placeholder.
    own_namespace: String,
    /// What an earlier run has left for the Pods that have yet to be listed.
    stored: HashMap<Uid, Stored>,
    /// Boxed, because up to half of the table is empty.
    pods: HashMap<Uid, Box<PodState>>,
    pod_listing: Listing<Uid>,
    ledger: Ledger,
    planner: Planner,
    namespaces: WatchedNamespaces,
    charges: Store<Charge>,
    pauses: WatchedPauses,
    schedule: Schedule,
    glances: Glances,
}

impl Engine {
    pub fn new(config: Config, own_pod: Option<Uid>) -> Self {
        Self {
            config,
            own_pod,
            own_namespace: DEFAULT_NAMESPACE.into(),
            stored: HashMap::new(),
            pods: HashMap::new(),
            pod_listing: Listing::NotBegun,
            ledger: Ledger::default(),
            planner: Planner::default(),
            namespaces: WatchedNamespaces::default(),
            charges: Store::default(),
            pauses: WatchedPauses::default(),
            schedule: Schedule::default(),
            glances: Glances::default(),
        }
    }

    /// This and `recall` come before the first Pod.
    pub fn set_own_namespace(&mut self, namespace: String) {
        self.own_namespace = namespace;
    }

    pub fn recall(&mut self, stored: HashMap<Uid, Stored>) {
        self.stored = stored;
    }

    /// Each with its Pod and its container.
    pub fn profiles(&self) -> impl Iterator<Item = (&Uid, &String, &Profile)> {
        self.pods
            .iter()
            .flat_map(|(uid, state)| state.profiles().iter().map(move |(name, profile)| (uid, name, profile)))
    }

    /// Those of the Pods that get advice, by namespace.
    pub fn totals(&self) -> BTreeMap<&str, Totals> {
        let mut sums = BTreeMap::<_, Totals>::new();
        for state in self.pods.values() {
            let Some(Totals { chosen, requested, used }) = state.totals(&self.config) else { continue };
            let sum = sums.entry(state.pod().id.namespace.as_str()).or_default();
            *sum = Totals { chosen: sum.chosen + chosen, requested: sum.requested + requested, used: sum.used + used };
        }
        sums
    }

    /// One that is starved of both resources counts twice.
    pub fn starved_containers(&self) -> usize {
        self.pods.values().map(|state| state.starved_containers()).sum()
    }

    /// `None` if the node has no reserve.
    pub fn reserved(&self) -> Option<Amounts> {
        self.ledger.reserved()
    }

    pub fn vacated(&self) -> Amounts {
        self.ledger.vacated()
    }

    /// No Pod gets a step before the Node and the first full list of Pods are known, or room could be spent twice.
    /// It waits for the pauses too, so that one holds across a restart.
    pub fn is_ready(&self) -> bool {
        self.ledger.knows_node() && self.pod_listing.is_synced() && !self.pauses.is_awaited()
    }

    pub fn pod(&self, uid: &Uid) -> Option<&Pod> {
        self.pods.get(uid).map(|state| state.pod())
    }

    pub fn pod_count(&self) -> usize {
        self.pods.len()
    }

    pub fn paused_pods(&self) -> usize {
        self.pods.values().filter(|state| state.is_paused()).count()
    }

    /// Whether a heap may not live through a restart of the agent.
    pub fn is_rescuing(&self) -> bool {
        self.pods.values().any(|state| state.is_rescuing())
    }

    pub fn queue_length(&self) -> usize {
        self.ledger.queue_length()
    }

    /// The namespace and name of each Kueue Workload whose Pod is gone.
    pub fn orphaned_charges(&self) -> Vec<(String, String)> {
        let orphans = self.charges.iter().filter(|charge| self.is_ready() && !self.pods.contains_key(&charge.pod));
        orphans.map(|charge| (charge.namespace.clone(), charge.name.clone())).collect()
    }

    /// Takes in an event of a watch.
    pub fn on_event(&mut self, news: NodeEvent, now: Time) -> Vec<WatchCommand> {
        let mut commands = Vec::new();
        match news {
            NodeEvent::Node(WatchEvent::Present(node)) => self.node_changed(node, now),
            NodeEvent::Pod(WatchEvent::Present(pod)) => commands.extend(self.pod_changed(*pod, now)),
            NodeEvent::Pod(WatchEvent::Gone(pod)) => commands = self.pod_gone(&pod.id.uid, now),
            NodeEvent::Pod(WatchEvent::ListBegan) => {
                self.pod_listing.begin(self.pods.keys().cloned());
                self.pods.values_mut().for_each(|state| state.trust_watch());
            }
            NodeEvent::Pod(WatchEvent::ListEnded) => {
                self.stored = HashMap::new();
                for uid in self.pod_listing.end() {
                    commands.extend(self.pod_gone(&uid, now));
                }
            }
            NodeEvent::Nominee(event) => self.ledger.nominated(event, now),
            NodeEvent::Vpa(namespace, event) => {
                self.namespaces.apply_vpa(&namespace, event);
                self.wake_soon(self.namespaces.pods_in(&namespace));
            }
            NodeEvent::LimitRange(namespace, event) => {
                self.namespaces.apply_limit_range(&namespace, event);
                self.wake_soon(self.namespaces.pods_in(&namespace));
            }
            NodeEvent::Charge(event) => self.charge_changed(event),
            NodeEvent::Pause(event) => self.pauses_changed(event),
            NodeEvent::Node(_) | NodeEvent::Pod(_) => {}
        }
        self.wake_queue();
        commands
    }

    fn node_changed(&mut self, node: Node, now: Time) {
        if self.ledger.set_node(node) {
            for state in self.pods.values() {
                state.record_in(&mut self.ledger, now);
            }
        }
    }

    fn pod_changed(&mut self, pod: Pod, now: Time) -> Option<WatchCommand> {
        let uid = pod.id.uid.clone();
        self.pod_listing.saw(&uid);
        let state = if let Some(state) = self.pods.get_mut(&uid) {
            state.watched(pod, &self.config, now);
            state
        } else {
            let relation = match &self.own_pod {
                Some(own) if *own == uid => Relation::Own,
                _ if pod.id.namespace == self.own_namespace => Relation::Sibling,
                _ => Relation::Other,
            };
            let stored = self.stored.remove(&uid).unwrap_or_default();
            self.pods.entry(uid.clone()).or_insert(Box::new(PodState::new(pod, relation, stored, now)))
        };
        state.set_pause(self.pauses.level(&state.pod().id.namespace));
        state.record_in(&mut self.ledger, now);
        let id = &state.pod().id;
        let command = if state.needs_namespace(&self.config) {
            self.namespaces.join(id).then(|| WatchCommand::Watch(id.namespace.clone()))
        } else {
            self.namespaces.leave(id).then(|| WatchCommand::Unwatch(id.namespace.clone()))
        };
        self.wake_for_news(&uid);
        command
    }

    fn pod_gone(&mut self, uid: &Uid, now: Time) -> Vec<WatchCommand> {
        let Some(mut state) = self.pods.remove(uid) else { return Vec::new() };
        let commands = state.cancel_preemption();
        let id = &state.pod().id;
        self.deliver(id, commands, now);
        self.schedule.set(uid, None);
        self.glances.forget(uid);
        self.ledger.forget(state.pod(), now);
        let unwatch = self.namespaces.leave(id).then(|| WatchCommand::Unwatch(id.namespace.clone()));
        unwatch.into_iter().chain([WatchCommand::Forget(uid.clone())]).collect()
    }

    fn pauses_changed(&mut self, event: WatchEvent<Pauses>) {
        if !self.pauses.apply(event) {
            return;
        }
        let mut concerned = Vec::new();
        for (uid, state) in &mut self.pods {
            if state.set_pause(self.pauses.level(&state.pod().id.namespace)) {
                concerned.push(uid.clone());
            }
        }
        self.wake_soon(concerned);
    }

    fn charge_changed(&mut self, event: WatchEvent<Charge>) {
        let concerned = if let WatchEvent::Present(charge) | WatchEvent::Gone(charge) = &event {
            vec![charge.pod.clone()]
        } else {
            let under_kueue = self.pods.iter().filter(|(_, state)| state.pod().kueue.is_some());
            under_kueue.map(|(uid, _)| uid.clone()).collect()
        };
        self.charges.apply(event, |charge| format!("{}/{}", charge.namespace, charge.name));
        self.wake_soon(concerned);
    }

    /// A container is over its tripwire. It rings for as long as it is, so such Pods take turns, behind all replies.
    pub fn alarm(&mut self, uid: &Uid) {
        if let Some(state) = self.pods.get(uid) {
            self.wake(uid, Due::At(state.next_alarm()));
        }
    }

    /// One of the Pod's cgroups has come or gone, or someone has written one of its limits.
    pub fn cgroups_changed(&mut self, uid: &Uid) {
        self.wake(uid, Due::Changed);
    }

    /// Takes in what the processes of one of the Pod's containers have shown at the time `at`.
    pub fn heard(&mut self, uid: &Uid, container: &str, news: RuntimeNews, at: Time) {
        let node = self.ledger.node();
        if self.pods.get_mut(uid).is_some_and(|state| state.heard(container, news, &self.config, node, at)) {
            self.wake(uid, Due::Soon);
        }
    }

    pub fn replied(&mut self, uid: &Uid, reply: Reply, now: Time) {
        let Some(state) = self.pods.get_mut(uid) else { return };
        let due = match reply {
            // Nothing waits for a report that has been written, so that step takes its turn.
            Reply::Published(_) => Due::At(now),
            Reply::Written(Ok(())) if state.has_had_head_start() => Due::At(now + AFTER_HEAD_START),
            _ => Due::Soon,
        };
        match reply {
            Reply::Written(result) => state.written(result, now),
            Reply::Patched { result, latest } => return self.patched(uid, result, latest, now),
            Reply::FoundOwners(result) => state.called(result, now),
            Reply::Called(result) => state.called(result.map(|()| Vec::new()), now),
            Reply::Published(result) => state.published(result, now),
            Reply::Rehearsed => state.only_logged(now),
        }
        self.wake(uid, due);
    }

    /// The resize goes on from the Pod in the reply, so that a broken watch does not hold it up.
    fn patched(&mut self, uid: &Uid, result: Result<(), CallError>, latest: Option<Box<Pod>>, now: Time) {
        let Some(state) = self.pods.get_mut(uid) else { return };
        state.called(result.map(|()| Vec::new()), now);
        if let Some(pod) = latest.filter(|pod| pod.id.uid == *uid) {
            state.patched(*pod, &self.config, now);
            state.record_in(&mut self.ledger, now);
        }
        self.wake_for_news(uid);
        self.wake_queue();
    }

    fn charges_of(&self, pod: &Pod) -> Option<Vec<Charge>> {
        if pod.kueue.is_none() || !self.charges.is_synced() {
            return None;
        }
        let own = self.charges.iter().filter(|charge| charge.pod == pod.id.uid && charge.namespace == pod.id.namespace);
        Some(own.cloned().collect())
    }

    /// The only way in which one Pod changes another.
    fn deliver(&mut self, preemptor: &PodId, commands: Commands, now: Time) {
        for (victim, command) in commands {
            if let Some(state) = self.pods.get_mut(&victim) {
                state.obey(preemptor, command, now);
            }
            self.wake(&victim, Due::Soon);
        }
    }

    /// Frees the room that no successor has come for.
    pub fn pass_time(&mut self, now: Time) {
        self.ledger.expire_vacancies(now);
        self.wake_queue();
    }

    /// Wakes the Pods that want room, if any has changed hands.
    fn wake_queue(&mut self) {
        let affected = self.ledger.take_affected();
        self.wake_soon(affected);
    }

    fn wake_for_news(&mut self, uid: &Uid) {
        let wants_head_start = self.pods.get(uid).is_some_and(|state| state.wants_head_start(&self.config));
        self.wake(uid, if wants_head_start { Due::HeadStart } else { Due::Changed });
    }

    fn wake_soon(&mut self, pods: Vec<Uid>) {
        for uid in pods {
            self.wake(&uid, Due::Soon);
        }
    }

    /// A Pod whose cgroups are being written gets its step when the reply comes.
    fn wake(&mut self, uid: &Uid, due: Due) {
        if self.pods.get(uid).is_some_and(|state| !state.is_writing()) {
            self.schedule.no_later_than(uid, due);
        }
    }
}
