//! One Pod: what is known about it, and its reconcile step. `reconciler.rs` has the order of that step.

mod annotation;
mod api_slot;
mod misreports;
mod overtaken;
mod profiler;
mod reconciler;
mod recover;
mod report;
mod rescuer;
mod resizes;
mod risk_checks;
mod select;

use std::collections::BTreeMap;
use std::time::Duration;

use self::api_slot::{ApiSlot, Finished};
use self::misreports::Misreports;
use self::profiler::{Profiler, Sources};
use self::reconciler::Reconciler;
use crate::decide::capacity::ledger::Ledger;
use crate::decide::capacity::preemptor::{Commands, Need, Neighbour, Preemptor};
use crate::decide::capacity::victim::{self, VictimCommand};
use crate::decide::resize::request::Request;
use crate::decide::resize::support;
use crate::decide::status::messages;
use crate::decide::step::namespaces::Namespace;
use crate::decide::step::ownership::{Ancestors, Ownership};
use crate::decide::step::settings::Settings;
use crate::decide::step::{Caller, Input, Output, SWEEP};
use crate::decide::usage::history::Histories;
use crate::decide::usage::interval::Sample;
use crate::decide::usage::kills::Kills;
use crate::decide::usage::profile::Profile;
use crate::decide::usage::profiles::Profiles;
use crate::decide::usage::starts::Starts;
use crate::model::{
    Amounts, Awaited, Bytes, CallError, Charge, Config, Container, CpuTotals, Observation, Owner, Phase, Pod,
    PodExtras, PodId, PreemptionMode, Reading, Scope, Sight, Time, UsageReport, WriteError,
};

/// The least time from a step to the next one that an alarm brings. Once a step has seen the heap at its tripwire,
/// the alarm is no news, and on a saturated node its steps would take the CPU from the rescue.
const ALARM_GAP: Duration = Duration::from_millis(50);
const ALARM_GAP_WHEN_KNOWN: Duration = Duration::from_secs(1);
/// The time between looks at a new cgroup, until the runtime has given it its limits.
const NEW_CGROUP_SAMPLE: Duration = Duration::from_millis(50);

/// The time between looks for the cgroup of a new Pod, and for how long they are that frequent.
const NEW_POD_SAMPLE: Duration = Duration::from_millis(100);
const NEW_POD: Duration = Duration::from_mins(1);

/// What a step knows of the cluster beyond the Pod.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub config: &'a Config,
    /// The Pod's namespace, if it is watched.
    pub namespace: Option<&'a Namespace>,
    /// The Kueue Workloads that charge the Pod's growth, once they are listed.
    pub charges: Option<&'a [Charge]>,
}

/// What a Pod is to the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// The agent runs in it.
    Own,
    /// It is in the agent's namespace, and so may be the reserve's placeholder.
    Sibling,
    Other,
}

/// What right-sizing has found and done for some Pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The room that their users chose.
    pub chosen: Amounts,
    pub requested: Amounts,
    pub used: Amounts,
}

/// A Pod on this node: its latest version, its usage, and the work that is under way for it.
#[derive(Debug)]
pub struct PodState {
    /// With the kubelet's reports corrected by `misreports`.
    pod: Pod,
    extras: PodExtras,
    settings: Settings,
    misreports: Misreports,
    ancestors: Ancestors,
    relation: Relation,
    first_seen: Time,
    /// The Pod has changed since its last step.
    is_updated: bool,
    /// A tripwire's alarm brings no step before this time.
    next_alarm: Time,
    /// The generation that the reply to a patch has shown, until the watch gets that far.
    ahead_of_watch: Option<i64>,
    histories: Histories,
    kills: Kills,
    starts: Starts,
    profiler: Profiler,
    reconciler: Reconciler,
    preemptor: Preemptor,
    api: ApiSlot,
    /// A batch of cgroup writes is under way.
    is_writing: bool,
}

