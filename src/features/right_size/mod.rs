//! Right-sizing under `Apply`: one resize for all the containers of a Pod, when any of them calls for it.

pub mod advice;
pub mod horizon;
pub mod profiler;
pub mod replay;
pub mod report;
pub mod reserve;
pub mod sizing;
pub mod start;
pub mod terms;
pub mod witness;

use std::collections::BTreeMap;
use std::time::Duration;

use self::advice::Urge;
use self::sizing::Sizing;
use self::terms::Terms;
use super::rescue::pressure::is_rescue_near;
use crate::model::{Bytes, Config, Event, MilliCpu, Resources, Sizes, Source, Time, Unit, Usage, counted_events};
use crate::node::proposer::{Proposal, Proposer, ProposerContext};
use crate::node::step::Input;
use crate::node::step::backoff::Failures;
use crate::node::usage::profile::NOISE;

/// The pause after a failure doubles with each one in a row.
const FIRST_PAUSE: Duration = Duration::from_mins(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(256);
/// A partial growth must not be followed at once by another.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
/// A placeholder that is being replaced, or that a new agent has yet to see, is back within this time.
const RESERVE_GRACE: Duration = Duration::from_secs(20);

/// Proposes the sizer's advice.
#[derive(Debug, Default)]
pub struct RightSize {
    failures: Failures,
    /// After a failure, nothing is proposed before this time.
    retry_at: Time,
    /// The last request waited for room, so room is a reason to try again sooner.
    lacked_room: bool,
    no_reserve_since: Option<Time>,
    /// By container.
    trials: BTreeMap<String, CacheTrial>,
}

impl Proposer for RightSize {
    fn source(&self) -> Source {
        Source::RightSize
    }

    fn setting(&self) -> &'static str {
        "The advice of rightSize"
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        let pod = input.pod;
        let mut proposal = Proposal::default();
        let mut target = pod.spec();
        let mut urge = Urge::None;
        self.no_reserve_since = context.ledger.reserved().is_none().then(|| self.no_reserve_since.unwrap_or(input.now));
        for mut sizing in pod.containers.iter().filter_map(|container| Sizing::of(input, container, context)) {
            proposal.warnings.extend(events(&sizing));
            if let Some(since) = self.no_reserve_since.filter(|_| input.settings.is_lowered(sizing.container)) {
                if input.now < since + RESERVE_GRACE {
                    proposal.wake_by(since + RESERVE_GRACE);
                } else {
                    sizing.terms.raise_to(sizing.terms.chosen.requests.amounts().memory);
                }
            }
            // Nothing is known of what a container that is down needs now.
            if let Some(reading) = input.reading(sizing.container).filter(|_| input.is_watched(sizing.container)) {
                self.spare_hot_cache(&mut sizing, reading.usage, context);
                let mut advice = sizing.advice();
                if sizing.shares_forecast(input) {
                    advice = advice.following(context.shares.of(&sizing.container.name).requests, &sizing.terms);
                }
                proposal.warnings.extend(under_vpa_minimum(input, &sizing, advice.next));
                target.insert(sizing.container.name.clone(), advice.next);
                urge = urge.max(advice.urge);
            }
        }
        if urge == Urge::Grow {
            keep_memory_limits(&mut target, &pod.spec());
            let extra = pod.room_for(&target) - pod.room_desired();
            if context.ledger.beside_ways_back(&pod.id.uid).is_some_and(|open| extra.memory > open) {
                keep_memory(&mut target, &pod.spec());
                let message = "The memory request is not raised, because the node's remaining room is kept for a \
                               Guaranteed Pod whose limit was lowered and may have to rise again.";
                proposal.warnings.push(Event::normal(counted_events::RIGHT_SIZE_SKIPPED, message));
            }
        }
        // An init container that is as large keeps the room all the same.
        let frees_room = !pod.room_desired().fits_in(pod.room_for(&target));
        let is_called_for = (urge == Urge::Grow && target != pod.spec()) || (urge == Urge::Shrink && frees_room);
        let is_due = is_called_for && input.ownership.is_known() && !is_rescue_near(input, context.ceilings, &target);
        let is_paused = self.is_paused(input, context, &target);
        proposal.target = (is_due && !is_paused).then_some(target);
        proposal
    }

    fn supersedes(&self, _: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        proposed.asks_much_more_than(requested)
    }

    fn resized(&mut self, _: &Config) -> Option<Duration> {
        (self.failures, self.retry_at) = Default::default();
        Some(SHORTEST_PAUSE)
    }

    fn failed(&mut self, input: &Input, _: &Sizes) -> Option<Duration> {
        self.retry_at = input.now + self.failures.add(FIRST_PAUSE, LONGEST_PAUSE);
        Some(SHORTEST_PAUSE)
    }
}

