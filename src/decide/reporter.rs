//! Publishes conditions and floors, on transitions only, and keeps trying until the latest one is through.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Turn;
use super::retry::Retry;
use crate::model::{
    Action, Bytes, CallError, Condition, Event, Publication, Reason, Report, Sizes, Source, Status, Time, Transition,
    Verdict,
};

/// A place in the queue can change often, so it is rewritten no sooner than this.
const REWORD: Duration = Duration::from_secs(3);
/// Floors are rewritten no sooner than this, which also gives the watch time to show the last ones.
const FLOOR_GAP: Duration = Duration::from_secs(1);

/// A resize as users see it, from the request to the outcome.
#[derive(Clone, Debug)]
pub struct Story {
    pub source: Source,
    pub id: Option<String>,
    pub since: Time,
    pub previous: Sizes,
    /// What was asked for, if only a part of it is being done.
    pub asked: Option<Sizes>,
    told: Option<(Verdict, Time)>,
    started: bool,
    queued: Option<Time>,
}

/// What to do about a verdict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum News {
    Same,
    Changed,
}

impl Story {
    pub fn new(source: Source, id: Option<String>, since: Time, previous: Sizes) -> Self {
        Self { source, id, since, previous, asked: None, told: None, started: false, queued: None }
    }

    /// Picks up after a restart, so that nothing is said twice.
    pub fn resumed(status: Status, message: String) -> Self {
        Self {
            told: Some((status.outcome.because(message), Time::default())),
            started: status.outcome.condition() == Condition::InProgress,
            ..Self::new(status.source, status.id, status.since, status.previous)
        }
    }

    pub fn reason(&self) -> Option<Reason> {
        self.told.as_ref().map(|(verdict, _)| verdict.reason)
    }

    /// Emits the note and the event of a transition, and says whether the condition is to be written.
    pub fn tell(&mut self, verdict: &Verdict, now: Time, turn: &mut Turn) -> News {
        let (from, to) = (self.reason(), verdict.reason);
        if let Some((told, at)) = self.told.as_ref().filter(|_| from == Some(to)) {
            if to.condition() != Condition::Pending || told == verdict {
                return News::Same;
            }
            if now < *at + REWORD {
                turn.wake_by(*at + REWORD);
                return News::Same;
            }
        } else {
            let waited = if matches!(to, Reason::Deferred | Reason::Preempting) {
                self.queued.get_or_insert(now);
                None
            } else {
                self.queued.take().map(|since| now.since(since))
            };
            let (source, message) = (self.source, verdict.message.clone());
            turn.actions.push(Action::Note(Transition { source, to, message, age: now.since(self.since), waited }));
            turn.actions.extend(self.event(verdict).map(Action::Event));
        }
        self.told = Some((verdict.clone(), now));
        News::Changed
    }

    fn event(&mut self, Verdict { reason, message }: &Verdict) -> Option<Event> {
        Some(match reason {
            Reason::Deferred => Event::normal("ContainerResizeDeferred", message),
            Reason::Gated => Event::normal("ContainerResizeGated", message),
            Reason::QuotaExceeded => Event::warning("ContainerResizeQuotaExceeded", message),
            Reason::Preempting => Event::normal("ContainerResizePreempting", message),
            Reason::NotRunning => Event::normal("ContainerResizeNotRunning", message),
            Reason::WaitingForMemory => Event::normal("ContainerResizeWaitingForMemory", message),
            Reason::Rescued => Event::normal("ContainerRescued", message),
            _ if reason.condition() == Condition::Completed => Event::normal("ContainerResizeCompleted", message),
            _ if reason.condition() == Condition::Failed => {
                Event::warning("ResizeFailed", format!("{reason}: {message}"))
            }
            _ if std::mem::replace(&mut self.started, true) => return None,
            _ => Event::normal("ContainerResizeInProgress", message),
        })
    }
}

#[derive(Debug, Default)]
pub struct Reporter {
    /// The latest report, and whether it has yet to be written.
    latest: Option<Report>,
    unsent: bool,
    /// The condition that is true on the Pod.
    pub shown: Option<Condition>,
    in_flight: Option<Publication>,
    retry: Retry,
    pub floors_written: Time,
}

impl Reporter {
    pub fn show(&mut self, status: Status, message: String, at: Time) {
        (self.latest, self.unsent) = (Some(Report { status, message, at, was: None }), true);
    }

    /// Any change of an annotation makes the kubelet look at the Pod again.
    pub fn nudge(&mut self) {
        if let Some(report) = &mut self.latest {
            report.status.nudge = Some(report.status.nudge.unwrap_or_default() + 1);
            self.unsent = true;
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.unsent && self.in_flight.is_none()
    }

    pub fn flush(&mut self, floors: BTreeMap<String, Option<Bytes>>, now: Time, turn: &mut Turn) {
        if self.in_flight.is_some() || (!self.unsent && floors.is_empty()) || !self.retry.is_due(now, turn) {
            return;
        }
        let publication = if let Some(report) = self.latest.clone().filter(|_| std::mem::take(&mut self.unsent)) {
            Publication::Report(Box::new(Report { was: self.shown, ..report }))
        } else if now >= self.floors_written + FLOOR_GAP {
            Publication::Floors(floors)
        } else {
            return turn.wake_by(self.floors_written + FLOOR_GAP);
        };
        self.in_flight = Some(publication.clone());
        turn.actions.push(Action::Publish(publication));
    }

    pub fn finished(&mut self, result: Result<(), CallError>, now: Time) {
        match (self.in_flight.take(), result) {
            (Some(Publication::Report(report)), Ok(())) => {
                (self.shown, self.retry) = (Some(report.status.outcome.condition()), Retry::default());
            }
            (_, Ok(())) => (self.floors_written, self.retry) = (now, Retry::default()),
            (publication, Err(error)) => {
                self.unsent |= matches!(publication, Some(Publication::Report(_)));
                self.retry.failed(error.to_string(), now);
            }
        }
    }
}
