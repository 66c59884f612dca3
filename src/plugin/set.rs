//! `kubectl resize set`.

use std::cell::Cell;

use anyhow::{Context, anyhow, bail};
use futures::{StreamExt, stream};
use indicatif::MultiProgress;

use super::cli::SetArgs;
use super::output::{Format, for_machines};
use super::subject::Subject;
use super::view::{List, View};
use super::{follow, preview};
use crate::cluster::{Cluster, Workload};
use crate::decide::validate;
use crate::model::{Pod, Quantities, Resources, Role, Sizes, text};

pub struct Plan {
    pub pod: Pod,
    pub changes: Sizes,
    pub target: Sizes,
}

fn plan(pod: Pod, args: &SetArgs) -> anyhow::Result<Plan> {
    let mains: Vec<_> = pod.containers.iter().filter(|c| c.role == Role::Main).map(|c| &c.name).collect();
    let container = match (args.container.as_ref().or(pod.annotations.default_container.as_ref()), &mains[..]) {
        (Some(name), _) | (None, &[name]) => name.clone(),
        _ => bail!("pod/{} has several containers ({}); choose one with -c", pod.id.name, text::list(mains)),
    };
    let resources = Resources { requests: args.requests.unwrap_or_default(), limits: args.limits.unwrap_or_default() };
    let changes: Sizes = [(container, resources)].into_iter().collect();
    let target = validate::target(&pod, &changes).map_err(|cause| anyhow!("pod/{}: {cause}", pod.id.name))?;
    Ok(Plan { pod, changes, target })
}

/// New Pods come from the template, which a resize does not touch.
fn template_note(kind: Workload, name: &str, namespace: &str, changes: &Sizes) -> String {
    if kind == Workload::Job {
        return format!(
            "The template of job/{name} is unchanged, and a Job's cannot be changed: its new Pods get the old size."
        );
    }
    let list = |flag: &str, Quantities { cpu, memory }| {
        let pairs: Vec<_> = cpu
            .map(|cpu| format!("cpu={cpu}"))
            .into_iter()
            .chain(memory.map(|memory| format!("memory={memory}")))
            .collect();
        if pairs.is_empty() { String::new() } else { format!(" --{flag} {}", pairs.join(",")) }
    };
    let flags = changes
        .iter()
        .map(|(name, r)| format!("-c {name}{}{}", list("requests", r.requests), list("limits", r.limits)));
    format!(
        "The template of {kind}/{name} is unchanged, so new Pods get the old size. To change it, which replaces the Pods:\n  \
         kubectl set resources {kind}/{name} -n {namespace} {}",
        text::list(flags)
    )
}

pub async fn run(cluster: &Cluster, namespace: &str, args: &SetArgs) -> anyhow::Result<()> {
    let subject =
        Subject::resolve(cluster, (!args.all_namespaces).then_some(namespace), &args.subject, args.selector.as_deref())
            .await?;
    let mut pods = subject.pods(cluster).await?;
    if let (Some(_), [pod]) = (&subject.selection.field, &pods[..]) {
        anyhow::ensure!(pod.phase.is_live(), "pod/{} is {}, so there is nothing to resize", pod.id.name, pod.phase);
    }
    pods.retain(|pod| pod.phase.is_live());
    // A mistake for any Pod stops the command before it has touched one.
    let plans = pods.into_iter().map(|pod| plan(pod, args)).collect::<anyhow::Result<Vec<_>>>()?;
    let first = plans.first().context("no running Pod matches")?;

    let result = if let Some(mode) = &args.dry_run {
        preview::run(cluster, &plans, mode == "server", args.output).await
    } else {
        resize(cluster, &plans, args).await
    };
    if let Some((kind, name)) = subject.workload.as_ref().filter(|_| result.is_ok()) {
        eprintln!("{}", template_note(*kind, name, namespace, &first.changes));
    }
    result
}

/// A few at a time. After a failure, those under way are seen through and no other begins.
async fn resize(cluster: &Cluster, plans: &[Plan], args: &SetArgs) -> anyhow::Result<()> {
    let (display, failed) = (MultiProgress::new(), Cell::new(false));
    let quiet = matches!(args.output, Some(Format::Json | Format::Yaml));
    let one = async |plan: &Plan| {
        if failed.get() {
            return None;
        }
        let result = follow::resize(cluster, plan, args, &display, quiet).await;
        failed.set(failed.get() || result.is_err());
        Some(result.with_context(|| format!("pod/{}", plan.pod.id.name)))
    };
    let results: Vec<_> = stream::iter(plans).map(&one).buffer_unordered(args.parallel.get()).collect().await;
    let untouched = results.iter().filter(|result| result.is_none()).count();
    let (done, errors): (Vec<_>, Vec<_>) = results.into_iter().flatten().partition(Result::is_ok);
    let views: Vec<View> = done.into_iter().flatten().collect();
    for_machines(args.output, &List { items: &views })?;
    match errors.into_iter().find_map(Result::err) {
        Some(error) if plans.len() > 1 => bail!(
            "{error:#} Stopped: {} of {} Pods are resized, and {untouched} were not tried.",
            views.len(),
            plans.len()
        ),
        Some(error) => Err(error),
        None => Ok(()),
    }
}
