//! Gives a right-sized container the CPU that a start needs when it restarts, and takes that back afterwards.

use std::collections::BTreeMap;

use super::sizing as sizing_terms;
use super::terms::start_cpu_request;
use crate::features::boost::start::{Stage, StartWatch};
use crate::model::policy::Mode;
use crate::model::{Container, MilliCpu, Sizes, Source};
use crate::node::proposer::{Proposal, Proposer, ProposerContext};
use crate::node::step::Input;

/// What is remembered of one container. If it is lost, the raised request stays until right-sizing lowers it.
#[derive(Debug, Default)]
struct Tracker {
    watch: StartWatch,
    /// The number of the last start that is over.
    closed: u32,
    /// The request to go back to.
    before: Option<MilliCpu>,
}

/// Proposes the CPU for each restart, and then the way back.
#[derive(Debug, Default)]
pub struct Start(BTreeMap<String, Tracker>);

impl Proposer for Start {
    fn source(&self) -> Source {
        Source::Start
    }

    fn setting(&self) -> &'static str {
        "The CPU for a start"
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        let pod = input.pod;
        let is_sized = |container: &&Container| {
            input.settings.right_size(container).is_some_and(|block| block.value.mode() == Mode::Apply)
                && input.ownership.may_set_request::<MilliCpu>(container)
                && !container.restarts_for::<MilliCpu>()
        };
        let mut proposal = Proposal::default();
        let mut target = pod.spec();
        for container in pod.containers.iter().filter(is_sized).filter(|_| pod.phase.is_live()) {
            let tracker = self.0.entry(container.name.clone()).or_default();
            if let Some(request) = tracker.wanted(container, input, context, &mut proposal) {
                let is_tied = target.is_tied(&container.name);
                let size = target.entry(container.name.clone()).or_default();
                size.set(Some(request), if is_tied { Some(request) } else { size.limits.cpu });
            }
            proposal.has_plans |= tracker.before.is_some();
        }
        let is_free = context.unfinished_change.is_none_or(|by| matches!(by, Source::Boost | Source::Start));
        let is_possible = context.obstacle.is_none_or(|verdict| !verdict.reason.is_outcome());
        proposal.target = (target != pod.spec() && is_free && is_possible).then_some(target);
        proposal
    }

    fn supersedes(&self, _: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        proposed != requested
    }
}

impl Tracker {
    /// The CPU request that the container is to get now, if that is another than it has.
    fn wanted(
        &mut self,
        container: &Container,
        input: &Input,
        context: &ProposerContext,
        proposal: &mut Proposal,
    ) -> Option<MilliCpu> {
        let start = self.watch.look(container, input);
        let present = container.spec.requests.cpu?;
        let started_by = container.started_by();
        if start.stage == Stage::Over || (start.stage == Stage::Ready && input.now >= started_by) {
            self.closed = start.number;
        }
        if start.number > self.closed {
            let measured = input.profiles.get(&container.name).and_then(|profile| profile.start_cpu);
            let is_tied = input.pod.spec().is_tied(&container.name);
            let needed = start_cpu_request(measured, context.baseline.of(&container.name), is_tied);
            self.before = self.before.or((present < needed).then_some(present));
            if let Some(time) = start.trusted_at.max(Some(started_by)).filter(|time| *time > input.now) {
                proposal.wake_by(time);
            }
            return (present < needed).then_some(needed);
        }
        // The way back is not for a size that someone else has set since, nor for a container that keeps restarting.
        let is_ours = matches!(context.last_change, Some(Source::Start | Source::Boost));
        let may_fall = input.pins(container).against_fall::<MilliCpu>().is_none() && !restarts_often(container);
        self.before.take_if(|before| present <= *before || !is_ours || !may_fall);
        self.before.filter(|_| !context.boosts.any_in(input.pod))
    }
}

fn restarts_often(container: &Container) -> bool {
    container.past_runs.is_some_and(|past| past.keep_ending_within(sizing_terms::CALM))
}
