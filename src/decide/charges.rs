//! Keeps a Kueue Pod's growth charged to Kueue's quota, and no more than that.

use std::time::Duration;

use super::turn::{Context, Turn};
use crate::model::{
    Action, Amounts, Call, CallError, Charge, ChargeCall, ChargeState, Event, Kueue, Reason, Sizes, Span, Time, Verdict,
};

/// A call is not repeated sooner, since the watch has yet to show its effect.
const ECHO: Duration = Duration::from_secs(5);
/// A smaller charge that is to replace a larger one may block a queue, so it waits no longer than this.
const REPLACEMENT: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Accountant {
    /// The calls of the last `ECHO`, the latest last.
    recent_calls: Vec<(ChargeCall, Time)>,
    refusal: Option<(Span, Verdict)>,
    /// The smaller charge that was last asked for, and when.
    replacement: Option<(Span, Time)>,
    /// The sizes to go back to, because Kueue took its quota back.
    pub owed: Option<Sizes>,
}

fn is_admitted(charge: &Charge) -> bool {
    matches!(charge.state, ChargeState::Admitted { .. })
}

/// The charge that a request for `target` still lacks.
fn missing(cx: &Context, target: &Sizes) -> Option<Span> {
    let admitted = cx.charges?.iter().filter(|charge| is_admitted(charge));
    let from = admitted.fold(cx.pod.room_desired(), |covered, charge| covered.max(charge.span.to));
    let to = cx.pod.room_for(target).max(from);
    (to != from).then(|| Span { from, to, before: cx.pod.spec() })
}

fn is_for(charge: &Charge, span: &Span) -> bool {
    (charge.span.from, charge.span.to) == (span.from, span.to)
}

impl Accountant {
    /// Why Kueue keeps a request for `target` from going on.
    pub fn objection(&self, cx: &Context, target: &Sizes) -> Option<Verdict> {
        let extra = cx.pod.room_for(target) - cx.pod.room_desired();
        if cx.pod.kueue != Some(Kueue::Unmetered) || extra.is_zero() {
            return None;
        }
        if !cx.config.kueue.charge {
            return Some(bypass());
        }
        let waiting =
            Reason::QuotaExceeded.because(format!("It goes on when Kueue admits a Workload for the extra {extra}."));
        let Some(charges) = cx.charges else { return Some(waiting) };
        let span = missing(cx, target)?;
        let refusal = self.refusal.as_ref().filter(|(refused, _)| *refused == span);
        Some(match charges.iter().find(|charge| is_for(charge, &span)).map(|charge| charge.state) {
            Some(ChargeState::WrongFlavor) => wrong_flavor(),
            _ => refusal.map_or(waiting, |(_, verdict)| verdict.clone()),
        })
    }

    /// `target` is that of a request that is ready to be charged.
    pub fn step(&mut self, cx: &Context, target: Option<&Sizes>, turn: &mut Turn) {
        self.owed.take_if(|owed| cx.pod.room_desired().fits_in(cx.pod.room_for(owed)));
        if target.is_none() {
            self.refusal = None;
        }
        let Some(charges) = cx.charges.filter(|_| cx.pod.kueue == Some(Kueue::Unmetered)) else { return };
        let wanted = target.and_then(|target| missing(cx, target));
        let used =
            if cx.pod.phase.has_ended() { Amounts::default() } else { cx.pod.room_held().max(cx.pod.room_desired()) };
        let used = target.map_or(used, |target| used.max(cx.pod.room_for(target)));
        let create =
            wanted.clone().filter(|span| self.refusal.is_none() && !charges.iter().any(|charge| is_for(charge, span)));
        let mut calls: Vec<_> =
            charges.iter().filter_map(|charge| self.review(cx, charge, wanted.as_ref(), used, turn)).collect();
        calls.extend(create.map(ChargeCall::Create));
        self.recent_calls.retain(|(_, at)| cx.now < *at + ECHO);
        let is_echoing = |call: &ChargeCall| self.recent_calls.iter().any(|(recent, _)| recent == call);
        if let Some(call) = calls.into_iter().find(|call| !is_echoing(call))
            && cx.call(turn, Call::Charge(call.clone()))
        {
            self.recent_calls.push((call, cx.now));
        }
    }

    fn review(
        &mut self,
        cx: &Context,
        charge: &Charge,
        wanted: Option<&Span>,
        used: Amounts,
        turn: &mut Turn,
    ) -> Option<ChargeCall> {
        let (delete, span) = (Some(ChargeCall::Delete(charge.name.clone())), &charge.span);
        let needed = Span { to: span.to.min(used).max(span.from), ..span.clone() };
        let is_wanted = wanted.is_some_and(|wanted| is_for(charge, wanted));
        let is_replacement = self
            .replacement
            .as_ref()
            .is_some_and(|(smaller, at)| is_for(charge, smaller) && cx.now < *at + REPLACEMENT);
        match charge.state {
            ChargeState::Pending | ChargeState::WrongFlavor if is_wanted => None,
            ChargeState::Pending if is_replacement => None,
            ChargeState::Revoked
                if !cx.pod.room_desired().fits_in(span.from)
                    && self.owed.as_ref().is_none_or(|owed| !cx.pod.room_for(owed).fits_in(span.from))
                    && cx.pod.phase.is_live() =>
            {
                self.owed = Some(span.before.clone());
                let message = format!(
                    "Kueue took back the quota for {}. The Pod shrinks again, if that is safe.",
                    span.to - span.from
                );
                turn.actions.push(Action::Event(Event::warning("ResizeChargeEvicted", message)));
                delete
            }
            ChargeState::Pending | ChargeState::WrongFlavor | ChargeState::Revoked => delete,
            ChargeState::Admitted { .. } if needed.to == needed.from => delete,
            ChargeState::Admitted { ready: false } => Some(ChargeCall::MarkReady(charge.name.clone())),
            ChargeState::Admitted { .. } if needed == *span => None,
            // A Workload cannot be made smaller, so a smaller one takes its place.
            ChargeState::Admitted { .. }
                if cx.charges?.iter().any(|other| is_for(other, &needed) && is_admitted(other)) =>
            {
                delete
            }
            ChargeState::Admitted { .. } => {
                let (_, at) = self
                    .replacement
                    .take()
                    .filter(|(smaller, _)| *smaller == needed)
                    .unwrap_or((needed.clone(), cx.now));
                self.replacement = Some((needed.clone(), at));
                let absent = !cx.charges?.iter().any(|other| is_for(other, &needed));
                (absent && cx.now < at + REPLACEMENT).then_some(ChargeCall::Create(needed))
            }
        }
    }

    pub fn replied(&mut self, call: ChargeCall, result: Result<(), &CallError>) {
        match (call, result) {
            (ChargeCall::Create(span), Err(CallError::Rejected(cause))) => {
                self.refusal =
                    Some((span, Reason::Rejected.because(format!("The growth cannot be charged to Kueue: {cause}."))));
            }
            (call, Err(_)) => self.recent_calls.retain(|(recent, _)| *recent != call),
            (_, Ok(())) => {}
        }
    }
}

pub fn bypass() -> Verdict {
    Reason::Unsupported.because(
        "Kueue admitted this Pod, and larger requests would bypass its quota. \
         With kueue.charge: true in the agent's config, a request is charged to that quota.",
    )
}

fn wrong_flavor() -> Verdict {
    Reason::Rejected.because("Kueue offers quota only in another flavor than the one that the Pod runs on.")
}
