//! Stops the sizing of new Pods when the controller has long been away. An admission policy has no clock, and only the
//! controller withdraws a size that keeps a Pod from being made.

use std::time::Duration;

use crate::cluster::Cluster;
use crate::daemon::clock::Clock;
use crate::fleet::absence::Absence;

/// The least and the most seconds between two looks at the Lease. They vary, so that the agents do not act at once.
const POLL: std::ops::Range<u64> = 30..60;

pub async fn run(cluster: Cluster, clock: Clock) {
    let mut absence = Absence::default();
    loop {
        tokio::time::sleep(Duration::from_secs(fastrand::u64(POLL))).await;
        let Ok(lease) = cluster.controller_lease().await else {
            // The controller could not have renewed it either.
            absence = Absence::default();
            continue;
        };
        if absence.has_lasted(lease.map(|holder| holder.until), clock.now()) {
            match cluster.stop_sizing_new_pods(None).await {
                Ok(0) => absence.answered(),
                Ok(workloads) => {
                    tracing::warn!(workloads, "the controller is away, so new Pods get their template's size");
                }
                Err(error) => tracing::warn!(%error, "the controller is away, and its sizes cannot be withdrawn"),
            }
        }
    }
}
