//! One Pod: what is known about it, and its reconcile step. `reconciler.rs` has the order of that step.

mod api_slot;
mod glance;
mod heaps;
mod preemption;
pub mod proposers;
mod reconciler;
mod select;
mod step;

use std::collections::BTreeMap;

pub use self::glance::Glance;

use self::api_slot::{ApiSlot, Finished};
use self::reconciler::Reconciler;
use super::backend::Backend;
use crate::features::forecast::Resident;
use crate::features::hpa::watch::Watch;
use crate::features::preemption::preemptor::Preemptor;
use crate::features::rescue::pressure::LONG_LEAD;
use crate::features::right_size::profiler::{Profiler, Sources};
use crate::features::right_size::reserve;
use crate::features::runtime::HeapWatch;
use crate::model::policy::PauseLevel;
use crate::model::{
    Amounts, Bytes, CallError, Charge, Config, Container, CpuTotals, Lru, Owner, Phase, Pod, ReadPlan, Source, Status,
    Time, Usage, WriteError,
};
use crate::node::room::ledger::Ledger;
use crate::node::step::namespaces::Namespace;
use crate::node::step::ownership::Ancestors;
use crate::node::step::settings::Settings;
use crate::node::step::spec_log::SpecLog;
use crate::node::step::{Caller, support};
use crate::node::usage::history::Histories;
use crate::node::usage::kills::Kills;
use crate::node::usage::margin::needs_rescue;
use crate::node::usage::profile::Profile;
use crate::node::usage::profiles::Profiles;

/// What a step knows of the cluster beyond the Pod.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub config: &'a Config,
    /// The Pod's namespace, if it is watched.
    pub namespace: Option<&'a Namespace>,
    /// The Kueue Workloads that charge the Pod's growth, once they are listed.
    pub charges: Option<&'a [Charge]>,
}

/// What an earlier run of the agent has left on the node for one Pod.
#[derive(Debug, Default, PartialEq)]
pub struct Stored {
    /// By container.
    pub profiles: BTreeMap<String, Profile>,
    /// Its patches that the Pod's status annotation may know nothing of.
    pub patches: Vec<Status>,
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

/// Where a new growth stands with its head start, which is a step that reads only the limits and only raises them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum HeadStart {
    None,
    Due,
    Taken,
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
    /// With the kubelet's reports corrected by `specs`.
    pod: Pod,
    settings: Settings,
    specs: SpecLog,
    ancestors: Ancestors,
    relation: Relation,
    first_seen: Time,
    /// The Pod has changed since its last step.
    is_updated: bool,
    head_start: HeadStart,
    /// A tripwire's alarm brings no step before this time.
    next_alarm: Time,
    /// The generation that the reply to a patch has shown, until the watch gets that far.
    ahead_of_watch: Option<i64>,
    histories: Histories,
    kills: Kills,

    profiler: Profiler,
    hpa_watch: Watch,
    heaps: HeapWatch,
    reconciler: Reconciler,
    preemptor: Preemptor,
    api: ApiSlot,
    /// A batch of cgroup writes is under way.
    is_writing: bool,
}

