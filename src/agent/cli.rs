//! The command line.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::apply::{self, ApplyArgs};
use super::args::Paths;
use super::doctor::{self, DoctorArgs};
use super::release;
use super::start::{self, RunArgs};
use crate::cluster::{Access, Cluster};
use crate::controller::{self, ControllerArgs};
use crate::daemon::signals::Stop;
use crate::model::text;
use crate::reset::{Consent, uninstall};

/// Changes a running Pod's CPU and memory in place.
#[derive(Parser)]
#[command(name = "resize-agent", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The least level that is logged: error, warn, info or debug
    #[arg(long, global = true, env = "RESIZE_AGENT_LOG", default_value = "info", value_name = "LEVEL")]
    log: Level,
}

// The subcommands.
#[derive(Subcommand)]
enum Command {
    /// Watch this node's Pods, and resize them
    Run(RunArgs),
    /// Give each Pod in the cluster its ResizePolicy and ClusterResizePolicy
    Controller(ControllerArgs),
    /// Do nothing until stopped, as the process of the reserve's placeholder Pod
    Placeholder,
    /// Resize one systemd unit or cgroup, with no cluster
    Apply(ApplyArgs),
    /// Check what the agent depends on, and change nothing
    Doctor(DoctorArgs),
    /// Put every Pod back at its template's size, and remove all that the product has written. Helm runs this as a hook
    Uninstall(Consent),
    /// Undo every temporary setting that a stopped agent left
    Release(Paths),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // The libraries' own warnings repeat what the agent reports.
    let levels = Targets::new().with_target("resize_agent", cli.log);
    let format =
        tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(format.with_filter(levels)).init();

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| match cli.command {
        Command::Run(args) => runtime.block_on(start::run(args)),
        Command::Controller(args) => runtime.block_on(controller::run(args)),
        Command::Placeholder => runtime.block_on(async {
            Stop::listen()?.asked().await;
            Ok(())
        }),
        Command::Apply(args) => runtime.block_on(apply::apply(args)),
        Command::Doctor(args) => runtime.block_on(doctor::run(args)),
        Command::Uninstall(consent) => runtime.block_on(async {
            uninstall::run(
                &Cluster::connect(&Access { kubeconfig: None, context: None }).await?,
                consent,
                uninstall::Remover::Helm,
            )
            .await
        }),
        Command::Release(paths) => release::command(&paths),
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", text::plain(&format!("{error:#}"), 2000));
            ExitCode::FAILURE
        }
    }
}
