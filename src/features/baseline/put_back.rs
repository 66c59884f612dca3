//! Returns a value to its baseline when it is no longer the agent's to change. Unlike `Restore`, it queues for room.

use std::time::Duration;

use crate::model::{Bytes, Container, Event, MilliCpu, Resources, Sizes, Source, Unit};
use crate::node::proposer::{FAILURE_PAUSE, Proposal, Proposer, ProposerContext};
use crate::node::step::Input;
use crate::node::step::backoff::Failures;
use crate::node::step::pins::Pin;

const LONGEST_PAUSE: Duration = Duration::from_mins(16);

/// Proposes the baseline for each value that has left it and has a pin.
#[derive(Debug, Default)]
pub struct PutBack {
    failures: Failures,
}

impl Proposer for PutBack {
    fn source(&self) -> Source {
        Source::PutBack
    }

    fn setting(&self) -> &'static str {
        "The baseline"
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        let mut proposal = Proposal::default();
        let mut target = input.pod.spec();
        for container in input.pod.containers.iter().filter(|each| !each.is_finished) {
            let Some(size) = target.get_mut(&container.name) else { continue };
            let chosen = context.baseline.of(&container.name);
            proposal.warnings.extend(put_back::<MilliCpu>(input, container, size, chosen));
            proposal.warnings.extend(put_back::<Bytes>(input, container, size, chosen));
        }
        if target == input.pod.spec() {
            self.failures = Failures::default();
            return Proposal::default();
        }
        Proposal { target: Some(target), has_plans: true, ..proposal }
    }

    fn supersedes(&self, _: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        proposed != requested
    }

    fn failed(&mut self, _: &Input, _: &Sizes) -> Option<Duration> {
        Some(self.failures.add(FAILURE_PAUSE, LONGEST_PAUSE))
    }
}

/// Returns the warning about a resource that it has changed in `size`.
fn put_back<U: Unit>(input: &Input, container: &Container, size: &mut Resources, chosen: Resources) -> Option<Event> {
    if container.restarts_for::<U>() || !input.ownership.may_set_request::<U>(container) {
        return None;
    }
    let pins = input.pins(container);
    let ((request, limit), (chosen_request, chosen_limit)) = (size.pair::<U>(), chosen.pair::<U>());
    // A rescued heap may still need its memory, and is left to the give-back.
    let may_fall = U::NAME != Bytes::NAME || limit == chosen_limit;
    let is_urgent = |pin: &Pin| may_fall && pin.is_urgent();
    let pin = if request < chosen_request {
        let pin = pins.against_sizing::<U>()?;
        size.set(chosen_request, limit.max(chosen_limit));
        pin
    } else if let Some(pin) = pins.against_limit_rise::<U>().find(is_urgent).filter(|_| limit > chosen_limit) {
        size.copy::<U>(chosen);
        pin
    } else {
        let pin = pins.against_request_rise::<U>().find(is_urgent).filter(|_| request > chosen_request)?;
        size.set(chosen_request, limit);
        pin
    };
    let message = format!("The {} of {} goes back to its baseline, because {pin}.", U::NAME, container.name);
    Some(Event::warning("ContainerOffBaseline", message))
}
