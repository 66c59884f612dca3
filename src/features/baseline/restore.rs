//! Gives a Pod its resource requests back after a preemption, or when right-sizing is switched off, once the node has
//! room that nobody waits for.

use std::time::Duration;

use crate::features::right_size::sizing::Sizing;
use crate::model::policy::Mode;
use crate::model::{Bytes, Config, Container, MilliCpu, Resources, Source, Unit};
use crate::node::proposer::{Proposal, Proposer, ProposerContext};
use crate::node::step::Input;

/// A Pod that was created with a learned size keeps it for this long while it waits for its policy.
const POLICY_DUE: Duration = Duration::from_mins(5);

/// Proposes the baseline's value for each resource request that is under it.
#[derive(Debug)]
pub struct Restore;

impl Proposer for Restore {
    fn source(&self) -> Source {
        Source::Restore
    }

    fn setting(&self) -> &'static str {
        "The baseline"
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        let pod = input.pod;
        let mut target = pod.spec();
        let is_measured = |container: &&Container| {
            let is_sized = input.settings.right_size(container).is_some_and(|block| block.value.mode() == Mode::Apply);
            !is_sized || input.profiles.get(&container.name).is_some()
        };
        let unfinished = pod.containers.iter().filter(|container| !container.is_finished);
        for container in unfinished.filter(is_measured) {
            let Some(resources) = target.get_mut(&container.name) else { continue };
            let (baseline, sizing) = (context.baseline.of(&container.name), Sizing::of(input, container, context));
            restore::<MilliCpu>(input, container, resources, baseline, sizing.as_ref());
            restore::<Bytes>(input, container, resources, baseline, sizing.as_ref());
        }
        if target == pod.spec() {
            return Proposal::default();
        }
        // Once its request is under way, its own claim has taken the spare room.
        let is_under_way = matches!(context.request, Some((Source::Restore, _)));
        let extra = pod.room_for(&target) - pod.room_desired();
        let has_room = is_under_way || extra.fits_in(context.ledger.spare());
        let awaits_policy =
            context.templates.has_learned_size() && input.settings.policy().is_none() && context.quiet_for < POLICY_DUE;
        Proposal { has_plans: true, ..Proposal::of((has_room && !awaits_policy).then_some(target)) }
    }

    fn resized(&mut self, config: &Config) -> Option<Duration> {
        Some(config.shrink.observe)
    }
}

fn restore<U: Unit>(
    input: &Input,
    container: &Container,
    resources: &mut Resources,
    baseline: Resources,
    sizing: Option<&Sizing>,
) {
    let (request, limit) = resources.pair::<U>();
    let (base_request, base_limit) = baseline.pair::<U>();
    if request < base_request
        && !container.restarts_for::<U>()
        && input.ownership.may_set_request::<U>(container)
        && sizing.is_none_or(|sizing| sizing.terms.is_fixed::<U>())
    {
        resources.set(base_request, limit.max(base_limit));
    }
}
