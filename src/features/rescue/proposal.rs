//! Growth before the kernel kills or throttles, under the ceilings in the Pod's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::calm::{Bounds, Calm, LONGEST_SAMPLE, SUSTAINED_THROTTLING};
use super::memory::{Answer, Assessment, MemoryRescue, Situation};
use super::pressure::LEAD;
use super::raisable::Raisable;
use super::reach_probe::ReachProbe;
use super::tripwires::Watch;
use crate::model::{Bytes, Event, MilliCpu, Sizes, Source, Time, Unit, counted_events};
use crate::node::proposer::{FAILURE_PAUSE, Proposal, ProposerContext};
use crate::node::room::free_memory::MemoryClaim;
use crate::node::step::Input;
use crate::node::step::emergency::Standing;
use crate::node::usage::margin::{RESCUE_LEVEL, calm_limit};

/// What one step has found, beside the size that it proposes.
#[derive(Debug, Default)]
pub struct Findings {
    pub watch: Watch,
    /// The memory limits that containers cannot wait for, by name. They may become emergency limits.
    pub needed_limits: BTreeMap<String, Bytes>,
    /// The containers that get less than they need, because the node is short of memory.
    pub unserved: Vec<String>,
    /// The Pod's part in the node's free memory.
    pub claim: MemoryClaim,
    /// `None` if there is nothing to watch, or that takes whole steps.
    pub calm: Option<Calm>,
}

/// Proposes higher limits for the containers that are running out of memory or CPU.
#[derive(Debug, Default)]
pub struct Rescue {
    memory: MemoryRescue,
    /// A step that saves no life has failed, which pauses only such steps.
    lesser_paused_until: Time,
    /// These stay while the Pod keeps its size, so that each is recorded once.
    ceiling_warnings: Vec<Event>,
}

impl Rescue {
    pub fn propose(
        &mut self,
        input: &Input,
        context: &ProposerContext,
        probe: &ReachProbe,
        is_kubelet_late: bool,
    ) -> (Proposal, Findings) {
        let allocatable = context.ledger.node().allocatable;
        let memory = Raisable::<Bytes>::all(input, probe.max(), allocatable);
        let mut cpu = Raisable::<MilliCpu>::all(input, probe.max(), allocatable);
        cpu.retain(|raisable| !context.boosts.is_boosted(raisable.container));
        let situation = Situation {
            baseline: context.baseline,
            ledger: context.ledger,
            probe,
            requested: context.request.filter(|(source, _)| *source == Source::Rescue).map(|(_, sizes)| sizes),
            is_kubelet_late,
            is_shrinking: context.is_shrinking,
            is_paused: context.is_paused,
        };
        let assessment = self.memory.assess(&memory, input, &situation);
        let mut proposal = Proposal { under_pressure: assessment.under_pressure, ..Proposal::default() };
        let needed_limits = self.needed_limits(&memory, &assessment.answers, input);
        let urgent = with_memory_limits(&memory, &needed_limits, input, probe);

        let spec = input.pod.spec();
        let mut lesser = spec.clone();
        for raisable in &cpu {
            self.raise(raisable, throttled_limit(raisable, input), input, probe, &mut lesser, &mut proposal);
        }
        for raisable in memory.iter().filter(|raisable| !raisable.is_limit()) {
            self.raise(raisable, outgrown_request(raisable, input), input, probe, &mut lesser, &mut proposal);
        }
        // Any patch makes the kubelet write the spec's memory limits.
        let are_limits_in_spec = input.emergency.values().all(|emergency| emergency.standing == Standing::InSpec);
        let may_raise_lesser = context.is_settled && are_limits_in_spec && input.now >= self.lesser_paused_until;
        // The two are separate requests, so that a step that must wait never holds up a memory limit.
        if urgent != spec {
            proposal.target = Some(urgent);
        } else if lesser != spec && may_raise_lesser {
            proposal.target = Some(lesser);
        }
        proposal.warnings.extend(self.ceiling_warnings.clone());
        let Assessment { watch, rationed: unserved, claim, .. } = assessment;
        let is_watched = !memory.is_empty() || !cpu.is_empty();
        let is_at_rest = !proposal.under_pressure
            && context.request.is_none()
            && context.unfinished_change.is_none()
            && input.pod.kubelet_agrees()
            && input.emergency.is_empty()
            // Other Pods' rescues go by that claim.
            && claim.promised == Bytes::ZERO
            && !input.pod.containers.iter().any(|container| container.is_starting(input.now));
        let calm = (is_watched && is_at_rest).then(|| calm(&memory, &cpu, &watch, input)).flatten();
        if is_watched && calm.is_none() {
            let tick = input.now.next_tick(LONGEST_SAMPLE);
            proposal.wake_by(watch.next_sample.map_or(tick, |sample| sample.min(tick)));
        }
        (proposal, Findings { watch, needed_limits, unserved, claim, calm })
    }

    pub fn resized(&mut self) {
        self.ceiling_warnings.clear();
    }

