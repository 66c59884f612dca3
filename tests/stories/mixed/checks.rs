//! What must hold at each tick, and once all is at rest. It goes by the world alone, never by the agent's state.

use std::collections::{BTreeMap, VecDeque};

use super::script::{FOLLOWER, IDLE, JOB, WEB};
use crate::model::{Amounts, ChargeState, Event, Phase, Reason, Sizes, annotations};
use crate::world::TICK;
use crate::world::formulas::{desired, room};
use crate::world::pod::SimPod;
use crate::world::prelude::*;

/// Writes are counted over this many milliseconds.
const WINDOW: u64 = 10_000;
const MOST_API_WRITES: u32 = 60;
const MOST_CGROUP_WRITES: u32 = 300;
/// In milliseconds.
const CALL_TIMEOUT: u64 = 10_000;

pub struct Checks {
    preempts: bool,
    pods: BTreeMap<String, Record>,
    /// The most that Kueue has admitted for the job, whose own Workload covers its first size.
    admitted: Amounts,
    /// The room that the job held at each tick in which a call that lands now may have been sent.
    job_held: VecDeque<Amounts>,
    was_revoked: bool,
}

struct Record {
    generation: i64,
    spec: Sizes,
    /// The room that it began with or got from the agent. A patch can take room before the agent knows, so its
    /// growth does not count.
    granted: Amounts,
    /// Each spec that a user chose, the latest last.
    chosen: Vec<Sizes>,
    /// The other baselines that the latest patch may have left. A patch cannot show that it chose a value that it
    /// left unchanged, such as one that a rescue had set.
    amended: Vec<Sizes>,
    /// The writes to the API and to cgroups, when the window began.
    writes: (u32, u32),
    status: Option<String>,
    /// What the program asked for at the last tick, if that was above the limit that the kubelet had applied.
    rescued_demand: Option<Bytes>,
    kills: u32,
}

impl Checks {
    pub fn new(w: &World, preempts: bool) -> Self {
        let record = |pod: &SimPod| Record {
            generation: pod.api.generation,
            spec: pod.api.spec(),
            granted: desired(&pod.api),
            chosen: vec![pod.api.spec()],
            amended: Vec::new(),
            writes: (0, 0),
            status: None,
            rescued_demand: None,
            kills: 0,
        };
        let pods = w.pods.iter().map(|(name, pod)| (name.clone(), record(pod))).collect();
        Self { preempts, pods, admitted: desired(&w.pods[JOB].api), job_held: VecDeque::new(), was_revoked: false }
    }

    pub fn patched(&mut self, pod: &SimPod) {
        let record = self.pods.get_mut(&pod.api.id.name).unwrap();
        if record.generation != pod.api.generation {
            let changes = pod.api.spec().changes_from(&record.spec);
            let earlier = record.amended.iter().chain(record.chosen.last());
            record.amended = earlier.map(|baseline| baseline.with(&changes)).collect();
            record.generation = pod.api.generation;
            record.spec = pod.api.spec();
            record.granted = record.granted.min(desired(&pod.api));
            record.chosen.push(pod.api.spec());
        }
    }

    pub fn revoked(&mut self) {
        self.was_revoked = true;
    }

    pub fn after_tick(&mut self, w: &World) {
        self.job_held.push_front(w.pods[JOB].holds());
        self.job_held.truncate(usize::try_from(CALL_TIMEOUT / TICK).unwrap());
        for charge in &w.charges {
            if let ChargeState::Admitted { .. } = charge.state {
                self.admitted = self.admitted.max(charge.span.to);
            }
        }
        for (name, pod) in &w.pods {
            self.count_kills(w, pod);
            let is_repair = |event: &Event| event.reason == "ContainerLimitRepaired";
            assert!(!pod.events.iter().any(is_repair), "{name} was repaired, though there is no third writer");
            let may_be_evicted = self.preempts && name != WEB && name != JOB;
            assert!(pod.api.phase == Phase::Running || may_be_evicted, "{name} was evicted");
            if pod.api.generation != self.pods[name].generation {
                self.agent_resized(w, pod);
            }
            if pod.annotations.get(annotations::STATUS) != self.pods[name].status.as_ref() {
                self.status_changed(pod);
            }
            if w.now.0.is_multiple_of(WINDOW) {
                self.count_writes(pod);
            }
        }
    }

    /// While no agent runs, nothing protects a heap that lives only by a rescue which the kubelet has yet to apply. The
    /// kubelet may write a lower limit first, from an earlier spec or a user's patch. `docs/rescue.md` states this limit.
    fn count_kills(&mut self, w: &World, pod: &SimPod) {
        let name = &pod.api.id.name;
        let record = self.pods.get_mut(name).unwrap();
        let applied = pod.actuated.of("app").limits.memory;
        if !w.agent_runs() && record.rescued_demand.is_some() {
            record.kills = pod.kills;
        }
        assert_eq!(pod.kills, record.kills, "{name} was killed");
        let demand = if let Heap::Steady(level) = pod.heaps["app"] { Some(Bytes::mib(level)) } else { None };
        record.rescued_demand = demand.filter(|_| demand > applied);
    }

