//! A resize that is in the spec, where the kubelet is acting too. `docs/architecture.md` has the diagram.

pub mod activity;
pub mod admission;
pub mod drift;

use std::time::Duration;

use humantime::format_duration;

use self::activity::{Activity, Nudges};
use self::admission::{Admission, NoRoom};
use self::drift::DriftRepair;
use super::write_ahead;
use crate::model::{Actuation, Call, Condition, Container, Phase, Pod, Reason, Sizes, Source, Time, Verdict};
use crate::node::actuator::goal::Goal;
use crate::node::actuator::{Actuator, Progress};
use crate::node::room::ledger::Ledger;
use crate::node::status::info::ResizeInfo;
use crate::node::status::{messages, risks};
use crate::node::step::rules::Window;
use crate::node::step::{Caller, Input, Plan, Preemption, emergency, support};

/// The kubelet gets this long to confirm a write before the wait is worth a condition of its own.
const CONFIRMATION: Duration = Duration::from_secs(30);
/// An automatic resize stays deferred for this long, in which the reserve can give up its room.
const DEFERRAL: Duration = Duration::from_secs(15);
/// How often a resize that is left to the kubelet looks whether systemd is back.
const RECONNECTION: Duration = Duration::from_secs(1);

/// Where a spec change stands.
#[derive(Debug)]
enum SpecChangeState {
    Applying(Activity),
    /// The agent shrinks no further, but the kubelet may yet finish.
    TimedOut,
    /// Spec, kubelet and kernel agree. What someone else changes from now on is put back.
    Completed(DriftRepair),
    /// The agent leaves the limits alone until the next resize.
    Abandoned,
}

/// The latest change of a Pod's spec. It stays until the next one, because completed limits are still watched.
#[derive(Debug)]
pub struct SpecChange {
    info: ResizeInfo,
    state: SpecChangeState,

    admission: Admission,
    /// It is a rescue on top of a spec that the kubelet had refused.
    follows_refusal: bool,
    began: Time,
    /// The timeout runs from here. Time spent blocked does not count.
    unblocked_at: Time,
    has_written: bool,
    nudges: Option<Nudges>,
    /// The agent submitted this growth, no room came, and it has asked to take it back. This is the verdict then.
    withdrawal: Option<Verdict>,
}

impl SpecChange {
    pub fn new(info: ResizeInfo, now: Time) -> Self {
        Self {
            info,
            state: SpecChangeState::Applying(Activity::Starting),

            admission: Admission::default(),
            follows_refusal: false,
            began: now,
            unblocked_at: now,
            has_written: false,
            nudges: None,
            withdrawal: None,
        }
    }

    /// The change that follows the spec of `old`.
    pub fn after(old: &Pod, info: ResizeInfo, now: Time) -> Self {
        let follows_refusal = info.rules().goes_first && old.refusal().is_some();
        Self { admission: Admission::after(old), follows_refusal, ..Self::new(info, now) }
    }

    /// A change that the agent only cleans up after.
    pub fn left_to_kubelet(info: ResizeInfo, now: Time) -> Self {
        Self { state: SpecChangeState::Abandoned, ..Self::new(info, now) }
    }

    /// For a change that had this condition when the agent restarted.
    pub fn recovered(info: ResizeInfo, condition: Verdict, now: Time) -> Self {
        let state = match condition.reason {
            reason if reason.condition() == Condition::Completed => SpecChangeState::Completed(DriftRepair::default()),
            Reason::MemoryInUse | Reason::TimedOut => SpecChangeState::TimedOut,
            Reason::Conflict | Reason::InvalidRequest | Reason::Cancelled => SpecChangeState::Abandoned,
            Reason::Growing | Reason::Shrinking | Reason::WaitingForKubelet => {
                SpecChangeState::Applying(Activity::Starting)
            }
            _ => SpecChangeState::Applying(Activity::Blocked(condition)),
        };
        Self { state, ..Self::new(info, now) }
    }

