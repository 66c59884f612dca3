//! More CPU for a container's start, from when it waits to run until it is ready.

pub mod reach;
pub mod start;

use std::collections::BTreeMap;
use std::time::Duration;

use self::start::{Stage, Start, StartWatch};
use crate::model::{Container, Event, MilliCpu, Phase, Qos, Reason, Role, Sizes, Source, Time, Unit, counted_events};
use crate::node::intent::boosts::set_cpu_limit;
use crate::node::proposer::{FAILURE_PAUSE, Proposal, Proposer, ProposerContext};
use crate::node::step::Input;
use crate::node::step::pins::Pin;

/// The time between looks at the node's room, for a boost that holds some or waits for some.
const ROOM_POLL: Duration = Duration::from_millis(250);
/// A boost takes room only when no Pod has come for this long. The kubelet fails a Pod whose room has been taken since
/// the scheduler chose the node.
const ARRIVALS_OVER: Duration = Duration::from_secs(1);
/// A way back that has not begun after this long is worth a warning.
const OVERDUE: Duration = Duration::from_mins(1);

/// Why a boost ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
enum End {
    #[strum(to_string = "it is ready")]
    Ready,
    #[strum(to_string = "it has ended")]
    Over,
    #[strum(to_string = "it was not ready within the boost's timeout")]
    TimedOut,
    #[strum(to_string = "the node needs the room")]
    GaveWay,
    #[strum(to_string = "a ResourceQuota has refused a new Pod")]
    OverQuota,
    #[strum(to_string = "no policy boosts it any more")]
    SwitchedOff,
}

/// Where one container's boost stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum BoostState {
    #[default]
    Idle,
    Proposed,
    InForce,
    /// The way back has been proposed.
    Ending(End),
}

/// What is remembered of one container.
#[derive(Debug, Default)]
struct Tracker {
    watch: StartWatch,
    state: BoostState,
    /// The number of the start that is to get no more boost.
    closed: Option<u32>,
    ending_since: Option<Time>,
    /// The last reason for no boost that users have heard.
    excuse: Option<String>,
}

/// Proposes a higher CPU limit for the containers that are starting, and the way back for those that have started.
#[derive(Debug, Default)]
pub struct Boost {
    trackers: BTreeMap<String, Tracker>,
}

/// One step's work.
struct Round<'a> {
    input: &'a Input<'a>,
    context: &'a ProposerContext<'a>,
    target: Sizes,
    /// The CPU that a Guaranteed Pod may still take. `None` for any other Pod, whose boost takes no room.
    room: Option<MilliCpu>,
    proposal: Proposal,
}

impl Proposer for Boost {
    fn source(&self) -> Source {
        Source::Boost
    }

    fn setting(&self) -> &'static str {
        "The boost"
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        let pod = input.pod;
        let is_concerned = |container: &&Container| {
            let is_asked = container.role != Role::Init && timeout(container, input).is_some();
            pod.phase.is_live() && (is_asked || context.boosts.is_boosted(container) || self.is_ending(container))
        };
        let containers: Vec<_> = pod.containers.iter().filter(is_concerned).collect();
        self.trackers.retain(|name, _| containers.iter().any(|container| container.name == *name));
        if containers.is_empty() {
            return Proposal::default();
        }

        let mut round = Round::new(input, context);
        let mut starts = Vec::new();
        for container in containers {
            let tracker = self.trackers.entry(container.name.clone()).or_default();
            let start = tracker.watch.look(container, input);
            round.notice_spec(container, start, tracker);
            starts.push((container, start));
        }
        // The boosts of one Pod end together, in one patch, and only when the whole Pod is ready.
        let is_pod_starting = input.pod.awaits_readiness
            || starts.iter().any(|(container, start)| {
                context.boosts.is_boosted(container) && is_starting(container, *start, input)
            });
        for (container, start) in starts {
            let Some(tracker) = self.trackers.get_mut(&container.name) else { continue };
            if context.boosts.is_boosted(container) {
                round.keep_or_end(container, start, is_pod_starting, tracker);
            } else {
                round.begin(container, start, tracker);
            }
        }
        round.finish()
    }

    fn supersedes(&self, _: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        proposed != requested
    }

    /// A start gets one try. The way back is tried until it works.
    fn failed(&mut self, input: &Input, target: &Sizes) -> Option<Duration> {
        let mut pause = Some(FAILURE_PAUSE);
        for container in input.pod.containers.iter().filter(|container| raises(target, container).is_some()) {
            if let Some(tracker) = self.trackers.get_mut(&container.name) {
                tracker.closed = tracker.watch.number();
                pause = None;
            }
        }
        pause
    }
}

