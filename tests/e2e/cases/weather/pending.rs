//! A heap climbs behind a user's CPU patch that the kubelet will not apply.

use super::{Row, armed_trials};
use crate::harness::pod::condition;
use crate::harness::prelude::*;
use crate::harness::trials::Trials;

/// The scheduler counts a Deferred size as taken, so no other case could start a Pod.
pub fn rows() -> Vec<Row> {
    vec![row!(rescued_behind_a_deferred_patch).alone(), row!(rescued_behind_an_infeasible_patch)]
}

/// The node has 2000m, of which the Pod with no ceiling holds 10m.
pub fn rescued_behind_a_deferred_patch(count: usize) -> Result<Trials> {
    behind(count, "cpu=1995m/", "Deferred")
}

pub fn rescued_behind_an_infeasible_patch(count: usize) -> Result<Trials> {
    behind(count, "cpu=100/", "Infeasible")
}

fn behind(count: usize, patch: &str, verdict: &str) -> Result<Trials> {
    let mut trials = armed_trials(count, "behind", "climb=300,30")?;
    trials.check(|pod| {
        pod.patch(patch)?;
        pod.wait(verdict, |pod| condition(pod, "PodResizePending")["reason"] == verdict).map(drop)
    });
    trials.climb()?;
    trials.check(|pod| pod.lives_to_say("climbed"));
    // The kubelet applies all of a spec or none, so it can agree only once the user has given up.
    trials.check(|pod| {
        pod.patch("cpu=10m/")?;
        pod.settles_above(mib(300))
    });
    trials.and_bare_dies()
}
