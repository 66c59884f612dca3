//! A resize that is not in the spec yet: validate, wait for room, shrink, see that it holds, and only then submit.

use std::cmp::Reverse;

use std::time::Duration;

use super::charges::Accountant;
use super::ledger::{Ledger, Via};
use super::mover::{Mover, Progress};
use super::preemption::{Relief, Shortfall};
use super::queue::{Claim, ClaimKind};
use super::story::Story;
use super::turn::{Context, Turn};
use super::waits::{Wait, Waits};
use super::{bands, partial, support, wording};
use crate::model::{Bytes, Call, CallError, Container, Pod, Reason, Sizes, Source, Time, Verdict, text};

/// Between dry runs of a request that is over a quota.
const QUOTA_POLL: Duration = Duration::from_secs(5);
/// Gates are removed one Pod at a time. Requests released within this time compete by rank, and not by luck.
const GATHER: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Stage {
    Unchecked,
    Checking,
    Valid,
    /// It has its room.
    Granted,
    Submitting,
    Submitted,
    Refused(Verdict),
}

#[derive(Debug)]
pub struct Request {
    pub story: Story,
    pub target: Sizes,
    stage: Stage,
    waits: Waits,
    /// The API server's words, and when to ask again.
    over_quota: Option<(String, Time)>,
    not_before: Time,
    holding_since: Option<Time>,
    /// In the last turn the mover followed this request.
    pub drives_mover: bool,
}

impl Request {
    pub fn new(story: Story, target: Sizes, now: Time) -> Self {
        Self {
            // A rescue has no time for a dry run, and the real call checks the same.
            stage: if story.source == Source::Rescue { Stage::Valid } else { Stage::Unchecked },
            story,
            target,
            waits: Waits::new(Wait::Work, now),
            over_quota: None,
            not_before: now,
            holding_since: None,
            drives_mover: false,
        }
    }

    /// Whether a new spec is this request's doing.
    pub fn led_to(&self, spec: &Sizes) -> bool {
        self.target == *spec || self.stage == Stage::Submitted
    }

    /// Whether the answer was to a call of this request's.
    pub fn replied(&mut self, result: Result<(), &CallError>, pod: &Pod, now: Time) -> bool {
        let (passed, again) = match self.stage {
            Stage::Checking => (Stage::Valid, Stage::Unchecked),
            Stage::Submitting => (Stage::Submitted, Stage::Granted),
            _ => return false,
        };
        if let (Source::Rescue, Err(CallError::OverQuota(_) | CallError::Rejected(_))) = (self.story.source, result)
            && let Some(smaller) = partial::halved(pod, &self.target)
        {
            (self.target, self.stage) = (smaller, Stage::Valid);
            return true;
        }
        self.stage = match result {
            Ok(()) => {
                self.over_quota = None;
                passed
            }
            Err(CallError::Stale | CallError::Unavailable(_) | CallError::Unauthorized(_)) => again,
            Err(CallError::OverQuota(message)) => {
                self.over_quota = Some((message.clone(), now + QUOTA_POLL));
                Stage::Unchecked
            }
            Err(CallError::OverCapacity(message)) => Stage::Refused(
                Reason::Infeasible
                    .because(format!("The API server finds the node too small: {message}. Ask for less.")),
            ),
            Err(CallError::Rejected(message)) => {
                Stage::Refused(Reason::Rejected.because(format!("The API server refuses it: {message}.")))
            }
        };
        true
    }

    /// A verdict that is an outcome ends the request. `mover` is absent while an earlier resize still needs it.
    pub fn step(
        &mut self,
        cx: &Context,
        ledger: &mut Ledger,
        accountant: &Accountant,
        mover: Option<&mut Mover>,
        turn: &mut Turn,
    ) -> Option<Verdict> {
        self.drives_mover = false;
        let (verdict, claim) = match self.held_back(cx, ledger, accountant, turn) {
            Some(verdict) => (Some(verdict), None),
            None => self.proceed(cx, ledger, mover, turn),
        };
        if claim.is_none() && self.stage == Stage::Granted {
            self.stage = Stage::Valid;
        }
        self.claim(cx.pod, ledger, claim);
        self.within_timeout(verdict, cx, turn)
    }

    fn claim(&self, pod: &Pod, ledger: &mut Ledger, kind: Option<ClaimKind>) {
        let extra = pod.room_for(&self.target) - pod.room_held().max(pod.room_desired());
        let claim = kind.map(|kind| Claim { rank: (Reverse(pod.priority), self.story.since), extra, kind });
        ledger.set_claim(&pod.id.uid, Via::Request, claim);
    }

    fn describe(&self, pod: &Pod) -> String {
        self.target.describe_from(&pod.spec())
    }

