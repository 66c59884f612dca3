//! Keeps a Pod's conditions and the agent's annotations as each step wants them, with one write at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Annotate, Bytes, CallError, Condition, Pod, Publication, Report, Sizes, Status, Time, Verdict};
use crate::node::step::backoff::{Backoff, Failures};
use crate::node::step::{Input, Plan};

/// Floors are rewritten no sooner than this, which also gives the watch time to show the last ones.
const FLOOR_GAP: Duration = Duration::from_secs(1);
/// During a Pod's start, what can wait gets a write of its own only this long after the last write.
const GAP_IN_A_START: Duration = Duration::from_secs(30);
/// The pause after a part is refused doubles each time. It holds up no other part.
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
    /// One that is not listed stays as it is.
    pub annotations: Vec<Annotate>,
    /// Like the floors, this one can wait during the Pod's start.
    pub patient: Option<Annotate>,
}

/// What a write has beside the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Floors,
    Annotation(&'static str),
}

fn parts(publication: &Publication) -> impl Iterator<Item = Part> {
    let floors = (!publication.floors.is_empty()).then_some(Part::Floors);
    floors.into_iter().chain(publication.annotations.iter().map(|annotation| Part::Annotation(annotation.key)))
}

/// One Pod's writes to `pods/status`, each of which has all that the Pod lacks. A report that is overtaken before it
/// is sent is never sent.
#[derive(Debug, Default)]
pub struct Publisher {
    latest: Option<Report>,
    latest_is_unsent: bool,
    /// The condition that is true on the Pod.
    condition: Option<Condition>,
    in_flight: Option<Publication>,
    /// A Pod that turns unready afterwards is not starting again.
    has_started: bool,
    backoff: Backoff<CallError>,
    /// When a write last passed, or else when the Pod was first seen.
    written: Time,
    floors_written: Time,
    /// What was last written to each annotation. The watch may be late in showing it.
    annotated: BTreeMap<&'static str, Option<String>>,
    /// How often in a row a write with each part has been refused, and when to try that part again, by itself.
    refused: BTreeMap<Part, (Failures, Time)>,
}

impl Publisher {
    /// It goes on from the report that an earlier run has left.
    pub fn recover(pod: &Pod, now: Time) -> Self {
        let report = |(status, shown): (Status, Verdict)| Report { status, message: shown.message, at: now, was: None };
        Self {
            latest: pod.status().zip(pod.condition.clone()).map(report),
            condition: pod.condition.as_ref().map(|shown| shown.reason.condition()),
            written: now,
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
        !self.latest_is_unsent && self.in_flight.as_ref().is_none_or(|write| write.report.is_none())
    }

    /// Whether the latest report has another baseline.
    pub fn lacks(&self, baseline: &Sizes) -> bool {
        self.latest.as_ref().is_some_and(|report| report.status.baseline != *baseline)
    }

    pub fn floors_written(&self) -> Time {
        self.floors_written
    }

    pub fn publish(&mut self, wanted: Published, input: &Input, out: &mut Plan) {
        let now = input.now;
        self.has_started |= !input.pod.containers.iter().any(|container| container.is_in_first_start(now));
        self.amend_report(&wanted);
        let Published { floors, mut annotations, patient, .. } = wanted;
        let patient_part = patient.as_ref().map(|annotation| Part::Annotation(annotation.key));
        annotations.extend(patient);
        annotations.retain(|Annotate { key, value }| {
            *value != self.annotated.get(key).cloned().unwrap_or_else(|| input.pod.annotations.own_text(key))
        });
        let mut write = Publication { report: None, floors, annotations };
        let has_work = self.latest_is_unsent || parts(&write).next().is_some();
        // The API server tries a patch again when another write to the Pod overtakes it, and charges a `ResourceQuota`
        // for each try. The quota may then refuse the patch, and new Pods too, until it is next counted.
        if !has_work || self.in_flight.is_some() || input.is_patching(out) || !self.backoff.is_due(now, out) {
            return;
        }
        let due = |part: Part| match self.refused.get(&part) {
            Some((_, retry_at)) => *retry_at,
            None if !self.has_started && (part == Part::Floors || Some(part) == patient_part) => {
                self.written + GAP_IN_A_START
            }
            None if part == Part::Floors => self.floors_written + FLOOR_GAP,
            None => now,
        };
        let cause = parts(&write).min_by_key(|part| due(*part)).filter(|_| !self.latest_is_unsent);
        if let Some(later) = cause.map(due).filter(|due| *due > now) {
            return out.wake_by(later);
        }
        let alone = cause.filter(|part| self.refused.contains_key(part));
        let goes = |part: Part| alone.map_or(!self.refused.contains_key(&part), |alone| part == alone);
        write.floors.retain(|_, _| goes(Part::Floors) && now >= self.floors_written + FLOOR_GAP);
        write.annotations.retain(|annotation| goes(Part::Annotation(annotation.key)));
        let report = self.latest.clone().filter(|_| std::mem::take(&mut self.latest_is_unsent));
        write.report = report.map(|report| Box::new(Report { was: self.condition, ..report }));
        self.in_flight = Some(write.clone());
        out.publication = Some(write);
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
        let Some(write) = self.in_flight.take() else { return };
        self.latest_is_unsent |= result.is_err() && write.report.is_some();
        match result {
            Err(CallError::Rejected(_)) if parts(&write).next().is_some() => {
                for part in parts(&write) {
                    let (failures, retry_at) = self.refused.entry(part).or_default();
                    *retry_at = now + failures.add(FIRST_PAUSE, LONGEST_PAUSE);
                }
            }
            Err(error) => return self.backoff.failed(error, now),
            Ok(()) => {
                self.refused.retain(|refused, _| parts(&write).all(|part| part != *refused));
                self.condition = write.report.map(|report| report.status.outcome.condition()).or(self.condition);
                self.annotated.extend(write.annotations.into_iter().map(|Annotate { key, value }| (key, value)));
                self.written = now;
                if !write.floors.is_empty() {
                    self.floors_written = now;
                }
            }
        }
        self.backoff.reset();
    }
}
