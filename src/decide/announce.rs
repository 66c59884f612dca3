//! Which of a Pod's resizes is on show, and how each of them ends.

use super::resizes::Resizes;
use super::story::Story;
use super::turn::{Context, Turn};
use crate::model::{Container, Footprint, Phase, Reason, Sizes, Source, Status, Ticket, Verdict, annotations, text};

impl Resizes {
    pub fn report_request(&mut self, verdict: Verdict, cx: &Context, turn: &mut Turn) {
        let Some(mut request) = self.request.take() else { return };
        let pod_is_over = !cx.pod.phase.is_live() && cx.pod.phase != Phase::Unknown;
        if verdict.reason.is_outcome() {
            self.endings.push((request.story, request.target, verdict));
        } else if pod_is_over && request.story.reason().is_some_and(|reason| reason != Reason::NotRunning) {
            self.endings.push((request.story, request.target, Reason::Cancelled.because(verdict.message)));
        } else {
            if request.story.tell(&verdict, cx.now, turn) {
                self.show(&request.story, request.target.clone(), &verdict, cx);
            }
            self.request = Some(request);
        }
    }

    /// While a request is on show, a change speaks through its events alone.
    pub fn report_change(&mut self, verdict: Option<Verdict>, cx: &Context, turn: &mut Turn) {
        let Some(mut change) = self.change.take() else { return };
        let on_show = self.request.as_ref().is_none_or(|request| request.story.reason().is_none());
        if let Some(verdict) = verdict
            && change.story.tell(&verdict, cx.now, turn)
        {
            if on_show {
                self.show(&change.story, cx.pod.spec(), &verdict, cx);
            }
            if self.request.is_some() {
                turn.wake_by(cx.now);
            }
        }
        if change.wants_nudge(cx.now, turn) {
            self.reporter.nudge();
        }
        self.change = Some(change);
    }

    pub fn report_endings(&mut self, cx: &Context, turn: &mut Turn) {
        for (mut story, target, mut verdict) in std::mem::take(&mut self.endings) {
            let is_its = |ticket: &&mut Ticket| story.source == Source::Request && story.since == ticket.since;
            if let Some(ticket) = self.ticket.as_mut().filter(is_its) {
                ticket.failed = true;
                if verdict.reason != Reason::InvalidRequest {
                    verdict = verdict.and(&format!(
                        "The request changed nothing; a new {} tries it again.",
                        annotations::REQUEST_ID
                    ));
                }
            }
            if verdict.reason != Reason::Cancelled {
                self.initiative.failed(story.source, &target, cx);
            }
            if story.source == Source::Preemption && self.yielder.order.is_some() {
                self.yielder.refuse(format!("its shrink ended as {}", verdict.reason), cx.now);
            }
            story.tell(&verdict, cx.now, turn);
            self.show(&story, target, &verdict, cx);
            self.mover.reset();
            turn.wake_by(cx.now);
        }
    }

    fn show(&mut self, story: &Story, target: Sizes, verdict: &Verdict, cx: &Context) {
        let footprint = |container: &Container| {
            let usage = cx.reading(container)?.usage;
            Some((
                container.name.clone(),
                Footprint { heap: usage.heap.approx(), cache: (usage.current - usage.heap).approx() },
            ))
        };
        let status = Status {
            version: Status::VERSION,
            uid: cx.pod.id.uid.to_string(),
            id: story.id.clone(),
            source: story.source,
            outcome: verdict.reason,
            generation: cx.pod.generation,
            since: story.since,
            previous: story.previous.clone(),
            target,
            baseline: self.baseline.clone(),
            request: self.ticket.clone().filter(|_| !self.ticket_spent),
            owed: self.accountant.owed.clone(),
            memory: cx.pod.containers.iter().filter_map(footprint).collect(),
            nudge: None,
        };
        self.reporter.show(status, text::plain(&verdict.message, 1000), cx.now);
    }
}
