//! Picks up a Pod that is seen for the first time, from what the API holds on it.

use super::change::{Change, Stage};
use super::story::Story;
use crate::model::{Condition, Pod, Reason, Sizes, Source, Ticket, Time};

#[derive(Debug, Default)]
pub struct Resumed {
    pub change: Option<Change>,
    /// A request that was on show and had not ended.
    pub unfinished: Option<(Story, Sizes)>,
    pub ticket: Option<Ticket>,
    pub baseline: Option<Sizes>,
}

pub fn resume(pod: &Pod, now: Time) -> Resumed {
    let fresh = |previous| Change::new(Story::new(Source::Spec, None, now, previous), Stage::Moving, now);
    let unseen = pod.is_resizing().then(|| fresh(pod.applied()));
    let Some(status) = pod.status() else { return Resumed { change: unseen, ..Resumed::default() } };

    let (spec, outcome, target) = (pod.spec(), status.outcome, status.target.clone());
    let ticket =
        status.request.clone().filter(|ticket| Some(&ticket.digest) == pod.annotations.request_digest().as_ref());
    // A user's request that reached the spec after the status was written is the new baseline.
    let has_landed = status.source.is_user() && target == spec && status.generation < pod.generation;
    let baseline = (!has_landed).then(|| status.baseline.clone());
    let same_spec = status.generation == pod.generation || (status.source != Source::Spec && status.previous == spec);
    let story = Story::resumed(status, pod.condition.as_ref().map(|shown| shown.message.clone()).unwrap_or_default());
    if target == spec {
        let stage = match outcome {
            _ if outcome.condition() == Condition::Completed => Stage::Done,
            Reason::MemoryInUse | Reason::TimedOut => Stage::Expired,
            Reason::Conflict | Reason::InvalidRequest | Reason::Cancelled => Stage::Abandoned,
            _ => Stage::Moving,
        };
        let change = unseen.filter(|_| stage == Stage::Abandoned && outcome != Reason::Conflict);
        Resumed { change: change.or(Some(Change::new(story, stage, now))), unfinished: None, ticket, baseline }
    } else if same_spec {
        Resumed { change: unseen, unfinished: (!outcome.is_outcome()).then_some((story, target)), ticket, baseline }
    } else {
        // A user resized it while no agent was looking.
        let previous = if story.source == Source::Spec || outcome.condition() == Condition::Completed {
            target
        } else {
            story.previous
        };
        Resumed { change: unseen.or(Some(fresh(previous))), unfinished: None, ticket, baseline: None }
    }
}
