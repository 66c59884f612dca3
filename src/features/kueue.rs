//! Keeps a Kueue Pod's growth charged to Kueue's quota, and no more than that. A charge is a Workload of the agent's.

use std::time::Duration;

use crate::model::{
    Amounts, Call, CallError, Charge, ChargeCall, ChargeState, Event, Kueue, Pod, Reason, Sizes, Span, Time, Verdict,
};
use crate::node::resize::request::wait::Objection;
use crate::node::status::messages::would_bypass_quota;
use crate::node::step::{Caller, Input, Plan};

/// A call is not repeated sooner, since the watch has yet to show its effect.
const WATCH_LAG: Duration = Duration::from_secs(5);
/// A smaller charge that is to replace a larger one may block a queue, so it waits no longer than this.
const REPLACEMENT: Duration = Duration::from_secs(30);

/// Creates and deletes the charges of one Pod.
#[derive(Debug, Default)]
pub struct Charger {
    /// The calls of the last `WATCH_LAG`.
    recent_calls: Vec<(ChargeCall, Time)>,
    /// A charge that the API server would not create.
    refusal: Option<(Span, Verdict)>,
    /// The smaller charge that was last asked for, and when.
    replacement: Option<(Span, Time)>,
    owed: Option<Sizes>,
}

/// Whether `target` requests more than Kueue admitted the Pod with.
pub fn needs_charge(pod: &Pod, target: &Sizes) -> bool {
    pod.kueue == Some(Kueue::Unmetered) && !pod.room_for(target).fits_in(pod.room_desired())
}

fn is_admitted(charge: &Charge) -> bool {
    matches!(charge.state, ChargeState::Admitted { .. })
}

fn is_for(charge: &Charge, span: &Span) -> bool {
    charge.span.from == span.from && charge.span.to == span.to
}

/// The charge that a request for `target` still lacks.
fn missing(pod: &Pod, charges: &[Charge], target: &Sizes) -> Option<Span> {
    let admitted = charges.iter().filter(|charge| is_admitted(charge));
    let from = admitted.fold(pod.room_desired(), |covered, charge| covered.max(charge.span.to));
    let to = pod.room_for(target).max(from);
    (to != from).then(|| Span { from, to, before: pod.spec() })
}

impl Charger {
    pub fn new(owed: Option<Sizes>) -> Self {
        Self { owed, ..Self::default() }
    }

    /// The sizes to go back to, because Kueue took its quota back.
    pub fn owed(&self) -> Option<&Sizes> {
        self.owed.as_ref()
    }

    pub fn objection(&self, input: &Input, target: &Sizes) -> Option<Objection> {
        let pod = input.pod;
        if !needs_charge(pod, target) {
            return None;
        }
        if !input.config.kueue.charge {
            return Some(Objection::Refused(would_bypass_quota()));
        }
        let not_admitted = Objection::NotAdmitted(pod.room_for(target) - pod.room_desired());
        let Some(charges) = input.charges else { return Some(not_admitted) };
        let span = missing(pod, charges, target)?;
        let charge = charges.iter().find(|charge| is_for(charge, &span));
        if charge.is_some_and(|charge| charge.state == ChargeState::WrongFlavor) {
            let message = "Kueue offers quota only in another flavor than the one that the Pod runs on.";
            return Some(Objection::Refused(Reason::Rejected.because(message)));
        }
        Some(match &self.refusal {
            Some((refused, verdict)) if *refused == span => Objection::Refused(verdict.clone()),
            _ => not_admitted,
        })
    }

