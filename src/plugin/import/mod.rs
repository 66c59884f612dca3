//! `kubectl resize import`: policies that stand for the cluster's VPAs and `StartupCPUBoost`s. It changes nothing.

mod boost;
mod draft;
mod vpa;

use anyhow::Context;
use serde_json::Value;

use self::draft::Draft;
use super::output::say;
use crate::cluster::Cluster;
use crate::model::text;

pub async fn run(cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<()> {
    let mut drafts = Vec::new();
    for object in cluster.whole_vpas(namespace).await.context("cannot list the VerticalPodAutoscalers")? {
        let [namespace, kind, name] = ["/metadata/namespace", "/spec/targetRef/kind", "/spec/targetRef/name"]
            .map(|path| object.pointer(path).and_then(Value::as_str).unwrap_or_default());
        let selector = cluster.pod_selector(kind, namespace, name).await;
        drafts.push(vpa::draft(&object, selector.with_context(|| format!("cannot read {kind}/{name}"))?));
    }
    let boosts = cluster.startup_cpu_boosts(namespace).await.context("cannot list the StartupCPUBoosts")?;
    drafts.extend(boosts.iter().map(boost::draft));

    let mut printed = 0;
    for draft in &mut drafts {
        let policy = draft.policy();
        let comments = [draft.origin()].into_iter().chain(draft.notes.iter().map(|note| format!("- {note}.")));
        say("---")?;
        comments.map(|line| format!("# {}", text::plain(&line, 1000))).try_for_each(|line| say(&line))?;
        if let Some(policy) = policy {
            say(serde_saphyr::to_string(&policy)?.trim_end())?;
            printed += 1;
        }
    }
    let noted = drafts.iter().filter(|draft: &&Draft| !draft.notes.is_empty()).count();
    eprintln!(
        "VerticalPodAutoscalers and StartupCPUBoosts: {}. Policies: {printed}. With comments on what differs: {noted}.",
        drafts.len()
    );
    Ok(())
}
