//! Writes a Pod's conditions and the agent's annotations, and keeps trying until the latest is through.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::decide::step::Plan;
use crate::decide::step::backoff::Backoff;
use crate::model::{Annotate, Bytes, CallError, Condition, Publication, Report, Sizes, Time};

/// Floors are rewritten no sooner than this, which also gives the watch time to show the last ones.
const FLOOR_GAP: Duration = Duration::from_secs(1);

/// The write that is under way.
#[derive(Debug)]
enum InFlight {
    Report(Condition),
    Floors,
    Annotation(Annotate),
}

/// One Pod's writes to `pods/status`, one at a time. A report that is overtaken before it is sent is never sent.
#[derive(Debug, Default)]
pub struct Publisher {
    latest: Option<Report>,
    latest_is_unsent: bool,
    /// The condition that is true on the Pod.
    published: Option<Condition>,
    in_flight: Option<InFlight>,
    /// A resize patch is under way, and all but the report wait for its answer.
    is_patching: bool,
    backoff: Backoff<CallError>,
    floors_written: Time,
    /// What was last written to each annotation. The watch may be late in showing it.
    annotated: BTreeMap<&'static str, Option<String>>,
}

impl Publisher {
    pub fn new(published: Option<Condition>) -> Self {
        Self { published, ..Self::default() }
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

    /// This can change while the resize's reason stays the same.
    pub fn set_in_force(&mut self, sizes: Option<&Sizes>) {
        if let Some(Report { status, .. }) = &mut self.latest
            && status.in_force.as_ref() != sizes
        {
            status.in_force = sizes.cloned();
            self.latest_is_unsent = true;
        }
    }

    /// This can change with no resize at all.
    pub fn set_baseline(&mut self, baseline: &Sizes) {
        if let Some(report) = &mut self.latest {
            report.status.baseline = baseline.clone();
            self.latest_is_unsent = true;
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.latest_is_unsent && self.in_flight.is_none()
    }

    pub fn is_publishing(&self) -> bool {
        self.in_flight.is_some()
    }

    /// The API server tries a patch again when another write to the Pod overtakes it, and charges a `ResourceQuota`
    /// for each try. The quota may then refuse the patch, and new Pods too, until it is next counted.
    pub fn set_patching(&mut self, is_patching: bool) {
        self.is_patching = is_patching;
    }

    pub fn is_reported(&self) -> bool {
        !self.latest_is_unsent && !matches!(self.in_flight, Some(InFlight::Report(_)))
    }

    pub fn floors_written(&self) -> Time {
        self.floors_written
    }

    /// Sends the latest report if it is unsent, and otherwise the `floors` that are to change.
    pub fn flush(&mut self, floors: BTreeMap<String, Option<Bytes>>, now: Time, out: &mut Plan) {
        let has_work = self.latest_is_unsent || (!floors.is_empty() && !self.is_patching);
        if self.in_flight.is_some() || !has_work || !self.backoff.is_due(now, out) {
            return;
        }
        if self.latest_is_unsent
            && let Some(report) = &self.latest
        {
            let report = Report { was: self.published, ..report.clone() };
            self.latest_is_unsent = false;
            self.in_flight = Some(InFlight::Report(report.status.outcome.condition()));
            out.publication = Some(Publication::Report(Box::new(report)));
        } else if now >= self.floors_written + FLOOR_GAP {
            self.in_flight = Some(InFlight::Floors);
            out.publication = Some(Publication::Floors(floors));
        } else {
            out.wake_by(self.floors_written + FLOOR_GAP);
        }
    }

    /// Writes an annotation that the Pod has another value for, if nothing else is being written.
    pub fn annotate(&mut self, annotation: Annotate, on_pod: Option<&String>, now: Time, out: &mut Plan) {
        let present = self.annotated.get(annotation.key).map_or(on_pod, Option::as_ref);
        let is_free = self.is_idle() && !self.is_patching;
        if present != annotation.value.as_ref() && is_free && self.backoff.is_due(now, out) {
            self.in_flight = Some(InFlight::Annotation(annotation.clone()));
            out.publication = Some(Publication::Annotation(annotation));
        }
    }

    pub fn finished(&mut self, mut result: Result<(), CallError>, now: Time) {
        let in_flight = self.in_flight.take();
        // The admission policy of an older release refuses a new annotation, and its retries would delay the reports.
        if matches!((&in_flight, &result), (Some(InFlight::Annotation(_)), Err(CallError::Rejected(_)))) {
            result = Ok(());
        }
        if let Err(error) = result {
            self.latest_is_unsent |= matches!(in_flight, Some(InFlight::Report(_)));
            self.backoff.failed(error, now);
            return;
        }
        self.backoff.reset();
        match in_flight {
            Some(InFlight::Report(condition)) => self.published = Some(condition),
            Some(InFlight::Annotation(Annotate { key, value })) => _ = self.annotated.insert(key, value),
            Some(InFlight::Floors) | None => self.floors_written = now,
        }
    }
}