    /// Makes the next call that brings the charges in line with the Pod. `target` is that of a request that is ready
    /// to be charged.
    pub fn step(&mut self, input: &Input, target: Option<&Sizes>, out: &mut Plan) {
        let pod = input.pod;
        self.owed.take_if(|owed| pod.room_desired().fits_in(pod.room_for(owed)));
        if target.is_none() {
            self.refusal = None;
        }
        let Some(charges) = input.charges.filter(|_| pod.kueue == Some(Kueue::Unmetered)) else { return };
        let wanted = target.and_then(|target| missing(pod, charges, target));
        let in_spec = if pod.phase.has_ended() { Amounts::default() } else { pod.room_held().max(pod.room_desired()) };
        let used = target.map_or(in_spec, |target| in_spec.max(pod.room_for(target)));

        let mut calls = Vec::new();
        for charge in charges {
            calls.extend(self.review(input, charge, wanted.as_ref(), used, out));
        }
        if let Some(span) = wanted
            && self.refusal.is_none()
            && !charges.iter().any(|charge| is_for(charge, &span))
        {
            calls.push(ChargeCall::Create(span));
        }
        self.recent_calls.retain(|(_, at)| input.now < *at + WATCH_LAG);
        let was_just_made = |call: &ChargeCall| self.recent_calls.iter().any(|(recent, _)| recent == call);
        if let Some(call) = calls.into_iter().find(|call| !was_just_made(call))
            && input.try_call(Caller::Kueue, Call::Charge(call.clone()), out)
        {
            self.recent_calls.push((call, input.now));
        }
    }

    /// What to do about one charge. `used` is the room that the Pod has or is about to have.
    fn review(
        &mut self,
        input: &Input,
        charge: &Charge,
        wanted: Option<&Span>,
        used: Amounts,
        out: &mut Plan,
    ) -> Option<ChargeCall> {
        let span = &charge.span;
        let delete = Some(ChargeCall::Delete(charge.name.clone()));
        let needed = Span { to: span.to.min(used).max(span.from), ..span.clone() };
        let is_wanted = wanted.is_some_and(|wanted| is_for(charge, wanted));
        let is_replacement = self
            .replacement
            .as_ref()
            .is_some_and(|(smaller, at)| is_for(charge, smaller) && input.now < *at + REPLACEMENT);
        match charge.state {
            ChargeState::Pending | ChargeState::WrongFlavor if is_wanted => None,
            ChargeState::Pending if is_replacement => None,
            ChargeState::Pending | ChargeState::WrongFlavor => delete,
            ChargeState::Revoked => {
                self.owe(input.pod, span, out);
                delete
            }
            ChargeState::Admitted { .. } if needed.to == needed.from => delete,
            ChargeState::Admitted { ready: false } => Some(ChargeCall::MarkReady(charge.name.clone())),
            ChargeState::Admitted { .. } if needed == *span => None,
            // A Workload cannot be made smaller, so a smaller one takes its place.
            ChargeState::Admitted { .. } => {
                let mut smaller = input.charges?.iter().filter(|other| is_for(other, &needed)).peekable();
                let exists = smaller.peek().is_some();
                if smaller.any(is_admitted) {
                    return delete;
                }
                let is_in_time = self.replace_with(&needed, input.now);
                (is_in_time && !exists).then_some(ChargeCall::Create(needed))
            }
        }
    }

    /// Notes that the Pod must shrink to the size it had before `revoked`, unless it is or will be that small anyway.
    fn owe(&mut self, pod: &Pod, revoked: &Span, out: &mut Plan) {
        let is_within = pod.room_desired().fits_in(revoked.from);
        let is_owed = self.owed.as_ref().is_some_and(|owed| pod.room_for(owed).fits_in(revoked.from));
        if is_within || is_owed || !pod.phase.is_live() {
            return;
        }
        self.owed = Some(revoked.before.clone());
        let amount = revoked.to - revoked.from;
        let message = format!("Kueue took back the quota for {amount}. The Pod shrinks again, if that is safe.");
        out.events.push(Event::warning("ResizeChargeEvicted", message));
    }

    /// Returns whether it is still worth asking for the smaller charge.
    fn replace_with(&mut self, smaller: &Span, now: Time) -> bool {
        let since = match &self.replacement {
            Some((asked, since)) if asked == smaller => *since,
            _ => now,
        };
        self.replacement = Some((smaller.clone(), since));
        now < since + REPLACEMENT
    }

    pub fn replied(&mut self, call: &ChargeCall, result: Result<(), &CallError>) {
        match (call, result) {
            (ChargeCall::Create(span), Err(CallError::Rejected(cause))) => {
                let verdict = Reason::Rejected.because(format!("The growth cannot be charged to Kueue: {cause}."));
                self.refusal = Some((span.clone(), verdict));
            }
            (_, Err(_)) => self.recent_calls.retain(|(recent, _)| recent != call),
            (_, Ok(())) => {}
        }
    }
}
