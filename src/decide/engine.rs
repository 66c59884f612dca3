//! The owner of the ledger and of every track. It says which Pod to look at next, and what to do about it.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Turn;
use super::agenda::Agenda;
use super::interval::Sample;
use super::ledger::Ledger;
use super::listed::Listed;
use super::namespaces::Namespaces;
use super::track::{SWEEP, Track};
use crate::model::{
    Action, Bytes, CallError, Charge, Config, Heard, MemoryRecord, News, Node, Observation, Owner, Pod, PodExtras,
    PreemptionMode, Seen, Sight, Time, Uid, Usage, WriteError,
};

/// How much of a Pod's cgroups to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// For [`Engine::sampled`].
    Usage,
    /// For [`Engine::step`].
    Everything,
}

/// How an action went.
#[derive(Debug)]
pub enum Reply {
    Written(Result<(), WriteError>),
    Called(Result<Option<Owner>, CallError>),
    Published(Result<(), CallError>),
    /// A write or a resize was only logged.
    Rehearsed,
}

/// Work that is not a Pod's turn.
#[derive(Debug, PartialEq, Eq)]
pub enum Chore {
    /// The Pod is gone; its cgroups may still need undoing.
    Forget(Uid),
    Watch(String),
    Unwatch(String),
}

/// Before any real time, so that news comes ahead of the sweep.
const AT_ONCE: Time = Time(0);
/// Behind news, which may be a growth that has yet to reach the kernel.
const SOON: Time = Time(1);

#[derive(Debug)]
pub struct Engine {
    config: Config,
    own_pod: Option<Uid>,
    ledger: Ledger,
    tracks: HashMap<Uid, Track>,
    namespaces: Namespaces,
    charges: Listed<Charge>,
    agenda: Agenda,
    /// For the caller to take.
    pub chores: Vec<Chore>,
    knows_node: bool,
    /// During a list: the Pods that it has not shown yet.
    unlisted: Option<HashSet<Uid>>,
    listed: bool,
}

impl Engine {
    pub fn new(config: Config, own_pod: Option<Uid>) -> Self {
        Self {
            config,
            own_pod,
            ledger: Ledger::default(),
            tracks: HashMap::new(),
            namespaces: Namespaces::default(),
            chores: Vec::new(),
            charges: Listed::default(),
            agenda: Agenda::default(),
            knows_node: false,
            unlisted: None,
            listed: false,
        }
    }

    /// Nothing is admitted before the Node and the first full list of Pods are known.
    pub fn is_ready(&self) -> bool {
        self.knows_node && self.listed
    }

    pub fn pod(&self, uid: &Uid) -> Option<&Pod> {
        self.tracks.get(uid).map(|track| &track.pod)
    }

    /// The limits on huge pages that the Pod's cgroup is to keep through a resize, by page size.
    pub(crate) fn hugepages(&self, uid: &Uid) -> Option<&BTreeMap<Bytes, Bytes>> {
        let track = self.tracks.get(uid).filter(|track| !track.extras.hugepages.is_empty())?;
        track.is_writable(&self.config).then_some(&track.extras.hugepages)
    }

    pub fn pod_count(&self) -> usize {
        self.tracks.len()
    }

    pub fn hear(&mut self, news: News, now: Time) {
        self.hear_in_full(news.into(), now);
    }

    pub(crate) fn hear_in_full(&mut self, Heard { news, extras }: Heard, now: Time) {
        match news {
            News::Node(Seen::Present(node)) => self.node_changed(node, now),
            News::Pod(Seen::Present(pod)) => self.pod_changed(*pod, extras, now),
            News::Pod(Seen::Gone(pod)) => self.pod_gone(&pod.id.uid),
            News::Pod(Seen::ListBegan) => self.unlisted = Some(self.tracks.keys().cloned().collect()),
            News::Pod(Seen::ListEnded) => {
                self.listed = true;
                self.unlisted.take().iter().flatten().for_each(|uid| self.pod_gone(uid));
            }
            News::Vpa(name, seen) => {
                let concerned = self.namespaces.change(&name, |known| known.vpas.hear(seen, |vpa| vpa.name.clone()));
                self.wake_soon(concerned);
            }
            News::LimitRange(name, seen) => {
                let concerned =
                    self.namespaces.change(&name, |known| known.limit_ranges.hear(seen, |range| range.name.clone()));
                self.wake_soon(concerned);
            }
            News::Charge(seen) => {
                let concerned = match &seen {
                    Seen::Present(charge) | Seen::Gone(charge) => vec![charge.pod.clone()],
                    _ => self
                        .tracks
                        .values()
                        .filter(|track| track.pod.kueue.is_some())
                        .map(|track| track.pod.id.uid.clone())
                        .collect(),
                };
                self.charges.hear(seen, |charge| format!("{}/{}", charge.namespace, charge.name));
                self.wake_soon(concerned);
            }
            News::Node(_) | News::Pod(_) => {}
        }
    }

