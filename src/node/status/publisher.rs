//! Keeps a Pod's conditions and the agent's annotations as each step wants them, with one write at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Annotate, Bytes, CallError, Condition, Pod, Publication, Report, Sizes, Status, Time, Verdict};
use crate::node::step::backoff::{Backoff, Failures};
use crate::node::step::{Input, Plan};

/// Floors are rewritten no sooner than this, which also gives the watch time to show the last ones.
const FLOOR_GAP: Duration = Duration::from_secs(1);
/// The pause after an annotation is refused doubles each time. It holds up no other write.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

/// What the Pod is to show beside the latest report. Each step works it out anew.
#[derive(Default)]
pub struct Published<'a> {
    /// It can change with no resize at all. `None` leaves it as it is.
    pub baseline: Option<&'a Sizes>,
    /// It can change while a resize's reason stays the same.
    pub in_force: Option<&'a Sizes>,
    /// The floors that are to change, by container. `None` removes one.
    pub floors: BTreeMap<String, Option<Bytes>>,
    /// The most urgent comes first. One that is not listed stays as it is.
    pub annotations: Vec<Annotate>,
}

/// The write that is under way.
#[derive(Debug)]
enum InFlight {
    Report(Condition),
    Floors,
    Annotation(Annotate),
}

/// One Pod's writes to `pods/status`. A report that is overtaken before it is sent is never sent.
#[derive(Debug, Default)]
pub struct Publisher {
    latest: Option<Report>,
    latest_is_unsent: bool,
    /// The condition that is true on the Pod.
    condition: Option<Condition>,
    in_flight: Option<InFlight>,
    backoff: Backoff<CallError>,
    floors_written: Time,
    /// What was last written to each annotation. The watch may be late in showing it.
    annotated: BTreeMap<&'static str, Option<String>>,
    /// How often in a row each annotation has been refused, and when to try it again.
    refused: BTreeMap<&'static str, (Failures, Time)>,
}

impl Publisher {
    /// It goes on from the report that an earlier run has left.
    pub fn recover(pod: &Pod, now: Time) -> Self {
        let report = |(status, shown): (Status, Verdict)| Report { status, message: shown.message, at: now, was: None };
        Self {
            latest: pod.status().zip(pod.condition.clone()).map(report),
            condition: pod.condition.as_ref().map(|shown| shown.reason.condition()),
            ..Self::default()
        }
    }

    /// An uninstall erases the annotations, so what was written tells nothing afterwards.
    pub fn forget_annotations(&mut self) {
        self.annotated.clear();
    }

    pub fn set_report(&mut self, report: Report) {
        self.latest = Some(report);
        self.latest_is_unsent = true;
    }

    /// Any change of an annotation makes the kubelet look at the Pod again.
    pub fn nudge(&mut self) {
        if let Some(report) = &mut self.latest {
            report.status.nudge = Some(report.status.nudge.unwrap_or_default() + 1);
            self.latest_is_unsent = true;
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.latest_is_unsent && self.in_flight.is_none()
    }

    pub fn is_publishing(&self) -> bool {
        self.in_flight.is_some()
    }

    pub fn is_reported(&self) -> bool {
        !self.latest_is_unsent && !matches!(self.in_flight, Some(InFlight::Report(_)))
    }

    /// Whether the latest report has another baseline.
    pub fn lacks(&self, baseline: &Sizes) -> bool {
        self.latest.as_ref().is_some_and(|report| report.status.baseline != *baseline)
    }

    pub fn floors_written(&self) -> Time {
        self.floors_written
    }

    /// Writes the first of the report, the floors and the annotations that the Pod lacks.
    pub fn publish(&mut self, wanted: Published, input: &Input, out: &mut Plan) {
        let now = input.now;
        self.amend_report(&wanted);
        let is_missing = |Annotate { key, value }: &Annotate| {
            let present = self.annotated.get(key).cloned().unwrap_or_else(|| input.pod.annotations.own_text(key));
            present != *value && self.refused.get(key).is_none_or(|(_, retry_at)| now >= *retry_at)
        };
        let annotation = wanted.annotations.into_iter().find(is_missing);
        let has_work = self.latest_is_unsent || !wanted.floors.is_empty() || annotation.is_some();
        // The API server tries a patch again when another write to the Pod overtakes it, and charges a `ResourceQuota`
        // for each try. The quota may then refuse the patch, and new Pods too, until it is next counted.
        if !has_work || self.in_flight.is_some() || input.is_patching(out) || !self.backoff.is_due(now, out) {
            return;
        }
        let floors_due = self.floors_written + FLOOR_GAP;
        let (in_flight, publication) = if let Some(report) = self.latest.as_ref().filter(|_| self.latest_is_unsent) {
            self.latest_is_unsent = false;
            let report = Report { was: self.condition, ..report.clone() };
            (InFlight::Report(report.status.outcome.condition()), Publication::Report(Box::new(report)))
        } else if !wanted.floors.is_empty() && now >= floors_due {
            (InFlight::Floors, Publication::Floors(wanted.floors))
        } else if let Some(annotation) = annotation {
            (InFlight::Annotation(annotation.clone()), Publication::Annotation(annotation))
        } else {
            return out.wake_by(floors_due);
        };
        self.in_flight = Some(in_flight);
        out.publication = Some(publication);
    }

    fn amend_report(&mut self, wanted: &Published) {
        let Some(Report { status, .. }) = &mut self.latest else { return };
        if let Some(baseline) = wanted.baseline.filter(|baseline| **baseline != status.baseline) {
            status.baseline = baseline.clone();
            self.latest_is_unsent = true;
        }
        if wanted.in_force != status.in_force.as_ref() {
            status.in_force = wanted.in_force.cloned();
            self.latest_is_unsent = true;
        }
    }

    pub fn finished(&mut self, result: Result<(), CallError>, now: Time) {
        match (self.in_flight.take(), result) {
            (Some(InFlight::Annotation(Annotate { key, .. })), Err(CallError::Rejected(_))) => {
                let (failures, retry_at) = self.refused.entry(key).or_default();
                *retry_at = now + failures.add(FIRST_PAUSE, LONGEST_PAUSE);
            }
            (in_flight, Err(error)) => {
                self.latest_is_unsent |= matches!(in_flight, Some(InFlight::Report(_)));
                return self.backoff.failed(error, now);
            }
            (Some(InFlight::Report(condition)), Ok(())) => self.condition = Some(condition),
            (Some(InFlight::Annotation(Annotate { key, value })), Ok(())) => {
                self.refused.remove(key);
                self.annotated.insert(key, value);
            }
            (Some(InFlight::Floors) | None, Ok(())) => self.floors_written = now,
        }
        self.backoff.reset();
    }
}
