//! Publishes conditions and floors, on transitions only, and keeps trying until the latest one is through.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Turn;
use super::retry::Retry;
use crate::model::{Action, Bytes, CallError, Condition, Publication, Report, Status, Time};

/// Floors are rewritten no sooner than this, which also gives the watch time to show the last ones.
const FLOOR_GAP: Duration = Duration::from_secs(1);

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
