//! A resize that is not in the spec yet: validate, wait for room, shrink, see that it holds, and only then submit.

pub mod partial;
pub mod state;
pub mod wait;

use std::time::Duration;

use self::state::{DryRun, RequestState, needed_hold};
use self::wait::{Clock, Objection, Timeouts, Wait};
use super::write_ahead;
use crate::model::{Amounts, Call, CallError, Container, Phase, Pod, Reason, Sizes, Source, Strategy, Time, Verdict};
use crate::node::actuator::{Actuator, Progress};
use crate::node::room::ledger::{Ledger, Via};
use crate::node::room::queue::{Claim, ClaimKind, Rank};
use crate::node::status::info::ResizeInfo;
use crate::node::status::{messages, risks};
use crate::node::step::emergency::{self, EmergencyLimits};
use crate::node::step::rules::{BaselineEffect, Partial};
use crate::node::step::{Caller, Input, Plan, Preemption, Shortfall, support};
use crate::node::usage::fit::Shortage;

/// Gates are removed one Pod at a time. Requests released within this time compete by rank, and not by luck.
const GATHER: Duration = Duration::from_secs(2);
/// A patch that was sent may yet change the spec, so its reply and the watch get this much longer than the timeout.
const GRACE_ONCE_SENT: Duration = Duration::from_mins(5);
const SHORTEST_WAKE: Duration = Duration::from_millis(100);

/// A wanted size on its way into the Pod's spec. It ends in the spec or changes nothing.
#[derive(Debug)]
pub struct Request {
    info: ResizeInfo,
    target: Sizes,
    /// The target before it was cut to what the node or the API server allows.
    asked: Sizes,
    state: RequestState,
    /// What it last had to wait for. Its condition is computed from this.
    wait: Option<Wait>,
    timeouts: Timeouts,
}

/// Who gives the actuator its goal in one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Request,
    SpecChange,
}

/// Why a request stops short of the spec in this step.
enum Halt {
    /// It goes on by itself in a moment, so its condition stays as it is.
    Busy,
    Wait(Wait),
    Fail(Verdict),
}

impl Request {
    pub fn new(info: ResizeInfo, target: Sizes, now: Time) -> Self {
        let state = if info.rules().dry_run {
            RequestState::Validating { dry_run: DryRun::Due }
        } else {
            RequestState::Queued { held_since: None }
        };
        Self { info, asked: target.clone(), target, state, wait: None, timeouts: Timeouts::new(Clock::Work, now) }
    }

    /// For a request that had this condition when the agent restarted. It is validated again.
    pub fn recovered_from(self, condition: Verdict) -> Self {
        let wait = if condition.reason == Reason::NotRunning { Wait::Start } else { Wait::Recovered };
        Self { wait: Some(wait(condition)), ..self }
    }

    /// For a request that was displaced, and begins again. A dry run that has passed holds for the same target.
    pub fn continuing(mut self, earlier: Self) -> Self {
        if earlier.state.is_valid() && earlier.asked == self.asked {
            self.state.queue();
        }
        Self { info: self.info.continuing(earlier.info), ..self }
    }

    pub fn source(&self) -> Source {
        self.info.source()
    }

    /// Whether it comes from the request annotation.
    pub fn is_users(&self) -> bool {
        self.source() == Source::Request
    }

    pub fn info(&self) -> &ResizeInfo {
        &self.info
    }

    pub fn target(&self) -> &Sizes {
        &self.target
    }

    /// What its source's later wishes are to be compared with. A rescue wants all that it lacks, at once.
    pub fn asked(&self) -> &Sizes {
        if self.info.rules().follows_need { &self.target } else { &self.asked }
    }

    /// Goes on under the same record, for another target. It must not have been sent.
    pub fn retarget(&mut self, target: Sizes, now: Time) {
        self.state = Self::new(self.info.clone(), target.clone(), now).state;
        self.target = target;
    }

    pub fn for_report(&mut self) -> (&mut ResizeInfo, &Sizes) {
        (&mut self.info, &self.target)
    }

    pub fn into_parts(self) -> (ResizeInfo, Sizes) {
        (self.info, self.target)
    }

    /// Whether a new spec is this request's doing.
    pub fn led_to(&self, spec: &Sizes) -> bool {
        self.target == *spec || self.state == RequestState::Submitted
    }

    /// Whether nothing but room and Kueue could still hold it back.
    pub fn is_chargeable(&self) -> bool {
        self.state.is_valid() && self.timeouts.running() != Clock::Gates
    }