    /// Returns how long no rescue is to begin.
    pub fn failed(&mut self, input: &Input, target: &Sizes) -> Option<Duration> {
        if target.raises_a_memory_limit_of(&input.pod.spec()) {
            return Some(FAILURE_PAUSE);
        }
        self.lesser_paused_until = input.now + FAILURE_PAUSE;
        None
    }
    fn needed_limits(
        &mut self,
        raisables: &[Raisable<Bytes>],
        answers: &BTreeMap<String, Answer>,
        input: &Input,
    ) -> BTreeMap<String, Bytes> {
        let mut needed = BTreeMap::new();
        for raisable in raisables {
            match answers.get(raisable.name()) {
                Some(Answer::Raise(limit)) => _ = needed.insert(raisable.name().clone(), *limit),
                Some(Answer::AtTop) => self.warn_of_top(raisable, input),
                Some(Answer::NodeIsFull) | None => {}
            }
        }
        needed
    }

    /// Raises one value in `target` towards the `needed` value, if there is one.
    fn raise<U: Unit>(
        &mut self,
        raisable: &Raisable<U>,
        needed: Option<U>,
        input: &Input,
        probe: &ReachProbe,
        target: &mut Sizes,
        proposal: &mut Proposal,
    ) {
        let Some(needed) = needed else { return };
        proposal.under_pressure = true;
        if raisable.present >= raisable.top {
            self.warn_of_top(raisable, input);
        } else {
            raisable.raise(needed.min(raisable.top), probe.request_rule(raisable), target);
        }
    }

    fn warn_of_top<U: Unit>(&mut self, raisable: &Raisable<U>, input: &Input) {
        let (name, resource, top) = (raisable.name(), U::NAME, raisable.top);
        let origin = input.settings.max_origin(raisable.container);
        let message = match raisable.capped_by {
            None => {
                format!("{name} needs more {resource}, and is at its ceiling of {top}. Raise {origin} to allow more.")
            }
            Some(cause) => format!("{name} needs more {resource} than {top}, and {cause}."),
        };
        let warning = Event::warning(counted_events::CEILING, message);
        if !self.ceiling_warnings.contains(&warning) {
            self.ceiling_warnings.push(warning);
        }
    }
}

/// `None` unless a glance is enough for each of the values.
fn calm(memory: &[Raisable<Bytes>], cpu: &[Raisable<MilliCpu>], watch: &Watch, input: &Input) -> Option<Calm> {
    let bounds = |raisable: &Raisable<Bytes>| {
        input.reading(raisable.container)?;
        let bounds = if raisable.is_limit() && input.memory_limit(raisable.container)? < raisable.top {
            *watch.calm.get(&raisable.container.scope())?
        } else if raisable.is_limit() {
            Bounds::under(raisable.top.scaled(RESCUE_LEVEL, 100))
        } else {
            Bounds::under(raisable.present)
        };
        Some((raisable.name().clone(), bounds))
    };
    let memory = memory.iter().map(bounds).collect::<Option<_>>()?;
    let cpu = cpu.iter().map(|raisable| raisable.name().clone()).collect();
    (!watch.covers_sum).then_some(Calm { memory, cpu })
}

/// The Pod's sizes with the memory limits that are `needed`, and those that are in the kernel alone.
fn with_memory_limits(
    raisables: &[Raisable<Bytes>],
    needed: &BTreeMap<String, Bytes>,
    input: &Input,
    probe: &ReachProbe,
) -> Sizes {
    let spec = input.pod.spec();
    let mut target = spec.clone();
    for raisable in raisables {
        let reach = probe.reach_of(raisable);
        // A refused limit is tried again once a dry run allows it, and with any other step.
        let emergency = input.emergency.get(raisable.name()).filter(|emergency| {
            emergency.standing != Standing::Refused || reach >= Some(emergency.limit) || !needed.is_empty()
        });
        if let Some(limit) = needed.get(raisable.name()).copied().max(emergency.map(|emergency| emergency.limit))
            && limit > raisable.present
        {
            raisable.raise(limit, probe.request_rule(raisable), &mut target);
        }
    }
    // A limit in the kernel must reach the spec even if its ceiling has gone meanwhile.
    for (name, emergency) in input.emergency.iter().filter(|(_, limit)| limit.standing == Standing::KernelOnly) {
        if let Some(resources) = target.get_mut(name).filter(|size| size.limits.memory < Some(emergency.limit)) {
            let request = if spec.is_tied(name) { Some(emergency.limit) } else { resources.requests.memory };
            resources.set(request, Some(emergency.limit));
        }
    }
    target
}

/// Twice the CPU limit of a container that is being throttled.
fn throttled_limit(raisable: &Raisable<MilliCpu>, input: &Input) -> Option<MilliCpu> {
    let history = input.histories.get(raisable.name()).filter(|_| input.reading(raisable.container).is_some())?;
    let is_throttled = history.cpu().throttled_for(input.now) >= SUSTAINED_THROTTLING;
    (is_throttled && !input.pod.annotations.is_boosted_by_vpa).then(|| raisable.present + raisable.present)
}

/// The memory request for a container with no limit whose heap has passed its request. The kubelet evicts such a
/// container first.
fn outgrown_request(raisable: &Raisable<Bytes>, input: &Input) -> Option<Bytes> {
    let heap = input.reading(raisable.container)?.usage.heap;
    let climb = input.histories.memory(raisable.name())?.climb(LEAD);
    (heap > raisable.present).then(|| calm_limit(heap + climb.min(heap)).max(raisable.present.share(5, 4)))
}
