//! The Pods that were replaced soon after an automatic resize, one after another.
//!
//! A scale-down leaves no successor, a rollout's successor has another controller or revision, and the agent marks a
//! Pod that a drain takes. None of those counts.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::policy::PodMetadata;
use crate::model::{INCIDENTS_FOR_HARM, Incident, SOON_AFTER, SUCCESSOR_COMES_WITHIN, Symptom, Time, Uid};

/// Kubernetes' own controllers replace no Pod for its size, so a few of their Pods were more likely deleted by hand.
const IN_A_ROW_IF_BUILT_IN: usize = 4;
/// For one controller, so that a workload that churns does not fill the memory.
const MOST_VACANCIES: usize = 64;
/// A successor may not be right-sized before the longest `learn` is over.
const REMEMBERED: Duration = Duration::from_hours(8 * 24);
/// The label by which a StatefulSet or a DaemonSet tells its templates apart.
const REVISION: &str = "controller-revision-hash";

/// A Pod's controller and revision.
type Origin = (Uid, Option<String>);

/// The place of a Pod that has left soon after a change.
#[derive(Clone, Debug)]
struct Vacancy {
    pod: Uid,
    /// With its predecessors that left in the same way.
    in_a_row: usize,
    at: Time,
    /// A StatefulSet makes the successor only then.
    gone_at: Option<Time>,
}

#[derive(Debug, Default)]
pub struct Replacements {
    open: HashMap<Origin, Vec<Vacancy>>,
    /// By the Pod that has taken the place.
    filled: HashMap<Uid, Vacancy>,
}

impl Replacements {
    pub fn came(&mut self, pod: &PodMetadata, now: Time) {
        let Some(open) = origin(pod).and_then(|origin| self.open.get_mut(&origin)) else { return };
        open.retain(|vacancy| {
            now.since(vacancy.at) < SOON_AFTER
                && vacancy.gone_at.is_none_or(|at| now.since(at) < SUCCESSOR_COMES_WITHIN)
        });
        open.sort_by_key(|vacancy| vacancy.in_a_row);
        self.filled.extend(open.pop().map(|vacancy| (pod.id.uid.clone(), vacancy)));
    }

    /// The Pod is being deleted, or has ended.
    pub fn left(&mut self, pod: &PodMetadata, now: Time) {
        let earlier = self.filled.remove(&pod.id.uid).map_or(0, |vacancy| vacancy.in_a_row);
        // Any other Pod may end by itself, while these end only when the kubelet evicts or fails them.
        let runs_for_ever = pod.owner.as_ref().is_some_and(|it| it.kind().is_built_in() && it.owner.kind != "Job");
        let is_suspect =
            (pod.is_terminating || runs_for_ever) && pod.changed_at.is_some_and(|at| now.since(at) < SOON_AFTER);
        if let Some(origin) = origin(pod).filter(|_| is_suspect) {
            let open = self.open.entry(origin).or_default();
            open.drain(..open.len().saturating_sub(MOST_VACANCIES - 1));
            open.push(Vacancy { pod: pod.id.uid.clone(), in_a_row: earlier + 1, at: now, gone_at: None });
        }
    }

    pub fn gone(&mut self, pod: &PodMetadata, now: Time) {
        let open = origin(pod).and_then(|origin| self.open.get_mut(&origin)).into_iter().flatten();
        open.filter(|vacancy| vacancy.pod == pod.id.uid).for_each(|vacancy| vacancy.gone_at = Some(now));
    }

    /// The agent has marked the Pod as disrupted, which may be after its successor has come.
    pub fn excuse(&mut self, pod: &PodMetadata) {
        if let Some(open) = origin(pod).and_then(|origin| self.open.get_mut(&origin)) {
            open.retain(|vacancy| vacancy.pod != pod.id.uid);
        }
        self.filled.retain(|_, vacancy| vacancy.pod != pod.id.uid);
    }

    pub fn forget_old(&mut self, now: Time) {
        self.open.retain(|_, open| open.iter().any(|vacancy| now.since(vacancy.at) < SOON_AFTER));
        self.filled.retain(|_, vacancy| now.since(vacancy.at) < REMEMBERED);
    }

    /// The last replacement, if so many have led to this Pod that they are no chance.
    pub fn harm(&self, pod: &PodMetadata) -> Option<Incident> {
        let vacancy = self.filled.get(&pod.id.uid)?;
        let enough = if pod.owner.as_ref()?.kind().is_built_in() { IN_A_ROW_IF_BUILT_IN } else { INCIDENTS_FOR_HARM };
        (vacancy.in_a_row >= enough).then_some(Incident { at: vacancy.at, symptom: Symptom::Replaced })
    }
}

fn origin(pod: &PodMetadata) -> Option<Origin> {
    Some((pod.owner.as_ref()?.uid.clone(), pod.labels.get(REVISION).map(Into::into)))
}