    pub fn has_room(&self) -> bool {
        self.state.has_room()
    }

    /// Whether the spec may have changed already, so that the request can no longer be dropped.
    pub fn is_sent(&self) -> bool {
        self.state.is_sent()
    }

    /// Whether it waits for gates, quota, room or the Pod's start.
    pub fn is_pending(&self) -> bool {
        self.timeouts.running() != Clock::Work
    }

    pub fn waits_for_kueue(&self) -> bool {
        matches!(self.wait, Some(Wait::Kueue(_)))
    }

    /// Whether it has had to wait for anything. One that has not can be dropped without a word.
    pub fn has_waited(&self) -> bool {
        self.wait.is_some()
    }

    pub fn replied(&mut self, result: Result<(), &CallError>, pod: &Pod, emergency: &EmergencyLimits, now: Time) {
        // Otherwise the call was an earlier request's.
        if !self.state.awaits_reply() {
            return;
        }

        if matches!(result, Err(CallError::OverQuota(_) | CallError::Rejected(_)))
            && self.info.rules().partial == Partial::Always
            && let Some(smaller) = partial::halved(pod, &self.target)
            && emergency::are_in(emergency, &smaller)
        {
            self.target = smaller;
            self.state.queue();
        } else if let Err(CallError::OverQuota(cause)) = result
            && !self.info.rules().waits_for_quota
        {
            self.state.replied(Err(&CallError::Rejected(cause.clone())), now);
        } else {
            self.state.replied(result, now);
        }
    }

    /// Returns the request's condition if it has news; an outcome ends the request. `actuator` is absent while an
    /// earlier resize still needs it.
    pub fn step(
        &mut self,
        input: &Input,
        ledger: &mut Ledger,
        kueue: impl Fn(&Sizes) -> Option<Objection>,
        actuator: Option<&mut Actuator>,
        out: &mut Plan,
    ) -> (Option<Verdict>, Driver) {
        let (halt, driver) = if let Some(halt) = self.check(input, ledger, kueue, out) {
            self.leave_queue(input.pod, ledger);
            (halt, Driver::SpecChange)
        } else {
            self.proceed(input, ledger, actuator, out)
        };
        let verdict = match halt {
            Halt::Fail(verdict) => Some(verdict),
            Halt::Wait(wait) => self.keep_waiting(Some(wait), driver, input, out),
            Halt::Busy => self.keep_waiting(None, driver, input, out),
        };
        let conflict = verdict.as_ref().and_then(|verdict| emergency::conflict(input.emergency, verdict));
        (conflict.filter(|_| self.info.rules().saves_lives).or(verdict), driver)
    }

    /// Finds whatever keeps the request out of the queue. What can never pass comes first. The dry run is sent even
    /// behind gates, so that a mistake shows at once.
    fn check(
        &mut self,
        input: &Input,
        ledger: &Ledger,
        kueue: impl Fn(&Sizes) -> Option<Objection>,
        out: &mut Plan,
    ) -> Option<Halt> {
        if let RequestState::Refused(verdict) = &self.state {
            return Some(Halt::Fail(verdict.clone()));
        }
        let is_for_start = self.info.rules().serves_starts && input.pod.phase.is_live();
        if let Some(verdict) = support::obstacle(input).filter(|_| !is_for_start) {
            let is_lasting = verdict.reason.is_outcome();
            return Some(if is_lasting { Halt::Fail(verdict) } else { Halt::Wait(Wait::Start(verdict)) });
        }
        let infeasible = support::swap_obstacle(input, &self.target).or_else(|| self.fit_to_node(input, ledger));
        if let Some(verdict) = infeasible {
            return Some(Halt::Fail(verdict));
        }
        if !self.is_sent() && !emergency::are_in(input.emergency, &self.target) {
            return Some(Halt::Wait(Wait::EarlierResize));
        }
        self.send_dry_run(input, out);
        if self.is_users() && input.pod.annotations.awaits_only_confirmation() {
            // Nobody should be asked about a size that the API server then refuses.
            let is_validating = matches!(self.state, RequestState::Validating { .. });
            return Some(if is_validating { Halt::Busy } else { Halt::Wait(Wait::Confirmation) });
        }
        if self.is_gated(input) {
            return Some(Halt::Wait(Wait::Gates));
        }
        if let Some(verdict) = self.keep_to_least_limit(input) {
            return Some(Halt::Fail(verdict));
        }
        if let RequestState::OverQuota { message, .. } = &self.state {
            return Some(Halt::Wait(Wait::Quota(message.clone())));
        }
        match kueue(&self.target).filter(|_| !self.is_sent()) {
            Some(Objection::NotAdmitted(extra)) => Some(Halt::Wait(Wait::Kueue(extra))),
            Some(Objection::Refused(verdict)) => Some(Halt::Fail(verdict)),
            None if !self.lowers_memory(input.pod) => None,
            None => support::stopped_container(input, &self.target).map(|verdict| Halt::Wait(Wait::Start(verdict))),
        }
    }

