//! `kubectl resize reset`: which Pods and WorkloadSizes it is about.

use clap::Args;

use super::scope::Scope;
use super::subject::Subject;
use crate::cluster::Cluster;
use crate::reset::{Consent, Reset};

// The arguments of `reset`.
#[derive(Args)]
pub struct ResetArgs {
    /// One workload or Pod [default: all in the namespace of -n, or with -A in the cluster]
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, conflicts_with = "all_namespaces")]
    subject: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    consent: Consent,
}

/// `given` is the value of `-n`.
pub async fn run(cluster: &Cluster, given: Option<&str>, args: &ResetArgs) -> anyhow::Result<()> {
    let namespace =
        if args.subject.is_empty() { args.scope.stated(given)? } else { given.or(Some(cluster.default_namespace())) };
    let subject = Subject::resolve(cluster, namespace, &args.subject, None).await?;
    let objects = match &subject.named {
        Some(workload) => Vec::from_iter(cluster.workload_size(namespace.unwrap_or_default(), workload).await?),
        None if args.subject.is_empty() => cluster.workload_sizes(namespace).await?,
        None => Vec::new(),
    };
    Reset::new(cluster, namespace, subject.pods(cluster).await?, objects).await?.run(args.consent).await
}