impl PodState {
    /// `stored` are the profiles that an earlier run has left, by container.
    pub fn new(
        mut pod: Pod,
        extras: PodExtras,
        relation: Relation,
        stored: BTreeMap<String, Profile>,
        now: Time,
    ) -> Self {
        let report = extras.usage.as_ref().and_then(|text| UsageReport::parse(text, &pod.id.uid));
        let mut misreports = Misreports::default();
        misreports.correct(&mut pod, now);
        let mut state = Self {
            reconciler: Reconciler::recover(&pod, &extras, now),
            kills: Kills::recover(&pod, now),
            settings: Settings::read(&pod, &extras),
            profiler: Profiler::new(Profiles::recover(&pod, stored, report.as_ref())),
            pod,
            extras,
            misreports,
            ancestors: Ancestors::Unknown,
            relation,
            first_seen: now,
            is_updated: true,
            next_alarm: Time::default(),
            ahead_of_watch: None,
            histories: Histories::default(),
            starts: Starts::default(),
            preemptor: Preemptor::default(),
            api: ApiSlot::new(now),
            is_writing: false,
        };
        state.note_lowered();
        state
    }

    pub fn pod(&self) -> &Pod {
        &self.pod
    }

    pub fn is_writing(&self) -> bool {
        self.is_writing
    }

    pub fn next_alarm(&self) -> Time {
        self.next_alarm
    }

    fn may_act(&self, config: &Config) -> bool {
        self.pod.phase.is_live() && self.is_served(config) && !self.is_agent()
    }

    fn is_agent(&self) -> bool {
        self.relation == Relation::Own
    }

    /// The share that it is to hold, if it is a placeholder.
    fn reserve_share(&self) -> Option<&String> {
        self.extras.reserve.as_ref().filter(|_| self.relation == Relation::Sibling)
    }

    pub fn profiles(&self) -> &Profiles {
        self.profiler.profiles()
    }

    /// Whether its next reading is to go to `measured` too.
    pub fn needs_measuring(&self, config: &Config, now: Time) -> bool {
        self.profiles().are_due(now) && self.settings.advises(&self.pod) && self.may_act(config)
    }

    /// Takes in the CPU's totals, after a step or a sample. Returns whether a whole step is to follow.
    pub fn measured(&mut self, totals: &BTreeMap<String, CpuTotals>, now: Time) -> bool {
        let Self { pod, extras, settings, histories, starts, reconciler, profiler, .. } = self;
        let sources = Sources { pod, extras, settings, histories, starts, boosts: reconciler.boosts() };
        profiler.measure(totals, sources, now);
        self.profiler.wants_step()
    }

    /// `None` unless the Pod gets advice, and has been measured.
    pub fn totals(&self, config: &Config) -> Option<Totals> {
        let mut used = self.profiles().iter().map(|(_, profile)| profile.used()).peekable();
        let baseline = self.reconciler.baseline();
        (used.peek().is_some() && self.settings.advises(&self.pod) && self.may_act(config)).then(|| Totals {
            chosen: self.pod.room_for(baseline),
            requested: self.pod.room_for(&self.reconciler.boosts().without(self.pod.spec(), baseline)),
            used: used.sum(),
        })
    }

    /// The usage annotation tells a limit that right-sizing has lowered from one that a preemption has.
    fn note_lowered(&mut self) {
        let baseline = self.reconciler.baseline();
        let is_lowered = |container: &&Container| {
            let limit = container.spec.limits.memory.min(container.applied().limits.memory);
            self.extras.usage.is_some() && limit.is_some() && limit < baseline.of(&container.name).limits.memory
        };
        self.settings
            .set_lowered(self.pod.containers.iter().filter(is_lowered).map(|each| each.name.clone()).collect());
    }

    pub fn has_ceilings(&self, config: &Config) -> bool {
        self.settings.rescues(&self.pod) && self.may_act(config)
    }

