//! The memory limits that a Pod's containers need, within their ceilings and the node's free memory.

use std::collections::BTreeMap;

use super::pressure::{LEAD, MemoryPressure, STEP_SPAN};
use super::raisable::Raisable;
use super::reach_probe::ReachProbe;
use super::tripwires::{Help, TripwirePlanner, Watch};
use crate::model::runtime::CapBasis;
use crate::model::{Bytes, Container, ExhaustionState, Role, Scope, Sizes, Time, Unit};
use crate::node::room::free_memory::{MemoryClaim, Share};
use crate::node::room::ledger::Ledger;
use crate::node::step::Input;
use crate::node::usage::kills::AFTER_KILL;
use crate::node::usage::margin::needs_rescue;

/// What becomes of one container's need for memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Raise(Bytes),
    /// Its limit cannot go higher, and a kill is near or has happened.
    AtTop,
    NodeIsFull,
}

/// What an assessment knows beyond the step's `Input`.
pub struct Situation<'a> {
    pub baseline: &'a Sizes,
    pub ledger: &'a Ledger,
    pub probe: &'a ReachProbe,
    /// The target of a rescue that is under way.
    pub requested: Option<&'a Sizes>,
    pub is_kubelet_late: bool,
    pub is_shrinking: bool,
    /// No rescue may begin now, because the last one has failed.
    pub is_paused: bool,
}

/// What a Pod's memory calls for in one step.
#[derive(Debug, Default)]
pub struct Assessment {
    /// For each container that needs more.
    pub answers: BTreeMap<String, Answer>,
    /// The containers that get no step, or a smaller one than they need, because the node is short of memory.
    pub rationed: Vec<String>,
    pub under_pressure: bool,
    pub claim: MemoryClaim,
    pub watch: Watch,
}

/// One container that has a memory limit and a ceiling, as it stands in this step.
struct Candidate<'a> {
    raisable: &'a Raisable<'a, Bytes>,
    /// The limit in force.
    limit: Bytes,
    /// `None` while it does not run.
    pressure: Option<MemoryPressure>,
    /// The highest limit that a rescue has given it or has asked for, if that is above the baseline.
    granted: Option<Bytes>,
    is_rationed: bool,
}

impl<'a> Candidate<'a> {
    fn of(raisable: &'a Raisable<Bytes>, input: &Input, situation: &Situation) -> Option<Self> {
        let limit = input.memory_limit(raisable.container).filter(|_| raisable.is_limit())?;
        // The actuator watches this heap, and lifts the fence if it rises.
        let is_fenced = input.reading(raisable.container).is_some_and(|reading| reading.overrides.temporary);
        if situation.is_shrinking && (is_fenced || raisable.present < limit) {
            return None;
        }
        let requested = situation.requested.and_then(|target| raisable.value_in(target)).unwrap_or_default();
        let chosen = raisable.value_in(situation.baseline).unwrap_or(raisable.present);
        Some(Self {
            raisable,
            limit,
            pressure: MemoryPressure::of_container(input, raisable.container),
            granted: Some(limit.max(raisable.present).max(requested)).filter(|granted| *granted > chosen),
            is_rationed: false,
        })
    }

    /// The memory that it may take without asking again. One that is down may take all of its limit.
    fn promised(&self) -> Bytes {
        self.granted.unwrap_or_default() - self.pressure.map_or(Bytes::ZERO, |pressure| pressure.heap)
    }

    /// What its climb is likely to need beyond that.
    fn expected(&self) -> Bytes {
        let Some(pressure) = self.pressure else { return Bytes::ZERO };
        (pressure.heap + pressure.climb(STEP_SPAN)).min(self.raisable.top) - self.granted.unwrap_or(self.limit)
    }
}

