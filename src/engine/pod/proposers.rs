//! Asks each of a Pod's proposers which size it wants, and keeps the pauses between their requests.
//!
//! A new source of resizes is a `Proposer` in its feature's folder, a line in `Proposers::default`, and a row in
//! `node/step/rules.rs`.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use crate::features::baseline::give_back::GiveBack;
use crate::features::baseline::put_back::PutBack;
use crate::features::baseline::restore::Restore;
use crate::features::boost::Boost;
use crate::features::hpa::AheadOfHpa;
use crate::features::rescue::Rescuer;
use crate::features::right_size::RightSize;
use crate::features::right_size::start::Start;
use crate::features::vpa::FollowVpa;
use crate::features::workload_size::{Kept, Learned};
use crate::model::{Config, Event, Sizes, Source, Time};
use crate::node::proposer::{FAILURE_PAUSE, Proposer, ProposerContext};
use crate::node::status::warnings;
use crate::node::step::{Input, Plan, pod_range, validate};

/// What all the proposers of a Pod ask for in one step. `Proposal` explains the fields.
#[derive(Debug, Default)]
pub struct Proposals {
    pub targets: BTreeMap<Source, Sizes>,
    pub warnings: Vec<Event>,

    pub has_plans: bool,
}

impl Proposals {
    /// As much of `target` as is not known to be refused. A memory rescue is tried in any case, or it is a kill.
    fn unless_refused(&mut self, source: Source, target: Sizes, input: &Input) -> Option<Sizes> {
        let pod = input.pod;
        if source.rules().saves_lives && target.raises_a_memory_limit_of(&pod.spec()) {
            return Some(target);
        }
        if input.node.defers_resizes && !pod.is_critical() {
            self.has_plans = true;
            return None;
        }
        let bounds = input.limit_ranges.for_pods();
        let allowed = pod_range::within(pod, target.clone(), &bounds);
        if allowed == pod.spec() && allowed != target {
            let message = "A LimitRange for whole Pods allows no further automatic resize.";
            self.warnings.push(Event::normal("ContainerResizeSkipped", message));
            return None;
        }
        Some(allowed)
    }
}

/// One Pod's proposers, and the pauses between their requests.
#[derive(Debug)]
pub struct Proposers {
    pub rescuer: Rescuer,
    others: Vec<Box<dyn Proposer>>,
    paused_until: BTreeMap<Source, Time>,
    /// When the Pod last needed a rescue; at first, when its proposers were first asked.
    quiet_since: Option<Time>,
}

impl Default for Proposers {
    fn default() -> Self {
        let others: Vec<Box<dyn Proposer>> = vec![
            Box::new(Boost::default()),
            Box::new(Start::default()),
            Box::new(Kept::default()),
            Box::new(FollowVpa),
            Box::new(PutBack::default()),
            Box::new(Learned::default()),
            Box::new(AheadOfHpa),
            Box::new(RightSize::default()),
            Box::new(GiveBack),
            Box::new(Restore),
        ];
        Self { rescuer: Rescuer::default(), others, paused_until: BTreeMap::new(), quiet_since: None }
    }
}

/// Rescue is first, because the others go by the quiet time that it ends.
fn all<'a>(
    rescuer: &'a mut Rescuer,
    others: &'a mut [Box<dyn Proposer>],
) -> impl Iterator<Item = &'a mut dyn Proposer> {
    [rescuer as &mut dyn Proposer].into_iter().chain(others.iter_mut().map(|other| other.as_mut() as &mut dyn Proposer))
}

impl Proposers {
    /// Asks each proposer. It fills in the quiet time and the pause of `context` for each.
    pub fn propose(&mut self, input: &Input, context: ProposerContext, out: &mut Plan) -> Proposals {
        let mut proposals = Proposals::default();
        proposals
            .warnings
            .extend(input.ownership.warning(input.pod, input.settings).filter(|_| context.obstacle.is_none()));
        for proposer in all(&mut self.rescuer, &mut self.others) {
            let source = proposer.source();
            let waits_for_boost = !source.rules().during_boost && context.boosts.any_in(input.pod);
            let waits_for_resume = !source.rules().during_pause && input.settings.pause().is_some();
            if waits_for_boost || waits_for_resume || (context.obstacle.is_some() && !source.rules().serves_starts) {
                continue;
            }
            let quiet_for = input.now.since(*self.quiet_since.get_or_insert(input.now));
            let is_paused = self.paused_until.get(&source).is_some_and(|until| input.now < *until);
            let proposal = proposer.propose(input, &ProposerContext { quiet_for, is_paused, ..context });
            if proposal.under_pressure {
                self.quiet_since = Some(input.now);
            }
            if let Some(time) = proposal.wake {
                out.wake_by(time);
            }
            if proposal.holds_boost && !is_paused && !matches!(context.request, Some((Source::Boost, _))) {
                proposals.targets.remove(&Source::Boost);
            }
            proposals.warnings.extend(proposal.warnings);

            proposals.has_plans |= proposal.has_plans;

            let is_worthwhile = source.rules().during_vpa_boost || !input.pod.annotations.is_boosted_by_vpa;
            let Some(target) = proposal.target.filter(|_| is_worthwhile) else { continue };
            let Some(target) = proposals.unless_refused(source, input.pod.enclosing(target), input) else {
                continue;
            };
            match validate::target(input.pod, &target) {
                // The containers' sizes allow the Pod's own to go no lower.
                Ok(target) if input.pod.pod_level().is_some() && target == input.pod.spec() => {}
                Ok(target) => {
                    proposals.targets.insert(source, target);
                }
                Err(cause) => proposals.warnings.push(warnings::invalid(proposer.setting(), &cause)),
            }
        }
        proposals
    }

    /// Whether `target` is to replace the source's own request for `current`.
    pub fn supersedes(&mut self, source: Source, input: &Input, target: &Sizes, current: &Sizes) -> bool {
        let proposer = all(&mut self.rescuer, &mut self.others).find(|proposer| proposer.source() == source);
        proposer.is_some_and(|proposer| proposer.supersedes(input, target, current))
    }

    pub fn is_paused(&self, source: Source, now: Time) -> bool {
        self.paused_until.get(&source).is_some_and(|until| now < *until)
    }

    /// A request for `target` has failed.
    pub fn failed(&mut self, source: Source, input: &Input, target: &Sizes) {
        let proposer = all(&mut self.rescuer, &mut self.others).find(|proposer| proposer.source() == source);
        let pause = proposer.map_or(Some(FAILURE_PAUSE), |proposer| proposer.failed(input, target));
        if let Some(pause) = pause {
            self.paused_until.insert(source, input.now + pause);
        }
    }

    /// The spec has changed, by whoever's doing.
    pub fn resized(&mut self, config: &Config, now: Time) {
        for proposer in all(&mut self.rescuer, &mut self.others) {
            if let Some(pause) = proposer.resized(config) {
                self.paused_until.insert(proposer.source(), now + pause);
            }
        }
    }

    pub fn pause_all(&mut self, now: Time) {
        self.paused_until.extend(Source::iter().map(|source| (source, now + FAILURE_PAUSE)));
    }
}