impl PodState {
    pub fn new(mut pod: Pod, relation: Relation, stored: Stored, now: Time) -> Self {
        let report = pod.usage_report();
        let specs = SpecLog::recover(&mut pod, now);
        let mut state = Self {
            reconciler: Reconciler::recover(&pod, stored.patches, now),
            kills: Kills::recover(&pod, now),

            settings: Settings::read(&pod),
            profiler: Profiler::new(Profiles::recover(&pod, stored.profiles, report.as_ref())),
            hpa_watch: Watch::default(),
            heaps: HeapWatch::recover(&pod),
            pod,

            specs,
            ancestors: Ancestors::Unknown,
            relation,
            first_seen: now,
            is_updated: true,
            head_start: HeadStart::None,
            next_alarm: Time::default(),
            ahead_of_watch: None,
            histories: Histories::default(),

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

    /// Whether a heap is about to need a rescue, or has a limit that the kubelet has yet to apply.
    pub fn is_rescuing(&self) -> bool {
        let is_near_limit = |container: &Container| {
            let found = self.histories.memory(&container.name).zip(container.applied().limits.memory);
            found.is_some_and(|(history, limit)| needs_rescue(history.usage().heap + history.climb(LONG_LEAD), limit))
        };
        let is_rescue_near = self.settings.rescues(&self.pod) && self.pod.containers.iter().any(is_near_limit);
        is_rescue_near || !self.reconciler.emergency_limits().is_empty()
    }

    pub fn is_paused(&self) -> bool {
        self.settings.pause().is_some()
    }

    /// Returns whether that is news.
    pub fn set_pause(&mut self, level: Option<PauseLevel>) -> bool {
        let before = self.settings.pause();
        if before != level && before == Some(PauseLevel::Uninstall) {
            self.reconciler.forget_annotations();
        }
        self.settings.set_pause(level);
        self.is_updated |= before != level;
        before != level
    }

    /// Whether its next step may be a head start.
    pub fn wants_head_start(&self, config: &Config) -> bool {
        let is_undisturbed = self.preemptor.is_idle() && self.reconciler.has_only_spec_change();
        self.head_start == HeadStart::Due && self.pod.phase == Phase::Running && self.may_act(config) && is_undisturbed
    }

    pub fn has_had_head_start(&self) -> bool {
        self.head_start == HeadStart::Taken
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
        self.pod.annotations.reserve.as_ref().filter(|_| self.relation == Relation::Sibling)
    }

    pub fn profiles(&self) -> &Profiles {
        self.profiler.profiles()
    }

    pub fn as_resident(&mut self) -> Resident<'_> {
        let Self { pod, histories, profiler, reconciler, .. } = self;
        Resident { pod, histories, profiles: profiler.profiles(), stake: reconciler.stake_mut() }
    }

    pub fn starved_containers(&self) -> usize {
        self.reconciler.stake().shortage().starved.len()
    }

    /// When it is to be measured ahead of the sweep.
    pub fn early_measurement(&self, config: &Config, now: Time) -> Option<Time> {
        self.profiles().due_early(&self.pod, now).filter(|at| *at > now && self.is_measured(config))
    }

    /// Whether its next reading is to go to `measured` too.
    pub fn needs_measuring(&self, config: &Config, now: Time) -> bool {
        (self.profiles().are_due(&self.pod, now) || self.profiles().has_start(&self.pod)) && self.is_measured(config)
    }

    fn is_measured(&self, config: &Config) -> bool {
        self.settings.advises(&self.pod) && self.may_act(config)
    }

    /// Takes in the CPU's totals, after a step or a sample. Returns whether a whole step is to follow.
    pub fn measured(&mut self, totals: &BTreeMap<String, CpuTotals>, lru: Lru, now: Time) -> bool {
        let Self { pod, settings, histories, reconciler, profiler, .. } = self;
        let sources =
            Sources { pod, settings, histories, baseline: reconciler.baseline(), boosts: reconciler.boosts(), lru };
        profiler.measure(totals, sources, now);
        self.profiler.wants_step()
    }

    /// `None` unless the Pod gets advice, and has been measured.
    pub fn totals(&self, config: &Config) -> Option<Totals> {
        let advised = self.pod.containers.iter().filter(|container| self.settings.right_size(container).is_some());
        let mut used = advised.filter_map(|container| Some(self.profiles().get(&container.name)?.used())).peekable();
        let baseline = self.reconciler.baseline();
        (used.peek().is_some() && self.is_measured(config)).then(|| Totals {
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
            self.pod.annotations.usage.is_some()
                && limit.is_some()
                && limit < baseline.of(&container.name).limits.memory
        };
        self.settings
            .set_lowered(self.pod.containers.iter().filter(is_lowered).map(|each| each.name.clone()).collect());
    }

    /// Whether the agent has to act on the Pod's containers from their first instruction.
    fn awaits_containers(&self, config: &Config) -> bool {
        (self.settings.rescues(&self.pod) || self.settings.boosts(&self.pod)) && self.may_act(config)
    }

    /// What its next whole step needs.
    pub fn read_plan(&self, config: &Config) -> ReadPlan<'_> {
        let has_ceilings = self.settings.rescues(&self.pod) && self.may_act(config);
        ReadPlan {
            hugepages: self.hugepages(config),
            new_containers: self.awaits_containers(config).then(|| self.reconciler.boosts().records()),
            ooms: has_ceilings || self.kills.needs_counts(self.may_act(config)),
            node_memory: has_ceilings,
            processes: self.may_act(config),
        }
    }

    /// Whether the Pod needs whole steps. If not, the sweep's sample of its usage is enough.
    pub fn is_active(&self) -> bool {
        let set = &self.pod.annotations;
        self.is_updated
            || !self.reconciler.is_idle(&self.pod)
            || self.profiler.wants_step()
            || self.heaps.wants_step()
            || self.reserve_share().is_some()
            || set.request.is_some()
            || self.is_delegated()
            || !set.floors.is_empty()
            || self.pod.annotations.rescue.is_some()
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
            && self.settings.pause() != Some(PauseLevel::Uninstall)
            && self.reserve_share().is_none()
    }

    /// The Pod's limits on huge pages by page size, if it has any and the agent may write to its cgroups.
    fn hugepages(&self, config: &Config) -> Option<&BTreeMap<Bytes, Bytes>> {
        let limits = Some(&self.pod.hugepages).filter(|limits| !limits.is_empty())?;
        let is_supported = !self.is_agent() && support::unsupported(&self.pod).is_none();
        (is_supported && self.is_served(config)).then_some(limits)
    }

    pub fn record_in(&self, ledger: &mut Ledger, now: Time) {
        ledger.record(&self.pod, now);
        ledger.set_reliance(&self.pod.id.uid, reserve::reliance(&self.pod, &self.settings, self.reconciler.baseline()));
    }

    /// Takes in a version of the Pod from the watch, unless the reply to a patch has shown a later one.
    pub fn watched(&mut self, new: Pod, config: &Config, now: Time) {
        self.ahead_of_watch.take_if(|generation| new.generation >= *generation);
        if self.ahead_of_watch.is_none() {
            self.update(new, config, now);
        }
    }

    /// Takes in the version that the API server has answered a patch with, unless the watch has shown it already.
    pub fn patched(&mut self, new: Pod, config: &Config, now: Time) {
        if new.generation > self.pod.generation {
            self.ahead_of_watch = Some(new.generation);
            self.update(new, config, now);
        }
    }

    /// The watch lists the Pods anew, and whatever it shows then is the latest.
    pub fn trust_watch(&mut self) {
        self.ahead_of_watch = None;
    }

    fn update(&mut self, mut new: Pod, config: &Config, now: Time) {
        self.specs.take_in(&self.pod, &mut new, now);
        new.containers.iter_mut().zip(&self.pod.containers).for_each(|(new, old)| new.recall_last_run(old));
        if !Settings::are_same(&self.pod, &new) {
            let pause = self.settings.pause();
            self.settings = Settings::read(&new);
            self.settings.set_pause(pause);
        }
        let old = std::mem::replace(&mut self.pod, new);

        self.is_updated = true;
        self.api.pod_updated(now);
        self.profiler.follow_reset(&self.pod);
        self.record_oom_kills(&old, |container| container.last_oom_kill, now);
        if old.containers.iter().map(|c| &c.running).ne(self.pod.containers.iter().map(|c| &c.running)) {
            self.reconciler.containers_changed();
        }
        // The spec comes first: a request that has reached it is not cancelled by the removal of its annotation.
        if self.pod.is_resized_from(&old) {
            self.histories.limits_changed();
            self.reconciler.spec_changed(&old, &self.pod, config, now);
            if self.reconciler.last_change() == Some(Source::Rescue) {
                self.profiler.rescued(&old, &self.pod, &self.settings, self.reconciler.baseline(), now);
            }
            if self.pod.spec().raises_a_limit_of(&old.spec()) {
                self.head_start = HeadStart::Due;
            }
        }
        self.kills.sigkills.notice(old, &self.pod);
        self.reconciler.check_annotation(&self.pod);
        self.note_lowered();
    }

    /// For each container whose `last_kill` is later than it was in the `old` Pod.
    fn record_oom_kills(&mut self, old: &Pod, last_kill: fn(&Container) -> Option<Time>, now: Time) {
        for (before, after) in old.containers.iter().zip(&self.pod.containers) {
            if let Some(killed_at) = last_kill(after).filter(|at| Some(*at) > last_kill(before)) {
                self.histories.record_oom_kill(before, killed_at.min(now));
                if !before.is_pod_level() {
                    self.kills.shown_in_status(old, before, now);
                }
            }
        }
    }

    pub fn sample(&mut self, backend: &mut impl Backend, config: &Config, now: Time) {
        for (container, usage) in backend.sample(&self.pod) {
            self.sampled(&container, usage, config, now);
        }
    }

    fn sampled(&mut self, container: &str, usage: Usage, config: &Config, now: Time) {
        if let Some(container) = self.pod.container(container) {
            let cache = self.reconciler.effect_on_cache();
            self.histories.record_memory(container, usage, cache, config.shrink.observe, now);
            let chosen_limit = self.reconciler.baseline().in_effect(&container.name).limits.memory;
            self.histories.record_start(&self.pod, container, chosen_limit, now);
            self.profiler.sampled(container, usage.heap, chosen_limit, now);
            if !container.is_pod_level() {
                self.heaps.sampled(container, usage.heap, now);
            }
        }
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
