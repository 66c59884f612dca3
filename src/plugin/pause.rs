//! `kubectl resize pause` and `resume`.

use std::time::SystemTime;

use anyhow::{Context, ensure};
use clap::Args;

use super::output::{say, wrapped};
use super::scope::Scope;
use crate::cluster::Cluster;
use crate::model::policy::PauseLevel;
use crate::model::policy::pause::{EVERY_NAMESPACE, place};

const LONGEST_REASON: usize = 300;

// The arguments of `pause`.
#[derive(Args)]
pub struct PauseArgs {
    #[command(flatten)]
    pub scope: Scope,
    /// Stop memory rescues too
    #[arg(long)]
    all: bool,
    /// Why, for whoever finds the pause
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
}

pub async fn pause(cluster: &Cluster, namespace: Option<&str>, args: &PauseArgs) -> anyhow::Result<()> {
    ensure!(args.reason.chars().count() <= LONGEST_REASON, "--reason may have at most {LONGEST_REASON} characters");
    if let Some(name) = namespace {
        // Whoever mistypes a name at night must not believe that anything has stopped.
        ensure!(!cluster.lacks_namespace(name).await, "there is no namespace \"{name}\"");
    }
    let entry = namespace.unwrap_or(EVERY_NAMESPACE);
    let level = if args.all { PauseLevel::All } else { PauseLevel::Sizing };
    let pause = cluster.pause(entry, level, args.reason.trim(), SystemTime::now().into()).await;
    say(&format!("In {}, {}.", place(entry), pause.context("cannot pause")?))?;
    // The controller does this too, but at its own pace, and it may be down.
    let withdrawn = cluster.stop_sizing_new_pods(namespace).await;
    withdrawn.context("running Pods are paused, but new ones may get a learned size for a while")?;
    let flag = namespace.map_or("-A".into(), |name| format!("-n {name}"));
    say(&format!("To put the sizes back: kubectl resize reset {flag}\nTo go on: kubectl resize resume {flag}"))
}

pub async fn resume(cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<()> {
    let Some(pauses) = cluster.stored_pauses().await.context("cannot read the pauses")? else {
        if namespace.is_none() {
            cluster.create_empty_pauses().await.context("cannot resume")?;
        }
        return say("No pause is on record.");
    };
    let is_meant = |entry: &str| namespace.is_none_or(|name| name == entry);
    let ended: Vec<_> = pauses.namespaces.iter().filter(|(entry, _)| is_meant(entry)).collect();
    if !ended.is_empty() {
        cluster.resume(&ended.iter().map(|(entry, _)| *entry).collect::<Vec<_>>()).await.context("cannot resume")?;
    }
    for (entry, pause) in &ended {
        say(&format!("Resumed {}. Until now: {pause}.", place(entry)))?;
    }
    if let Some(everywhere) = pauses.namespaces.get(EVERY_NAMESPACE).filter(|_| namespace.is_some()) {
        anyhow::bail!("in every namespace, {everywhere}; only `kubectl resize resume -A` ends that");
    }
    if ended.is_empty() { say("Nothing was paused.") } else { Ok(()) }
}

/// Tells of the pauses that bear on a command's output.
pub fn remind(sentences: &[String]) {
    for sentence in sentences {
        eprintln!("{}", wrapped(sentence));
    }
}
