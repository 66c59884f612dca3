//! The command line, after kubectl's habits.

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use super::connection::Connection;
use super::output::{Format, say};
use super::set::{self, SetArgs};
use super::status::{self, StatusArgs};
use super::subject::pod_name;
use super::{cancel, explain, queue};
use crate::model::text;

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

// The subcommands.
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
