//! The way back to the templates' sizes, and the uninstall that builds on it. The plugin runs both, and the agent's
//! program runs the uninstall as Helm's hook.

mod console;
mod pod;
pub mod uninstall;

use std::time::SystemTime;

use anyhow::Context;
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};

use self::console::say;
use self::pod::{Stuck, WayBack};
use crate::cluster::Cluster;
use crate::model::policy::workload::WorkloadSize;
use crate::model::{CallError, Pod, PodId, Time, annotations};

/// How many Pods, or WorkloadSizes, are worked on at a time.
const AT_ONCE: usize = 16;

// The flags of `reset` and `uninstall`.
#[derive(Args, Clone, Copy)]
pub struct Consent {
    /// Do not ask. A memory limit that is known to kill is refused all the same
    #[arg(short, long)]
    yes: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// The reset of some Pods, and of their workloads.
pub struct Reset<'a> {
    cluster: &'a Cluster,
    /// Those of which an agent may have learned something.
    watched: Vec<PodId>,
    ways: Vec<WayBack>,
    objects: Vec<WorkloadSize>,
}

impl<'a> Reset<'a> {
    /// With no `namespace`, the Pods may be in any.
    pub async fn new(
        cluster: &'a Cluster,
        namespace: Option<&str>,
        mut pods: Vec<Pod>,
        objects: Vec<WorkloadSize>,
    ) -> Result<Self, CallError> {
        let vpas = cluster.vpas(namespace).await?;
        pods.retain(|pod| pod.phase.is_live() && !pod.annotations.ignore && pod.annotations.reserve.is_none());
        let watched = pods.iter().filter(|pod| pod.annotations.policy.is_some() || pod.annotations.usage.is_some());
        let watched = watched.map(|pod| pod.id.clone()).collect();
        Ok(Self {
            cluster,
            watched,
            ways: pods.into_iter().filter_map(|pod| WayBack::of(pod, &vpas)).collect(),
            objects,
        })
    }

    /// Fails unless every Pod is back.
    pub async fn run(self, consent: Consent) -> anyhow::Result<()> {
        self.preview()?;
        if !consent.is_given("Reset them?")? {
            return Ok(());
        }
        let stuck = self.carry_out().await?;
        say(&format!("Pods that are back at their template's size: {}.", self.ways.len() - stuck.len()))?;
        say("A policy learns anew from now on. To keep it from resizing again, use `kubectl resize pause`.")?;
        anyhow::ensure!(stuck.is_empty(), "Pods that cannot go back: {}.", stuck.len());
        Ok(())
    }

    fn preview(&self) -> anyhow::Result<()> {
        self.ways.iter().try_for_each(|way| say(&way.preview()))?;
        for object in self.objects.iter().filter(|object| !object.spec.containers.is_empty()) {
            say(&format!("{}/{}: its kept size is dropped", object.namespace, object.spec.workload))?;
        }
        say(&format!(
            "Pods to resize: {}. Pods whose history is dropped: {}. WorkloadSizes to delete: {}.",
            self.ways.len(),
            self.watched.len(),
            self.objects.len()
        ))
    }

    /// Returns the Pods that stay as they are, each of which has been named.
    async fn carry_out(&self) -> anyhow::Result<Vec<Stuck>> {
        self.drop_histories().await?;
        drop_all(self.cluster, &self.objects).await?;
        let mut stuck = Vec::new();
        // The room that some give up may be what the others need.
        for takes_room in [false, true] {
            let ways = self.ways.iter().filter(|way| way.takes_room() == takes_room);
            let mut outcomes = stream::iter(ways).map(|way| way.go(self.cluster)).buffer_unordered(AT_ONCE);
            while let Some(outcome) = outcomes.next().await {
                match outcome {
                    Ok(id) => say(&format!("pod/{id} is back"))?,
                    Err(found) => {
                        say(&found.to_string())?;
                        stuck.push(found);
                    }
                }
            }
        }
        // The controller may have made one anew before it heard of the Pods' resets.
        drop_all(self.cluster, &self.objects).await?;
        Ok(stuck)
    }

    async fn drop_histories(&self) -> anyhow::Result<()> {
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mark = async |id: &PodId| match self.cluster.annotate(id, None, &[(annotations::RESET, Some(&now))]).await {
            Err(CallError::Stale) => Ok(()),
            other => other.with_context(|| format!("cannot reset pod/{id}")),
        };
        stream::iter(&self.watched).map(Ok).try_for_each_concurrent(AT_ONCE, &mark).await
    }
}

async fn drop_all(cluster: &Cluster, objects: &[WorkloadSize]) -> anyhow::Result<()> {
    let one = async |object: &WorkloadSize| {
        let dropped = cluster.drop_workload_size(object).await;
        dropped.with_context(|| format!("cannot delete workloadsize/{}/{}", object.namespace, object.name))
    };
    stream::iter(objects).map(Ok).try_for_each_concurrent(AT_ONCE, &one).await
}

fn now() -> Time {
    SystemTime::now().into()
}

impl Consent {
    /// False for a dry run, and an error for a refusal.
    fn is_given(self, question: &str) -> anyhow::Result<bool> {
        if self.dry_run {
            return say("This is a dry run, so nothing has changed.").map(|()| false);
        }
        if !self.yes {
            console::confirm(question)?;
        }
        Ok(true)
    }
}
