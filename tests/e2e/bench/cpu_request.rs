//! How the agent's own CPU request bears on a rescue, on a node whose CPUs are all taken.

use super::figure;
use crate::case;
use crate::cases::weather::saturated;
use crate::harness::pod::{spec_of, text};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(on_a_saturated_node)]
}

/// The requests take turns, so that a change in the host's load affects them all.
fn on_a_saturated_node() -> Result<()> {
    let shipped = spec_of(&agent::pod()?.now(), "agent")["resources"]["requests"]["cpu"].clone();
    afterwards(move || give_the_agent(text(&shipped)));
    for cpu in ["100m", "500m", "1"].repeat(2) {
        give_the_agent(cpu)?;
        let trials = saturated::rescued_beside_eight_spinning_threads(4)?;
        let rescued = trials.verdicts.iter().filter(|verdict| verdict.is_ok()).count();
        figure(&format!("a request of {cpu}: {rescued} of 4 rescued; {}", trials.notes.join("; ")));
    }
    Ok(())
}

fn give_the_agent(cpu: &str) -> Result<()> {
    Pod::drain()?;
    let agent = agent::pod()?;
    agent.patch_with(&[("agent", &format!("cpu={cpu}/"))], &[])?;
    agent.reports("agent", "requests/cpu", cpu)
}
