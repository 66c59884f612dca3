//! The command line, after kubectl's habits.

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use super::connection::Connection;
use super::interrupt::Interrupt;
use super::output::{Format, complain, say};
use super::pause::{self, PauseArgs};
use super::replay::{self, ReplayArgs};
use super::report::{self, ReportArgs};
use super::reset::{self, ResetArgs};
use super::scope::Scope;
use super::set::{self, SetArgs};
use super::status::{self, StatusArgs};
use super::subject::{Subject, named_workload, pod_name};
use super::top::{self, TopArgs};
use super::{cancel, explain, history, import, keep, queue};
use crate::reset::{Consent, uninstall};

const EXAMPLES: &str = "Examples:
  kubectl resize set db-0 --size memory=4Gi
  kubectl resize set deploy/web -c app --requests cpu=500m --limits cpu=1
  kubectl resize set sts/db --size memory=4Gi --keep
  kubectl resize status -A
  kubectl resize top -A --by workload
  kubectl resize explain db-0
  kubectl resize report -A -o html >report.html
  kubectl resize pause -A --reason 'slow checkouts'";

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
    /// Drop the size that was kept or learned for a workload's new Pods
    Forget {
        #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
        workload: Vec<String>,
    },
    /// List desired, allocated and actual sizes
    Status(StatusArgs),
    /// Say how a Pod is doing, what protects it, where its resize is, and what to do next
    Explain {
        /// A Pod, or a workload for each of its Pods
        #[arg(value_name = "POD | KIND/NAME", num_args = 1..=2, required = true)]
        subject: Vec<String>,
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Show what Pods request beside what they use, with advice, the largest waste first
    Top(TopArgs),
    /// Say what is saved, in cores, bytes, nodes and money. With --prometheus, say what would be, with nothing installed
    Report(Box<ReportArgs>),
    /// List a workload's last automatic changes, with their causes
    History {
        #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
        workload: Vec<String>,
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Stop automatic resizes in a namespace, or everywhere. Memory rescues go on
    Pause(PauseArgs),
    /// End the pause of a namespace, or with -A every pause
    Resume(Scope),
    /// Put Pods back at their templates' sizes, and drop what was kept or learned
    Reset(ResetArgs),
    /// Reset every Pod, and remove all that the product has written. Delete the manifests afterwards
    Uninstall(Consent),
    /// Print policies that stand for vertical Pod autoscalers (VPAs) and start-up CPU boosts
    Import(Scope),
    /// Try right-sizing on files of past use, with no cluster
    Replay(ReplayArgs),
    /// Withdraw a resize request, or take back a resize that the kubelet has not applied
    Cancel {
        /// A Pod, or a workload for each of its Pods
        #[arg(value_name = "POD | KIND/NAME", num_args = 1..=2, required = true)]
        subject: Vec<String>,
    },
    /// List the resizes that wait, in each node's order
    Queue {
        /// One node [default: every node]
        node: Option<String>,
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Remove one gate from a Pod's resize request
    Ungate { pod: String, gate: String },
    /// Print a completion script for kubectl-resize
    Completion { shell: clap_complete::Shell },
}

async fn run(cli: Cli, interrupt: &Interrupt) -> anyhow::Result<()> {
    if let Command::Completion { shell } = cli.command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "kubectl-resize", &mut script);
        return say(String::from_utf8(script)?.trim_end());
    }
    if let Command::Replay(args) = &cli.command {
        return replay::run(args);
    }
    let cluster = &cli.connection.open()?;
    let given = cli.namespace.as_deref();
    let namespace = given.unwrap_or(cluster.default_namespace());
    let pod = async |name: &str| cluster.pod(namespace, pod_name(name)?).await;
    let resolve = async |words: &[String]| Subject::resolve(cluster, Some(namespace), words, None).await;
    match cli.command {
        Command::Set(args) => set::run(cluster, namespace, &args, interrupt).await,
        Command::Forget { workload } => keep::forget(cluster, namespace, &named_workload(&workload)?).await,
        Command::Status(args) => status::run(cluster, namespace, &args).await,
        Command::Explain { subject, output } => explain::run(cluster, &resolve(&subject).await?, output).await,
        Command::Cancel { subject } => cancel::run(cluster, &resolve(&subject).await?).await,
        Command::Ungate { pod: name, gate } => cancel::ungate(cluster, pod(&name).await?, gate.trim()).await,
        Command::Queue { node, output } => queue::run(cluster, namespace, node.as_deref(), output).await,
        Command::Top(args) => top::run(cluster, namespace, &args).await,
        Command::Report(args) => report::run(cluster, namespace, &args).await,
        Command::History { workload, output } => {
            history::run(cluster, namespace, &named_workload(&workload)?, output).await
        }
        Command::Pause(args) => pause::pause(cluster, args.scope.stated(given)?, &args).await,
        Command::Resume(scope) => pause::resume(cluster, scope.stated(given)?).await,
        Command::Reset(args) => reset::run(cluster, given, &args).await,
        Command::Uninstall(consent) => uninstall::run(cluster, consent, uninstall::Remover::User).await,
        Command::Import(scope) => import::run(cluster, scope.or_in(namespace)).await,
        Command::Completion { .. } | Command::Replay(_) => Ok(()),
    }
}

pub fn main() -> ExitCode {
    let fail = |error: anyhow::Error| {
        complain(&error);
        ExitCode::FAILURE
    };
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.kind() == clap::error::ErrorKind::ValueValidation => {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            return fail(anyhow::Error::msg(cause));
        }
        Err(error) => error.exit(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let interrupt = Interrupt::default();
    let code = match runtime.map_err(anyhow::Error::from).and_then(|runtime| runtime.block_on(run(cli, &interrupt))) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has had enough.
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => fail(error),
    };
    interrupt.pass_on();
    code
}
