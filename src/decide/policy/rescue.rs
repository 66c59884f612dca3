//! Growth before the kernel kills or throttles, under the ceilings in the Pod's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::proposal::{FAILURE_PAUSE, Policy, PolicyContext, Proposal};
use crate::decide::rescue::gauge::LEAD;
use crate::decide::rescue::lever::Lever;
use crate::decide::rescue::lookout::LONGEST_SAMPLE;
use crate::decide::rescue::memory::{Answer, MemoryRescue, Situation};
use crate::decide::step::Input;
use crate::decide::step::emergency::Standing;
use crate::decide::usage::margin::calm_limit;
use crate::model::{Bytes, Config, Event, MilliCpu, Sizes, Source, Time, Unit, annotations, counted_events};

const SUSTAINED_THROTTLING: Duration = Duration::from_secs(9);

/// Proposes higher limits for the containers that are running out of memory or CPU.
#[derive(Debug, Default)]
pub struct Rescue {
    memory: MemoryRescue,
    /// A step that saves no life has failed, which pauses only such steps.
    lesser_paused_until: Time,
    /// These stay while the Pod keeps its size, so that each is recorded once.
    ceiling_warnings: Vec<Event>,
}

impl Policy for Rescue {
    fn source(&self) -> Source {
        Source::Rescue
    }

    fn setting(&self) -> &'static str {
        annotations::MAX
    }

    fn propose(&mut self, input: &Input, context: &PolicyContext) -> Proposal {
        let allocatable = context.ledger.node().allocatable;
        let memory = Lever::<Bytes>::all(input, context.arming.max(), allocatable);
        let mut cpu = Lever::<MilliCpu>::all(input, context.arming.max(), allocatable);
        cpu.retain(|lever| !context.boosts.is_boosted(lever.container));
        let situation = Situation {
            baseline: context.baseline,
            ledger: context.ledger,
            arming: context.arming,
            requested: context.request.filter(|(source, _)| *source == Source::Rescue).map(|(_, sizes)| sizes),
            is_kubelet_late: context.is_kubelet_late,
            is_shrinking: context.is_shrinking,
            is_paused: context.is_paused,
        };
        let assessment = self.memory.assess(&memory, input, &situation);
        let mut proposal = Proposal {
            wake: assessment.watch.next_sample,
            under_pressure: assessment.under_pressure,
            tripwires: assessment.watch.tripwires,
            slab_trials: assessment.watch.slab_trials,
            unserved: assessment.rationed,
            stake: Some(assessment.stake),
            ..Proposal::default()
        };
        if !memory.is_empty() || !cpu.is_empty() {
            proposal.wake_by(input.now.next_tick(LONGEST_SAMPLE));
        }
        let urgent = self.memory_limits(&memory, &assessment.answers, input, context, &mut proposal);

        let spec = input.pod.spec();
        let mut lesser = spec.clone();
        for lever in &cpu {
            self.raise(lever, throttled_limit(lever, input), input, context, &mut lesser, &mut proposal);
        }
        for lever in memory.iter().filter(|lever| !lever.is_limit()) {
            self.raise(lever, outgrown_request(lever, input), input, context, &mut lesser, &mut proposal);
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
        proposal
    }

    fn supersedes(&self, _: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        proposed.raises_a_memory_limit_of(requested)
    }

    fn resized(&mut self, _: &Config) -> Option<Duration> {
        self.ceiling_warnings.clear();
        None
    }

    fn failed(&mut self, input: &Input, target: &Sizes) -> Option<Duration> {
        if target.raises_a_memory_limit_of(&input.pod.spec()) {
            return Some(FAILURE_PAUSE);
        }
        self.lesser_paused_until = input.now + FAILURE_PAUSE;
        None
    }
}

impl Rescue {
    /// The Pod's sizes with the memory limits that are needed, and those that are in the kernel alone.
    fn memory_limits(
        &mut self,
        levers: &[Lever<Bytes>],
        answers: &BTreeMap<String, Answer>,
        input: &Input,
        context: &PolicyContext,
        proposal: &mut Proposal,
    ) -> Sizes {
        let mut target = input.pod.spec();
        for lever in levers {
            let name = lever.name();
            match answers.get(name) {
                Some(Answer::Raise(limit)) => _ = proposal.needed_limits.insert(name.clone(), *limit),
                Some(Answer::AtTop) => self.warn_of_top(lever, input),
                Some(Answer::NodeIsFull) | None => {}
            }
        }
        for lever in levers {
            let reach = context.arming.reach_of(lever);
            // A refused limit is tried again once a dry run allows it, and with any other step.
            let emergency = input.emergency.get(lever.name()).filter(|emergency| {
                emergency.standing != Standing::Refused
                    || reach >= Some(emergency.limit)
                    || !proposal.needed_limits.is_empty()
            });
            let needed = proposal.needed_limits.get(lever.name()).copied();
            if let Some(limit) = needed.max(emergency.map(|emergency| emergency.limit))
                && limit > lever.present
            {
                lever.raise(limit, context.arming.request_rule(lever), &mut target);
            }
        }
        // A limit in the kernel must reach the spec even if its ceiling has gone meanwhile.
        let spec = input.pod.spec();
        for (name, emergency) in input.emergency.iter().filter(|(_, limit)| limit.standing == Standing::KernelOnly) {
            if let Some(resources) = target.get_mut(name).filter(|size| size.limits.memory < Some(emergency.limit)) {
                let request = if spec.is_tied(name) { Some(emergency.limit) } else { resources.requests.memory };
                resources.set(request, Some(emergency.limit));
            }
        }
        target
    }

    /// Raises a lever in `target` towards the `needed` value, if there is one.
    fn raise<U: Unit>(
        &mut self,
        lever: &Lever<U>,
        needed: Option<U>,
        input: &Input,
        context: &PolicyContext,
        target: &mut Sizes,
        proposal: &mut Proposal,
    ) {
        let Some(needed) = needed else { return };
        proposal.under_pressure = true;
        if lever.present >= lever.top {
            self.warn_of_top(lever, input);
        } else {
            lever.raise(needed.min(lever.top), context.arming.request_rule(lever), target);
        }
    }

    fn warn_of_top<U: Unit>(&mut self, lever: &Lever<U>, input: &Input) {
        let (name, resource, top) = (lever.name(), U::NAME, lever.top);
        let origin = input.settings.max_origin(lever.container);
        let message = match lever.capped_by {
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

/// Twice the CPU limit of a container that is being throttled.
fn throttled_limit(lever: &Lever<MilliCpu>, input: &Input) -> Option<MilliCpu> {
    let history = input.histories.get(lever.name()).filter(|_| input.reading(lever.container).is_some())?;
    let is_throttled = history.cpu().throttled_for(input.now) >= SUSTAINED_THROTTLING;
    (is_throttled && !input.pod.annotations.is_boosted_by_vpa).then(|| lever.present + lever.present)
}

/// The memory request for a container with no limit whose heap has passed its request. The kubelet evicts such a
/// container first.
fn outgrown_request(lever: &Lever<Bytes>, input: &Input) -> Option<Bytes> {
    let heap = input.reading(lever.container)?.usage.heap;
    let climb = input.histories.memory(lever.name())?.climb(LEAD);
    (heap > lever.present).then(|| calm_limit(heap + climb.min(heap)).max(lever.present.share(5, 4)))
}