    pub fn info(&self) -> &ResizeInfo {
        &self.info
    }

    pub fn for_report(&mut self) -> &mut ResizeInfo {
        &mut self.info
    }

    pub fn into_info(self) -> ResizeInfo {
        self.info
    }

    /// Goes on under the record of a request that asks for the same sizes.
    pub fn adopt(&mut self, info: ResizeInfo) {
        self.info = info.starting_from(self.info.previous().clone());
    }

    pub fn is_applying(&self) -> bool {
        matches!(self.state, SpecChangeState::Applying(_))
    }

    /// Whether it is the sizer's, is complete, and has changed no limit that would have to be watched.
    pub fn needs_no_watch(&self, pod: &Pod) -> bool {
        let keeps_limits =
            |container: &Container| self.info.previous().of(&container.name).limits == container.spec.limits;
        matches!(self.state, SpecChangeState::Completed(_))
            && self.info.rules().is_right_sizing
            && pod.containers.iter().all(keeps_limits)
    }

    /// Whether the limits are in motion, so that no other shrink may begin.
    pub fn is_moving(&self) -> bool {
        matches!(&self.state, SpecChangeState::Applying(activity) if activity.is_moving())
    }

    /// The outcome that this change has, once the agent has asked to take it back.
    pub fn withdrawal(&self) -> Option<Reason> {
        self.withdrawal.as_ref().map(|verdict| verdict.reason)
    }

    /// The verdict on this change, if `spec` is the agent's own withdrawal of it.
    pub fn withdrawn_by(&self, spec: &Sizes) -> Option<Verdict> {
        self.withdrawal.clone().filter(|_| self.info.previous() == spec)
    }

    /// Whether it is time to make a late kubelet look at the Pod again.
    pub fn take_nudge(&mut self, now: Time, out: &mut Plan) -> bool {
        matches!(self.state, SpecChangeState::Applying(Activity::WaitingForKubelet))
            && self.nudges.as_mut().is_some_and(|nudges| nudges.take(now, out))
    }

    /// Returns the change's condition, unless it has had its outcome already.
    pub fn block(&mut self, obstacle: Verdict) -> Option<Verdict> {
        let SpecChangeState::Applying(activity) = &mut self.state else { return None };
        *activity = Activity::Blocked(obstacle.clone());
        Some(obstacle)
    }

    /// Returns the change's condition, if it has news.
    pub fn step(&mut self, input: &Input, ledger: &Ledger, actuator: &mut Actuator, out: &mut Plan) -> Option<Verdict> {
        // A kill must not leave a condition that says that the container was rescued, even in a Pod that has ended.
        if input.kills.has_unreported()
            && matches!(self.state, SpecChangeState::Completed(_))
            && let Some(verdict) = self.failed_rescue(input)
        {
            return Some(verdict);
        }
        let uncharged = self.kueue_obstacle(input.pod).filter(|_| !has_limit_to_take_back(input));
        let is_uncharged = uncharged.is_some();
        let obstacle = support::obstacle(input);
        if is_uncharged && obstacle.is_none() && self.is_applying() && undo_own_overwrite(input, actuator, out) {
            return None;
        }
        let obstacle = obstacle.or(uncharged);
        if obstacle.is_some() || matches!(self.state, SpecChangeState::Abandoned) {
            actuator.clean_up(input.cgroups, input.now, out);
            self.unblocked_at = input.now;
            if let SpecChangeState::Completed(repair) = &mut self.state {
                *repair = DriftRepair::default();
            }
            let verdict = self.block(obstacle?);
            // Left as applying, it would keep the agent's own resizes from beginning for ever.
            if is_uncharged && input.pod.kubelet_agrees() {
                self.state = SpecChangeState::Abandoned;
            }
            return verdict;
        }
        if let SpecChangeState::Completed(repair) = &mut self.state {
            let verdict = repair.step(input, actuator, out)?;
            return Some(self.abandon(verdict, input, out));
        }
        match self.admission.check(input, ledger, self.info.previous(), out) {
            Some(no_room) => Some(self.wait_for_room(no_room, input, actuator, out)),
            None => self.apply(input, ledger, actuator, out),
        }
    }

