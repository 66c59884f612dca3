//! Takes all that the product has written out of the cluster, so that only the manifests are left to delete.

use std::time::Duration;

use anyhow::{Context, bail};
use futures::{StreamExt, stream};

use super::console::say;
use super::pod::Stuck;
use super::{AT_ONCE, Consent, Reset, drop_all, now};
use crate::cluster::{Cluster, Selection, Traces};
use crate::model::policy::PauseLevel;
use crate::model::policy::pause::EVERY_NAMESPACE;
use crate::model::{Event, Pod, Source};

const REASON: &str = "uninstall";
const EVERYWHERE: Selection = Selection { namespace: None, labels: None, field: None };
/// Every agent and controller has heard of the stop by then, and has written its last.
const SETTLES_WITHIN: Duration = Duration::from_secs(3);
const MOST_ROUNDS: usize = 10;

/// Who deletes the manifests afterwards.
#[derive(Clone, Copy)]
pub enum Remover {
    User,
    Helm,
}

pub async fn run(cluster: &Cluster, consent: Consent, remover: Remover) -> anyhow::Result<()> {
    plan(cluster).await?.preview()?;
    say("The agents and the controller then stop, and their annotations, conditions and Lease are removed.")?;
    if !consent.is_given("Uninstall resize-agent?")? {
        return Ok(());
    }
    let done = async {
        let stuck = reset_and_stop(cluster).await?;
        for Stuck { pod, cause } in &stuck {
            // A hook's log is gone with its Job. A user who may not write events has read the log.
            let message = format!("resize-agent is uninstalled, and the Pod keeps its size: {cause}");
            _ = cluster.record(pod, REASON, &Event::warning("ResetFailed", message), now()).await;
        }
        erase(cluster).await.map(|()| stuck.len())
    };
    match done
        .await
        .context("the uninstall is not complete; run it again, or go back with `kubectl resize resume -A`")?
    {
        0 => {}
        stuck => say(&format!("Pods that keep their size, and are named above: {stuck}."))?,
    }
    match remover {
        Remover::User => say("Now delete the manifests. To go on using resize-agent instead: kubectl resize resume -A"),
        // The CRD may not be the release's, and the stop would then hold the next install. Running agents remember it.
        Remover::Helm => cluster.delete_pauses().await.context("cannot delete the ResizePause"),
    }
}

/// What the agents have learned goes with their annotations and their Pods, so no Pod is marked for that.
async fn plan(cluster: &Cluster) -> anyhow::Result<Reset<'_>> {
    let mut pods = cluster.pods(&EVERYWHERE).await?;
    pods.retain(|pod| !is_sized_by_others(pod));
    Ok(Reset { watched: Vec::new(), ..Reset::new(cluster, None, pods, cluster.workload_sizes(None).await?).await? })
}

/// It has no policy, and its size comes from somebody's plain patch.
fn is_sized_by_others(pod: &Pod) -> bool {
    let is_patched = pod.status().is_some_and(|status| status.source.known() == Source::Spec);
    pod.annotations.policy.is_none() && is_patched && pod.spec() == pod.baseline()
}

/// Returns the Pods that keep their size, each of which has been named.
async fn reset_and_stop(cluster: &Cluster) -> anyhow::Result<Vec<Stuck>> {
    let level = cluster.pauses().await?.of(EVERY_NAMESPACE).map(|pause| pause.level);
    if level.is_none() {
        cluster.pause(EVERY_NAMESPACE, PauseLevel::Sizing, REASON, now()).await?;
    }
    let mut stuck = Vec::new();
    // After an earlier run has got that far, no agent would answer.
    if level != Some(PauseLevel::Uninstall) {
        cluster.stop_sizing_new_pods(None).await?;
        stuck = plan(cluster).await?.carry_out().await?;
        cluster.pause(EVERY_NAMESPACE, PauseLevel::Uninstall, REASON, now()).await?;
    }
    tokio::time::sleep(SETTLES_WITHIN).await;
    for way in plan(cluster).await?.ways {
        if stuck.iter().all(|named| named.pod != *way.pod()) {
            let late = Stuck {
                pod: way.pod().clone(),
                cause: "it was not at its template's size when the agents stopped".into(),
            };
            say(&late.to_string())?;
            stuck.push(late);
        }
    }
    Ok(stuck)
}

/// Until a round that has given every writer time finds nothing. A Pod that cannot be cleaned waits for the next round.
async fn erase(cluster: &Cluster) -> anyhow::Result<()> {
    let mut obstacle = String::new();
    for _ in 0..MOST_ROUNDS {
        let (pods, objects) = (cluster.traces(&EVERYWHERE).await?, cluster.workload_sizes(None).await?);
        let one = async |traces: &Traces| {
            cluster.erase(traces).await.err().map(|error| format!("cannot clean pod/{}: {error}", traces.pod))
        };
        let failures: Vec<_> = stream::iter(&pods).map(&one).buffer_unordered(AT_ONCE).collect().await;
        drop_all(cluster, &objects).await?;
        if cluster.delete_controller_leases().await? == 0 && pods.is_empty() && objects.is_empty() {
            return Ok(());
        }
        let writer =
            pods.first().map_or("the controller".into(), |traces| format!("whoever serves pod/{}", traces.pod));
        let keeps_writing = format!("{writer} keeps writing, and may be of an older version");
        obstacle = failures.into_iter().flatten().next().unwrap_or(keeps_writing);
        tokio::time::sleep(SETTLES_WITHIN).await;
    }
    bail!(obstacle)
}
