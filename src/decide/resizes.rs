//! A Pod's request and change, and the order in which they get their turn.

use super::change::{Change, Stage};
use super::charges::Accountant;
use super::initiative::{Initiative, Wishes};
use super::ledger::Ledger;
use super::mandate::Mandate;
use super::mover::Mover;
use super::reporter::Reporter;
use super::request::Request;
use super::resume::resume;
use super::story::Story;
use super::support;
use super::turn::{Context, Turn};
use super::warnings::{self, Warnings};
use super::yielding::Yielder;
use crate::model::{Action, Call, Event, Pod, Reason, Sizes, Source, Ticket, Time, Verdict, annotations};

#[derive(Debug, Default)]
pub struct Resizes {
    pub change: Option<Change>,
    pub request: Option<Request>,
    /// The request annotation that has been taken up.
    pub ticket: Option<Ticket>,
    /// That request is in the spec, so its annotation is to be removed.
    pub ticket_spent: bool,
    /// Stories that have ended and are yet to be told, with their targets.
    pub endings: Vec<(Story, Sizes, Verdict)>,
    /// The sizes that the user chose.
    pub baseline: Sizes,
    /// The baseline of the sizes that a withdrawal goes back to, which may be rescued ones.
    pub earlier_baseline: Option<Sizes>,
    /// A user's resize has yet to be checked for risks.
    pub unvetted: bool,
    /// The spec has changed since the last turn.
    pub resized: bool,
    pub initiative: Initiative,
    pub yielder: Yielder,
    pub accountant: Accountant,
    pub mover: Mover,
    pub reporter: Reporter,
    warnings: Warnings,
}

impl Resizes {
    pub fn resume(pod: &Pod, now: Time) -> Self {
        let resumed = resume(pod, now);
        let baseline = resumed.baseline.unwrap_or_else(|| pod.spec());
        let mut resizes = Self { change: resumed.change, ticket: resumed.ticket, baseline, ..Self::default() };
        resizes.accountant.owed = pod.status().and_then(|status| status.owed);
        resizes.reporter.shown = pod.condition.as_ref().map(|shown| shown.reason.condition());
        if let Some((story, target)) = resumed.unfinished {
            if resizes.ticket.is_some() && story.source == Source::Request {
                resizes.take_up(pod, story, now);
            } else {
                resizes.endings.push((story, target, Reason::Cancelled.because("The request is gone.")));
            }
        }
        resizes
    }

