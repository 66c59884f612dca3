//! Harm stops a workload's automatic resizes, for a time that grows.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Pods;
use crate::model::policy::workload::Suspension;
use crate::model::{Event, INCIDENTS_FOR_HARM, Incident, TROUBLE_COUNTS_FOR, Time};
use crate::node::step::backoff::doubled;

const FIRST: Duration = TROUBLE_COUNTS_FOR;
/// A workload that has been well for as long begins at the first again.
const LONGEST: Duration = Duration::from_hours(7 * 24);

/// The workload's suspension as of now, and the event about its beginning or its end.
pub fn next(last: Option<Suspension>, pods: &Pods, now: Time) -> (Option<Suspension>, Option<Event>) {
    if let Some(over) = last.filter(|last| last.active && now >= last.until) {
        let message = "The suspension is over, so the workload's Pods are boosted and right-sized again.";
        return (Some(Suspension { active: false, ..over }), Some(Event::normal("SizingResumed", message)));
    }
    let Some(new) = reported(last, pods, now).into_iter().chain(pods.replaced).find_map(|harm| after(last, harm, now))
    else {
        return (last, None);
    };
    let message = format!(
        "The workload's Pods {} soon after automatic resizes, and did not before. Their sizes are put back, and until \
         {} they get only advice and memory rescue.",
        new.symptom, new.until
    );
    (Some(new), Some(Event::warning("SizingSuspended", message)))
}

/// The suspension that follows from `harm`. `None` if that is old, or the last suspension has answered it.
pub fn after(last: Option<Suspension>, harm: Incident, now: Time) -> Option<Suspension> {
    let earlier = last.filter(|last| now.since(last.until) < LONGEST).map_or(0, |last| last.count);
    let until = harm.at + doubled(FIRST, earlier.saturating_mul(2), LONGEST);
    let is_news = last.is_none_or(|last| !last.active && harm.at > last.until) && now.since(harm.at) < FIRST;
    is_news.then_some(Suspension { active: true, until, count: earlier.saturating_add(1), symptom: harm.symptom })
}

/// The latest incident, if the agents have reported enough of them and no Pod was failing before.
fn reported(last: Option<Suspension>, pods: &Pods, now: Time) -> Option<Incident> {
    // A Pod that has just gone may be there twice.
    let all = pods.live.iter().chain(&pods.leaving);
    let reports: BTreeMap<_, _> = all.filter_map(|pod| Some((&pod.id.uid, pod.harm.as_deref()?))).collect();
    let is_unexplained = |incident: &Incident| {
        let mut failures = reports.values().filter_map(|report| report.failing_at);
        // A Pod that goes on failing moves its time forward, past the incident.
        !failures.any(|at| incident.at.since(at).max(at.since(incident.at)) < TROUBLE_COUNTS_FOR)
    };
    let is_news = |incident: &Incident| last.is_none_or(|last| incident.at > last.until);
    let recent = reports.values().flat_map(|report| report.recent(now)).filter(is_news).filter(is_unexplained);
    // A node's clock may be ahead, and must not make a suspension longer.
    let incidents: Vec<_> = recent.map(|incident| Incident { at: incident.at.min(now), ..incident }).collect();
    incidents.iter().copied().max_by_key(|incident| incident.at).filter(|_| incidents.len() >= INCIDENTS_FOR_HARM)
}
