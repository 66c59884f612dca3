//! Stops a loop with a node autoscaler. That plans a drain with the live requests, so a replacement which is larger
//! needs a new node, is lowered there, and has that node drained in turn.

use std::time::Duration;

use super::Pods;
use crate::model::Time;
use crate::model::policy::workload::{Drains, Replica, WorkloadStatus};
use crate::model::policy::{PodMetadata, PodPolicy};
use crate::node::step::backoff::doubled;

/// An autoscaler has drained a node by this long after its Pods were lowered.
const DRAINED_WITHIN: Duration = Duration::from_hours(1);
/// The Pods that leave within this time belong to one drain.
const ONE_DRAIN: Duration = Duration::from_mins(1);
/// The hold after the second drain in a row. Each further one makes it four times as long.
const FIRST_HOLD: Duration = Duration::from_hours(4);
const LONGEST_HOLD: Duration = Duration::from_hours(7 * 24);

/// The workload's drains as of now.
pub fn next(status: &WorkloadStatus, pods: &Pods, policy: &PodPolicy, now: Time) -> Option<Drains> {
    let last = status.drains;
    let learn = policy.right_size.values().map(|sourced| sourced.block.learn()).max().unwrap_or_default();
    let is_recent = |time: Time| now.since(time) < learn + DRAINED_WITHIN;
    let is_in_a_loop = |pod: &&PodMetadata| {
        let lowered_from = last.filter(|last| last.holds_pod_from(pod.created)).map_or(pod.created, |last| last.until);
        pod.harm.as_ref().is_some_and(|report| report.disrupted)
            && status.last_move.as_ref().is_none_or(|moved| moved.pod != pod.id.name)
            && was_lowered_on_its_node(pod)
            && is_recent(lowered_from)
            && has_larger_successor(pod, status)
            // A Pod may take long to end, and its drain has been counted by then.
            && last.is_none_or(|last| pod.created + Duration::from_secs(1) > last.at)
    };
    let is_over = last.is_none_or(|last| now >= last.until.max(last.at + ONE_DRAIN));
    if !is_over || !pods.leaving.iter().any(is_in_a_loop) {
        return last;
    }
    let earlier = last.filter(|last| is_recent(last.until)).map_or(0, |last| last.count);
    let hold = earlier.checked_sub(1).map(|more| doubled(FIRST_HOLD, more.saturating_mul(2), LONGEST_HOLD));
    Some(Drains { count: earlier.saturating_add(1), at: now, until: now + hold.unwrap_or_default() })
}

/// Under an HPA its last resize may have been a rise, which is no change at will.
fn was_lowered_on_its_node(pod: &PodMetadata) -> bool {
    let follows_hpa = |replica: &Replica| replica.usage.as_ref().is_some_and(|usage| !usage.under_hpa.is_empty());
    pod.changed_at.is_some_and(|at| at > pod.created) || pod.replicas.iter().any(follows_hpa)
}

fn has_larger_successor(pod: &PodMetadata, status: &WorkloadStatus) -> bool {
    let successor = if pod.was_sized { status.new_pod_named(&pod.id.name) } else { status.templates() };
    pod.replicas.iter().any(|replica| {
        let live = replica.usage.as_ref().map(|usage| usage.under_hpa.or(usage.share).or(usage.advice.requests));
        // The advice may have moved a little since the last resize.
        let nearly = live.unwrap_or(replica.template.requests).amounts().scaled(5, 4);
        !successor.of(&replica.name).requests.amounts().fits_in(nearly)
    })
}
