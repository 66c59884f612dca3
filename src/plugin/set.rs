//! `kubectl resize set`.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use futures::{FutureExt, StreamExt, stream};

use super::follow::{self, Session};
use super::interrupt::Interrupt;
use super::keep::{self, Keeper};
use super::output::{Format, complain, for_machines};
use super::plan::Plan;
use super::subject::Subject;
use super::terminal::Terminal;
use super::view::{List, View};
use super::{preview, template};
use crate::cluster::{Cluster, PodDetails};
use crate::model::{Quantities, Resources, Role, Sizes, parse_duration, resources_map, text};
use crate::node::step::validate;

/// How long an interrupted command may take to find out where its Pods stand.
const LAST_LOOK: Duration = Duration::from_secs(5);

// The arguments of `set`.
#[derive(Args)]
#[command(group = clap::ArgGroup::new("sizes").required(true).multiple(true))]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct SetArgs {
    /// A Pod, or a workload such as a Deployment or a StatefulSet
    #[arg(value_name = "POD | KIND/NAME", num_args = 1..=2, required_unless_present = "selector", conflicts_with = "selector")]
    pub subject: Vec<String>,
    /// A label selector
    #[arg(short = 'l', long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub selector: Option<String>,
    /// With -l: in every namespace
    #[arg(short = 'A', long, conflicts_with = "subject")]
    pub all_namespaces: bool,
    /// The container, or Pod for the Pod's own size [default: that, the default container, or the only one]
    #[arg(short, long)]
    pub container: Option<String>,
    /// The new requests, such as cpu=500m,memory=1Gi
    #[arg(long, group = "sizes", value_name = "LIST", value_parser = resources_map::parse_list)]
    pub requests: Option<Quantities>,
    /// The new limits, such as cpu=2,memory=4Gi
    #[arg(long, group = "sizes", value_name = "LIST", value_parser = resources_map::parse_list)]
    pub limits: Option<Quantities>,
    /// The new requests and limits at once, as a Guaranteed Pod needs them
    #[arg(long, group = "sizes", value_name = "LIST", value_parser = resources_map::parse_list)]
    pub size: Option<Quantities>,
    /// Give the workload's new Pods this size too, until the resources in its template change
    #[arg(long, conflicts_with = "selector")]
    pub keep: bool,
    /// Accept the risks of a shrink, even of one that is known to get the container OOM-killed
    #[arg(short, long)]
    pub yes: bool,
    /// Say what would happen, and change nothing
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "server", value_parser = ["server", "client"], hide_possible_values = true, value_name = "server|client")]
    pub dry_run: Option<String>,
    /// Return as soon as the agent has begun the resize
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

impl SetArgs {
    fn resources(&self) -> anyhow::Result<Resources> {
        let size = self.size.unwrap_or_default();
        let with_size = |flag: &str, given: Option<Quantities>| {
            let given = given.unwrap_or_default();
            ensure!(
                given.or(size) == size.or(given),
                "--size and --{flag} give different values for the same resource"
            );
            Ok(given.or(size))
        };
        Ok(Resources { requests: with_size("requests", self.requests)?, limits: with_size("limits", self.limits)? })
    }
}

fn plan(PodDetails { pod, .. }: PodDetails, resources: Resources, args: &SetArgs) -> anyhow::Result<Plan> {
    let mains: Vec<_> = pod.containers.iter().filter(|c| c.role == Role::Main).map(|c| &c.name).collect();
    let default = pod.pod_level().map(|own| &own.name).or(pod.annotations.default_container.as_ref());
    let container = match (args.container.as_ref().or(default), &mains[..]) {
        (Some(name), _) | (None, &[name]) => name.clone(),
        _ => bail!("pod/{} has several containers ({}); choose one with -c", pod.id.name, text::list(mains)),
    };
    let changes: Sizes = [(container, resources)].into_iter().collect();
    let target = validate::users_target(&pod, &changes, &pod.baseline())
        .map_err(|cause| anyhow!("pod/{}: {cause}", pod.id.name))?;
    Ok(Plan { pod, changes, target })
}

