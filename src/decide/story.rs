//! A resize as users see it, from the request to the outcome, and the events that its transitions are worth.

use std::time::Duration;

use super::Turn;
use crate::model::{Action, Condition, Event, Reason, Sizes, Source, Status, Time, Transition, Verdict};

/// A place in the queue can change often, so it is rewritten no sooner than this.
const REWORD: Duration = Duration::from_secs(3);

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
    pub fn tell(&mut self, verdict: &Verdict, now: Time, turn: &mut Turn) -> bool {
        let (from, to) = (self.reason(), verdict.reason);
        if let Some((told, at)) = self.told.as_ref().filter(|_| from == Some(to)) {
            if to.condition() != Condition::Pending || told == verdict {
                return false;
            }
            if now < *at + REWORD {
                turn.wake_by(*at + REWORD);
                return false;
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
        true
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