    /// A memory limit that only a rescue has set must never enter the baseline, not even for a moment.
    fn status_changed(&mut self, pod: &SimPod) {
        let name = &pod.api.id.name;
        let record = self.pods.get_mut(name).unwrap();
        record.status = pod.annotations.get(annotations::STATUS).cloned();
        let limit = |sizes: &Sizes| sizes.of("app").limits.memory;
        let baseline = pod.api.status().unwrap().baseline;
        let is_chosen = record.chosen.iter().any(|chosen| limit(chosen) == limit(&baseline));
        // A VPA chooses for the follower, and Kueue's word goes before the user's.
        let has_other_chooser = name == FOLLOWER || (name == JOB && self.was_revoked);
        assert!(
            is_chosen || has_other_chooser,
            "nobody chose the baseline of {name}: {baseline:?} {:#?}",
            pod.verdicts
        );
    }

    fn count_writes(&mut self, pod: &SimPod) {
        let name = &pod.api.id.name;
        let before =
            std::mem::replace(&mut self.pods.get_mut(name).unwrap().writes, (pod.api_writes, pod.cgroup_writes));
        let api = pod.api_writes - before.0;
        let cgroups = pod.cgroup_writes - before.1;
        assert!(api <= MOST_API_WRITES, "a storm of API writes on {name}: {api}");
        assert!(cgroups <= MOST_CGROUP_WRITES, "a storm of cgroup writes on {name}: {cgroups}");
    }

    /// Users act between ticks, so a spec that changes in one is the agent's doing.
    fn agent_resized(&mut self, w: &World, pod: &SimPod) {
        let name = &pod.api.id.name;
        let record = self.pods.get_mut(name).unwrap();
        let wanted = desired(&pod.api);
        let growth = wanted - room(&pod.api, &record.spec);
        record.generation = pod.api.generation;
        record.spec = pod.api.spec();
        record.granted = (record.granted + growth).min(wanted);
        let request = pod.api.annotations.request.as_ref().map(|text| serde_json::from_str::<Sizes>(text).unwrap());
        if request.as_ref() == Some(&record.spec) {
            record.amended.clear();
            record.chosen.push(pod.api.spec());
        }
        let excess = self.granted_beside(w, name) - w.node.allocatable;
        assert!(excess.min(growth).is_zero(), "room is spent twice on {name}: {excess} too much");
        // Taking a resize back to what the Pod held is no growth, even if a patch took that past Kueue.
        let covered = self.job_held.iter().copied().fold(self.admitted, Amounts::max);
        let uncharged = (wanted - covered).min(growth);
        assert!(name != JOB || uncharged.is_zero(), "Kueue was not charged: {uncharged}");
    }

    /// The room that must fit the node when this Pod grows. A preemptor's growth is submitted before there is room.
    fn granted_beside(&self, w: &World, grower: &str) -> Amounts {
        let counted = |(name, pod): (&String, &SimPod)| match &**name {
            IDLE | FOLLOWER if self.preempts && grower == WEB => Amounts::default(),
            WEB if self.preempts && grower != WEB => self.pods[name].granted.min(pod.holds()),
            // A patch took its room first, so it is back in the queue.
            _ if name != grower && pod.api.refusal().is_some() => self.pods[name].granted.min(pod.holds()),
            _ => self.pods[name].granted,
        };
        w.pods.iter().map(counted).sum()
    }

    pub fn at_rest(&self, w: &World) -> Result<(), String> {
        for (name, pod) in &w.pods {
            let fail = |what: &str| Err(format!("{what} on {name}: {:#?}", pod.verdicts));
            if !pod.reason().is_none_or(Reason::is_outcome) || pod.actuated != pod.api.spec() {
                return fail("a resize never ends");
            }
            if pod.cgroups.values().any(|cgroup| cgroup.read().overrides.temporary || cgroup.untold) {
                return fail("something temporary is left");
            }
            let has_failed = pod.api.status().and_then(|status| status.request).is_some_and(|ticket| ticket.failed);
            if pod.api.annotations.request.is_some() && !has_failed {
                return fail("a request has neither failed nor been removed");
            }
            if !self.has_baseline(w, pod) {
                return fail("the baseline is lost");
            }
            if name == IDLE && pod.api.annotations.floors.get("app").is_none_or(|floor| *floor < pod.app().heap) {
                return fail("the guard's floor is under the heap");
            }
        }
        let used = desired(&w.pods[JOB].api);
        let is_idle = |from| used.fits_in(from);
        match w.charges.iter().find(|c| c.state != ChargeState::Admitted { ready: true } || is_idle(c.span.from)) {
            Some(charge) => Err(format!("a charge is left: {charge:?}")),
            None => Ok(()),
        }
    }

    /// Whether every rescue has been given back, and every preemption restored.
    fn has_baseline(&self, w: &World, pod: &SimPod) -> bool {
        let name = &pod.api.id.name;
        let record = &self.pods[name];
        if let Some(vpa) = w.vpa.as_ref().filter(|_| name == FOLLOWER) {
            return vpa.recommendations["app"].target == record.spec.of("app").requests;
        }
        // Kueue's word goes before the user's.
        if name == JOB && self.was_revoked {
            return true;
        }
        let was_withdrawn = pod.events("ResizeFailed").iter().any(|event| event.contains("took this back"));
        record.chosen.last() == Some(&record.spec)
            || record.amended.contains(&record.spec)
            || (was_withdrawn && record.chosen.contains(&record.spec))
    }
}
