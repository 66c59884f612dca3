//! `kubectl resize set`.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use futures::{StreamExt, stream};
use indicatif::MultiProgress;

use super::output::{Format, for_machines};
use super::plan::Plan;
use super::subject::Subject;
use super::view::{List, View};
use super::{follow, preview};
use crate::cluster::{Cluster, Workload};
use crate::decide::step::validate;
use crate::model::{Pod, Quantities, Resources, Role, Sizes, parse_duration, resources_map, text};

// The arguments of `set`.
#[derive(Args)]
#[command(group = clap::ArgGroup::new("sizes").required(true).multiple(true))]
pub struct SetArgs {
    /// A Pod, or a Deployment, StatefulSet, DaemonSet, ReplicaSet or Job
    #[arg(value_name = "POD | KIND/NAME", num_args = 1..=2, required_unless_present = "selector", conflicts_with = "selector")]
    pub subject: Vec<String>,
    /// A label selector
    #[arg(short = 'l', long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub selector: Option<String>,
    /// With -l: in every namespace
    #[arg(short = 'A', long, conflicts_with = "subject")]
    pub all_namespaces: bool,
    /// The container [default: the only one, or the Pod's default container]
    #[arg(short, long)]
    pub container: Option<String>,
    /// The new requests, such as cpu=500m,memory=1Gi
    #[arg(long, group = "sizes", value_name = "LIST", value_parser = resources_map::parse_list)]
    pub requests: Option<Quantities>,
    /// The new limits, such as cpu=2,memory=4Gi
    #[arg(long, group = "sizes", value_name = "LIST", value_parser = resources_map::parse_list)]
    pub limits: Option<Quantities>,
    /// Say what would happen, and change nothing
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "server", value_parser = ["server", "client"], hide_possible_values = true, value_name = "server|client")]
    pub dry_run: Option<String>,
    /// Return as soon as the agent has taken the request up
    #[arg(long)]
    pub no_wait: bool,
    /// How long to wait for each Pod
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Duration,
    /// How many Pods to resize at a time
    #[arg(long, default_value = "3", value_name = "COUNT")]
    pub parallel: std::num::NonZeroUsize,
    #[arg(short, long)]
    pub output: Option<Format>,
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
    let display = MultiProgress::new();
    let failed = Cell::new(false);
    let options = follow::Options {
        no_wait: args.no_wait,
        timeout: args.timeout,
        quiet: matches!(args.output, Some(Format::Json | Format::Yaml)),
    };
    let one = async |plan: &Plan| {
        if failed.get() {
            return None;
        }
        let result = follow::resize(cluster, plan, options, &display).await;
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