    /// Writes what `step` would write first, if that needs no knowledge of the usage.
    pub fn grow_ahead(&mut self, input: &Input, ledger: &Ledger, actuator: &mut Actuator, out: &mut Plan) {
        let may_write = matches!(self.state, SpecChangeState::Applying(Activity::Starting))
            && self.kueue_obstacle(input.pod).is_none()
            && support::obstacle(input).is_none()
            && self.admission.check(input, ledger, self.info.previous(), &mut Plan::default()).is_none();
        if may_write {
            actuator.grow(&write_ahead::for_spec(input, ledger), input, out);
            self.has_written |= out.has_writes();
        }
    }

    /// Only a request can be charged to Kueue before it takes effect.
    fn kueue_obstacle(&self, pod: &Pod) -> Option<Verdict> {
        let is_uncharged = self.info.source() == Source::Spec
            && pod.kueue.is_some()
            && !pod.room_desired().fits_in(pod.room_for(self.info.previous()));
        is_uncharged.then(|| messages::would_bypass_quota().and("This change of the spec is left to the kubelet."))
    }

    fn wait_for_room(&mut self, no_room: NoRoom, input: &Input, actuator: &mut Actuator, out: &mut Plan) -> Verdict {
        let NoRoom { verdict, is_refused } = no_room;
        if is_refused && input.pod.kubelet.actuation == Actuation::Idle {
            // Whatever was written ahead of the kubelet goes back.
            let goal = Goal::at(input.pod, |container| container.applied().limits, input.emergency);
            let is_back = actuator.follow_spec(&goal, input, out) == Progress::Reached;
            if is_back && actuator.is_shrinking() && !out.has_writes() {
                actuator.clean_up(input.cgroups, input.now, out);
            }
        } else {
            actuator.clean_up(input.cgroups, input.now, out);
        }
        self.unblocked_at = input.now;
        self.withdraw_if_overdue(&verdict, is_refused, input, out);
        self.block(verdict.clone());
        verdict
    }

    /// A resize that the agent submitted must not keep its room from everyone else for ever, nor block later resizes.
    fn withdraw_if_overdue(&mut self, verdict: &Verdict, is_refused: bool, input: &Input, out: &mut Plan) {
        let spec = input.pod.spec();
        let (previous, rules) = (self.info.previous(), self.info.rules());
        let saves_a_life = rules.saves_lives && spec.raises_a_memory_limit_of(previous);
        let is_taken_back = is_refused && rules.is_taken_back && !saves_a_life;
        let is_preempting = matches!(input.preemption, Preemption::Ready | Preemption::Underway { .. });
        let timeout = match verdict.reason {
            Reason::Infeasible if is_taken_back => Duration::ZERO,
            Reason::Infeasible => return,
            // The victims of a preemption take their grace period.
            Reason::Deferred if is_taken_back && !is_preempting => DEFERRAL.min(input.config.queue.timeout),
            _ => input.config.queue.timeout,
        };
        // Kubernetes cannot remove a request or a limit that the change has added.
        let is_reversible = spec.with(previous) == *previous;
        // A rescue may be waiting behind someone else's refused resize, which is not the agent's to take back.
        let is_agents = self.info.source() != Source::Spec && !self.follows_refusal;
        if !is_agents || input.now < self.began + timeout || !is_reversible || !input.emergency.is_empty() {
            return;
        }
        let change = spec.describe_from(previous);
        self.withdrawal = Some(if verdict.reason == Reason::Infeasible {
            let words = input.pod.refusal().map_or("", |refusal| &refusal.message);
            Reason::Infeasible
                .because(format!("The kubelet refuses it ({words}), so the agent took this back: {change}."))
        } else {
            let waited = format_duration(timeout);
            Reason::TimedOut.because(format!("No room came in {waited}, so the agent took this back: {change}."))
        });
        input.try_call(Caller::Nobody, Call::Resize(previous.changes_from(&spec)), out);
    }

