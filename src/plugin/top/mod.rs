//! `kubectl resize top`: what Pods request, beside what they use.

mod idle;
mod patch;
mod row;
mod table;

use clap::{Args, ValueEnum};

use self::idle::Idle;
pub(super) use self::row::chosen_and_present;
use self::row::{Grouping, Name, Row};
use super::output::{Format, for_machines};
use super::subject::Subject;
use super::{owners, pause};
use crate::cluster::{Cluster, PodDetails};
use crate::model::policy::workload::WorkloadRef;
use crate::model::{Owner, UsageReport};

// The arguments of `top`.
#[derive(Args)]
pub struct TopArgs {
    /// One Pod or workload [default: every Pod]
    #[arg(value_name = "POD | KIND/NAME", num_args = 1..=2, conflicts_with_all = ["selector", "all_namespaces"])]
    subject: Vec<String>,
    /// A label selector
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// What a row sums up
    #[arg(long, default_value = "pod", ignore_case = true)]
    by: Grouping,
    /// wide adds each container and the notes on it; patch prints the advice as patches for kustomize
    #[arg(short, long)]
    output: Option<TopFormat>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum TopFormat {
    Wide,
    Json,
    Yaml,
    Patch,
}

pub async fn run(cluster: &Cluster, namespace: &str, args: &TopArgs) -> anyhow::Result<()> {
    let namespace = (!args.all_namespaces).then_some(namespace);
    let subject = Subject::resolve(cluster, namespace, &args.subject, args.selector.as_deref()).await?;
    let mut pods = subject.all_details(cluster).await?;
    pods.retain(|details| details.pod.phase.is_live() && details.pod.annotations.reserve.is_none());
    let measured: Vec<_> = pods.iter().filter_map(|details| Some((details, details.pod.usage_report()?))).collect();
    let by = if subject.named.is_some() && pods.is_empty() { Grouping::Workload } else { args.by };
    let is_by_workload = by == Grouping::Workload || args.output == Some(TopFormat::Patch);
    let idle = if is_by_workload { idle::find(cluster, &subject, &pods).await? } else { Vec::new() };
    match (pods.len(), pods.len() - measured.len()) {
        (0, _) if idle.is_empty() => eprintln!("No running Pods found."),
        (_, 0) => {}
        (all, unmeasured) => eprintln!(
            "{unmeasured} of {all} Pods have no usage yet. A Pod gets it about a minute after a ResizePolicy or a \
             ClusterResizePolicy selects it, and an empty spec is enough."
        ),
    }

    let pauses = cluster.pauses().await?.sentences(namespace);
    pause::remind(&pauses);

    let vpas =
        if matches!(args.output, None | Some(TopFormat::Patch)) { Vec::new() } else { cluster.vpas(namespace).await? };
    let workloads = if is_by_workload || !vpas.is_empty() {
        owners::workloads(cluster, measured.iter().map(|(details, _)| &details.pod)).await.0
    } else {
        Vec::new()
    };
    let format = match args.output {
        Some(TopFormat::Patch) => {
            let each = measured.iter().zip(workloads).map(|((details, report), owner)| (&details.pod, report, owner));
            return patch::print(cluster, each, &idle).await;
        }
        Some(TopFormat::Wide) => Some(Format::Wide),
        Some(TopFormat::Json) => Some(Format::Json),
        Some(TopFormat::Yaml) => Some(Format::Yaml),
        None => None,
    };
    let names: Vec<_> = match by {
        Grouping::Pod => measured.iter().map(|(details, _)| Some(details.pod.id.name.clone())).collect(),
        Grouping::Workload => workloads.iter().map(|owner| Some(WorkloadRef::from(owner).to_string())).collect(),
        Grouping::Namespace => vec![None; measured.len()],
        Grouping::Node => measured.iter().map(|(details, _)| details.pod.node.clone()).collect(),
    };
    let row = |(index, ((details, report), name)): (usize, (&(&PodDetails, UsageReport), _))| {
        let pod = &details.pod;
        let is_its = |target: &Owner| [workloads.get(index), pod.owner.as_ref()].contains(&Some(target));
        let vpa = vpas.iter().find(|vpa| vpa.namespace == pod.id.namespace && is_its(&vpa.value.target));
        let namespace = (by != Grouping::Node).then(|| pod.id.namespace.clone());
        Row::of_pod(Name { namespace, name }, details, report, vpa.map(|vpa| &vpa.value), by)
    };
    let mut rows = row::grouped(measured.iter().zip(names).enumerate().map(row));
    let total = row::total(&rows);
    // A Job that was started by hand has a name that does not show its CronJob.
    let is_unlisted = |idle: &Row| rows.iter().all(|row| row.name != idle.name);
    let unlisted: Vec<_> = idle.iter().map(Idle::row).filter(is_unlisted).collect();
    rows.extend(unlisted);
    if for_machines(format, &serde_json::json!({"items": rows, "total": total, "pauses": pauses}))? || rows.is_empty() {
        return Ok(());
    }
    let namespaces = args.all_namespaces.then_some("NAMESPACE");
    let (namespaces, names) = match by {
        Grouping::Pod => (namespaces, Some("POD")),
        Grouping::Workload => (namespaces, Some("WORKLOAD")),
        Grouping::Namespace => (Some("NAMESPACE"), None),
        Grouping::Node => (None, Some("NODE")),
    };
    table::print(&rows, &total, table::Headings { namespaces, names }, format)
}
