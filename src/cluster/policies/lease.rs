//! The Lease that lets one controller write at a time.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};

use crate::cluster::Cluster;
use crate::cluster::errors::{describe, has_code};
use crate::cluster::object::named;
use crate::model::{Time, text};

const NAME: &str = "resize-agent-controller";
/// In seconds. The holder renews it this long before it runs out.
const DURATION: u64 = 15;
const GRACE: u64 = 5;

/// One controller's part in the election.
pub struct Election {
    cluster: Cluster,
    identity: String,
    /// `None` until the Lease is known to exist.
    manager: Option<LeaseManager>,
}

/// Who has the Lease, and until when.
pub struct LeaseHolder {
    pub identity: String,
    pub until: Time,
}

impl Election {
    pub fn new(cluster: &Cluster, identity: String) -> Self {
        Self { cluster: cluster.clone(), identity, manager: None }
    }

    /// Takes or renews the Lease for as long as it is polled. Returns whether this controller leads, once that changes.
    pub async fn changed(&mut self) -> Result<bool, String> {
        let manager = match &mut self.manager {
            Some(manager) => manager,
            absent => {
                // That client's calls time out.
                let builder = LeaseManagerBuilder::new(self.cluster.watch_client.clone(), NAME)
                    .with_namespace(self.cluster.default_namespace())
                    .with_identity(&self.identity)
                    .with_duration(DURATION)
                    .with_grace(GRACE);
                absent.insert(builder.build().await.map_err(|error| explain(&error))?)
            }
        };
        match manager.changed().await {
            // Someone has deleted it, so it is made again, and anyone may win.
            Err(LeaseManagerError::NonexistentLease(_)) => {
                self.manager = None;
                Ok(false)
            }
            other => other.map_err(|error| explain(&error)),
        }
    }

    /// Stops renewing the Lease, and begins afresh at the next call of `changed`.
    pub fn withdraw(&mut self) {
        self.manager = None;
    }

    /// Lets the next controller begin without waiting for the Lease to run out.
    pub async fn resign(&self) -> Result<(), String> {
        let Some(manager) = &self.manager else { return Ok(()) };
        manager.release().await.map_err(|error| explain(&error))
    }
}

fn explain(error: &LeaseManagerError) -> String {
    if let LeaseManagerError::KubeError(cause) = error { describe(cause) } else { error.to_string() }
}

impl Cluster {
    /// In every namespace. Returns how many there were.
    pub async fn delete_controller_leases(&self) -> anyhow::Result<usize> {
        let leases = Api::<Lease>::all(self.client.clone()).list(&named(NAME)).await;
        let leases = leases.map_err(|error| self.explain(&error))?.items;
        for lease in &leases {
            let neighbours = Api::<Lease>::namespaced(self.client.clone(), &lease.namespace().unwrap_or_default());
            match neighbours.delete(NAME, &DeleteParams::default()).await {
                Err(error) if !has_code(&error, 404) => return Err(self.explain(&error)),
                _ => {}
            }
        }
        Ok(leases.len())
    }

    /// The controller that has held a Lease most recently, in any namespace.
    pub async fn controller_lease(&self) -> anyhow::Result<Option<LeaseHolder>> {
        let leases = Api::<Lease>::all(self.client.clone()).list(&named(NAME)).await;
        let leases = leases.map_err(|error| self.explain(&error))?;
        let holder = |lease: Lease| {
            let spec = lease.spec?;
            let renewed = Time::from(std::time::SystemTime::from(spec.renew_time?.0));
            let duration = Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?);
            Some(LeaseHolder { identity: text::plain(&spec.holder_identity?, 100), until: renewed + duration })
        };
        Ok(leases.into_iter().filter_map(holder).max_by_key(|holder| holder.until))
    }
}