    /// For a Pod that has ceilings or a boost, whose containers are to be found before its status names them.
    pub fn awaited(&self, config: &Config) -> Option<Awaited<'_>> {
        let is_awaited = (self.settings.rescues(&self.pod) || self.settings.boosts(&self.pod)) && self.may_act(config);
        is_awaited.then(|| Awaited { finished: &self.extras.finished, boosts: self.reconciler.boosts().records() })
    }

    pub fn has_new_kill(&self) -> bool {
        self.kills.has_unreported()
    }

    /// Whether the Pod needs whole steps. If not, the sweep's sample of its usage is enough.
    pub fn is_active(&self) -> bool {
        let set = &self.pod.annotations;
        self.is_updated
            || !self.reconciler.is_idle(&self.pod)
            || self.profiler.wants_step()
            || self.reserve_share().is_some()
            || set.request.is_some()
            || self.is_delegated()
            || !set.floors.is_empty()
            || self.extras.rescue_status.is_some()
            || self.pod.kueue.is_some()
            || self.histories.iter().any(|(_, history)| history.thrashing().is_suspected())
    }

    fn is_delegated(&self) -> bool {
        self.settings.delegate(&self.pod)
    }

    /// Whether the Pod's VPAs and LimitRanges can be known only from watches of its namespace. A policy says all about
    /// them but a VPA's recommendation, which changes every minute and must be followed without a controller too.
    fn reads_namespace(&self) -> bool {
        let has_annotations = self.pod.annotations.delegates();
        has_annotations && (self.settings.policy().is_none() || self.pod.annotations.vpa.is_some())
    }

    /// Whether the Pod's namespace is to be watched for its sake.
    pub fn needs_namespace(&self, config: &Config) -> bool {
        self.reads_namespace() && self.pod.phase.is_live() && self.is_served(config)
    }

    fn is_served(&self, config: &Config) -> bool {
        config.namespaces.covers(&self.pod.id.namespace)
            && !self.pod.annotations.ignore
            && self.reserve_share().is_none()
    }

    /// The Pod's limits on huge pages by page size, if it has any and the agent may write to its cgroups.
    pub fn hugepages(&self, config: &Config) -> Option<&BTreeMap<Bytes, Bytes>> {
        let limits = Some(&self.extras.hugepages).filter(|limits| !limits.is_empty())?;
        let is_supported = !self.is_agent() && support::unsupported_with(&self.pod, &self.extras).is_none();
        (is_supported && self.is_served(config)).then_some(limits)
    }

    pub fn record_in(&self, ledger: &mut Ledger, now: Time) {
        ledger.record(&self.pod, &self.extras, now);
        let lowered = self.pod.containers.iter().filter(|container| self.settings.is_lowered(container));
        let way_back = lowered.fold(Bytes::ZERO, |sum, container| {
            let chosen = self.reconciler.baseline().of(&container.name);
            sum + (chosen.limits.amounts().memory - container.spec.limits.amounts().memory)
        });
        ledger.set_way_back(&self.pod.id.uid, if self.pod.phase.is_live() { way_back } else { Bytes::ZERO });
    }

    /// Takes in a version of the Pod from the watch, unless the reply to a patch has shown a later one.
    pub fn watched(&mut self, new: Pod, extras: PodExtras, config: &Config, now: Time) {
        self.ahead_of_watch.take_if(|generation| new.generation >= *generation);
        if self.ahead_of_watch.is_none() {
            self.update(new, extras, config, now);
        }
    }

    /// Takes in the version that the API server has answered a patch with, unless the watch has shown it already.
    pub fn patched(&mut self, new: Pod, extras: PodExtras, config: &Config, now: Time) {
        if new.generation > self.pod.generation {
            self.ahead_of_watch = Some(new.generation);
            self.update(new, extras, config, now);
        }
    }

    /// The watch lists the Pods anew, and whatever it shows then is the latest.
    pub fn trust_watch(&mut self) {
        self.ahead_of_watch = None;
    }

    fn update(&mut self, mut new: Pod, extras: PodExtras, config: &Config, now: Time) {
        self.misreports.correct(&mut new, now);
        if !Settings::are_same((&self.pod, &self.extras), (&new, &extras)) {
            self.settings = Settings::read(&new, &extras);
        }
        let old = std::mem::replace(&mut self.pod, new);
        self.extras = extras;
        self.is_updated = true;
        self.api.pod_updated(now);
        for (before, after) in old.containers.iter().zip(&self.pod.containers) {
            if let Some(killed_at) = after.last_oom_kill.filter(|_| after.last_oom_kill > before.last_oom_kill) {
                self.histories.record_oom_kill(before, killed_at.min(now));
                self.kills.shown_in_status(before, now);
            }
        }
        if old.containers.iter().map(|c| &c.running).ne(self.pod.containers.iter().map(|c| &c.running)) {
            self.reconciler.containers_changed();
        }
        // The spec comes first: a request that has reached it is not cancelled by the removal of its annotation.
        if old.containers.iter().map(|c| c.spec).ne(self.pod.containers.iter().map(|c| c.spec)) {
            self.histories.limits_changed();
            self.reconciler.spec_changed(&old, &self.pod, config, now);
        }
        self.reconciler.check_annotation(&self.pod);
        self.note_lowered();
    }

    pub fn sampled(&mut self, container: &str, sample: Sample, config: &Config, now: Time) {
        if let Some(container) = self.pod.container(container) {
            let cache = self.reconciler.effect_on_cache();
            self.histories.record_memory(container, sample, cache, config.shrink.observe, now);
            if let Some(memory) = self.histories.memory(&container.name) {
                let is_ready = !self.extras.unready.contains(&container.name);
                self.starts.record(&self.pod, container, is_ready, memory, now);
            }
        }
    }

    /// One reconcile step, on a reading of the Pod's cgroups or on the reason why there is none.
    pub fn step(
        &mut self,
        reading: Result<(Observation, Sight), String>,
        Surroundings { config, namespace, charges }: Surroundings,
        ledger: &mut Ledger,
        now: Time,
    ) -> Output {
        let mut out = Output::default();
        let obstacle = match &reading {
            _ if self.is_agent() => Some(support::left_to_kubelet("It is the agent's own Pod")),
            Err(cause) => Some(messages::cgroup_error(cause)),
            Ok(_) => None,
        };
        let (cgroups, sight) = reading.unwrap_or_default();
        let is_braked = |reading: &Reading| reading.traces.tripwire.is_some_and(|level| reading.usage.heap >= level);
        self.next_alarm = now + if cgroups.values().any(is_braked) { ALARM_GAP_WHEN_KNOWN } else { ALARM_GAP };
        if sight.has_new_cgroup {
            out.wake_by(now + NEW_CGROUP_SAMPLE);
        }
        // No watch event shows the Pod's cgroup appear, and its limits have to be ready before the first container.
        let awaits_cgroup = self.pod.phase == Phase::Pending && cgroups.is_empty() && self.awaited(config).is_some();
        if awaits_cgroup && now.since(self.first_seen) < NEW_POD {
            out.wake_by(now + NEW_POD_SAMPLE);
        }
        if cgroups.values().any(|reading| reading.management.pinned) {
            ledger.note_pinned_cpus();
        }
        self.misreports.learn(&mut self.pod, now, &mut out);
        for (scope, reading) in &cgroups {
            let Scope::Container(name) = scope else { continue };
            self.sampled(name, Sample { usage: reading.usage, record: sight.records.get(name).copied() }, config, now);
            self.histories.record_reading(name, reading, self.reconciler.effect_on_cache(), now);
        }
        for container in self.pod.containers.iter().filter(|container| self.reconciler.boosts().is_boosted(container)) {
            self.histories.skip_cpu(&container.name);
        }
        self.kills.observe(&self.pod, &cgroups, sight.ooms, now);
        self.profiler.begin_step(&self.pod, &self.settings, &self.kills, self.reconciler.last_change(), now);
        let emergency = self.reconciler.emergency_limits().clone();
        let is_served = self.is_served(config);
        let is_delegated = self.is_delegated();
        let namespace = namespace.filter(|_| self.reads_namespace());
        let input = Input {
            pod: &self.pod,
            extras: &self.extras,
            settings: &self.settings,
            cgroups: &cgroups,
            abilities: sight.abilities,
            node_memory: sight.node_memory,
            histories: &self.histories,
            kills: &self.kills,
            emergency: &emergency,
            starts: &self.starts,
            profiles: self.profiler.profiles(),
            config,
            is_delegated,
            ownership: Ownership::of(&self.pod, &self.settings, namespace, &self.ancestors),
            charges,
            preemption: self.preemptor.status(),
            now,
            is_fresh: self.api.is_pod_fresh(now),
            known_latest_at: self.api.known_latest_at(),
            is_reported: self.reconciler.is_reported(),
            can_call: self.api.can_call(now, &mut out),
            unanswered_since: self.api.unanswered_since(now),
        };
        if std::mem::take(&mut self.is_updated) {
            self.reconciler.notice_stuck_pod(&input);
        }
        if let Some(share) = self.extras.reserve.as_ref().filter(|_| self.relation == Relation::Sibling) {
            self.reconciler.hold_reserve(share, &input, ledger, &mut out);
        } else if is_served {
            self.reconciler.reconcile(&input, obstacle, ledger, &mut out);
        } else {
            self.reconciler.wind_down(&input, ledger, &mut out);
        }
        self.kills.mark_reported();
        for (name, emergency) in self.reconciler.emergency_limits() {
            self.kills.note_raise(name, emergency.limit);
        }
        self.is_writing = out.writes();
        if let Some((caller, call)) = out.call().cloned() {
            self.api.begin(caller, call, now);
        }
        // The step may have found that the kubelet holds less than it reports.
        self.record_in(ledger, now);
        out
    }

    /// Moves the Pod's preemption on after a step, and returns the commands for its victims.
    pub fn preempt<'a>(
        &mut self,
        others: impl Iterator<Item = &'a Self>,
        config: &Config,
        now: Time,
        out: &mut Output,
    ) -> Commands {
        let mode = config.preemption.mode;
        match out.shortfall().filter(|shortfall| !shortfall.lacking.is_zero()) {
            Some(shortfall) if mode != PreemptionMode::Never => {
                let others: Vec<_> = others.map(|other| other.as_neighbour(config, now)).collect();
                self.preemptor.step(Need { pod: &self.pod, shortfall, mode }, &others, now, out)
            }
            None if !self.preemptor.is_idle() && !self.is_taking_room() => self.cancel_preemption(),
            _ => Commands::new(),
        }
    }

    pub fn cancel_preemption(&mut self) -> Commands {
        self.preemptor.cancel()
    }

    /// Whether a growth has been granted, and the kubelet has yet to admit it.
    fn is_taking_room(&self) -> bool {
        let is_unadmitted = self.pod.phase.is_live() && !self.pod.room_desired().fits_in(self.pod.room_held());
        is_unadmitted || self.reconciler.request().is_some_and(Request::has_room)
    }

    fn as_neighbour(&self, config: &Config, now: Time) -> Neighbour<'_> {
        let pod = &self.pod;
        let may_be_preempted = self.is_served(config) && !self.is_agent() && !victim::is_exempt(pod);
        let is_at_rest = pod.phase.is_live() && pod.kubelet_agrees() && self.reconciler.request().is_none();
        let is_new = now.since(self.first_seen) < config.shrink.observe + SWEEP * 2;
        let is_boosted = self.reconciler.boosts().any_in(pod);
        Neighbour {
            pod,
            victim: self.reconciler.victim(),
            is_available: may_be_preempted && is_at_rest && !is_boosted,
            is_unmeasured: is_new && self.settings.yields(pod),
            borrowed: self.reconciler.borrowed_room(pod),
        }
    }

    pub fn obey(&mut self, preemptor: &PodId, command: VictimCommand, now: Time) {
        self.reconciler.obey(preemptor, command, now);
    }

    pub fn written(&mut self, result: Result<(), WriteError>, now: Time) {
        self.is_writing = false;
        self.reconciler.written(result, now);
    }

    pub fn called(&mut self, result: Result<Vec<Owner>, CallError>, now: Time) {
        match self.api.finish(result, now) {
            Some(Finished { caller: Caller::OwnerLookup, result: Ok(owners), .. }) => {
                self.ancestors = Ancestors::Known(owners);
            }
            Some(finished) => self.reconciler.called(&finished, &self.pod, now),
            None => {}
        }
    }

    pub fn published(&mut self, result: Result<(), CallError>, now: Time) {
        self.reconciler.published(result, now);
    }

    /// `--dry-run` has only logged a write or a call.
    pub fn only_logged(&mut self, now: Time) {
        self.is_writing = false;
        self.api.clear();
        self.reconciler.only_logged(now);
    }
}
