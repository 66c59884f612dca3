//! The Lease that lets one controller write at a time, as others see it.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};

use crate::cluster::Cluster;
use crate::cluster::errors::has_code;
use crate::cluster::object::named;
use crate::model::{Time, text};

pub(super) const NAME: &str = "resize-agent-controller";

/// Who has the Lease, and until when.
pub struct LeaseHolder {
    pub identity: String,
    pub until: Time,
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
