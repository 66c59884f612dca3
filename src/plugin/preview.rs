//! `kubectl resize set --dry-run`.

use anyhow::{bail, ensure};
use serde_json::{Value, json};

use super::output::{Format, for_machines, paragraph, say};
use super::plan::Plan;
use super::risks;
use crate::cluster::{Cluster, Selection};
use crate::features::kueue;
use crate::model::{CallError, Time, annotations, text};
use crate::node::room::ledger::Ledger;
use crate::node::status;
use crate::node::step::support;

/// What the Pod's own fields tell.
fn from_spec(Plan { pod, target, .. }: &Plan) -> Vec<String> {
    let mut notes = Vec::new();
    for container in &pod.containers {
        let name = &container.name;
        if container.restarts_between(target.of(name)) {
            notes.push(format!("The kubelet would restart {name}, as its resizePolicy says."));
        } else if container.lowered_limit(target).is_some() {
            notes.push(format!(
                "The memory of {name} would be watched first, and then lowered step by step, if its peak fits."
            ));
        }
    }
    if status::risks::are_possible(pod, target) {
        notes.push("The agent would check the risks that only its usage shows before anything is changed.".into());
    }
    let mut gates = pod.annotations.gates();
    gates.retain(|gate| !annotations::is_confirmation_gate(gate));
    if !gates.is_empty() {
        notes.push(format!("It would wait for its gates: {}.", text::list(gates)));
    }
    if kueue::needs_charge(pod, target) {
        notes.push("Kueue admitted it, so it would be refused unless the agent has kueue.charge on.".into());
    }
    notes
}

/// What the API server says, and the node, as far as the user may read it.
async fn from_cluster(cluster: &Cluster, Plan { pod, target, .. }: &Plan) -> anyhow::Result<Vec<String>> {
    let name = &pod.id.name;
    let mut notes = match cluster.resize(pod, &target.changes_from(&pod.spec()), true).await {
        Ok(()) => Vec::new(),
        Err(CallError::OverQuota(cause)) => vec![format!("It would wait for quota: {cause}.")],
        // The agent's own calls pass the guard, because it shrinks first.
        Err(CallError::Rejected(cause)) if cause.contains("resize-agent/guard") => Vec::new(),
        Err(error) => bail!("pod/{name}: {error}"),
    };
    let needs = pod.room_for(target);
    let node = pod.node.clone().unwrap_or_default();
    if needs.fits_in(pod.room_desired()) || node.is_empty() {
        return Ok(notes);
    }
    match cluster.node_if_allowed(&node).await? {
        Some(found) if !needs.fits_in(found.allocatable) => {
            bail!("pod/{name}: Infeasible: it would request {needs}, and all of {node} is {}", found.allocatable)
        }
        Some(found) if cluster.may("list", "", "pods").await? => {
            let mut ledger = Ledger::default();
            ledger.set_node(found);
            for neighbour in cluster.pods(&Selection::on_node(&node)).await? {
                ledger.record(&neighbour, Time::default());
            }
            let lacking = ledger.lacking(&pod.id.uid, needs);
            notes.push(if lacking.is_zero() {
                format!("{node} has room for it now.")
            } else {
                format!("It would wait: {node} lacks {lacking}.")
            });
        }
        _ => notes.push(format!("You may not see whether {node} has room; if it has none, the resize waits.")),
    }
    Ok(notes)
}

/// One Pod's item in `-o json` and `-o yaml`.
fn document(plan: &Plan, notes: &[String]) -> Value {
    let pod = &plan.pod.id;
    json!({"namespace": pod.namespace, "name": pod.name, "desired": plan.target, "notes": notes})
}

pub async fn run(
    cluster: &Cluster,
    plans: &[Plan],
    ask_server: bool,
    accepts_risk: bool,
    output: Option<Format>,
) -> anyhow::Result<()> {
    let mut items = Vec::new();
    let mut refused = Vec::new();
    for plan in plans {
        if let Some(verdict) = support::unsupported(&plan.pod) {
            bail!("pod/{}: {}: {}", plan.pod.id.name, verdict.reason, verdict.message);
        }
        let mut risks = risks::find(cluster, &plan.pod, plan).await?;
        if risks.deadly.is_empty() {
            risks.deadly = status::risks::from_published_peaks(&plan.pod, &plan.target);
        }
        if !risks.deadly.is_empty() && !accepts_risk {
            refused.push(format!("pod/{}", plan.pod.id.name));
        }
        let mut notes: Vec<_> = risks.all().iter().map(|risk| format!("Risk: {risk}")).collect();
        notes.extend(from_spec(plan));
        if ask_server {
            notes.extend(from_cluster(cluster, plan).await?);
        }
        items.push((plan, notes));
    }
    let documents: Vec<_> = items.iter().map(|(plan, notes)| document(plan, notes)).collect();
    if !for_machines(output, &json!({"items": documents}))? {
        for (Plan { pod, target, .. }, notes) in items {
            say(&format!("pod/{}: {} (dry run)", pod.id.name, target.describe_from(&pod.spec())))?;
            notes.iter().try_for_each(|note| say(&paragraph(note)))?;
        }
    }
    ensure!(refused.is_empty(), "{}: it would be {}", text::list(refused), risks::REFUSED);
    Ok(())
}
