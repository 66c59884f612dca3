//! `kubectl resize cancel` and `ungate`.

use anyhow::{Context, bail};

use super::output::say;
use super::view::current_status;
use crate::cluster::Cluster;
use crate::model::{Call, CallError, Pod, annotations, text};

/// Several controllers may remove their gates at once.
const ATTEMPTS: usize = 10;

pub async fn cancel(cluster: &Cluster, pod: &Pod) -> anyhow::Result<()> {
    let name = &pod.id.name;
    if let Some(request) = &pod.annotations.request {
        cluster.annotate(&pod.id, Some((annotations::REQUEST, request)), &[(annotations::REQUEST, None)]).await?;
        say(&format!("pod/{name}: the request is withdrawn"))?;
        if pod.is_resizing() {
            eprintln!("The spec holds an unfinished resize too. Cancel again to take that back.");
        }
        return Ok(());
    }
    if !pod.is_resizing() {
        return say(&format!("pod/{name}: nothing to cancel"));
    }
    let spec = pod.spec();
    let previous = current_status(pod)
        .filter(|status| status.target == spec)
        .map_or_else(|| pod.applied(), |status| status.previous);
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
        .call(pod, &Call::Resize(back.changes_from(&spec)))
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
