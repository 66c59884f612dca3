//! How soon a pause reaches a node. The target is 5 s.

use std::time::{Duration, Instant};

use super::footprint::{paper_pods, start_agent};
use super::{figure, percentile};
use crate::case;
use crate::harness::plugin::shell;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(a_pause_reaches_a_full_node_and_a_new_one)]
}

/// The time until the agent is seen to have so many paused Pods.
fn until_paused(pods: usize) -> Result<Duration> {
    let began = Instant::now();
    lab::until(&format!("busybox wget -qO- 127.0.0.1:9465/metrics | grep -x 'resize_agent_paused_pods {pods}'"))?;
    Ok(began.elapsed())
}

fn a_pause_reaches_a_full_node_and_a_new_one() -> Result<()> {
    let resize = |args: &str| shell(None, &format!("kubectl resize {args} -A"));
    afterwards(move || resize("resume"));
    resize("pause")?;
    // Its Node is made after the pause, and its agent has no state.
    let pods = paper_pods()?.len();
    start_agent()?;
    until_paused(pods)?;

    let (mut pauses, mut looks) = (Vec::new(), Vec::new());
    for _ in 0..10 {
        resize("resume")?;
        until_paused(0)?;
        let began = Instant::now();
        resize("pause")?;
        until_paused(pods)?;
        pauses.push(began.elapsed());
        looks.push(until_paused(pods)?);
    }
    figure(&format!(
        "from the command to {pods} paused Pods: {:.2?} at the median and {:.2?} at most; one look takes {:.2?}",
        percentile(&pauses, 50),
        percentile(&pauses, 100),
        percentile(&looks, 50)
    ));
    Ok(())
}
