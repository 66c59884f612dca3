//! `kubectl resize report`: what is saved, or with Prometheus what would be.

mod estimate;
mod figures;
mod load;
mod measured;
pub mod prices;
mod show;
mod terms;
mod workloads;

use std::time::{Duration, SystemTime};

use anyhow::ensure;
use clap::{Args, ValueEnum};

use self::estimate::EstimateArgs;
use self::prices::Prices;
use self::terms::Terms;
use super::output::say;
use super::scope::Scope;
use crate::cluster::Cluster;
use crate::model::Time;

/// The work of a replay grows with its span.
const LONGEST_SPAN: Duration = Duration::from_hours(31 * 24);

// The arguments of `report`.
#[derive(Args)]
pub struct ReportArgs {
    #[command(flatten)]
    scope: Scope,
    /// How far back to look, from 1h to 31d
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = span)]
    since: Duration,
    /// What a core and a GiB cost for an hour, in any currency [default: cpu=0.03,memory=0.005]
    #[arg(long, value_name = "LIST", value_parser = Prices::parse)]
    prices: Option<Prices>,
    /// html is one page with charts, which needs no network
    #[arg(short, long, ignore_case = true)]
    output: Option<ReportFormat>,
    #[command(flatten, next_help_heading = "With nothing installed")]
    estimate: EstimateArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum ReportFormat {
    Json,
    Html,
}

fn span(text: &str) -> anyhow::Result<Duration> {
    let span = humantime::parse_duration(text.trim()).ok();
    let span = span.filter(|span| (Duration::from_hours(1)..=LONGEST_SPAN).contains(span));
    span.ok_or_else(|| anyhow::anyhow!("--since takes a duration from 1h to 31d, such as 7d or 12h"))
}

pub async fn run(cluster: &Cluster, namespace: &str, args: &ReportArgs) -> anyhow::Result<()> {
    let (namespace, now) = (args.scope.or_in(namespace), Time::from(SystemTime::now()));
    let terms = Terms { cluster, namespace, from: now - args.since, to: now, prices: args.prices.unwrap_or_default() };
    let prometheus = args.estimate.server.open()?;
    let workloads = workloads::list(cluster, namespace).await?;
    let place = namespace.map_or("the cluster".into(), |name| format!("the namespace {name}; -A is for all of them"));
    ensure!(!workloads.is_empty(), "there is no running Pod in {place}");
    let report = match &prometheus {
        Some(prometheus) => estimate::report(terms, &workloads, prometheus, &args.estimate).await?,
        None => measured::report(terms, &workloads).await?,
    };
    match args.output {
        None => show::print(&report),
        Some(ReportFormat::Json) => say(&serde_json::to_string_pretty(&report)?),
        Some(ReportFormat::Html) => say(&show::html(&report)?),
    }
}
