//! Which size a Pod should have when no user asks for one.
//!
//! A new source of resizes is a `Policy` in a file here, named in `Policies::default`, and a row in `step/rules.rs`.

mod boost;
pub mod consent;
mod give_back;
pub mod guard;
mod least_memory;
mod proposal;
mod put_back;
mod rescue;
mod restore;
mod right_size;
pub mod sizing_terms;
mod start;
pub mod templates;
pub mod usage;
mod vpa;
mod workload;

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

pub use self::proposal::PolicyContext;
use self::proposal::{FAILURE_PAUSE, Policy};
use crate::decide::capacity::free_memory::Stake;
use crate::decide::status::warnings;
use crate::decide::step::{Input, Plan, pod_range, validate};
use crate::model::{Bytes, Config, Event, Scope, Sizes, Source, Time};

/// What all the policies of a Pod ask for in one step. `Proposal` explains the fields.
#[derive(Debug, Default)]
pub struct Proposals {
    pub targets: BTreeMap<Source, Sizes>,
    pub warnings: Vec<Event>,
    pub tripwires: BTreeMap<Scope, Bytes>,
    pub slab_trials: BTreeMap<Scope, Bytes>,
    pub needed_limits: BTreeMap<String, Bytes>,
    pub unserved: Vec<String>,
    pub has_plans: bool,
    pub stake: Stake,
}

impl Proposals {
    /// As much of `target` as is not known to be refused. A memory rescue is tried in any case, or it is a kill.
    fn unless_refused(&mut self, source: Source, target: Sizes, input: &Input) -> Option<Sizes> {
        let pod = input.pod;
        if source.rules().is_urgent && target.raises_a_memory_limit_of(&pod.spec()) {
            return Some(target);
        }
        if input.node.defers_resizes && !pod.is_critical() {
            self.has_plans = true;
            return None;
        }
        let bounds = input.ownership.pod_bounds(input.settings);
        let allowed = pod_range::within(pod, target.clone(), &bounds);
        if allowed == pod.spec() && allowed != target {
            let message = "A LimitRange for whole Pods allows no further automatic resize.";
            self.warnings.push(Event::normal("ContainerResizeSkipped", message));
            return None;
        }
        Some(allowed)
    }
}

/// One Pod's policies, and the pauses between their requests.
#[derive(Debug)]
pub struct Policies {
    all: Vec<Box<dyn Policy>>,
    paused_until: BTreeMap<Source, Time>,
    /// When the Pod last needed a rescue; at first, when its policies were first asked.
    quiet_since: Option<Time>,
}

impl Default for Policies {
    fn default() -> Self {
        // Rescue is first, because the others go by the quiet time that it ends.
        let all: Vec<Box<dyn Policy>> = vec![
            Box::new(rescue::Rescue::default()),
            Box::new(boost::Boost::default()),
            Box::new(start::Start::default()),
            Box::new(workload::Kept::default()),
            Box::new(vpa::FollowVpa),
            Box::new(put_back::PutBack::default()),
            Box::new(workload::Learned::default()),
            Box::new(right_size::RightSize::default()),
            Box::new(give_back::GiveBack),
            Box::new(restore::Restore),
        ];
        Self { all, paused_until: BTreeMap::new(), quiet_since: None }
    }
}

impl Policies {
    /// Asks each policy. It fills in the quiet time and the pause of `context` for each.
    pub fn propose(&mut self, input: &Input, context: PolicyContext, out: &mut Plan) -> Proposals {
        let mut proposals = Proposals::default();
        proposals
            .warnings
            .extend(input.ownership.warning(input.pod, input.settings).filter(|_| context.obstacle.is_none()));
        for policy in &mut self.all {
            let source = policy.source();
            let waits_for_boost = !source.rules().during_boost && context.boosts.any_in(input.pod);
            if waits_for_boost || (context.obstacle.is_some() && !source.rules().serves_starts) {
                continue;
            }
            let quiet_for = input.now.since(*self.quiet_since.get_or_insert(input.now));
            let is_paused = self.paused_until.get(&source).is_some_and(|until| input.now < *until);
            let proposal = policy.propose(input, &PolicyContext { quiet_for, is_paused, ..context });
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
            proposals.tripwires.extend(proposal.tripwires);
            proposals.slab_trials.extend(proposal.slab_trials);
            proposals.needed_limits.extend(proposal.needed_limits);
            proposals.unserved.extend(proposal.unserved);
            proposals.has_plans |= proposal.has_plans;
            proposals.stake = proposal.stake.unwrap_or(proposals.stake);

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
                Err(cause) => proposals.warnings.push(warnings::invalid(policy.setting(), &cause)),
            }
        }
        proposals
    }

    /// Whether `proposed` is to replace the source's own request for `current`.
    pub fn supersedes(&self, source: Source, input: &Input, proposed: &Sizes, current: &Sizes) -> bool {
        let policy = self.all.iter().find(|policy| policy.source() == source);
        policy.is_some_and(|policy| policy.supersedes(input, proposed, current))
    }

    pub fn is_paused(&self, source: Source, now: Time) -> bool {
        self.paused_until.get(&source).is_some_and(|until| now < *until)
    }

    /// A request for `target` has failed.
    pub fn failed(&mut self, source: Source, input: &Input, target: &Sizes) {
        let policy = self.all.iter_mut().find(|policy| policy.source() == source);
        let pause = policy.map_or(Some(FAILURE_PAUSE), |policy| policy.failed(input, target));
        if let Some(pause) = pause {
            self.paused_until.insert(source, input.now + pause);
        }
    }

    /// The spec has changed, by whoever's doing.
    pub fn resized(&mut self, config: &Config, now: Time) {
        for policy in &mut self.all {
            if let Some(pause) = policy.resized(config) {
                self.paused_until.insert(policy.source(), now + pause);
            }
        }
    }

    pub fn pause_all(&mut self, now: Time) {
        self.paused_until.extend(Source::iter().map(|source| (source, now + FAILURE_PAUSE)));
    }
}