    /// `obstacle` is what keeps the agent from the Pod's cgroups.
    pub fn serve(&mut self, cx: &Context, obstacle: Option<Verdict>, ledger: &mut Ledger, turn: &mut Turn) {
        if std::mem::take(&mut self.resized) {
            self.initiative.resized(cx);
        }
        let mut wishes = Wishes::default();
        if obstacle.is_none()
            && (cx.pod.annotations.delegates() || self.baseline != cx.pod.spec())
            && support::obstacle(cx).is_none()
        {
            let current = self.request.as_ref().map(|request| request.story.source);
            wishes = self.initiative.wishes(cx, &self.baseline, ledger, self.mover.has_descended(), current, turn);
        }
        self.yielder.least = wishes.least.take();
        self.yielder.step(cx, turn);
        let owed = self.yielder.wish().or(self.accountant.owed.clone()).filter(|sizes| *sizes != cx.pod.spec());
        wishes.wanted.extend(owed.map(|sizes| (Source::Preemption, sizes)));
        if self.yielder.order.is_some() {
            wishes.wanted.retain(|source, _| *source <= Source::Preemption);
        }
        let (tripwires, standing) = (std::mem::take(&mut wishes.tripwires), std::mem::take(&mut wishes.warnings));
        let slab_trials = std::mem::take(&mut wishes.slab_trials);
        self.choose_request(cx, wishes);
        self.warn(cx, standing, turn);
        if self.ticket_spent {
            cx.call(turn, Call::RemoveRequest);
        }
        let (mut on_request, mut on_change) = (None, None);
        if let Some(obstacle) = obstacle {
            self.mover.lose_sight(turn);
            on_change = self.change.as_ref().filter(|change| change.stage == Stage::Moving).map(|_| obstacle.clone());
            on_request = Some(obstacle);
        } else {
            let earlier_moves = self.change.as_ref().is_some_and(Change::is_moving);
            if let Some(request) = &mut self.request {
                on_request =
                    request.step(cx, ledger, &self.accountant, (!earlier_moves).then_some(&mut self.mover), turn);
            }
            if !self.request.as_ref().is_some_and(|request| request.drives_mover) {
                match &mut self.change {
                    Some(change) => on_change = change.step(cx, ledger, &mut self.mover, turn),
                    None => self.tidy(cx, turn),
                }
            }
            self.mover.set_tripwires(&tripwires, cx.seen, cx.now, turn);
            // A trial keeps the Pod busy for up to a second, which a growth that is on its way cannot spare.
            if !self.request.as_ref().is_some_and(Request::is_granted) {
                self.mover.reclaim(slab_trials, cx.now, turn);
            }
        }
        if let Mandate::AskOwner = cx.mandate {
            cx.call(turn, Call::FindOwner);
        }
        if let Some(verdict) = on_request {
            self.report_request(verdict, cx, turn);
        }
        let chargeable = self.request.as_ref().filter(|request| request.is_chargeable());
        self.accountant.step(cx, chargeable.map(|request| &request.target), turn);
        self.report_endings(cx, turn);
        self.report_change(on_change, cx, turn);
    }

    /// Whether a growth has been granted, and the kubelet has yet to admit it.
    pub fn is_taking_room(&self, pod: &Pod) -> bool {
        self.request.as_ref().is_some_and(Request::is_granted)
            || (pod.phase.is_live() && !pod.room_desired().fits_in(pod.room_held()))
    }

    /// A Pod with no change falls back to the sweep, so a leftover keeps one for it.
    fn tidy(&mut self, cx: &Context, turn: &mut Turn) {
        if !self.mover.tidy(cx.seen, cx.now, turn) && self.change.is_none() {
            self.change =
                Some(Change::new(Story::new(Source::Spec, None, cx.now, cx.pod.spec()), Stage::Abandoned, cx.now));
        }
    }

    /// The Pod is ignored, or outside the agent's namespaces. Only what was under way is ended.
    pub fn let_go(&mut self, cx: &Context, turn: &mut Turn) {
        let request = self.request.take().map(|request| (request.story, request.target));
        let change = self.change.take().map(|change| (change.story, cx.pod.spec()));
        for (story, target) in change.into_iter().chain(request) {
            if story.reason().is_some_and(|reason| !reason.is_outcome()) {
                let why =
                    format!("The Pod is now outside the agent's reach ({}, or its namespaces).", annotations::IGNORE);
                self.endings.push((story, target, Reason::Cancelled.because(why)));
            }
        }
        self.tidy(cx, turn);
        self.yielder = Yielder::default();
        self.accountant.step(cx, None, turn);
        self.mover.set_tripwires(&<_>::default(), cx.seen, cx.now, turn);
        self.report_endings(cx, turn);
    }

    fn warn(&mut self, cx: &Context, mut standing: Vec<Event>, turn: &mut Turn) {
        if std::mem::take(&mut self.unvetted) {
            let risks = match (&self.request, &self.change) {
                (Some(request), _) => warnings::about_shrink(cx, &request.story.previous, &request.target),
                (_, Some(change)) => warnings::about_shrink(cx, &change.story.previous, &cx.pod.spec()),
                _ => Vec::new(),
            };
            turn.actions.extend(risks.into_iter().map(Action::Event));
        }
        standing.extend(warnings::about_timeout(cx));
        self.warnings.update(standing, turn);
    }
}