/// The watch over one Pod's memory.
#[derive(Debug, Default)]
pub struct MemoryRescue {
    planners: BTreeMap<Scope, TripwirePlanner>,
    /// The time of each container's last kill that has had its higher limit.
    answered_kills: BTreeMap<String, Time>,
    /// The same for its last exhausted heap.
    answered_exhaustions: BTreeMap<String, Time>,
}

impl MemoryRescue {
    pub fn assess(&mut self, raisables: &[Raisable<Bytes>], input: &Input, situation: &Situation) -> Assessment {
        let mut candidates: Vec<_> =
            raisables.iter().filter_map(|raisable| Candidate::of(raisable, input, situation)).collect();
        let has_leftover = !situation.is_shrinking && input.leftover() > Bytes::ZERO;
        let for_pod = if has_leftover { need_of_pod(&candidates, input) } else { None };
        let mut free = free_memory(&candidates, input, situation);
        let mut answers = BTreeMap::new();
        let mut under_pressure = false;
        for (index, candidate) in candidates.iter_mut().enumerate() {
            let for_pod = for_pod.filter(|(chosen, _)| *chosen == index).map(|(_, needed)| needed);
            let for_kill = self.need_after_kill(candidate, input).max(self.need_after_exhaustion(candidate, input));
            let lead = self.planners.get(&candidate.raisable.container.scope()).map_or(LEAD, TripwirePlanner::lead);
            let for_heap = candidate.pressure.and_then(|pressure| pressure.needed_limit(lead));
            let ahead = candidate
                .pressure
                .filter(|_| situation.is_kubelet_late)
                .and_then(|pressure| pressure.limit_far_ahead());
            let Some(needed) = for_heap.max(ahead).max(for_pod).max(for_kill) else { continue };
            under_pressure = true;
            let needed = needed.max(way_back(candidate, needed, input, situation));
            let answer = answer(candidate, needed, situation, &mut free);
            let is_dire =
                candidate.pressure.is_some_and(|pressure| pressure.is_at_level()) || for_pod.or(for_kill).is_some();
            if answer != Answer::AtTop || is_dire {
                answers.insert(candidate.raisable.name().clone(), answer);
            }
        }
        enclose(&mut candidates, &mut answers);
        let rationed = candidates.iter().filter(|candidate| candidate.is_rationed);
        let rationed = rationed.map(|candidate| candidate.raisable.name().clone()).collect();
        let claim = MemoryClaim {
            priority: input.pod.priority,
            promised: promised(&candidates, input),
            expected: candidates.iter().fold(Bytes::ZERO, |sum, candidate| sum + candidate.expected()),
        };
        candidates.retain(|candidate| candidate.limit < candidate.raisable.top);
        let watch = self.watch(&candidates, &answers, has_leftover, input, situation);
        Assessment { answers, rationed, under_pressure, claim, watch }
    }

    /// Twice the limit that the container was killed at.
    fn need_after_kill(&mut self, candidate: &Candidate, input: &Input) -> Option<Bytes> {
        let name = candidate.raisable.name();
        let kill = input
            .kills
            .latest_under(input.pod, candidate.raisable.container)
            .filter(|kill| self.answered_kills.get(name) != Some(&kill.at))?;
        let limit = kill.reached()?;
        if candidate.limit > limit || input.now.since(kill.at) >= AFTER_KILL {
            self.answered_kills.insert(name.clone(), kill.at);
            return None;
        }
        Some(limit.share(2, 1))
    }

    /// Twice the limit that a runtime has taken its cap from, once that cap is exhausted. It serves the next start.
    fn need_after_exhaustion(&mut self, candidate: &Candidate, input: &Input) -> Option<Bytes> {
        let name = candidate.raisable.name();
        let under = input.pod.real_containers().filter(|each| input.pod.limiter::<Bytes>(each).name == *name);
        let exhaustions = under.filter_map(|each| input.runtimes.get(&each.name)?.exhaustion.as_ref());
        let latest =
            exhaustions.max_by_key(|it| it.at).filter(|it| self.answered_exhaustions.get(name) != Some(&it.at))?;
        let CapBasis::Limit(first) = latest.cap.basis else { return None };
        let needed = first.share(2, 1);
        let is_served = candidate.limit > first && candidate.limit >= needed.min(candidate.raisable.top);
        if is_served || (latest.state != ExhaustionState::AtCap && input.now.since(latest.at) >= AFTER_KILL) {
            self.answered_exhaustions.insert(name.clone(), latest.at);
            return None;
        }
        Some(needed)
    }

