//! Which of a Pod's resizes its one condition is about. Reporting gets only the records, so it can change no resize.

use super::annotation::RequestAnnotation;
use crate::model::{Condition, Container, Footprint, Reason, Report, Sizes, Source, Status, Verdict, text};
use crate::node::intent::Intent;
use crate::node::status::info::ResizeInfo;
use crate::node::status::publisher::Publisher;
use crate::node::status::risks::{self, Risks};
use crate::node::step::{Input, Plan};

/// A resize that has failed or was dropped.
#[derive(Debug)]
pub struct Ended {
    pub info: ResizeInfo,
    pub target: Sizes,
    pub verdict: Verdict,
}

/// What one step has to report.
#[derive(Debug, Default)]
pub struct Verdicts {
    pub request: Option<Verdict>,
    pub ended: Vec<Ended>,
    pub spec_change: Option<Verdict>,
}

/// The records of a Pod's resizes, and what the status annotation keeps of them for the next run of the agent.
pub struct Reportable<'a> {
    /// With its target.
    pub request: Option<(&'a mut ResizeInfo, &'a Sizes)>,
    pub spec_change: Option<&'a mut ResizeInfo>,
    pub intent: &'a Intent,
    pub annotation: &'a RequestAnnotation,
}

/// What a status has beside its resize.
#[derive(Clone, Copy)]
pub struct Basis<'a> {
    pub intent: &'a Intent,
    pub annotation: &'a RequestAnnotation,
    pub owed: Option<&'a Sizes>,
    pub input: &'a Input<'a>,
}

impl Basis<'_> {
    pub fn status(self, info: &ResizeInfo, target: Sizes, outcome: Reason) -> Status {
        let Self { intent, input, .. } = self;
        let pod = input.pod;
        // Only a user's request that waits in the spec can be taken back, and only a rescue makes the two differ.
        let is_users = info.source() == Source::Request;
        let may_be_taken_back = is_users && outcome.condition() == Condition::Pending && target == pod.spec();
        let previous_baseline =
            intent.previous_baseline().filter(|sizes| may_be_taken_back && *sizes != info.previous());
        let awaits_confirmation = is_users && pod.annotations.confirmation_gate().is_some();
        let risks = awaits_confirmation.then(|| risks::all(input, info.previous(), &target));
        Status {
            version: Status::VERSION,
            uid: pod.id.uid.to_string(),
            id: info.id().cloned(),
            source: info.source().into(),
            outcome,
            generation: pod.generation,
            since: info.since(),
            previous: info.previous().clone(),
            target,
            baseline: intent.baseline().clone(),
            request: self.annotation.stored(),
            owed: self.owed.cloned(),
            memory: pod.containers.iter().filter_map(|container| footprint(input, container)).collect(),
            nudge: None,
            previous_baseline: previous_baseline.cloned(),
            risks: risks.as_ref().map(Risks::all),
            deadly_risks: risks.map(|risks| risks.deadly).unwrap_or_default(),
            starts: input.histories.iter().filter_map(|(name, it)| Some((name.clone(), it.start()?.clone()))).collect(),
            in_force: None,
            boosts: intent.boosts().records().clone(),
        }
    }
}

/// Every transition gets its event. The last one that is published here becomes the Pod's condition.
pub fn report(
    verdicts: Verdicts,
    records: Reportable,
    owed: Option<&Sizes>,
    publisher: &mut Publisher,
    input: &Input,
    out: &mut Plan,
) {
    let Input { pod, now, .. } = *input;
    let basis = Basis { intent: records.intent, annotation: records.annotation, owed, input };
    let mut publish = |info: &ResizeInfo, target: Sizes, verdict: &Verdict| {
        let status = basis.status(info, target, verdict.reason);
        publisher.set_report(Report { status, message: text::plain(&verdict.message, 1000), at: now, was: None });
    };
    let mut request_has_condition = false;
    if let Some((info, target)) = records.request {
        if let Some(verdict) = verdicts.request
            && info.report(&verdict, now, out)
        {
            publish(info, target.clone(), &verdict);
        }
        request_has_condition = info.is_open();
    }
    for Ended { mut info, target, verdict } in verdicts.ended {
        info.report(&verdict, now, out);
        publish(&info, target, &verdict);
    }
    // While the condition is a request's, a spec change speaks through its events alone.
    if let Some((info, verdict)) = records.spec_change.zip(verdicts.spec_change)
        && info.report(&verdict, now, out)
        && !request_has_condition
    {
        publish(info, pod.spec(), &verdict);
    }
}

fn footprint(input: &Input, container: &Container) -> Option<(String, Footprint)> {
    let usage = input.reading(container)?.usage;

    Some((container.name.clone(), Footprint { heap: usage.heap.approx(), cache: usage.cache().approx() }))
}
