//! Starts the agent anew when the node's clock has been set. Its decisions can follow no jump, and it is built to lose
//! nothing in a restart.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use crate::cluster::Cluster;
use crate::daemon::clock::Clock;

const RETRY: Duration = Duration::from_secs(30);

/// It waits for the API server too, because an agent that starts during an outage knows no Pods.
pub async fn due(cluster: Cluster, clock: Clock) {
    clock.stepped().await;
    while cluster.check_resize().await.is_err() {
        tokio::time::sleep(RETRY).await;
        clock.stepped().await;
    }
}

/// Keeps the process, so that neither the kubelet nor systemd adds a back-off. It returns only if that fails.
pub fn now() -> anyhow::Error {
    tracing::warn!("the node's clock has been set, so the agent starts again");
    let error = match std::env::current_exe() {
        Ok(program) => Command::new(program).args(std::env::args_os().skip(1)).exec(),
        Err(error) => error,
    };
    anyhow::Error::from(error).context("cannot start again after the node's clock was set")
}