    /// Cuts a target that is known to kill, or returns the verdict on it.
    fn keep_to_least_limit(&mut self, input: &Input) -> Option<Verdict> {
        if self.is_sent() || self.info.rules().only_grows || input.pod.annotations.accepts_risk_of(self.info.id()) {
            return None;
        }
        risks::refusal(input, &self.target)?;
        self.cut(input, partial::above_least_limits(input, &self.target));
        risks::refusal(input, &self.target).map(|risk| messages::under_least_limit(&risk, self.source()))
    }

    /// Cuts a target that is larger than the whole node, or returns the verdict on it.
    fn fit_to_node(&mut self, input: &Input, ledger: &Ledger) -> Option<Verdict> {
        let pod = input.pod;
        let verdict = ledger.infeasible(pod.room_for(&self.target))?;
        let most = ledger.node().allocatable - pod.room_desired();
        // It is the spec that is too large, in a resource that this request leaves alone.
        if self.info.rules().only_grows && (pod.room_for(&self.target) - pod.room_desired()).fits_in(most) {
            return None;
        }
        let was_cut = self.cut(input, partial::within_room(pod, &self.target, most));
        (!was_cut).then_some(verdict)
    }

    /// Takes the smaller target and returns true, if there is one and a part will do.
    fn cut(&mut self, input: &Input, smaller: Option<Sizes>) -> bool {
        let accepts_part = match self.info.rules().partial {
            Partial::Never => false,
            Partial::IfAnnotated => input.pod.annotations.partial,
            Partial::Always => true,
        };
        let will_do = |smaller: &Sizes| accepts_part && emergency::are_in(input.emergency, smaller);
        let Some(smaller) = smaller.filter(will_do) else { return false };
        let larger = std::mem::replace(&mut self.target, smaller);
        self.info.cut_from(larger);
        true
    }

    fn send_dry_run(&mut self, input: &Input, out: &mut Plan) {
        match &mut self.state {
            RequestState::OverQuota { retry_at, .. } if input.now < *retry_at => out.wake_by(*retry_at),
            RequestState::Validating { dry_run } | RequestState::OverQuota { dry_run, .. }
                if *dry_run == DryRun::Due =>
            {
                let call = Call::Validate(self.target.changes_from(&input.pod.spec()));
                if input.try_call(Caller::Request, call, out) {
                    *dry_run = DryRun::Sent;
                }
            }
            _ => {}
        }
    }

    /// Enters and leaves `Gated`. Gates hold back only a user's request.
    fn is_gated(&mut self, input: &Input) -> bool {
        let has_gates = self.is_users() && !input.pod.annotations.gates().is_empty();
        if has_gates {
            if self.state.is_valid() && !self.is_sent() {
                self.state = RequestState::Gated;
            }
            return true;
        }
        if self.timeouts.running() == Clock::Gates {
            self.timeouts = Timeouts::new(Clock::Queue, input.now);
        }
        // The last gate may have gone while the dry run was under way.
        let passed_behind_gates = matches!((&self.state, &self.wait), (RequestState::Queued { .. }, Some(Wait::Gates)));
        if self.state == RequestState::Gated || passed_behind_gates {
            self.state = RequestState::Gathering { until: input.now + GATHER };
        }
        false
    }

