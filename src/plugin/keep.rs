//! `set --keep` and `forget`: a size that outlives the Pods, in the workload's WorkloadSize.

use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};

use super::subject::{Subject, is_run_of};
use crate::cluster::Cluster;
use crate::model::policy::workload::{KeptContainer, State, WorkloadRef, WorkloadSize, WorkloadSpec, WorkloadStatus};
use crate::model::{CallError, Pod, Resources, Sizes, text};

/// The controller writes the status meanwhile, which can outdate what was read.
const ATTEMPTS: usize = 5;
const VERDICT_POLL: Duration = Duration::from_millis(250);
const VERDICT_POLLS: usize = 40;

pub const NOT_FOR_POD_LEVEL: &str = "no size can be kept for Pods that have a size of their own (spec.resources); leave out --keep, and change the template";

/// A size that is to be kept for one workload.
pub struct Keeper<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub workload: WorkloadRef,
    pub changes: Sizes,
}

/// The workload that a command line names, unless its Pods come from another one's template.
pub async fn workload_of(cluster: &Cluster, subject: &Subject, pod: Option<&Pod>) -> anyhow::Result<WorkloadRef> {
    let workload = subject.named.clone().context("--keep takes a workload, such as deploy/web or sts/db")?;
    if let Some(pod) = pod.filter(|_| ["ReplicaSet", "Job"].contains(&workload.kind.as_str()))
        && let Some(above) = cluster.grandparent(pod).await?
        && (workload.kind == "ReplicaSet"
            || is_run_of(cluster, &pod.id.namespace, &workload.name, (&above).into()).await?)
    {
        bail!(
            "{workload} comes from {}; keep the size there",
            text::plain(&WorkloadRef::from(&above).to_string(), 300)
        );
    }
    Ok(workload)
}

/// For a workload that has no Pod to go by.
pub async fn only_container(cluster: &Cluster, namespace: &str, workload: &WorkloadRef) -> anyhow::Result<String> {
    let place = cluster.template_place(&workload.kind, namespace, &workload.name).await?;
    let place = place.with_context(|| format!("there is no {workload} in the namespace {namespace}"))?;
    anyhow::ensure!(place.sizes.pod_level().is_none(), NOT_FOR_POD_LEVEL);
    let mains: Vec<_> = place.sizes.keys().filter(|name| !place.init_containers.contains(name)).collect();
    match mains[..] {
        [only] => Ok(only.clone()),
        _ => bail!("{workload} has several containers ({}); choose one with -c", text::list(mains)),
    }
}

impl Keeper<'_> {
    /// As a dry run, it finds a missing right or CRD before any Pod is resized.
    pub async fn write(&self, dry_run: bool) -> anyhow::Result<()> {
        let Self { cluster, namespace, workload, .. } = self;
        // Not every role may read the workload, and not every kind has a template.
        let place = cluster.template_place(&workload.kind, namespace, &workload.name).await.unwrap_or_default();
        let template = place.map(|place| place.sizes).unwrap_or_default();
        let attempt = async || {
            let present = cluster.workload_size(namespace, workload).await?;
            cluster
                .write_workload_spec(namespace, present.as_ref(), &self.spec(present.as_ref(), &template), dry_run)
                .await
        };
        for _ in 0..ATTEMPTS {
            match attempt().await {
                Err(CallError::Stale) => {}
                result => return result.with_context(|| format!("cannot keep the size of {workload}")),
            }
        }
        bail!("cannot keep the size of {workload}: the cluster lacks the kind WorkloadSize; apply deploy/crds")
    }

    /// What is kept already stays, unless it has lapsed or is for another template.
    fn spec(&self, present: Option<&WorkloadSize>, template: &Sizes) -> WorkloadSpec {
        let statuses = present.and_then(|object| object.status.as_ref()).map(|status| &status.containers[..]);
        let has_lapsed = |kept: &KeptContainer| {
            let mut statuses = statuses.unwrap_or_default().iter();
            statuses.any(|status| status.name == kept.name && status.lapsed == Some(kept.kept()))
        };
        let mut containers = present.map(|object| object.spec.containers.clone()).unwrap_or_default();
        let is_outdated =
            |kept: &KeptContainer| template.get(&kept.name).is_some_and(|size| !kept.kept().is_for(*size));
        containers.retain(|kept| !has_lapsed(kept) && !is_outdated(kept));
        for (name, Resources { requests, limits }) in self.changes.iter() {
            let earlier = containers.extract_if(.., |kept| kept.name == *name).next().map(|kept| kept.kept().size);
            let earlier = earlier.unwrap_or_default();
            containers.push(KeptContainer {
                name: name.clone(),
                requests: requests.or(earlier.requests),
                limits: limits.or(earlier.limits),
                kept_at: Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
                for_template: template.of(name),
            });
        }
        WorkloadSpec { workload: self.workload.clone(), containers }
    }

    /// Says what the controller makes of the size, and fails if new Pods will not get it.
    pub async fn report(&self) -> anyhow::Result<()> {
        let (workload, object) = (&self.workload, format!("workloadsize/{}", self.workload.object_name()));
        let Some(WorkloadStatus { state, message, .. }) = self.verdict().await? else {
            bail!("the size is in {object}, but no controller has taken it up, so new Pods do not get it yet");
        };
        let message = text::plain(&message, 700);
        match state {
            State::Kept => eprintln!(
                "New Pods of {workload} get this size too, until its template gives the container other resources. It is in \
                 {object}. To drop it:\n  kubectl resize forget {workload} -n {}",
                self.namespace
            ),
            State::Waiting => {
                eprintln!("The size is in {object}, and the agent will resize the next Pod to it. {message}");
            }
            _ => bail!("the size is in {object}, but is {state}. {message}"),
        }
        Ok(())
    }

    /// `Waiting` is final only at the end, because an agent may be about to record the template.
    async fn verdict(&self) -> anyhow::Result<Option<WorkloadStatus>> {
        let mut verdict = None;
        for _ in 0..VERDICT_POLLS {
            let object = self.cluster.workload_size(self.namespace, &self.workload).await?;
            verdict = object
                .and_then(|object| object.status.filter(|status| status.observed_generation == object.generation));
            if verdict.as_ref().is_some_and(|status| status.state != State::Waiting) {
                break;
            }
            tokio::time::sleep(VERDICT_POLL).await;
        }
        Ok(verdict)
    }
}

pub async fn forget(cluster: &Cluster, namespace: &str, workload: &WorkloadRef) -> anyhow::Result<()> {
    for _ in 0..ATTEMPTS {
        let object = cluster.workload_size(namespace, workload).await?;
        let object =
            object.with_context(|| format!("{workload} has no kept or learned size in the namespace {namespace}"))?;
        match cluster.delete_workload_size(&object).await {
            Err(CallError::Stale) => continue,
            result => result?,
        }
        let name = &object.name;
        eprintln!("Deleted workloadsize/{name}. Running Pods stay as they are, and a policy learns from them anew.");
        return Ok(());
    }
    bail!("the size of {workload} keeps changing; try again")
}