    /// `candidates` are those whose limit can still rise.
    fn watch(
        &mut self,
        candidates: &[Candidate],
        answers: &BTreeMap<String, Answer>,
        has_leftover: bool,
        input: &Input,
        situation: &Situation,
    ) -> Watch {
        let help_for = |name: &String| match answers.get(name) {
            Some(Answer::Raise(_)) if !situation.is_paused => Help::Coming,
            _ => Help::NotComing,
        };
        let mut planners = std::mem::take(&mut self.planners);
        let mut watch = Watch::default();
        let mut plan = |scope: Scope, pressure: &MemoryPressure, help: Help, watch: &mut Watch| {
            let mut planner = planners.remove(&scope).unwrap_or_default();
            planner.plan(scope.clone(), pressure, help, input, watch);
            self.planners.insert(scope, planner);
        };
        let mut uncovered = Vec::new();
        for candidate in candidates {
            let scope = candidate.raisable.container.scope();
            if let Some(pressure) = &candidate.pressure {
                plan(scope.clone(), pressure, help_for(candidate.raisable.name()), &mut watch);
            }
            if candidate
                .pressure
                .is_none_or(|pressure| pressure.tripwire.is_none() && watch.tripwires.contains_key(&scope))
            {
                uncovered.push(candidate);
            }
        }
        if let Some(pod) = MemoryPressure::of_pod(input).filter(|_| input.pod.pod_level_with_limit::<Bytes>().is_none())
            && (covers_start(&pod, &uncovered, input) || (has_leftover && !candidates.is_empty()))
        {
            watch.covers_sum = true;
            let is_helped = answers.keys().any(|name| help_for(name) == Help::Coming);
            plan(Scope::Pod, &pod, if is_helped { Help::Coming } else { Help::NotComing }, &mut watch);
        }
        watch
    }
}

/// The Pod's own limit rises with a container's that would pass it.
fn enclose(candidates: &mut [Candidate], answers: &mut BTreeMap<String, Answer>) {
    let bound = candidates.iter().filter(|candidate| candidate.raisable.container.must_fit_pod_level());
    let raised = bound.filter(|candidate| matches!(answers.get(candidate.raisable.name()), Some(Answer::Raise(_))));
    let Some(highest) = raised.filter_map(|candidate| candidate.granted).max() else { return };
    if let Some(own) =
        candidates.last_mut().filter(|last| last.raisable.container.is_pod_level() && last.limit < highest)
    {
        let limit = highest.max(own.granted.unwrap_or_default());
        own.granted = Some(limit);
        answers.insert(own.raisable.name().clone(), Answer::Raise(limit));
    }
}

/// Whether the Pod's tripwire is to stand in for the `uncovered` containers, which have none of their own yet. The
/// Pod's cgroup is there before a container's first instruction.
fn covers_start(pod: &MemoryPressure, uncovered: &[&Candidate], input: &Input) -> bool {
    let running = || input.pod.real_containers().filter_map(|container| Some((container, input.reading(container)?)));
    // No container starts while an init container runs.
    let may_start = uncovered.iter().any(|candidate| candidate.pressure.is_none())
        && running().all(|(container, _)| container.role != Role::Init);
    let has_just_started = pod.tripwire.is_some() && uncovered.iter().any(|candidate| candidate.pressure.is_some());
    // It must not slow the other containers.
    let others =
        running().filter(|(other, _)| uncovered.iter().all(|candidate| *candidate.raisable.name() != other.name));
    let their_heap = others.fold(Bytes::ZERO, |sum, (_, reading)| sum + reading.usage.heap);
    (may_start || has_just_started) && !needs_rescue(their_heap, pod.limit)
}