impl RightSize {
    fn is_paused(&mut self, input: &Input, context: &ProposerContext, target: &Sizes) -> bool {
        let pod = input.pod;
        let extra = |sizes: &Sizes| pod.room_for(sizes) - pod.room_desired();
        if let Some((Source::RightSize, requested)) = context.request {
            self.lacked_room = !extra(requested).fits_in(context.ledger.open_to(&pod.id.uid));
            return false;
        }
        let has_room_now = self.lacked_room && !extra(target).min(context.ledger.spare()).fits_in(NOISE);
        input.now < self.retry_at && !has_room_now
    }

    fn spare_hot_cache(&mut self, sizing: &mut Sizing, usage: Usage, context: &ProposerContext) {
        let container = sizing.container;
        if sizing.terms.is_guaranteed {
            let requested = context.request.filter(|(source, _)| *source == Source::RightSize);
            let limit = requested.and_then(|(_, target)| target.of(&container.name).limits.memory);
            let lower = limit.filter(|limit| Some(*limit) < container.spec.limits.memory);
            sizing.terms.keep_above(self.trials.entry(container.name.clone()).or_default().least(lower, usage));
        }
    }
}

/// A request is all or nothing, and a growth must not wait for a memory shrink.
fn keep_memory_limits(target: &mut Sizes, spec: &Sizes) {
    for (name, resources) in target.iter_mut() {
        if resources.limits.memory < spec.of(name).limits.memory {
            resources.copy::<Bytes>(spec.of(name));
        }
    }
}

fn keep_memory(target: &mut Sizes, spec: &Sizes) {
    for (name, resources) in target.iter_mut() {
        resources.copy::<Bytes>(spec.of(name));
    }
}

fn events(Sizing { container, profile, terms, notes }: &Sizing) -> Vec<Event> {
    let name = &container.name;
    let mut events = Vec::new();
    if !notes.is_empty() {
        let message = format!("Right-sizing leaves {name} alone, in whole or in part: {}.", notes.join("; "));
        events.push(Event::normal(counted_events::RIGHT_SIZE_SKIPPED, message));
    }
    let learn = terms.block.learn();
    if profile.steering.is_contested() && profile.steering.is_paused(learn, profile.watched()) {
        let pause = humantime::format_duration(profile.steering.pause(learn));
        let message = format!(
            "Something keeps changing the size of {name} after right-sizing, so the agent leaves it alone for {pause}. \
             If an operator owns that size, set rightSize.mode to Recommend for it."
        );
        events.push(Event::warning(counted_events::RIGHT_SIZE_BACKED_OFF, message));
    }
    events
}

/// Whoever moves over from VPA may take its bounds to hold still.
fn under_vpa_minimum(input: &Input, Sizing { container, terms, .. }: &Sizing, next: Resources) -> Option<Event> {
    fn is_under<U: Unit>(least: Resources, next: Resources, terms: &Terms) -> bool {
        !terms.is_fixed::<U>() && U::of(next.requests) < U::of(least.requests).min(U::of(terms.chosen.requests))
    }
    let vpa = input.settings.policy()?.vpa_minimum.as_ref()?;
    let least = Resources { requests: vpa.for_container(&container.name), ..Resources::default() };
    (is_under::<MilliCpu>(least, next, terms) || is_under::<Bytes>(least, next, terms)).then(|| {
        let message = format!(
            "Right-sizing takes {} under {}, which is the minAllowed of the VerticalPodAutoscaler {}. To keep that \
             bound, apply the policy that `kubectl resize import` prints.",
            container.name,
            least.requests.amounts(),
            vpa.name
        );
        Event::warning("ContainerUnderVPAMinimum", message)
    })
}

/// Less than this may be the program's own code.
const HOT: Bytes = Bytes::mib(8);

/// Finds hot page cache by trial. A kernel with the multi-generational LRU, as most now have, calls no file page active
/// that is only read, so the first sign of a hot file set is that it comes back while a shrink reclaims it.
#[derive(Debug, Default)]
struct CacheTrial {
    /// The limit that is being tried, and the usage when that began.
    tried: Option<(Bytes, Usage)>,
    /// The most that the container held when a trial began.
    whole: Bytes,
    least: Bytes,
}

impl CacheTrial {
    /// The lowest limit that is still worth a try. `target` is that of a shrink which is under way.
    pub fn least(&mut self, target: Option<Bytes>, usage: Usage) -> Bytes {
        self.tried.take_if(|(tried, _)| Some(*tried) != target);
        if let Some(target) = target {
            let (_, before) = *self.tried.get_or_insert((target, usage));
            self.whole = self.whole.max(before.current);
            if usage.refaults - before.refaults >= HOT {
                // What comes back after one trial must not fail the next, whose limit has room for all of it.
                self.least = target.share(2, 1).min(self.whole.share(5, 4));
            }
        }
        self.least
    }
}
