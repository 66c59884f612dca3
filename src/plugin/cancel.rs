//! `kubectl resize cancel` and `ungate`.

use anyhow::{Context, bail, ensure};

use super::output::{complain, say};
use super::request;
use super::subject::Subject;
use super::view::current_status;
use crate::cluster::Cluster;
use crate::model::{CallError, Pod, Sizes, Source, annotations, text};

/// Several controllers may remove their gates at once.
const ATTEMPTS: usize = 10;

/// A failure for one Pod of a workload does not keep the others' resizes going.
pub async fn run(cluster: &Cluster, subject: &Subject) -> anyhow::Result<()> {
    let pods = subject.details(cluster).await?;
    if let [only] = &pods[..] {
        return cancel(cluster, &only.pod).await;
    }
    let mut failures = 0;
    for details in pods.iter().filter(|details| details.pod.phase.is_live()) {
        if let Err(error) = cancel(cluster, &details.pod).await {
            complain(&error);
            failures += 1;
        }
    }
    ensure!(failures == 0, "the resizes of {failures} of {} Pods are not cancelled", pods.len());
    Ok(())
}

/// The sizes that the Pod had before its unfinished resize, or has been given by an earlier one since.
fn size_in_force(pod: &Pod) -> Sizes {
    let Some(status) = current_status(pod).filter(|status| status.target == pod.spec()) else { return pod.applied() };
    status.in_force.unwrap_or(status.previous)
}

fn is_boost(pod: &Pod) -> bool {
    pod.status().is_some_and(|status| status.source.known() == Source::Boost && status.target == pod.spec())
}

async fn cancel(cluster: &Cluster, pod: &Pod) -> anyhow::Result<()> {
    let name = &pod.id.name;
    if pod.annotations.request.is_some() {
        request::withdraw(cluster, pod).await.with_context(|| format!("pod/{name}"))?;
        say(&format!("pod/{name}: the request is withdrawn"))?;
        if pod.is_resizing() {
            eprintln!("The spec of pod/{name} holds an unfinished resize too. Cancel again to take that back.");
        }
        return Ok(());
    }
    if !pod.is_resizing() {
        return say(&format!("pod/{name}: nothing to cancel"));
    }
    if is_boost(pod) {
        return say(&format!("pod/{name}: nothing to cancel; its start-up boost ends by itself"));
    }
    let spec = pod.spec();
    let previous = size_in_force(pod);
    let back = spec.with(&previous);
    if back != previous {
        let added = back.describe_from(&previous);
        eprintln!(
            "warning: Kubernetes cannot remove a request or a limit, so this stays: {added}. Raise it with `kubectl resize set`."
        );
    }
    if back == spec {
        bail!("pod/{name} has nothing that can be taken back");
    }
    cluster
        .resize(pod, &back.changes_from(&spec), false)
        .await
        .with_context(|| format!("cannot resize pod/{name} back"))?;
    say(&format!("pod/{name}: taken back ({})", back.describe_from(&spec)))
}

pub async fn ungate(cluster: &Cluster, mut pod: Pod, gate: &str) -> anyhow::Result<()> {
    let name = pod.id.name.clone();
    for _ in 0..ATTEMPTS {
        let gates = pod.annotations.gates();
        let written = pod.annotations.gates_text.as_deref().unwrap_or_default();
        let rest: Vec<_> = gates.iter().filter(|other| **other != gate).copied().collect();
        if rest.len() == gates.len() {
            let has = if gates.is_empty() { "none".into() } else { text::list(gates) };
            bail!("pod/{name} has no gate \"{gate}\"; it has {has}");
        }
        let value = (!rest.is_empty()).then(|| rest.join(","));
        match cluster
            .annotate(&pod.id, Some((annotations::GATES, written)), &[(annotations::GATES, value.as_deref())])
            .await
        {
            Err(CallError::Stale) => pod = cluster.pod(&pod.id.namespace, &name).await?,
            Err(error) => bail!(error),
            Ok(()) => {
                let left = value.map_or_else(|| "no gate is left".into(), |left| format!("left: {left}"));
                return say(&text::plain(&format!("pod/{name}: removed the gate {gate}; {left}"), 1000));
            }
        }
    }
    bail!("the gates of pod/{name} keep changing; try again")
}
