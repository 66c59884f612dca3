//! Starts the agent anew when the node's clock has been set. Its decisions can follow no jump, and it is built to lose
//! nothing in a restart.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::daemon::clock::Clock;

const RETRY: Duration = Duration::from_secs(5);
/// A rescue can last for good, as behind a patch that is Infeasible.
const PATIENCE: Duration = Duration::from_mins(5);

/// How a restart that is due ranks against the rescues that it would interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    AfterRescues,
    Now,
}

/// Says every few seconds that a restart is due, once it is.
pub fn watch(cluster: Cluster, clock: Clock) -> Receiver<Due> {
    let (sender, receiver) = channel(1);
    tokio::spawn(remind(cluster, clock, sender));
    receiver
}

async fn remind(cluster: Cluster, clock: Clock, sender: Sender<Due>) {
    let mut first = None;
    loop {
        clock.stepped().await;
        // An agent that starts during an outage knows no Pods.
        if cluster.check_resize().await.is_ok() {
            let is_overdue = first.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
            _ = sender.try_send(if is_overdue { Due::Now } else { Due::AfterRescues });
        } else {
            first = None;
        }
        sleep(RETRY).await;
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