    /// Room comes before the shrink, because a fence may stand for only a short time.
    fn proceed(
        &mut self,
        input: &Input,
        ledger: &mut Ledger,
        actuator: Option<&mut Actuator>,
        out: &mut Plan,
    ) -> (Halt, Driver) {
        let pod = input.pod;
        let no_room = self.take_room(input, ledger, out);
        self.claim(pod, ledger);

        if !self.lowers_memory(pod) || !self.state.is_valid() {
            let is_recorded = matches!(self.wait, Some(Wait::Patch)) && input.is_reported;
            if self.info.rules().is_recorded_first && self.has_room() && !is_recorded {
                return (Halt::Wait(Wait::Patch), Driver::SpecChange);
            }
            self.submit(input, ledger, out);
            // The agent's own resize is announced with its patch. A user's has been, or is about to be as a spec change.
            let is_announced = self.is_sent() && self.info.rules().baseline == BaselineEffect::Keep;
            let wait = no_room.or(is_announced.then_some(Wait::Patch));
            return (wait.map_or(Halt::Busy, Halt::Wait), Driver::SpecChange);
        }
        let Some(actuator) = actuator else {
            self.leave_queue(pod, ledger);
            return (Halt::Wait(Wait::EarlierResize), Driver::SpecChange);
        };
        let halt = match self.shrink(input, ledger, actuator, out) {
            Ok(wait) => no_room.or(wait).map_or(Halt::Busy, Halt::Wait),
            // A shrink that cannot go on now needs no room.
            Err(halt) => {
                if !self.is_sent() {
                    self.leave_queue(pod, ledger);
                }
                halt
            }
        };
        (halt, Driver::Request)
    }

    /// Also where it is the spec that has the lower limit already: this request may be what gets the spec admitted.
    fn lowers_memory(&self, pod: &Pod) -> bool {
        let is_lowered = |container: &Container| container.lowered_limit(&self.target).is_some();
        !self.info.rules().only_grows && pod.containers.iter().any(is_lowered)
    }

    fn claim(&self, pod: &Pod, ledger: &mut Ledger) {
        let kind = if self.is_sent() {
            ClaimKind::Sent
        } else if self.has_room() {
            ClaimKind::Taken
        } else {
            ClaimKind::Waiting
        };
        let rank = Rank::new(pod.priority, self.info.since());
        ledger.set_claim(&pod.id.uid, Via::Request, Some(Claim { rank, extra: self.extra_room(pod), kind }));
    }

    fn extra_room(&self, pod: &Pod) -> Amounts {
        pod.room_for(&self.target) - pod.room_held().max(pod.room_desired())
    }

    fn leave_queue(&mut self, pod: &Pod, ledger: &mut Ledger) {
        ledger.set_claim(&pod.id.uid, Via::Request, None);
        if self.has_room() && !self.is_sent() {
            self.state.queue();
        }
    }

    /// Takes the room if it is this request's turn; otherwise says where it stands.
    fn take_room(&mut self, input: &Input, ledger: &mut Ledger, out: &mut Plan) -> Option<Wait> {
        let pod = input.pod;
        let grows = !pod.room_for(&self.target).fits_in(pod.room_desired());
        match self.state {
            RequestState::Gathering { until } if grows && input.now < until => {
                out.wake_by(until);
                return None;
            }
            RequestState::Gathering { .. } | RequestState::Queued { .. } => {}
            RequestState::Granted | RequestState::Holding { .. } if self.has_lost_room(input, ledger) => {}
            _ => return None,
        }
        self.state.queue();
        self.claim(pod, ledger);
        let strategy =
            if self.info.rules().goes_first { Strategy::BestEffortFifo } else { input.config.queue.strategy };
        let standing = if self.info.rules().may_preempt {
            ledger.standing(&pod.id.uid, Via::Request, strategy)
        } else {
            ledger.standing_beside_vacancies(&pod.id.uid, strategy)
        };
        // With a plan for preemption it is submitted as it is: a Deferred growth keeps the scheduler off the room.
        // It must not overtake another Pod's patch, or the kubelet would give it that Pod's room.
        let may_preempt_now = *input.preemption == Preemption::Ready && !ledger.has_sent_claim();
        let standing = standing.filter(|standing| standing.blocked || !may_preempt_now);
        // Until the kubelet has applied a shrink, the Pod holds room beyond its spec. No claim is needed for that.
        let still_held = pod.room_held() - pod.room_desired();
        if let Some(standing) = standing
            && !self.cut(input, partial::within_room(pod, &self.target, standing.available + still_held))
        {
            if self.info.rules().may_preempt && !standing.blocked {
                out.shortfall = Some(Shortfall { lacking: standing.lacking, in_spec: false });
            }
            return Some(Wait::Room(standing));
        }
        self.state.grant();
        None
    }

    /// The kubelet knows of no grant, and so gives the room to a patch or a preemptor that comes first.
    fn has_lost_room(&self, input: &Input, ledger: &Ledger) -> bool {
        let lacking = ledger.lacking(&input.pod.id.uid, input.pod.room_for(&self.target)) - ledger.lendable();
        *input.preemption != Preemption::Ready && !lacking.min(self.extra_room(input.pod)).is_zero()
    }

