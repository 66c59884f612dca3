//! The node's clock is set while the agent runs.

use super::policies::boost::{boost, ends_because, gated};
use super::rescue::{armed, climber};
use crate::case;
use crate::harness::prelude::*;
use crate::harness::troubles::with_the_clock_ahead;

pub fn cases() -> Vec<Case> {
    vec![case!(a_boost_ends_in_time_and_a_rescue_stays_armed_after_a_step_either_way).alone()]
}

/// The step is longer than a case's patience. By its old clock the agent would take the container for one of the future.
fn a_boost_ends_in_time_and_a_rescue_stays_armed_after_a_step_either_way() -> Result<()> {
    // The kubelet keeps figures by the wall clock, which must not outlast the case.
    afterwards(|| lab::run(&["kubelet"]));
    let (heap, agent) = (climber("climb=400,100", "1Gi").start()?, agent::pod()?);
    let restarts = || agent.now()["status"]["containerStatuses"][0]["restartCount"].take();
    let before = restarts();
    boost("unready", "20s")?;
    let is_boosted_for_a_while = || {
        let pod = gated("unready", "cpu=10m/100m memory=32Mi/64Mi").create()?;
        pod.event("ContainerBoosted")?;
        ends_because(&pod, "timeout")
    };
    with_the_clock_ahead(600, is_boosted_for_a_while)?;
    is_boosted_for_a_while()?;
    armed(&heap.app())?;
    heap.app().signal("USR2")?;
    heap.lives_to_say("climbed")?;
    same("the restarts of the agent's container", &restarts(), &before)
}