    /// Whatever keeps the request out of the queue.
    fn held_back(
        &mut self,
        cx: &Context,
        ledger: &Ledger,
        accountant: &Accountant,
        turn: &mut Turn,
    ) -> Option<Verdict> {
        let pod = cx.pod;
        if let Stage::Refused(verdict) = &self.stage {
            return Some(verdict.clone());
        }
        if let Some(verdict) = support::obstacle(cx) {
            return Some(verdict);
        }
        let swaps = |c: &&Container| {
            self.target.of(&c.name).requests.memory != c.spec.requests.memory
                && !c.restarts_for::<Bytes>()
                && cx.reading(c).is_some_and(|reading| reading.management.swaps)
        };
        if let Some(container) = pod.containers.iter().find(swaps) {
            let why = format!("{} may swap, so the kubelet cannot change its memory request in place.", container.name);
            return Some(Reason::Infeasible.because(why));
        }
        if let Some(verdict) = ledger.never_fits(pod.room_for(&self.target)) {
            let spare = ledger.node().allocatable - pod.room_desired();
            if !self.cut(cx, partial::within_room(pod, &self.target, spare)) {
                return Some(verdict);
            }
        }
        if self.stage == Stage::Unchecked {
            match &self.over_quota {
                Some((_, again)) if cx.now < *again => turn.wake_by(*again),
                _ if cx.call(turn, Call::Validate(self.target.changes_from(&pod.spec()))) => {
                    self.stage = Stage::Checking;
                }
                _ => {}
            }
        }
        if self.story.source == Source::Request && !pod.annotations.gates().is_empty() {
            self.not_before = cx.now + GATHER;
            return Some(Reason::Gated.because(format!(
                "{} waits for these gates: {}. To remove one: kubectl resize ungate {} GATE -n {}",
                self.describe(pod),
                text::plain(&text::list(pod.annotations.gates()), 200),
                pod.id.name,
                pod.id.namespace
            )));
        }
        if self.waits.kind == Wait::Gates {
            (self.not_before, self.waits) = (cx.now + GATHER, Waits::new(Wait::Room, cx.now));
        }
        if let Some((message, _)) = &self.over_quota {
            let change = self.describe(pod);
            return Some(Reason::QuotaExceeded.because(format!("{change} goes on when there is quota: {message}.")));
        }
        if let Some(objection) = accountant.objection(cx, &self.target).filter(|_| !self.is_on_its_way()) {
            return Some(objection);
        }
        let absent =
            pod.containers.iter().find(|c| bands::lowered(c, &self.target).is_some() && cx.reading(c).is_none())?;
        Some(Reason::NotRunning.because(format!(
            "{} is not running, so its memory cannot be watched. The shrink waits for it.",
            absent.name
        )))
    }

    /// Takes a smaller target, if the Pod's owner accepts a part.
    fn cut(&mut self, cx: &Context, smaller: Option<Sizes>) -> bool {
        let accepted =
            self.story.source == Source::Rescue || (self.story.source == Source::Request && cx.pod.annotations.partial);
        let Some(smaller) = smaller.filter(|_| accepted) else { return false };
        let asked = std::mem::replace(&mut self.target, smaller);
        self.story.asked.get_or_insert(asked);
        true
    }

    fn proceed(
        &mut self,
        cx: &Context,
        ledger: &mut Ledger,
        mover: Option<&mut Mover>,
        turn: &mut Turn,
    ) -> (Option<Verdict>, Option<ClaimKind>) {
        let mut no_room = None;
        if self.stage == Stage::Granted && self.has_lost_its_room(cx, ledger) {
            self.stage = Stage::Valid;
        }
        if matches!(self.stage, Stage::Unchecked | Stage::Checking | Stage::Valid) {
            no_room = self.queue(cx, ledger, turn);
        }
        let granted = self.is_granted();
        let claim = Some(if granted { ClaimKind::Taken } else { ClaimKind::Waiting });
        if cx.pod.containers.iter().any(|container| bands::lowered(container, &self.target).is_some()) {
            if matches!(self.stage, Stage::Unchecked | Stage::Checking) {
                return (no_room, claim);
            }
            let Some(mover) = mover else {
                let change = self.describe(cx.pod);
                return (
                    Some(Reason::WaitingForKubelet.because(format!("{change} waits for an earlier resize to finish."))),
                    None,
                );
            };
            match self.shrink(cx, mover, granted, turn) {
                Shrunk::Holds => {}
                Shrunk::Busy(verdict) => return (no_room.or(verdict), claim),
                Shrunk::Unready(verdict) => return (Some(verdict), claim.filter(|_| self.is_on_its_way())),
            }
        }
        if self.stage == Stage::Granted && cx.call(turn, Call::Resize(self.target.changes_from(&cx.pod.spec()))) {
            self.stage = Stage::Submitting;
        }
        (no_room, claim)
    }

    /// The kubelet knows of no grant, and so gives the room to a patch or a preemptor that comes first.
    fn has_lost_its_room(&self, cx: &Context, ledger: &Ledger) -> bool {
        let wanted = cx.pod.room_for(&self.target);
        let extra = wanted - cx.pod.room_held().max(cx.pod.room_desired());
        *cx.relief != Relief::Ready && !ledger.lacking_for(&cx.pod.id.uid, wanted).min(extra).is_zero()
    }

