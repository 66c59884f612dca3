//! Picks up a Pod that the agent sees for the first time, from its status annotation, its condition, and the patches
//! that an earlier run has sent.

use super::annotation::RequestAnnotation;
use super::sent_patches::{SentPatches, before_others};
use super::spec_change::SpecChange;
use crate::model::{Condition, Pod, Reason, Sizes, Source, Status, Time, Verdict};
use crate::node::intent::{Change, Intent};
use crate::node::status::info::ResizeInfo;

/// What an earlier run of the agent left on the Pod.
#[derive(Debug)]
pub struct Recovered {
    pub spec_change: Option<SpecChange>,
    pub request: Option<UnfinishedRequest>,
    pub annotation: RequestAnnotation,
    pub intent: Intent,
}

/// A request that had a condition and no outcome.
#[derive(Debug)]
pub struct UnfinishedRequest {
    pub info: ResizeInfo,
    pub target: Sizes,
    pub condition: Verdict,
}

/// `first` holds for a Pod that no agent has resized.
pub fn recover(pod: &Pod, sent: &SentPatches, first: Intent, now: Time) -> Recovered {
    let spec = pod.spec();
    let change_from = |previous| SpecChange::new(ResizeInfo::new(Source::Spec, None, now, previous), now);
    let mut found = Recovered {
        // The kubelet's account may show a resize that the status annotation knows nothing of.
        spec_change: pod.is_resizing().then(|| change_from(pod.applied())),
        request: None,
        annotation: RequestAnnotation::Absent,
        intent: first,
    };
    let unreported = sent.landed(0, pod);
    let Some(status) = unreported.cloned().or_else(|| pod.status()) else { return found };
    let source = status.source.known();
    let message = pod.condition.as_ref().map(|condition| condition.message.clone());
    let condition = status.outcome.because(message.unwrap_or_default());
    let info = unreported.map_or_else(|| ResizeInfo::recovered(&status, condition.clone()), ResizeInfo::of);
    found.annotation = RequestAnnotation::recovered(status.request.clone(), pod);
    found.intent = Intent::of(&status);

    if status.target == spec {
        // The status is about the present spec. A request that changed nothing says nothing about the kubelet's work.
        let changed_nothing = matches!(status.outcome, Reason::InvalidRequest | Reason::Cancelled);
        if found.spec_change.is_none() || !changed_nothing {
            found.spec_change = Some(SpecChange::recovered(info, condition, now));
        }
        // The request reached the spec after the status was written.
        if status.generation < pod.generation {
            found.intent.apply(Change::Resized { by: source, old: &status.previous, was_applied: true }, &spec);
        }
    } else if status.generation == pod.generation || (status.previous == spec && !was_in_spec(&status)) {
        // The status is about a request that has not reached the spec.
        let is_unfinished = !status.outcome.is_outcome();
        found.request = is_unfinished.then_some(UnfinishedRequest { info, target: status.target, condition });
    } else {
        // A user resized the Pod while no agent was looking.
        let is_taken_back =
            source == Source::Request && status.outcome.condition() == Condition::Pending && status.previous == spec;
        let before = if was_in_spec(&status) { status.target } else { before_others(&status.previous, &status, &spec) };
        let resized = Change::Resized { by: Source::Spec, old: &before, was_applied: false };
        found.intent.apply(if is_taken_back { Change::TakenBack { of: source } } else { resized }, &spec);
        found.spec_change.get_or_insert_with(|| change_from(before));
    }
    // A boost's patch may land yet.
    if !sent.may_land(pod) {
        found.intent.keep_boosts_in(&spec);
    }
    found
}

/// Whether the spec is known to have had the target when the status was written.
fn was_in_spec(status: &Status) -> bool {
    match status.source.known() {
        Source::Spec => true,
        // The status keeps no ticket for a request that is in the spec.
        Source::Request if status.request.is_none() && !status.outcome.is_outcome() => true,
        _ => status.outcome.condition() == Condition::Completed,
    }
}
