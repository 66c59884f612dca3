//! `resize-agent run`, up to the loop. Whatever is missing stops it here, with the remedy.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use futures::StreamExt;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::archive::Archive;
use super::args::Paths;
use super::effects::Effects;
use super::metrics::Metrics;
use super::node::RealNode;
use super::patches::Patches;
use super::processes::Processes;
use super::run::{Agent, Ending};
use super::watches::Watches;
use super::{release, restart, stand_in};
use crate::cgroup::{Host, Layout, monitor};
use crate::cluster::{Access, Cluster};
use crate::daemon::clock::Clock;
use crate::daemon::config::Files;
use crate::daemon::http;
use crate::daemon::signals::Stop;
use crate::engine::{DEFAULT_NAMESPACE, Engine};
use crate::model::NodeEvent;
use crate::runtime;

const PORT: u16 = 9464;

// The arguments of `run`.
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
    #[arg(long, env = "RESIZE_AGENT_LISTEN", default_value = "127.0.0.1:9464", value_name = "IP[:PORT]", value_parser = http::address::<PORT>)]
    pub listen: SocketAddr,
    /// Log what would be done, and write nothing anywhere
    #[arg(long)]
    pub dry_run: bool,
    /// The agent's own Pod, which is left to the kubelet
    #[arg(long, env = "POD_UID", value_name = "UID")]
    pub pod_uid: Option<String>,
    /// The namespace of the reserve's placeholder Pods
    #[arg(long, env = "POD_NAMESPACE", default_value = DEFAULT_NAMESPACE, value_name = "NAME")]
    pub reserve_namespace: String,
}

pub async fn run(args: RunArgs) -> anyhow::Result<()> {
    let config = args.files.read_config()?;
    let root = &args.paths.cgroup_root;
    Host::check(root)?;
    let journal = if args.dry_run { None } else { Some(release::lock(&args.paths.state_dir)?) };
    let host = Arc::new(Host::new(root, journal));
    // Before the API server is asked anything: it may be down, and a fence cannot wait.
    release::logged(&host);
    if !args.dry_run {
        monitor::start(host.clone()).context("cannot start a thread")?;
    }

    let mut cluster = Cluster::connect(&Access { kubeconfig: args.files.kubeconfig, context: None }).await?;
    let kubernetes = cluster.check_resize().await?;
    cluster.settle_on(&args.node_name).await?;
    let listener = http::bind(args.listen).await?;

    // Every cgroup is held open.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let layout = Layout::new(root);
    tracing::info!(
        node = args.node_name,
        version = env!("CARGO_PKG_VERSION"),
        kubernetes,
        dry_run = args.dry_run,
        "starting"
    );

    let metrics = Arc::new(Metrics::new());
    let clock = Clock::start();
    let scraped = metrics.clone();
    let health = http::serve(listener, move || scraped.encode());
    let mut watches = Watches::new(cluster.clone());
    watches.add(cluster.watch_node(&args.node_name));
    watches.add(cluster.watch_pauses().map(NodeEvent::Pause));
    if config.kueue.charge {
        watches.add(cluster.watch_charges());
    }
    let mut engine = Engine::new(config, args.pod_uid.map(Into::into));
    engine.set_own_namespace(args.reserve_namespace);
    let archive = (!args.dry_run).then(|| Archive::new(&args.paths.state_dir, clock.now()));
    let patches = (!args.dry_run).then(|| Patches::new(&args.paths.state_dir));
    let mut stored = archive.as_ref().map(Archive::load).unwrap_or_default();
    for (uid, sent) in patches.iter().flat_map(Patches::load) {
        stored.entry(uid).or_default().patches = sent;
    }
    engine.recall(stored);
    if !args.dry_run {
        tokio::spawn(stand_in::run(cluster.clone(), clock));
    }
    let restart_due = restart::watch(cluster.clone(), clock);
    let effects = Effects::new(cluster, args.node_name, host.clone(), metrics.clone(), clock, args.dry_run);
    let trims = (!args.dry_run).then(|| Arc::new(runtime::Journal::new(&args.paths.state_dir)));
    let processes = Processes::new(trims.clone(), clock);
    let node = RealNode::new(effects, processes, patches, layout)
        .context("cannot use inotify; raise fs.inotify.max_user_instances")?;
    let mut stop = Stop::listen()?;
    let ending = Agent::new(engine, node, watches, archive, health).run(&mut stop, restart_due).await;
    release::logged(&host);
    for pid in trims.iter().flat_map(|trims| trims.undo()) {
        tracing::error!(pid, "the flags of a JVM are not put back, because it does not answer");
    }
    if ending == Ending::Restart && !stop.was_asked().await {
        return Err(restart::now());
    }
    tracing::info!("stopped");
    Ok(())
}