pub async fn run(cluster: &Cluster, namespace: &str, args: &SetArgs, interrupt: &Interrupt) -> anyhow::Result<()> {
    let resources = args.resources()?;
    let subject =
        Subject::resolve(cluster, (!args.all_namespaces).then_some(namespace), &args.subject, args.selector.as_deref())
            .await?;
    let mut pods = subject.all_details(cluster).await?;
    if let (Some(_), [PodDetails { pod, .. }]) = (&subject.selection.field, &pods[..]) {
        ensure!(pod.phase.is_live(), "pod/{} is {}, so there is nothing to resize", pod.id.name, pod.phase);
    }
    // A Pod that has no node gets a kept size once it has one. It may be waiting because the last one was too large.
    pods.retain(|PodDetails { pod, .. }| pod.phase.is_live() && (pod.node.is_some() || !args.keep));
    // A mistake for any Pod stops the command before it has touched one.
    let plans = pods.into_iter().map(|pod| plan(pod, resources, args)).collect::<anyhow::Result<Vec<_>>>()?;
    if args.keep {
        return resize_and_keep(cluster, namespace, &subject, &plans, args, interrupt).await;
    }
    let first = plans.first().context("no running Pod matches")?;

    if let Some(mode) = &args.dry_run {
        preview::run(cluster, &plans, mode == "server", args.yes, args.output).await?;
    } else {
        resize(cluster, &plans, args, interrupt).await?;
    }
    // The resizes are done, so a workload that cannot be read again is no failure.
    if let Some((kind, name)) = &subject.workload
        && let Ok(found) = cluster.template(*kind, namespace, name).await
    {
        eprintln!("{}", template::note(*kind, name, namespace, &found, &first.changes));
    } else if subject.named.is_some() {
        eprintln!("New Pods do not get this resize. {}", template::KEEP);
    }
    Ok(())
}

/// The size is kept only once the Pods have it, so that a risk that the user has declined reaches no Pod.
async fn resize_and_keep(
    cluster: &Cluster,
    namespace: &str,
    subject: &Subject,
    plans: &[Plan],
    args: &SetArgs,
    interrupt: &Interrupt,
) -> anyhow::Result<()> {
    ensure!(plans.iter().all(|plan| plan.pod.pod_level().is_none()), keep::NOT_FOR_POD_LEVEL);
    let workload = keep::workload_of(cluster, subject, plans.first().map(|plan| &plan.pod)).await?;
    let changes = match (plans.first(), &args.container) {
        (Some(plan), _) => plan.changes.clone(),
        (None, Some(container)) => Sizes::from_iter([(container.clone(), args.resources()?)]),
        (None, None) => {
            Sizes::from_iter([(keep::only_container(cluster, namespace, &workload).await?, args.resources()?)])
        }
    };
    let keeper = Keeper { cluster, namespace, workload, changes };
    if args.dry_run.as_deref() != Some("client") {
        keeper.write(true).await?;
    }
    if let Some(mode) = &args.dry_run {
        preview::run(cluster, plans, mode == "server", args.yes, args.output).await?;
        eprintln!("The size would be kept for the new Pods of {}.", keeper.workload);
        return Ok(());
    }
    resize(cluster, plans, args, interrupt).await.map_err(|error| anyhow!("{error:#} The size is not kept."))?;
    keeper.write(false).await?;
    tokio::select! {
        reported = keeper.report() => reported,
        () = interrupt.wait() => bail!("interrupted. The size is kept; see `kubectl resize status {}`.", keeper.workload),
    }
}

/// A few at a time. After a failure, those under way are seen through and no other begins.
async fn resize(cluster: &Cluster, plans: &[Plan], args: &SetArgs, interrupt: &Interrupt) -> anyhow::Result<()> {
    interrupt.listen()?;
    let session = Session {
        cluster,
        terminal: Terminal::new(args.yes, plans.len()),
        interrupt,
        accepts_risk: args.yes,
        no_wait: args.no_wait,
        timeout: args.timeout,
        quiet: matches!(args.output, Some(Format::Json | Format::Yaml)),
    };
    let failed = Cell::new(false);
    let one = async |plan: &Plan| {
        if failed.get() || interrupt.has_come() {
            return None;
        }
        let result = follow::resize(&session, plan).await;
        failed.set(failed.get() || result.is_err());
        Some(result.with_context(|| format!("pod/{}", plan.pod.id.name)))
    };
    let all = stream::iter(plans).map(&one).buffer_unordered(args.parallel.get()).collect::<Vec<_>>();
    let results = tokio::select! {
        results = all => results,
        () = interrupt.wait().then(|()| tokio::time::sleep(LAST_LOOK)) => bail!(
            "interrupted, and the API server does not answer. A sent request stays; see `kubectl resize status`."
        ),
    };
    conclude(results.into_iter().flatten().collect(), plans.len(), args.output)
}

/// Prints the Pods that are resized and each failure, and says how far the command has come.
fn conclude(results: Vec<anyhow::Result<View>>, planned: usize, output: Option<Format>) -> anyhow::Result<()> {
    let untouched = planned - results.len();
    let (done, errors): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
    let views: Vec<View> = done.into_iter().flatten().collect();
    for_machines(output, &List { items: &views })?;
    let mut errors: Vec<_> = errors.into_iter().filter_map(Result::err).collect();
    let last = errors.pop().or_else(|| (untouched > 0).then(|| anyhow!("interrupted.")));
    errors.iter().for_each(complain);
    match last {
        Some(error) if planned > 1 => {
            bail!("{error:#} Stopped: {} of {planned} Pods are resized, and {untouched} were not tried.", views.len())
        }
        Some(error) => Err(error),
        None => Ok(()),
    }
}