    /// Takes the fence down, holds it there, and then submits. `Err` if the shrink cannot go on now.
    fn shrink(
        &mut self,
        input: &Input,
        ledger: &mut Ledger,
        actuator: &mut Actuator,
        out: &mut Plan,
    ) -> Result<Option<Wait>, Halt> {
        let goal = write_ahead::for_request(input.pod, &self.target);
        let progress = actuator.advance(&goal, input.evidence(self.info.rules().window), self.has_room(), out);
        let held_since = self.state.held_since().unwrap_or(input.now);
        self.state.set_held_since((progress == Progress::Reached).then_some(held_since));
        match progress {
            Progress::Writing | Progress::Withheld => Ok(None),
            Progress::Shrinking => Ok(Some(Wait::Shrink)),
            Progress::Reached => {
                let has_held = input.now >= held_since + needed_hold(self.source(), actuator, input);
                if actuator.is_shrinking() && !has_held && self.state != RequestState::Submitted {
                    return Ok(Some(Wait::Shrink));
                }
                self.submit(input, ledger, out);
                Ok(None)
            }
            Progress::Observing => Err(Halt::Wait(Wait::Peak)),
            Progress::InUse(shortage) => Err(self.memory_in_use(shortage, input, out)),
            Progress::Contested(scope) => Err(Halt::Fail(messages::other_writer(&scope))),
            Progress::Failed(cause) => Err(Halt::Fail(messages::cgroup_error(&cause))),
        }
    }

    fn memory_in_use(&mut self, shortage: Shortage, input: &Input, out: &mut Plan) -> Halt {
        if self.is_sent() {
            return Halt::Wait(Wait::Memory(shortage));
        }
        if self.cut(input, partial::above_use(input.pod, &self.target, &shortage)) {
            out.wake_by(input.now);
            return Halt::Wait(Wait::Peak);
        }
        let timeout = input.shrink_timeout();
        if self.timeouts.running() == Clock::Work && input.now >= self.timeouts.deadline(timeout) {
            return Halt::Fail(messages::memory_in_use(&shortage, timeout));
        }
        Halt::Wait(Wait::Memory(shortage))
    }

    /// Does nothing unless the request has its room. Only a rescue's patch may race a write to the status, which can
    /// make a quota count it twice.
    fn submit(&mut self, input: &Input, ledger: &mut Ledger, out: &mut Plan) {
        let may_go = self.info.rules().goes_first || !input.is_publishing;
        if self.has_room() && !self.is_sent() && may_go {
            let call = Call::Resize(self.target.changes_from(&input.pod.spec()));
            if input.try_call(Caller::Request, call, out) {
                self.state = RequestState::Submitting { held_since: self.state.held_since() };
                self.claim(input.pod, ledger);
            }
        }
    }

    /// The condition of a request that goes on, unless its time is up or its Pod has ended.
    fn keep_waiting(&mut self, wait: Option<Wait>, driver: Driver, input: &Input, out: &mut Plan) -> Option<Verdict> {
        let condition = wait.as_ref().map(|wait| wait.condition(input, &self.target));
        let waited_while_running = self.wait.as_ref().is_some_and(|wait| !matches!(wait, Wait::Start(_)));
        if let Some(wait) = wait {
            self.timeouts.switch_to(wait.clock(), input.now);
            self.wait = Some(wait);
        }
        if let Some(timeout) = self.expired_timeout(driver, input, out) {
            let last_state = condition.map_or("The API server has not accepted it.".into(), |verdict| verdict.message);
            return Some(messages::timed_out(timeout, &last_state));
        }
        let has_ended = !input.pod.phase.is_live() && input.pod.phase != Phase::Unknown;
        if has_ended && waited_while_running {
            return condition.map(|verdict| Reason::Cancelled.because(verdict.message));
        }
        condition
    }

    fn expired_timeout(&self, driver: Driver, input: &Input, out: &mut Plan) -> Option<Duration> {
        let timeout = match (self.timeouts.running(), driver) {
            (Clock::Gates, _) => return None,
            (Clock::Queue, _) => input.config.queue.timeout,
            (Clock::Work, Driver::Request) => input.shrink_timeout(),
            (Clock::Work, Driver::SpecChange) => input.control_plane_timeout(),
        };
        let deadline = self.timeouts.deadline(timeout);
        let grace = if self.is_sent() { GRACE_ONCE_SENT } else { Duration::ZERO };
        if input.now >= deadline + grace {
            return Some(timeout);
        }
        out.wake_by(deadline.max(input.now + SHORTEST_WAKE));
        None
    }
}
