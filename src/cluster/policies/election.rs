//! One controller's part in the election. It judges the Lease by how long it has itself seen no renewal, and never by
//! the times in it, so the replicas' clocks need not agree.

use std::time::{Duration, SystemTime};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};

use super::lease::NAME;
use crate::cluster::Cluster;
use crate::cluster::errors::classify;
use crate::model::CallError;

const DURATION: Duration = Duration::from_secs(15);
/// A renewal that gets no answer leaves time for another.
const BETWEEN_RENEWALS: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(4);
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    leads: bool,
    next_round: Instant,
    /// As this controller has last written it.
    held: Option<Lease>,
    /// Another's, and since when it has been the same.
    unchanged: Option<(LeaseSpec, Instant)>,
}

async fn answer<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    let late = |_| CallError::Unavailable(format!("no answer within {}s", PATIENCE.as_secs()));
    timeout(PATIENCE, call).await.map_err(late)?.map_err(|error| classify(&error))
}

/// With all of its digits, because the API server takes no other form.
fn micro_time_now() -> String {
    humantime::format_rfc3339_micros(SystemTime::now()).to_string()
}

impl Election {
    pub fn new(cluster: &Cluster, identity: String) -> Self {
        // That client takes no connection from a pool, where it may have died.
        let leases = Api::namespaced(cluster.watch_client.clone(), cluster.default_namespace());
        Self { leases, identity, leads: false, next_round: Instant::now(), held: None, unchanged: None }
    }

    /// Takes or renews the Lease for as long as it is polled. Returns whether this controller leads, once that changes.
    pub async fn changed(&mut self) -> Result<bool, CallError> {
        loop {
            sleep_until(self.next_round).await;
            self.next_round = Instant::now() + BETWEEN_LOOKS;
            let leads = match self.round().await {
                Ok(leads) => leads,
                // The next round shows who has won, which a leader has to know at once.
                Err(CallError::Stale) if self.leads => {
                    self.next_round = Instant::now();
                    continue;
                }
                Err(CallError::Stale) => continue,
                Err(error) => {
                    // The holder could not have renewed it either.
                    self.unchanged = None;
                    return Err(error);
                }
            };
            if leads {
                self.next_round += BETWEEN_RENEWALS.saturating_sub(BETWEEN_LOOKS);
            }
            if std::mem::replace(&mut self.leads, leads) != leads {
                return Ok(leads);
            }
        }
    }

    async fn round(&mut self) -> Result<bool, CallError> {
        let lease = match self.held.take() {
            Some(held) => held,
            None => self.read_or_create().await?,
        };
        let spec = lease.spec.clone().unwrap_or_default();
        let mut claim = json!({"renewTime": micro_time_now(), "leaseDurationSeconds": DURATION.as_secs()});
        if !self.holds(&lease) {
            if !self.is_free(&spec) {
                return Ok(false);
            }
            claim["holderIdentity"] = self.identity.as_str().into();
            claim["acquireTime"] = claim["renewTime"].clone();
            claim["leaseTransitions"] = spec.lease_transitions.unwrap_or_default().saturating_add(1).into();
        }
        self.held = Some(self.write(&lease, claim).await?);
        Ok(true)
    }

    async fn read_or_create(&self) -> Result<Lease, CallError> {
        if let Some(lease) = answer(self.leases.get_opt(NAME)).await? {
            return Ok(lease);
        }
        let mut blank = Lease::default();
        blank.metadata.name = Some(NAME.into());
        match answer(self.leases.create(&PostParams::default(), &blank)).await {
            // Either another has made it first, or the namespace is missing.
            Err(CallError::Stale) => answer(self.leases.get_opt(NAME))
                .await?
                .ok_or_else(|| CallError::Rejected("the controller's namespace does not exist".into())),
            other => other,
        }
    }

    fn holds(&self, lease: &Lease) -> bool {
        lease.spec.as_ref().is_some_and(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
    }

    fn is_free(&mut self, spec: &LeaseSpec) -> bool {
        self.unchanged.take_if(|(known, _)| known != spec);
        let (_, since) = self.unchanged.get_or_insert_with(|| (spec.clone(), Instant::now()));
        spec.holder_identity.as_ref().is_none_or(String::is_empty) || since.elapsed() >= DURATION
    }

    /// It holds only for this version, so two controllers cannot both win.
    async fn write(&self, lease: &Lease, spec: Value) -> Result<Lease, CallError> {
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": lease.resource_version()}, "spec": spec}));
        answer(self.leases.patch(NAME, &PatchParams::default(), &patch)).await
    }

    /// Stops renewing the Lease, and begins afresh at the next call of `changed`.
    pub fn withdraw(&mut self) {
        (self.leads, self.held, self.unchanged) = (false, None, None);
    }

    /// Lets the next controller begin without waiting for the Lease to run out.
    pub async fn resign(&self) -> Result<(), CallError> {
        let found = answer(self.leases.get_opt(NAME)).await?;
        let Some(lease) = found.filter(|lease| self.holds(lease)) else { return Ok(()) };
        let blank = json!({"holderIdentity": null, "acquireTime": null, "renewTime": null});
        self.write(&lease, blank).await.map(drop)
    }
}