    /// Whether nothing but room and Kueue could still hold it back.
    pub fn is_chargeable(&self) -> bool {
        !matches!(self.stage, Stage::Unchecked | Stage::Checking | Stage::Refused(_)) && self.waits.kind != Wait::Gates
    }

    pub fn is_granted(&self) -> bool {
        self.stage == Stage::Granted || self.is_on_its_way()
    }

    pub fn is_on_its_way(&self) -> bool {
        matches!(self.stage, Stage::Submitting | Stage::Submitted)
    }

    /// Takes the room if it is this request's turn; otherwise says where it stands.
    fn queue(&mut self, cx: &Context, ledger: &mut Ledger, turn: &mut Turn) -> Option<Verdict> {
        let pod = cx.pod;
        self.claim(pod, ledger, Some(ClaimKind::Waiting));
        let standing = ledger.standing(&pod.id.uid, Via::Request, cx.config.queue.strategy);
        if self.stage != Stage::Valid {
            return None;
        }
        if cx.now < self.not_before && !pod.room_for(&self.target).fits_in(pod.room_desired()) {
            turn.wake_by(self.not_before);
            return None;
        }
        // With a plan for preemption it is submitted as it is: a Deferred growth keeps the scheduler off the room.
        if let Some(standing) = standing.filter(|standing| standing.blocked || *cx.relief != Relief::Ready)
            && !self.cut(cx, partial::within_room(pod, &self.target, standing.available))
        {
            turn.shortfall = Some(Shortfall { lacking: standing.lacking, in_spec: false })
                .filter(|_| self.story.source != Source::Restore && !standing.blocked);
            return Some(wording::no_room(&standing.to_string(), &self.describe(pod), cx.relief));
        }
        self.stage = Stage::Granted;
        None
    }

    fn shrink(&mut self, cx: &Context, mover: &mut Mover, granted: bool, turn: &mut Turn) -> Shrunk {
        self.drives_mover = true;
        let change = self.describe(cx.pod);
        let window = if self.story.source.is_user() { cx.config.shrink.observe } else { cx.config.shrink.history };
        let progress = mover.advance(&bands::for_request(cx.pod, &self.target), cx.evidence(window), granted, turn);
        let holding_since = self.holding_since.take().unwrap_or(cx.now);
        match progress {
            Progress::Writing | Progress::Withheld => Shrunk::Busy(None),
            Progress::Shrinking => Shrunk::Busy(Some(wording::shrinking(&change))),
            Progress::Reached => {
                self.holding_since = Some(holding_since);
                let until = holding_since + cx.config.shrink.hold;
                if cx.now >= until || !mover.has_descended() {
                    return Shrunk::Holds;
                }
                Shrunk::Busy(Some(wording::shrinking(&change)))
            }
            Progress::Observing => Shrunk::Unready(wording::observing(&change, cx)),
            Progress::InUse(shortage) => {
                if !self.is_on_its_way() && self.cut(cx, partial::above_use(cx.pod, &self.target, &shortage)) {
                    turn.wake_by(cx.now);
                    return Shrunk::Unready(wording::observing(&change, cx));
                }
                Shrunk::Unready(wording::waiting_for_memory(
                    &shortage,
                    cx.now >= self.waits.since + cx.shrink_timeout()
                        && self.waits.kind == Wait::Work
                        && !self.is_on_its_way(),
                    cx,
                ))
            }
            Progress::Contested(scope) => Shrunk::Unready(wording::contested(&scope)),
            Progress::Broken(cause) => Shrunk::Unready(wording::broken(&cause)),
        }
    }

    fn within_timeout(&mut self, verdict: Option<Verdict>, cx: &Context, turn: &mut Turn) -> Option<Verdict> {
        match verdict.as_ref().map(|verdict| verdict.reason) {
            Some(reason) if reason.is_outcome() => return verdict,
            Some(reason) => self.waits.turn_to(reason.into(), cx.now),
            None => {}
        }
        let timeout = match self.waits.kind {
            Wait::Gates => return verdict,
            Wait::Room => cx.config.queue.timeout,
            Wait::Work if self.drives_mover => cx.shrink_timeout(),
            Wait::Work => cx.patience(),
        };
        // A call that is under way may yet change the spec, so its answer and the watch come first.
        let grace = if self.is_on_its_way() { Duration::from_mins(5) } else { Duration::ZERO };
        if cx.now < self.waits.since + timeout + grace {
            turn.wake_by((self.waits.since + timeout).max(cx.now + Duration::from_millis(100)));
            return verdict;
        }
        Some(wording::timed_out(
            timeout,
            &verdict.map_or_else(|| "The API server has not accepted it.".into(), |v| v.message),
        ))
    }
}

enum Shrunk {
    /// The limits are down, and have held for long enough.
    Holds,
    Busy(Option<Verdict>),
    /// It cannot go on now, so it needs no room.
    Unready(Verdict),
}