    /// A container has crossed its tripwire.
    pub fn alarm(&mut self, uid: &Uid) {
        self.wake(uid, AT_ONCE);
    }

    fn node_changed(&mut self, node: Node, now: Time) {
        if !std::mem::replace(&mut self.knows_node, true) || node != self.ledger.node() {
            self.ledger.set_node(node);
            for track in self.tracks.values() {
                self.ledger.record(&track.pod, &track.extras, now);
            }
            self.stir();
        }
    }

    fn pod_changed(&mut self, pod: Pod, extras: PodExtras, now: Time) {
        let uid = pod.id.uid.clone();
        if let Some(unlisted) = &mut self.unlisted {
            unlisted.remove(&uid);
        }
        let acts =
            pod.annotations.delegates() && pod.phase.is_live() && self.config.namespaces.covers(&pod.id.namespace);
        self.chores.extend(if acts { self.namespaces.join(&pod.id) } else { self.namespaces.leave(&pod.id) });
        if let Some(track) = self.tracks.get_mut(&uid) {
            track.update(pod, extras, now);
        } else {
            self.tracks.insert(uid.clone(), Track::new(pod, extras, self.own_pod.as_ref() == Some(&uid), now));
        }
        if let Some(track) = self.tracks.get(&uid) {
            self.ledger.record(&track.pod, &track.extras, now);
        }
        self.wake(&uid, AT_ONCE);
        self.stir();
    }

    fn pod_gone(&mut self, uid: &Uid) {
        let Some(mut track) = self.tracks.remove(uid) else { return };
        let victims = track.campaign.call_off(&track.pod.id, &mut self.tracks);
        self.wake_soon(victims);
        self.chores.extend(self.namespaces.leave(&track.pod.id));
        self.chores.push(Chore::Forget(uid.clone()));
        self.agenda.set(uid, None);
        self.ledger.forget(uid);
        self.stir();
    }

    pub fn replied(&mut self, uid: &Uid, reply: Reply, now: Time) {
        let Some(track) = self.tracks.get_mut(uid) else { return };
        match reply {
            Reply::Written(result) => track.written(result, now),
            Reply::Called(result) => track.called(result.map(Vec::from_iter), now),
            Reply::Published(result) => track.published(result, now),
            Reply::Rehearsed => track.rehearsed(now),
        }
        self.wake(uid, SOON);
    }

    /// The answer to `Call::FindOwner` in full: every controller above the Pod's own, nearest first.
    pub(crate) fn found_owners(&mut self, uid: &Uid, result: Result<Vec<Owner>, CallError>, now: Time) {
        if let Some(track) = self.tracks.get_mut(uid) {
            track.called(result, now);
        }
        self.wake(uid, SOON);
    }

    /// The Pod to look at next, and when. Its look must end in `step` or `sampled`.
    pub fn next(&self) -> Option<(Time, &Pod, Depth)> {
        let (time, uid) = self.agenda.first().filter(|_| self.is_ready())?;
        let track = self.tracks.get(uid)?;
        Some((*time, &track.pod, if track.is_active() { Depth::Everything } else { Depth::Usage }))
    }

    pub fn sampled(&mut self, uid: &Uid, samples: Vec<(String, Usage)>, now: Time) {
        self.record(uid, samples.into_iter().map(|(name, usage)| (name, Sample { usage, record: None })), now);
    }

