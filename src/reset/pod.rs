//! One Pod's way back. It is an ordinary resize request that accepts no risk, so the agent refuses what would kill.

use std::fmt;
use std::time::Duration;

use anyhow::{bail, ensure};
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::model::annotations::{REQUEST, REQUEST_ID};
use crate::model::policy::Named;
use crate::model::policy::workload::WorkloadRef;
use crate::model::{Condition, Container, Pod, PodId, Reason, Sizes, Verdict, Vpa};
use crate::node::intent::templates::Templates;
use crate::node::step::ownership::updating_vpa;
use crate::node::step::settings::Settings;

const POLL: Duration = Duration::from_millis(500);
/// An agent answers within milliseconds. This allows for a busy node.
const ECHO: Duration = Duration::from_secs(15);
/// Room or memory that is not free by then is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const TIMEOUT: Duration = Duration::from_mins(2);

/// A Pod that stays as it is.
pub struct Stuck {
    pub pod: PodId,
    pub cause: String,
}

impl fmt::Display for Stuck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pod/{} stays as it is: {}", self.pod, self.cause)
    }
}

pub struct WayBack {
    pod: Pod,
    /// The name of the VPA that updates it.
    vpa: Option<String>,
    template: Sizes,
}

impl WayBack {
    /// `None` if the Pod has its template's size. For a Pod that has no template, that is its baseline.
    pub fn of(pod: Pod, vpas: &[Named<Vpa>]) -> Option<Self> {
        let (templates, baseline) = (Templates::recover(&pod), pod.baseline());
        let size = |Container { name, spec, .. }: &Container| {
            let chosen = baseline.get(name).copied().unwrap_or(*spec);
            (name.clone(), templates.get(name).map_or(chosen, |record| record.template))
        };
        let template: Sizes = pod.containers.iter().map(size).collect();
        if template == pod.spec() {
            return None;
        }
        // Only a Pod that has a policy is told of its VPA.
        let is_its = |vpa: &&Named<Vpa>| {
            let is_behind = |owner| WorkloadRef::from(&vpa.value.target).is_behind(owner);
            vpa.namespace == pod.id.namespace && pod.owner.as_ref().is_some_and(is_behind)
        };
        let listed = updating_vpa(vpas.iter().filter(is_its).map(|vpa| &vpa.value)).map(|vpa| vpa.name.clone());
        let vpa = Settings::read(&pod).vpa().map(|vpa| vpa.name.clone()).or(listed);
        Some(Self { pod, vpa, template })
    }

    pub fn pod(&self) -> &PodId {
        &self.pod.id
    }

    pub fn takes_room(&self) -> bool {
        !self.pod.room_for(&self.template).fits_in(self.pod.room_desired())
    }

    pub fn preview(&self) -> String {
        let stays = self.obstacle().map(|cause| format!(", but {cause}")).unwrap_or_default();
        format!("pod/{}: {}{stays}", self.pod.id, self.template.describe_from(&self.pod.spec()))
    }

    /// What the Pod itself shows. Only its agent knows whether it needs its memory, and whether the node has room.
    fn obstacle(&self) -> Option<String> {
        let Self { pod, vpa, template } = self;
        let would_restart = |container: &&Container| container.restarts_between(template.of(&container.name));
        if pod.node.is_none() {
            Some("it is on no node yet; delete it, and its successor has the template's size".into())
        } else if let Some(name) = vpa {
            Some(format!("the VerticalPodAutoscaler {name} sizes it"))
        } else if pod.annotations.is_boosted_by_vpa {
            Some("another tool has boosted it".into())
        } else if pod.spec().with(template) != *template {
            Some("it has a request or a limit that its template lacks, and no resize can remove one".into())
        } else {
            let container = pod.containers.iter().find(would_restart)?;
            Some(format!("the resizePolicy of {} would restart it", container.name))
        }
    }

    pub async fn go(&self, cluster: &Cluster) -> Result<&PodId, Stuck> {
        let id = &self.pod.id;
        let outcome = match self.obstacle() {
            Some(cause) => Err(cause),
            None => self.request(cluster).await.map_err(|error| format!("{error:#}")),
        };
        outcome.map(|()| id).map_err(|cause| Stuck { pod: id.clone(), cause })
    }

    async fn request(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let (pod, id) = (&self.pod.id, format!("reset-{:08x}", fastrand::u32(..)));
        let text = serde_json::to_string(&self.template)?;
        cluster.annotate(pod, None, &[(REQUEST, Some(&text)), (REQUEST_ID, Some(&id))]).await?;
        let outcome = self.follow(cluster, &id).await;
        if outcome.is_err() {
            // It fails if the request has gone already.
            _ = cluster.annotate(pod, Some((REQUEST_ID, &id)), &[(REQUEST, None)]).await;
        }
        outcome
    }

    async fn follow(&self, cluster: &Cluster, id: &String) -> anyhow::Result<()> {
        let PodId { namespace, name, uid } = &self.pod.id;
        let began = Instant::now();
        let mut waits_since = None;
        loop {
            let pod = cluster.pod(namespace, name).await?;
            ensure!(pod.id.uid == *uid, "it was replaced by a new Pod of the same name");
            let is_about_it = pod.status().is_some_and(|status| status.id.as_ref() == Some(id));
            match pod.condition.as_ref().filter(|_| is_about_it) {
                _ if pod.spec() == self.template && pod.kubelet_agrees() => return Ok(()),
                Some(Verdict { reason: Reason::Completed, .. }) => return Ok(()),
                Some(Verdict { reason, message }) => {
                    let waits = reason.condition() == Condition::Pending || *reason == Reason::WaitingForMemory;
                    waits_since = waits.then(|| waits_since.unwrap_or_else(Instant::now));
                    let has_waited = waits_since.is_some_and(|since| since.elapsed() > LONGEST_WAIT);
                    if reason.is_outcome() || has_waited || began.elapsed() > TIMEOUT {
                        bail!("{reason}: {message}");
                    }
                }
                None if pod.annotations.request.is_none() => bail!("another resize took the place of the reset"),
                None => ensure!(began.elapsed() <= ECHO, "no resize-agent answers for it on its node"),
            }
            sleep(POLL).await;
        }
    }
}
