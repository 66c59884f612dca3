//! The command line.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{apply, doctor, release, start};
use crate::model::{Quantities, parse_duration, resources_map, text};

const PORT: u16 = 9464;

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

#[derive(Subcommand)]
enum Command {
    /// Watch this node's Pods, and resize them
    Run(RunArgs),
    /// Resize one systemd unit or cgroup, with no cluster
    Apply(ApplyArgs),
    /// Check what the agent depends on, and change nothing
    Doctor(DoctorArgs),
    /// Undo every temporary setting that a stopped agent left
    Release(Paths),
}

#[derive(Args)]
pub struct Paths {
    /// Where cgroup v2 is mounted
    #[arg(long, env = "RESIZE_AGENT_CGROUP_ROOT", default_value = "/sys/fs/cgroup", value_name = "DIR")]
    pub cgroup_root: PathBuf,
    /// Where the journal is kept
    #[arg(long, env = "RESIZE_AGENT_STATE_DIR", default_value = "/run/resize-agent", value_name = "DIR")]
    pub state_dir: PathBuf,
}

#[derive(Args)]
pub struct Files {
    /// The credentials [default: KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The config file
    #[arg(long, env = "RESIZE_AGENT_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Args)]
pub struct RunArgs {
    /// This node's name in the cluster
    #[arg(long, env = "NODE_NAME", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub node_name: String,
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub paths: Paths,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "RESIZE_AGENT_LISTEN", default_value = "127.0.0.1:9464", value_name = "IP[:PORT]", value_parser = address)]
    pub listen: SocketAddr,
    /// Log what would be done, and write nothing anywhere
    #[arg(long)]
    pub dry_run: bool,
    /// The agent's own Pod, which is left to the kubelet
    #[arg(long, env = "POD_UID", value_name = "UID")]
    pub pod_uid: Option<String>,
}

#[derive(Args)]
pub struct DoctorArgs {
    /// This node's name in the cluster [default: its host name]
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    pub node_name: Option<String>,
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub paths: Paths,
}

#[derive(Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub subject: Subject,
    /// The new limits, such as cpu=2,memory=4Gi
    #[arg(long, value_name = "LIST", value_parser = resources_map::parse_list)]
    pub limits: Quantities,
    /// How long to watch the memory's peak before a shrink
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = parse_duration)]
    pub observe: Duration,
    /// When to give up
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub paths: Paths,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Subject {
    /// A running systemd unit, such as postgresql.service
    #[arg(long, value_name = "NAME")]
    pub unit: Option<String>,
    /// A cgroup's directory, whole or below the cgroup root
    #[arg(long, value_name = "DIR")]
    pub cgroup: Option<PathBuf>,
}

fn address(input: &str) -> Result<SocketAddr, std::net::AddrParseError> {
    input.parse().or_else(|_| input.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, PORT)))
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
        Command::Apply(args) => runtime.block_on(apply::apply(args)),
        Command::Doctor(args) => runtime.block_on(doctor::run(args)),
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