    /// Takes the kernel's limits as far as the agent may ahead of the kubelet, and waits for the kubelet to agree.
    fn apply(&mut self, input: &Input, ledger: &Ledger, actuator: &mut Actuator, out: &mut Plan) -> Option<Verdict> {
        let Input { pod, cgroups, now, .. } = *input;
        let goal = write_ahead::for_spec(input, ledger);
        if matches!(self.state, SpecChangeState::TimedOut) && !goal.to_shrink(cgroups).is_empty() {
            actuator.clean_up(cgroups, now, out);
            return None;
        }
        // Once the kubelet has applied it too, a rising heap is no reason to go back.
        let is_done = pod.kubelet_agrees() && goal.is_met(cgroups);
        let risk = self.deadly_risk(input).filter(|_| !goal.to_shrink(cgroups).is_empty());
        let progress = match risk {
            _ if is_done => Progress::Reached,
            Some(_) => actuator.advance(&goal, input.evidence(Window::Observe), false, out),
            None => actuator.follow_spec(&goal, input, out),
        };
        let activity = match progress {
            Progress::InUse(_) | Progress::Observing | Progress::Withheld if let Some(risk) = risk => {
                Activity::Unsafe(risk)
            }
            Progress::Writing => {
                self.has_written = true;
                return None;
            }
            Progress::Contested(scope) => return Some(self.abandon(messages::other_writer(&scope), input, out)),
            Progress::Failed(cause) => return Some(self.abandon(messages::cgroup_error(&cause), input, out)),
            // A Pod's cgroup is made with no limit, which is no reason to speak of a shrink.
            Progress::Reached | Progress::Withheld | Progress::Shrinking
                if pod.phase == Phase::Pending && cgroups.len() == 1 =>
            {
                self.unblocked_at = now;
                Activity::Blocked(support::not_started())
            }
            Progress::Reached if is_done => {
                if actuator.clean_up(cgroups, now, out) {
                    return Some(self.complete(input));
                }
                Activity::WaitingForSystemd(actuator.systemd_error()?.clone())
            }
            Progress::Reached => self.wait_for_kubelet(input, actuator, out),
            Progress::InUse(shortage) => Activity::WaitingForMemory(shortage),
            Progress::Observing => Activity::Observing,
            Progress::Withheld | Progress::Shrinking => Activity::Shrinking,
        };
        let timeout = if goal.is_met(cgroups) { input.control_plane_timeout() } else { input.shrink_timeout() };
        self.go_on_with(activity, timeout, input, out)
    }

    /// Why the spec would kill, if it is a user's who has not accepted that. The agent's own requests were checked.
    fn deadly_risk(&self, input: &Input) -> Option<String> {
        let is_users = self.info.source().is_user();
        let is_accepted = input.pod.annotations.accepts_risk_of(self.info.id());
        (is_users && !is_accepted).then(|| risks::refusal(input, &input.pod.spec())).flatten()
    }

    fn wait_for_kubelet(&mut self, input: &Input, actuator: &Actuator, out: &mut Plan) -> Activity {
        // A kubelet that has found the usage too high retries only after 10 to 15 s.
        if actuator.is_shrinking() || matches!(input.pod.kubelet.actuation, Actuation::Error(_)) {
            self.nudges.get_or_insert_with(|| Nudges::new(input.now));
        }
        if !input.abilities.writes_ahead {
            out.wake_by(input.now + RECONNECTION);
        }
        if let Some(error) = actuator.systemd_error() {
            return Activity::WaitingForSystemd(error.clone());
        }
        let late_at = self.unblocked_at + CONFIRMATION;
        let is_rescued = |container: &Container| {
            emergency::limit_of(input.emergency, container)
                .is_some_and(|limit| Some(limit) >= container.spec.limits.memory)
        };
        let has_written = self.has_written || input.pod.containers.iter().any(is_rescued);
        if has_written && input.abilities.writes_ahead && self.nudges.is_none() && input.now < late_at {
            out.wake_by(late_at);
            return Activity::Written;
        }
        Activity::WaitingForKubelet
    }

