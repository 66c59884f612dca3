//! Long cases with real programs. `tests/programs` runs them.

mod java;
mod postgres;
pub mod redis;

use crate::harness::plugin;
use crate::harness::prelude::*;

pub fn all() -> Vec<Case> {
    let cases = [postgres::cases, redis::cases, java::cases].into_iter().flat_map(|cases| cases());
    cases.map(|case| case.with(Install::Shipped)).collect()
}

/// Asks for a lower limit, and checks that the plugin names the setting that is at risk before it shows any progress.
fn is_warned_first(pod: &Pod, limit: &str, setting: &str) -> Result<()> {
    let is_counted = agent::counter("resize_agent_risky_shrinks_total")?;
    let said = plugin::shell(None, &format!("kubectl resize set {} --limits memory={limit} --yes 2>&1", pod.name))?;
    let is_risk = |line: &str| line.contains(": Risk: ") && line.contains(setting);
    let is_progress = |line: &str| {
        let stages = ["Observing", "Shrinking", "WaitingForMemory", "WaitingForKubelet", "Completed"];
        stages.iter().any(|stage| line.contains(&format!(": {stage}: ")))
    };
    let risk = said.lines().position(is_risk).with_context(|| format!("no risk names {setting} in: {said}"))?;
    let progress = said.lines().position(is_progress).with_context(|| format!("no progress in: {said}"))?;
    ensure!(risk < progress, "the risk came too late: {said}");
    is_counted()
}
