//! `kubectl resize history`: a workload's last automatic changes.

use anyhow::Context;

use super::output::{Format, for_machines, say, wrapped};
use super::table::{Cell, Table};
use crate::cluster::Cluster;
use crate::model::policy::workload::{Change, Suspension, WorkloadRef};

pub async fn run(
    cluster: &Cluster,
    namespace: &str,
    workload: &WorkloadRef,
    format: Option<Format>,
) -> anyhow::Result<()> {
    let object = cluster.workload_size(namespace, workload).await?.with_context(|| {
        format!(
            "{workload} has no WorkloadSize in the namespace {namespace}; it gets one when a policy selects its Pods"
        )
    })?;
    let status = object.status.unwrap_or_default();
    if for_machines(format, &serde_json::json!({"items": status.history}))? {
        return Ok(());
    }
    if status.history.is_empty() {
        say(&format!("No automatic change of {workload} is on record. Boosts are not recorded."))?;
    } else {
        let row = |Change { at, pod, source, what, cause, .. }: &Change| {
            [&at.to_string(), pod, source, what, cause].map(Cell::from).into()
        };
        Table::new(["TIME", "POD", "SOURCE", "CHANGE", "CAUSE"], format).print(status.history.iter().map(row))?;
    }
    match status.suspension.and_then(Suspension::in_force) {
        Some(cause) => say(&wrapped(&format!("Now {cause}."))),
        None => Ok(()),
    }
}
