//! Picks up a Pod that the agent sees for the first time, from its status annotation and its condition.

use super::annotation::RequestAnnotation;
use crate::decide::resize::spec_change::SpecChange;
use crate::decide::status::record::Record;
use crate::decide::step::boosts::Boosts;
use crate::model::{Condition, Pod, Reason, Sizes, Source, Time, Verdict};

/// What an earlier run of the agent left on the Pod.
#[derive(Debug)]
pub struct Recovered {
    pub spec_change: Option<SpecChange>,
    pub request: Option<UnfinishedRequest>,
    pub annotation: RequestAnnotation,
    pub baseline: Sizes,
    pub boosts: Boosts,
    pub previous_baseline: Option<Sizes>,
}

/// A request that had a condition and no outcome.
#[derive(Debug)]
pub struct UnfinishedRequest {
    pub record: Record,
    pub target: Sizes,
    pub condition: Verdict,
}

pub fn recover(pod: &Pod, now: Time) -> Recovered {
    let spec = pod.spec();
    let change_from = |previous| SpecChange::new(Record::new(Source::Spec, None, now, previous), now);
    let mut found = Recovered {
        // The kubelet's account may show a resize that the status annotation knows nothing of.
        spec_change: pod.is_resizing().then(|| change_from(pod.applied())),
        request: None,
        annotation: RequestAnnotation::Absent,
        baseline: spec.clone(),
        boosts: Boosts::default(),
        previous_baseline: None,
    };
    let Some(status) = pod.status() else { return found };
    let source = status.source.known();
    let message = pod.condition.as_ref().map(|condition| condition.message.clone());
    let condition = status.outcome.because(message.unwrap_or_default());
    let record = Record::recovered(source, &status, condition.clone());
    let stored_baseline = status.baseline.clone();
    found.annotation = RequestAnnotation::recovered(status.request, pod);

    if status.target == spec {
        // The status is about the present spec. A request that changed nothing says nothing about the kubelet's work.
        let changed_nothing = matches!(status.outcome, Reason::InvalidRequest | Reason::Cancelled);
        if found.spec_change.is_none() || !changed_nothing {
            found.spec_change = Some(SpecChange::recovered(record, condition, now));
        }
        if status.generation < pod.generation {
            // The request reached the spec after the status was written.
            found.baseline = source.rules().baseline.apply(&status.baseline, &status.previous, &spec);
            found.previous_baseline = Some(status.baseline);
        } else {
            found.baseline = status.baseline;
            found.previous_baseline = status.previous_baseline;
        }
    } else if status.generation == pod.generation || (source != Source::Spec && status.previous == spec) {
        // The status is about a request that has not reached the spec.
        let is_unfinished = !status.outcome.is_outcome();
        found.request = is_unfinished.then_some(UnfinishedRequest { record, target: status.target, condition });
        found.baseline = status.baseline;
    } else {
        // A user resized the Pod while no agent was looking.
        let had_reached_spec = source == Source::Spec || status.outcome.condition() == Condition::Completed;
        let before = if had_reached_spec { status.target } else { status.previous };
        found.baseline = Source::Spec.rules().baseline.apply(&status.baseline, &before, &spec);
        found.spec_change.get_or_insert_with(|| change_from(before));
    }
    found.boosts = Boosts::new(status.boosts);
    found.boosts.keep_out_of(&mut found.baseline, &stored_baseline, &spec);
    found.boosts.keep_in_force(&spec, &found.baseline);
    found
}
