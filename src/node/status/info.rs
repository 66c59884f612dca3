//! A resize as users see it, from the request to the outcome, and the events that its transitions are worth.

use std::time::Duration;

use crate::model::{Condition, Event, Reason, Sizes, Source, Status, Time, Transition, Verdict};
use crate::node::step::Plan;
use crate::node::step::rules::Rules;

/// A place in the queue can change often, so its message is rewritten no sooner than this.
const REWORD: Duration = Duration::from_secs(3);
/// A resize that follows another from the same source within this time is its next step, as when a heap keeps climbing.
const SERIES: Duration = Duration::from_secs(10);

/// Who asked for a resize and when, and what has been reported on it. A request hands it on to its spec change.
#[derive(Clone, Debug)]
pub struct ResizeInfo {
    source: Source,
    /// From `resize-agent/request-id`.
    id: Option<String>,
    since: Time,
    previous: Sizes,
    /// What was asked for, if only a part of it is being done.
    full_target: Option<Sizes>,
    last_report: Option<(Verdict, Time)>,
    /// Another resize has had the Pod's condition since that report.
    is_displaced: bool,
    /// `ContainerResizeInProgress` has been recorded, which happens once.
    announced_progress: bool,
    queued_since: Option<Time>,
}

impl ResizeInfo {
    pub fn new(source: Source, id: Option<String>, since: Time, previous: Sizes) -> Self {
        Self {
            source,
            id,
            since,
            previous,
            full_target: None,
            last_report: None,
            is_displaced: false,
            announced_progress: false,
            queued_since: None,
        }
    }

    /// The resize that the status is about, with nothing reported yet.
    pub fn of(status: &Status) -> Self {
        Self::new(status.source.known(), status.id.clone(), status.since, status.previous.clone())
    }

    /// Picks up after a restart of the agent, so that nothing is said twice.
    pub fn recovered(status: &Status, condition: Verdict) -> Self {
        Self {
            last_report: Some((condition, Time::default())),
            announced_progress: status.outcome.condition() == Condition::InProgress,
            ..Self::of(status)
        }
    }

    pub fn source(&self) -> Source {
        self.source
    }

    pub fn rules(&self) -> Rules {
        self.source.rules()
    }

    pub fn id(&self) -> Option<&String> {
        self.id.as_ref()
    }

    /// When the resize was first seen.
    pub fn since(&self) -> Time {
        self.since
    }

    /// The sizes that the resize starts from.
    pub fn previous(&self) -> &Sizes {
        &self.previous
    }

    pub fn starting_from(self, previous: Sizes) -> Self {
        Self { previous, ..self }
    }

    /// Of a series of steps, only the first is announced as in progress.
    pub fn following(self, last: Option<&Self>) -> Self {
        let is_last_step = |last: &Self| last.source == self.source && self.since.since(last.since) < SERIES;
        Self { announced_progress: last.is_some_and(|last| is_last_step(last) && last.announced_progress), ..self }
    }

    /// For a resize that goes on after another has had the Pod's condition, so that no event is recorded twice.
    pub fn continuing(self, earlier: Self) -> Self {
        let Self { last_report, announced_progress, queued_since, .. } = earlier;
        Self { last_report, is_displaced: true, announced_progress, queued_since, ..self }
    }

    pub fn full_target(&self) -> Option<&Sizes> {
        self.full_target.as_ref()
    }

    /// Notes that only a part of `target` is being done. The first such target is the full one.
    pub fn cut_from(&mut self, target: Sizes) {
        self.full_target.get_or_insert(target);
    }

    /// Whether users have heard of the resize, and not of its end. Only reporting may depend on this.
    pub fn is_open(&self) -> bool {
        !self.is_displaced && self.last_report.as_ref().is_some_and(|(verdict, _)| !verdict.reason.is_outcome())
    }

    /// Emits the log line and the event of a transition, and returns whether the condition is to be written.
    pub fn report(&mut self, verdict: &Verdict, now: Time, out: &mut Plan) -> bool {
        match &self.last_report {
            Some(_) if !verdict.reason.is_outcome() && self.rules().is_routine => return false,
            Some((last, _)) if last.reason == verdict.reason && self.is_displaced => {}
            Some((last, at)) if last.reason == verdict.reason => {
                if verdict.reason.condition() != Condition::Pending || last == verdict {
                    return false;
                }
                if now < *at + REWORD {
                    out.wake_by(*at + REWORD);
                    return false;
                }
            }
            // A correction: the resize has been counted and announced already.
            Some((last, _)) if (last.reason, verdict.reason) == (Reason::Rescued, Reason::Completed) => {}
            _ => self.transition(verdict, now, out),
        }
        self.last_report = Some((verdict.clone(), now));
        self.is_displaced = false;
        true
    }

    fn transition(&mut self, verdict: &Verdict, now: Time, out: &mut Plan) {
        let waited = if matches!(verdict.reason, Reason::Deferred | Reason::Preempting) {
            self.queued_since.get_or_insert(now);
            None
        } else {
            self.queued_since.take().map(|since| now.since(since))
        };
        let transition = Transition {
            source: self.source,
            to: verdict.reason,
            message: verdict.message.clone(),
            age: now.since(self.since),
            waited,
        };
        out.transitions.push(transition);
        if let Some(event) = self.event(verdict) {
            out.events.push(event);
        }
    }

    fn event(&mut self, Verdict { reason, message }: &Verdict) -> Option<Event> {
        let is_trouble = reason.condition() == Condition::Failed && *reason != Reason::Cancelled;
        if self.rules().is_routine && !is_trouble {
            return None;
        }
        Some(match reason {
            Reason::Deferred => Event::normal("ContainerResizeDeferred", message),
            Reason::Gated => Event::normal("ContainerResizeGated", message),
            Reason::QuotaExceeded => Event::warning("ContainerResizeQuotaExceeded", message),
            Reason::Preempting => Event::normal("ContainerResizePreempting", message),
            Reason::NotRunning => Event::normal("ContainerResizeNotRunning", message),
            Reason::WaitingForMemory => Event::normal("ContainerResizeWaitingForMemory", message),
            // The agent's own change of mind is no failure.
            Reason::Cancelled if !self.source.is_user() => Event::normal("ContainerResizeCancelled", message),
            Reason::Rescued => Event::normal("ContainerRescued", message),
            _ if reason.condition() == Condition::Completed => {
                Event::normal(self.rules().own_event.unwrap_or("ContainerResizeCompleted"), message)
            }
            _ if reason.condition() == Condition::Failed => {
                Event::warning("ResizeFailed", format!("{reason}: {message}"))
            }
            _ if self.announced_progress || self.rules().own_event.is_some() => return None,
            _ => {
                self.announced_progress = true;
                Event::normal("ContainerResizeInProgress", message)
            }
        })
    }
}
