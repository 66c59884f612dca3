//! `resize-agent controller`, which turns policies into an annotation on each Pod, and keeps the WorkloadSizes.

mod leader;
mod metrics;
mod moves;
mod reconcile;
mod workloads;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use futures::StreamExt;
use futures::future::{Fuse, FutureExt};
use tokio::time::{sleep, timeout};

use self::metrics::Metrics;
use crate::cluster::{Access, Cluster, Election};
use crate::daemon::config::Files;
use crate::daemon::http::{self, Health};
use crate::daemon::signals::Stop;
use crate::model::Config;
use crate::model::policy::WatchedPauses;

const PORT: u16 = 9465;
const HEARTBEAT: Duration = Duration::from_secs(10);
/// The pause after a call for the Lease has failed.
const RETRY: Duration = Duration::from_secs(2);
const RESIGNATION: Duration = Duration::from_secs(5);

// The arguments of `controller`.
#[derive(Args)]
pub struct ControllerArgs {
    #[command(flatten)]
    files: Files,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "RESIZE_AGENT_LISTEN", default_value = "127.0.0.1:9465", value_name = "IP[:PORT]", value_parser = http::address::<PORT>)]
    listen: SocketAddr,
}

pub async fn run(args: ControllerArgs) -> anyhow::Result<()> {
    let config = args.files.read_config()?;
    let cluster = Cluster::connect(&Access { kubeconfig: args.files.kubeconfig, context: None }).await?;
    let kubernetes = cluster.check_resize().await?;
    let missing = cluster.missing_policy_kinds().await?;
    if !missing.is_empty() {
        tracing::warn!(?missing, "the cluster lacks these CRDs, so it has no such objects; apply deploy/crds");
    }
    let metrics = Arc::new(Metrics::new());
    let scraped = metrics.clone();
    let health = http::serve(http::bind(args.listen).await?, move || scraped.encode());
    let mut stop = Stop::listen()?;

    // A restarted container has its predecessor's host name.
    let identity = format!("{}_{:08x}", nix::sys::utsname::uname()?.nodename().display(), fastrand::u32(..));
    tracing::info!(identity, version = env!("CARGO_PKG_VERSION"), kubernetes, "starting");
    let mut election = Election::new(&cluster, identity);
    let heartbeat = async {
        loop {
            health.beat();
            sleep(HEARTBEAT).await;
        }
    };
    tokio::select! {
        () = stop.asked() => {}
        () = heartbeat => {}
        () = serve(&mut election, &cluster, &config, &metrics, &health) => {}
    }
    if metrics.is_leader() && !matches!(timeout(RESIGNATION, election.resign()).await, Ok(Ok(()))) {
        tracing::warn!("cannot give up the Lease, so the next controller has to wait until it runs out");
    }
    tracing::info!("stopped");
    Ok(())
}

/// Takes part in the election, except during an uninstall, which deletes the Lease and all that a leader has written.
async fn serve(election: &mut Election, cluster: &Cluster, config: &Config, metrics: &Arc<Metrics>, health: &Health) {
    let mut events = pin!(cluster.watch_pauses());
    let mut pauses = WatchedPauses::default();
    let mut until_uninstalling = async |wanted: bool| {
        while pauses.is_awaited() || pauses.is_uninstalling() != wanted {
            let Some(event) = events.next().await else { return std::future::pending().await };
            pauses.apply(event);
            if pauses.is_uninstalling() {
                health.set_ready(true);
            }
        }
    };
    loop {
        until_uninstalling(false).await;
        tokio::select! {
            () = take_part(election, cluster, config, metrics, health) => {}
            () = until_uninstalling(true) => tracing::info!("stopped for an uninstall"),
        }
        election.withdraw();
        metrics.set_leader(false);
    }
}

/// Leads whenever it holds the Lease. A leader that cannot reach the API server keeps its caches: it can write nothing
/// then, and it hears of a successor within moments of reaching it again.
async fn take_part(
    election: &mut Election,
    cluster: &Cluster,
    config: &Config,
    metrics: &Arc<Metrics>,
    health: &Health,
) {
    let mut leading = Box::pin(Fuse::terminated());
    loop {
        let vote = async {
            // A standby is ready, or a rollout would wait for a Lease that the old Pod holds until the rollout is over.
            let set_standby_ready = |is_ready| {
                if !metrics.is_leader() {
                    health.set_ready(is_ready);
                }
            };
            set_standby_ready(true);
            let result = election.changed().await;
            set_standby_ready(false);
            if let Err(error) = &result {
                tracing::warn!(%error, "cannot take or renew the Lease");
                metrics.api_error("lease");
                sleep(RETRY).await;
            }
            result.ok()
        };
        let result = tokio::select! {
            result = vote => result,
            () = &mut leading => None,
        };
        let Some(leads) = result else { continue };
        tracing::info!(leads, "the Lease has changed hands");
        metrics.set_leader(leads);
        let work = leads.then(|| leader::lead(cluster.clone(), config.clone(), metrics.clone(), health).fuse());
        leading.set(work.unwrap_or_else(Fuse::terminated));
    }
}