    pub(crate) fn swept(&mut self, uid: &Uid, samples: Vec<(String, Usage, MemoryRecord)>, now: Time) {
        let sample = |(name, usage, record)| (name, Sample { usage, record: Some(record) });
        self.record(uid, samples.into_iter().map(sample), now);
    }

    fn record(&mut self, uid: &Uid, samples: impl Iterator<Item = (String, Sample)>, now: Time) {
        let Some(track) = self.tracks.get_mut(uid) else { return };
        for (container, sample) in samples {
            track.sampled(&container, sample, &self.config, now);
        }
        self.agenda.set(uid, Some(now.next_tick(SWEEP)));
    }

    pub fn step(&mut self, uid: &Uid, seen: Result<Observation, String>, now: Time) -> Vec<Action> {
        self.step_in_full(uid, seen.map(|seen| (seen, Sight::default())), now)
    }

    pub(crate) fn step_in_full(
        &mut self,
        uid: &Uid,
        seen: Result<(Observation, Sight), String>,
        now: Time,
    ) -> Vec<Action> {
        let Some(mut track) = self.tracks.remove(uid) else { return Vec::new() };
        let namespace = self.namespaces.get(&track.pod.id.namespace);
        let is_its = |charge: &&Charge| charge.pod == *uid && charge.namespace == track.pod.id.namespace;
        let charges = (self.charges.known && track.pod.kueue.is_some())
            .then(|| self.charges.iter().filter(is_its).cloned().collect::<Vec<_>>());
        let mut turn = track.step(seen, &self.config, namespace, charges.as_deref(), &mut self.ledger, now);
        // The turn may have found that the kubelet holds less than it reports.
        self.ledger.record(&track.pod, &track.extras, now);
        let victims = self.preempt(&mut track, &mut turn, now);
        self.wake_soon(victims);
        self.stir();
        turn.wake_by(now.next_tick(SWEEP));
        self.agenda.set(uid, turn.wake.filter(|_| !track.writing));
        self.tracks.insert(uid.clone(), track);
        turn.actions
    }

    /// Moves the Pod's preemption on, and returns the Pods that have something new to do.
    fn preempt(&mut self, track: &mut Track, turn: &mut Turn, now: Time) -> Vec<Uid> {
        let (mut campaign, mut stirred) = (std::mem::take(&mut track.campaign), Vec::new());
        let before = campaign.relief.clone();
        match turn.shortfall.filter(|shortfall| !shortfall.lacking.is_zero()) {
            Some(shortfall) if self.config.preemption.mode != PreemptionMode::Never => {
                let moves = campaign.step(track, shortfall, &mut self.tracks, &self.config, now);
                turn.actions.extend(moves.begun.into_iter().map(Action::Preempted));
                turn.wake_by(if campaign.relief == before { moves.wake } else { now });
                stirred = moves.stirred;
            }
            None if !campaign.is_idle() && !track.state.is_taking_room(&track.pod) => {
                stirred = campaign.call_off(&track.pod.id, &mut self.tracks);
            }
            _ => {}
        }
        track.campaign = campaign;
        stirred
    }

    /// The namespace and name of each Workload whose Pod is gone.
    pub fn orphaned_charges(&self) -> Vec<(String, String)> {
        let orphans = self.charges.iter().filter(|charge| self.is_ready() && !self.tracks.contains_key(&charge.pod));
        orphans.map(|charge| (charge.namespace.clone(), charge.name.clone())).collect()
    }

    pub fn queue_length(&self) -> usize {
        self.ledger.queue_length()
    }

    fn stir(&mut self) {
        let claimants = self.ledger.take_stirred();
        self.wake_soon(claimants);
    }

    fn wake_soon(&mut self, pods: Vec<Uid>) {
        for uid in pods {
            self.wake(&uid, SOON);
        }
    }

    /// A Pod whose cgroups are being written is looked at when the reply comes.
    fn wake(&mut self, uid: &Uid, time: Time) {
        if self.tracks.get(uid).is_some_and(|track| !track.writing) {
            self.agenda.no_later_than(uid, time);
        }
    }
}