    /// Enters `activity` and returns its condition, or times out.
    fn go_on_with(&mut self, activity: Activity, timeout: Duration, input: &Input, out: &mut Plan) -> Option<Verdict> {
        if !self.is_applying() {
            return None;
        }
        let condition = activity.condition(input, self.info.previous())?;
        let deadline = self.unblocked_at + timeout;
        if input.now < deadline {
            self.state = SpecChangeState::Applying(activity);
            out.wake_by(deadline);
            return Some(condition);
        }
        self.state = SpecChangeState::TimedOut;
        // The next step cleans up.
        out.wake_by(input.now);
        let verdict = match activity {
            Activity::WaitingForMemory(shortage) => messages::memory_in_use(&shortage, input.shrink_timeout()),
            Activity::Unsafe(risk) => messages::under_least_limit(&risk, self.info.source()),
            Activity::WaitingForSystemd(_) => condition,
            _ => messages::timed_out(timeout, &condition.message),
        };
        Some(verdict.and(&messages::stays_in_spec(input.pod)))
    }

    fn complete(&mut self, input: &Input) -> Verdict {
        self.state = SpecChangeState::Completed(DriftRepair::default());
        let spec = input.pod.spec();
        let change = spec.describe_from(self.info.previous());
        if let Some(verdict) = self.failed_rescue(input) {
            verdict
        } else if self.info.source() == Source::Rescue {
            let quiet = format_duration(input.config.shrink.history);
            Reason::Rescued
                .because(format!("Grown in place under pressure: {change}. It goes back after a quiet {quiet}."))
        } else if let Some(full_target) = self.info.full_target() {
            let rest = full_target.describe_from(&spec);
            let remedy = if self.info.source() == Source::Request { " Ask again for the rest." } else { "" };
            Reason::Partial.because(format!("Resized in part: {change}. Not done: {rest}.{remedy}"))
        } else {
            Reason::Completed.because(format!("Resized in place: {change}."))
        }
    }

    /// The outcome of a rescue that did not prevent a kill, or that answered one.
    fn failed_rescue(&self, input: &Input) -> Option<Verdict> {
        let killed = input.kills.around(self.info.since(), self.info.previous());
        let killed = killed.filter(|_| self.info.source() == Source::Rescue)?;
        let change = input.pod.spec().describe_from(self.info.previous());
        Some(Reason::Completed.because(format!(
            "Grown in place: {change}. But {killed} was OOM-killed; the event ContainerOOMKilled says why."
        )))
    }

    fn abandon(&mut self, verdict: Verdict, input: &Input, out: &mut Plan) -> Verdict {
        self.state = SpecChangeState::Abandoned;
        // The next step cleans up.
        out.wake_by(input.now);
        if input.pod.is_resizing() { verdict.and(&messages::stays_in_spec(input.pod)) } else { verdict }
    }
}

/// Whether the kubelet is done, and the kernel still has a higher memory limit from a rescue that has ended.
fn has_limit_to_take_back(input: &Input) -> bool {
    let goal = Goal::at(input.pod, |container| container.spec.limits, input.emergency);
    input.pod.kubelet_agrees() && !goal.to_shrink(input.cgroups).is_empty()
}

/// Under a lagging watch the agent may have written an earlier spec's limit over the one that the kubelet has applied.
/// Returns whether it is putting that right.
fn undo_own_overwrite(input: &Input, actuator: &mut Actuator, out: &mut Plan) -> bool {
    let goal = Goal::at(input.pod, |container| container.spec.limits, input.emergency);
    let is_overwritten = input.pod.kubelet_agrees() && !goal.immediate_writes(input.cgroups).is_empty();
    is_overwritten && actuator.follow_spec(&goal, input, out) == Progress::Writing
}