/// Which candidate is to grow so that the Pod's cgroup does, and to which limit. It is the one that climbs fastest.
fn need_of_pod(candidates: &[Candidate], input: &Input) -> Option<(usize, Bytes)> {
    let needed = MemoryPressure::of_pod(input)?.needed_limit(LEAD)?;
    // An init container that has ended can set the Pod's limit, and the others then have to pass it.
    let beside_each_other = input.pod.limit(|container: &Container| {
        let has_ended = container.role == Role::Init && input.reading(container).is_none();
        if has_ended { Some(Bytes::ZERO) } else { input.memory_limit(container) }
    })?;
    let running =
        candidates.iter().enumerate().filter_map(|(index, candidate)| Some((index, candidate, candidate.pressure?)));
    let (index, candidate, _) = running.max_by_key(|(_, candidate, pressure)| {
        (candidate.limit < candidate.raisable.top, pressure.climb(STEP_SPAN), pressure.heap)
    })?;
    (needed > beside_each_other).then(|| (index, (candidate.limit + (needed - beside_each_other)).approx()))
}

/// What the Pod's rescued containers may take without asking again. Its leftover takes from their limits.
fn promised(candidates: &[Candidate], input: &Input) -> Bytes {
    if let Some(own) = candidates.last().filter(|last| last.raisable.container.is_pod_level()) {
        return own.promised();
    }
    candidates.iter().fold(Bytes::ZERO, |sum, candidate| sum + candidate.promised()) - input.leftover()
}

/// What this Pod may still be given. `None` if the node's memory is not known.
fn free_memory(candidates: &[Candidate], input: &Input, situation: &Situation) -> Option<Share> {
    let (pod, ledger) = (input.pod, situation.ledger);
    let allocatable = ledger.node().allocatable.memory;
    let mut share = ledger.free_memory().share_for(&pod.id.uid, pod.priority, input.node_memory?, allocatable);
    share.take(promised(candidates, input));
    Some(share)
}

/// A fast climb in a container that right-sizing has lowered gets its baseline in one step. Each step has to wait for
/// the reserve's room, and the heap for the step before.
fn way_back(candidate: &Candidate, needed: Bytes, input: &Input, situation: &Situation) -> Bytes {
    let is_due = input.settings.is_lowered(candidate.raisable.container) && needed >= candidate.limit + candidate.limit;
    candidate.raisable.value_in(situation.baseline).filter(|_| is_due).unwrap_or_default()
}

/// Takes the step out of `free`.
fn answer(candidate: &mut Candidate, needed: Bytes, situation: &Situation, free: &mut Option<Share>) -> Answer {
    let Candidate { raisable, limit, .. } = *candidate;
    // One step at a time: the last one has yet to reach the kernel.
    if let Some(granted) = candidate.granted.filter(|granted| *granted > limit) {
        return Answer::Raise(granted);
    }
    if limit >= raisable.top {
        return Answer::AtTop;
    }
    // Beyond the reach of the dry runs it is still worth a try, since a quota may have been freed.
    let reach = situation.probe.reach_of(raisable).filter(|reach| *reach > limit);
    let mut step = needed.min(raisable.top).min(reach.unwrap_or(needed)) - limit;
    if let Some(free) = free {
        let largest = free.largest_step(limit);
        candidate.is_rationed = largest == Bytes::ZERO || (largest < step && free.is_short_of(step));
        step = step.min(largest);
        free.take(step);
    }
    if step == Bytes::ZERO {
        return Answer::NodeIsFull;
    }
    candidate.granted = Some(limit + step);
    Answer::Raise(limit + step)
}
