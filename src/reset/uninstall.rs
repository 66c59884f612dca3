//! Takes all that the product has written out of the cluster, so that only the manifests are left to delete.

use std::time::Duration;

use anyhow::{Context, bail};
use futures::{StreamExt, TryStreamExt, stream};

use super::console::say;
use super::pod::Stuck;
use super::{AT_ONCE, Consent, Reset, drop_all, now};
use crate::cluster::{Cluster, Selection, Traces};
use crate::model::policy::PauseLevel;
use crate::model::policy::pause::EVERY_NAMESPACE;
use crate::model::{CallError, Event};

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
    let plan =
        async || anyhow::Ok(Reset::new(cluster, cluster.pods(&EVERYWHERE).await?, cluster.workload_sizes(None).await?));
    let level = cluster.pauses().await?.of(EVERY_NAMESPACE).map(|pause| pause.level);
    plan().await?.preview()?;
    say("The agents and the controller then stop, and their annotations, conditions and Lease are removed.")?;
    if !consent.is_given("Uninstall resize-agent?")? {
        return Ok(());
    }
    if level.is_none() {
        cluster.pause(EVERY_NAMESPACE, PauseLevel::Sizing, REASON, now()).await?;
    }
    // After an earlier run has got that far, no agent would answer.
    let stuck = if level == Some(PauseLevel::Uninstall) {
        Vec::new()
    } else {
        cluster.stop_sizing_new_pods(None).await?;
        // The histories go with all the rest.
        Reset { watched: Vec::new(), ..plan().await? }.carry_out().await?
    };
    cluster.pause(EVERY_NAMESPACE, PauseLevel::Uninstall, REASON, now()).await?;
    erase(cluster).await?;

    for Stuck { pod, cause } in &stuck {
        // A hook's log is gone with its Job. A user who may not write events has read the log.
        let event =
            Event::warning("ResetFailed", format!("resize-agent is uninstalled, and the Pod keeps its size. {cause}"));
        _ = cluster.record(pod, REASON, &event, now()).await;
    }
    if !stuck.is_empty() {
        say(&format!("Pods that keep their size, and are named above: {}.", stuck.len()))?;
    }
    match remover {
        Remover::User => say("Now delete the manifests. To go on using resize-agent instead: kubectl resize resume -A"),
        // The CRD may not be the release's, and the stop would then hold the next install. Running agents remember it.
        Remover::Helm => cluster.delete_pauses().await.context("cannot delete the ResizePause"),
    }
}

/// Until a round that has given every writer time finds nothing.
async fn erase(cluster: &Cluster) -> anyhow::Result<()> {
    let mut writer = String::new();
    for _ in 0..MOST_ROUNDS {
        tokio::time::sleep(SETTLES_WITHIN).await;
        let (pods, objects) = (cluster.traces(&EVERYWHERE).await?, cluster.workload_sizes(None).await?);
        let one = async |traces: &Traces| match cluster.erase(traces).await {
            Err(CallError::Stale) => Ok(()),
            other => other.with_context(|| format!("cannot clean pod/{}", traces.pod)),
        };
        stream::iter(&pods).map(Ok).try_for_each_concurrent(AT_ONCE, &one).await?;
        drop_all(cluster, &objects).await?;
        if cluster.delete_controller_leases().await? == 0 && pods.is_empty() && objects.is_empty() {
            return Ok(());
        }
        writer = pods.first().map_or("the controller".into(), |traces| format!("whoever serves pod/{}", traces.pod));
    }
    bail!("{writer} keeps writing, and may be of an older version; upgrade or stop it, and uninstall again")
}
