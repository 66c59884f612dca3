//! The command line, after kubectl's habits.

use std::io::ErrorKind;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser, Subcommand};

use super::connection::Connection;
use super::output::{Format, say};
use super::subject::pod_name;
use super::{cancel, explain, queue, set, status};
use crate::model::{Quantities, parse_duration, resources_map, text};

const EXAMPLES: &str = "Examples:
  kubectl resize set db-0 --limits memory=4Gi
  kubectl resize set deploy/web -c app --requests cpu=500m --limits cpu=1
  kubectl resize status -A
  kubectl resize explain db-0";

/// Change running Pods' CPU and memory in place, safely.
#[derive(Parser)]
#[command(name = "kubectl-resize", bin_name = "kubectl resize", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, help_heading = "Cluster")]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Resize a Pod, the Pods of a selector, or those of a workload
    Set(SetArgs),
    /// List desired, allocated and actual sizes
    Status(StatusArgs),
    /// Say why a Pod's resize is where it is, and what to do next
    Explain {
        pod: String,
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Withdraw a request, or take back a resize that the kubelet has not applied
    Cancel { pod: String },
    /// List the resizes that wait on a node, in their order
    Queue {
        node: String,
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Remove one gate from a Pod's request
    Ungate { pod: String, gate: String },
    /// Print a completion script for kubectl-resize
    Completion { shell: clap_complete::Shell },
}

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

#[derive(Args)]
pub struct StatusArgs {
    /// One Pod or workload [default: every Pod]
    #[arg(value_name = "POD | KIND/NAME", num_args = 1..=2, conflicts_with_all = ["selector", "all_namespaces"])]
    pub subject: Vec<String>,
    /// A label selector
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// In every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Go on, and print each change
    #[arg(short, long)]
    pub watch: bool,
    #[arg(short, long)]
    pub output: Option<Format>,
}

async fn run(cli: Cli) -> anyhow::Result<()> {
    if let Command::Completion { shell } = cli.command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "kubectl-resize", &mut script);
        return say(String::from_utf8(script)?.trim_end());
    }
    let cluster = &cli.connection.open()?;
    let namespace = cli.namespace.as_deref().unwrap_or(cluster.default_namespace());
    let pod = async |name: &str| cluster.pod(namespace, pod_name(name)?).await;
    match cli.command {
        Command::Set(args) => set::run(cluster, namespace, &args).await,
        Command::Status(args) => status::run(cluster, namespace, &args).await,
        Command::Explain { pod: name, output } => explain::run(&pod(&name).await?, output),
        Command::Cancel { pod: name } => cancel::cancel(cluster, &pod(&name).await?).await,
        Command::Ungate { pod: name, gate } => cancel::ungate(cluster, pod(&name).await?, gate.trim()).await,
        Command::Queue { node, output } => queue::run(cluster, namespace, &node, output).await,
        Command::Completion { .. } => Ok(()),
    }
}

pub fn main() -> ExitCode {
    let fail = |message: &str| {
        eprintln!("error: {}", text::plain(message, 2000));
        ExitCode::FAILURE
    };
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.kind() == clap::error::ErrorKind::ValueValidation => {
            return fail(&std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string));
        }
        Err(error) => error.exit(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(anyhow::Error::from).and_then(|runtime| runtime.block_on(run(cli))) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has had enough.
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => fail(&format!("{error:#}")),
    }
}