impl Boost {
    fn is_ending(&self, container: &Container) -> bool {
        self.trackers.get(&container.name).is_some_and(|tracker| matches!(tracker.state, BoostState::Ending(_)))
    }
}

impl<'a> Round<'a> {
    fn new(input: &'a Input<'a>, context: &'a ProposerContext<'a>) -> Self {
        let target = input.pod.spec();
        let ledger = context.ledger;
        let spare = if ledger.queue_length() == 0 { ledger.spare().cpu } else { MilliCpu::ZERO };
        let room = (Qos::of(&target) == Qos::Guaranteed).then_some(spare);
        Self { input, context, target, room, proposal: Proposal::default() }
    }

    /// The target of the boost's own request, if that is under way.
    fn requested(&self) -> Option<&'a Sizes> {
        self.context.request.filter(|(source, _)| *source == Source::Boost).map(|(_, target)| target)
    }

    /// Takes in a boost's entering or leaving the spec, and tells users.
    fn notice_spec(&mut self, container: &Container, start: Start, tracker: &mut Tracker) {
        let name = &container.name;
        let limit = container.spec.limits.cpu.unwrap_or_default();
        tracker.state = match (tracker.state, self.context.boosts.is_boosted(container)) {
            (BoostState::Proposed, true) => {
                let timeout = humantime::format_duration(timeout(container, self.input).unwrap_or_default());
                let message = format!("{name} has a CPU limit of {limit} until it is ready, for at most {timeout}.");
                self.proposal.warnings.push(Event::normal("ContainerBoosted", message));
                BoostState::InForce
            }
            (BoostState::Ending(end), false) => {
                let message = format!("{name} is back at a CPU limit of {limit}, because {end}.");
                self.proposal.warnings.push(Event::normal("ContainerBoostEnded", message));
                BoostState::Idle
            }
            // A user has chosen a CPU limit during the start.
            (BoostState::InForce, false) if self.context.last_change != Some(Source::Boost) => {
                tracker.closed = Some(start.number);
                BoostState::Idle
            }
            (_, true) => BoostState::InForce,
            (_, false) => BoostState::Idle,
        };
        tracker.ending_since.take_if(|_| tracker.state != BoostState::InForce);
    }

    fn keep_or_end(&mut self, container: &Container, start: Start, is_pod_starting: bool, tracker: &mut Tracker) {
        let Input { pod, now, .. } = *self.input;
        let must_give_way = pod.refusal().is_some() || (self.room.is_some() && self.context.ledger.lacks_cpu());
        let pin = self.input.pins(container).against_limit_rise::<MilliCpu>().next();
        let end = match timeout(container, self.input).map(|timeout| start.since + timeout) {
            None => End::SwitchedOff,
            _ if matches!(pin, Some(Pin::Quota(_))) => End::OverQuota,
            _ if pin.is_some() => End::SwitchedOff,
            _ if start.stage == Stage::Over => End::Over,
            Some(deadline) if start.stage == Stage::Ready && (!is_pod_starting || now >= deadline) => End::Ready,
            Some(deadline) if now >= deadline => End::TimedOut,
            _ if must_give_way || tracker.closed == Some(start.number) => End::GaveWay,
            Some(deadline) => {
                tracker.ending_since = None;
                self.proposal.wake_by(deadline.min(start.trusted_at.unwrap_or(deadline)));
                return self.poll_room();
            }
        };
        // A container that has waited too long for its process still gets a boost when it has one.
        if matches!(end, End::Ready | End::GaveWay) {
            tracker.closed = Some(start.number);
        }
        tracker.state = BoostState::Ending(end);
        if now.since(*tracker.ending_since.get_or_insert(now)) >= OVERDUE {
            let message = format!(
                "The boost of {} is over, but its CPU limit cannot go back until another resize of the Pod has ended. \
                 `kubectl resize explain` shows that resize.",
                container.name
            );
            self.proposal.warnings.push(Event::warning(counted_events::BOOST_PROLONGED, message));
        }
        self.context.boosts.take_back(&container.name, &mut self.target, self.context.baseline);
    }

    fn begin(&mut self, container: &Container, start: Start, tracker: &mut Tracker) {
        // A container that has been ready is not starting when it fails a probe later.
        if start.stage == Stage::Ready {
            tracker.closed = Some(start.number);
        }
        if tracker.closed == Some(start.number) || !is_starting(container, start, self.input) {
            return;
        }
        match self.limit(container) {
            Ok(Some(limit)) => {
                set_cpu_limit(&mut self.target, &container.name, limit);
                tracker.state = BoostState::Proposed;
            }
            Ok(None) => {}
            Err(cause) if tracker.excuse.as_ref() == Some(&cause) => {}
            Err(cause) => {
                let message = format!("There is no boost for this start: {cause}.");
                self.proposal.warnings.push(Event::normal(counted_events::BOOST_SKIPPED, message));
                tracker.excuse = Some(cause);
            }
        }
    }

    /// The limit to ask for. `None` if it is too early to tell, and an error if there is to be no boost.
    fn limit(&mut self, container: &Container) -> Result<Option<MilliCpu>, String> {
        let Input { pod, settings, ownership, limit_ranges, .. } = *self.input;
        let Some(size) = settings.boost(container).and_then(|boost| boost.value.cpu) else { return Ok(None) };
        match self.context.obstacle {
            Some(verdict) if verdict.reason.is_outcome() => return Err(verdict.message.trim_end_matches('.').into()),
            Some(_) if pod.phase != Phase::Pending => return Ok(None),
            _ if !ownership.is_known() => return Ok(None),
            _ => {}
        }
        if settings.pause().is_some() {
            return Err("automatic resizes are paused".into());
        }
        if pod.annotations.is_boosted_by_vpa {
            return Err("a VerticalPodAutoscaler or another booster boosts the Pod already".into());
        }
        let chosen = self.context.baseline.of(&container.name).limits.cpu;
        let limit = reach::limit(pod, container, size, chosen, self.input.pins(container), ownership, limit_ranges)?;
        // Once the request is under way, its own claim has taken the spare room.
        if let Some(limit) = self.requested().and_then(|target| raises(target, container)) {
            return Ok(Some(limit));
        }
        if self.context.unfinished_change.is_some_and(|source| source != Source::Boost) {
            return Ok(None);
        }
        self.within_room(container, limit)
    }

    fn within_room(&mut self, container: &Container, limit: MilliCpu) -> Result<Option<MilliCpu>, String> {
        let Some(room) = self.room.filter(|_| self.target.is_tied(&container.name)) else { return Ok(Some(limit)) };
        let ledger = self.context.ledger;
        let name = &container.name;
        if ledger.pins_cpus() {
            return Err(format!(
                "{name} is Guaranteed, on a node whose static CPU or memory manager assigns resources"
            ));
        }
        self.poll_room();
        // The kubelet would admit the Pod at its boosted size, and fail it if that did not fit.
        let is_admitted = self.input.pod.kubelet.admitted_at.is_some();
        if !is_admitted || self.input.now < ledger.last_arrival() + ARRIVALS_OVER {
            return Ok(None);
        }
        let present = container.spec.limits.cpu.unwrap_or_default();
        let fitting = limit.min(present + room);
        if fitting < limit && fitting < present.share(11, 10) {
            return Err(format!("the CPU request of {name} would have to rise, and the node has no free room"));
        }
        self.room = Some(room - (fitting - present));
        Ok(Some(fitting))
    }

    fn poll_room(&mut self) {
        if self.room.is_some() {
            self.proposal.wake_by(self.input.now + ROOM_POLL);
        }
    }

    fn finish(mut self) -> Proposal {
        let pod = self.input.pod;
        // Another resize of this Pod goes first, unless it may be waiting for the boost's room.
        let holds_it_up =
            self.room.is_some() && pod.refusal().is_some_and(|refusal| refusal.reason == Reason::Deferred);
        let is_free = self.context.unfinished_change.is_none_or(|source| source == Source::Boost);
        // A patch that got no answer may still land, and must not be taken for a user's then.
        let unanswered = self.requested().filter(|_| self.input.unanswered_since.is_some());
        let wanted = (self.target != pod.spec() && (is_free || holds_it_up)).then_some(self.target);
        self.proposal.target = unanswered.cloned().or(wanted);
        self.proposal
    }
}

/// `None` if the container is to have no boost.
fn timeout(container: &Container, input: &Input) -> Option<Duration> {
    let boost = input.settings.boost(container)?.value;
    boost.cpu.map(|_| boost.timeout())
}

fn is_starting(container: &Container, start: Start, input: &Input) -> bool {
    let has_time = timeout(container, input).is_some_and(|timeout| input.now < start.since + timeout);
    has_time && matches!(start.stage, Stage::Waiting | Stage::Running)
}

/// The container's CPU limit in `target`, if that is above the spec's.
fn raises(target: &Sizes, container: &Container) -> Option<MilliCpu> {
    target.of(&container.name).limits.cpu.filter(|limit| Some(*limit) > container.spec.limits.cpu)
}
