//! Which Pods a command is about.

use anyhow::{bail, ensure};

use crate::cluster::{Cluster, PodDetails, Selection, Workload};
use crate::model::policy::workload::WorkloadRef;
use crate::model::{Owner, Pod, text};

/// The Pods that a command line names, and their workload if it names one.
pub struct Subject {
    pub selection: Selection,
    pub workload: Option<(Workload, String)>,
    /// The same for any kind, such as a CronJob or an operator's own.
    pub named: Option<WorkloadRef>,
    /// For a kind that has no selector: the kind of its Pods' own controller.
    pod_owner: String,
}

/// The workload that `KIND/NAME` or `KIND NAME` stands for. A kind that is not Kubernetes' own stays as it was typed.
pub fn named_workload(words: &[String]) -> anyhow::Result<WorkloadRef> {
    let (kind, name) = kind_and_name(words).unwrap_or_default();
    ensure!(!is_pod(kind), "this command takes a workload, such as deploy/web or sts/db");
    let kind = kind.split('.').next().unwrap_or(kind);
    let kind = match kind.parse::<Workload>() {
        Ok(workload) => format!("{workload:?}"),
        Err(_) if ["cj", "cronjob", "cronjobs"].contains(&&*kind.to_lowercase()) => "CronJob".into(),
        Err(_) => kind.into(),
    };
    Ok(WorkloadRef { kind: text::plain(&kind, 64), name: text::plain(name, 253) })
}

/// Spells an operator's kind as its Pods do, and returns the kind of their own controller.
async fn find_kind(cluster: &Cluster, selection: &Selection, named: &mut WorkloadRef) -> anyhow::Result<String> {
    let mut pods = cluster.pods(selection).await?;
    // Jobs stand for an object only if it has no Pods of its own.
    pods.sort_by_key(|pod| pod.is_owned_by("Job"));
    for pod in pods {
        let Some(owner) = pod.owner.clone() else { continue };
        let is_between = ["ReplicaSet", "Job"].contains(&&*owner.kind) && named.is_behind(&owner);
        let workload = if is_between { cluster.grandparent(&pod).await? } else { Some(owner.clone()) };
        if let Some(found) = workload.filter(|it| it.kind.eq_ignore_ascii_case(&named.kind) && it.name == named.name) {
            named.kind = found.kind;
            return Ok(owner.kind);
        }
    }
    bail!(
        "\"{}\" is not a kind that can be resized, or no Pod belongs to {named}; use pod, deploy, sts, ds, rs, job, \
         cronjob, or an operator's kind",
        named.kind
    )
}

/// Whether this Job is one of a series of runs that have their owner as their workload.
pub async fn is_run_of(cluster: &Cluster, namespace: &str, job: &str, mut owner: WorkloadRef) -> anyhow::Result<bool> {
    let everything = Selection { namespace: Some(namespace.into()), labels: None, field: None };
    Ok(owner.kind == "CronJob" || (owner.runs_job(job) && find_kind(cluster, &everything, &mut owner).await? == "Job"))
}

fn kind_and_name(words: &[String]) -> Option<(&str, &str)> {
    match words {
        [] => None,
        [word] => Some(word.split_once('/').unwrap_or(("pod", word))),
        [kind, name, ..] => Some((kind, name)),
    }
}

fn is_pod(kind: &str) -> bool {
    ["po", "pod", "pods"].contains(&&*kind.to_lowercase())
}

/// Takes `NAME` or `pod/NAME`.
pub fn pod_name(word: &str) -> anyhow::Result<&str> {
    match word.split_once('/') {
        None => Ok(word),
        Some((kind, name)) if is_pod(kind) => Ok(name),
        Some(_) => bail!("\"{word}\" is not a Pod; this command takes one Pod's name"),
    }
}

impl Subject {
    /// `words` is nothing, `POD`, `KIND/NAME` or `KIND NAME`.
    pub async fn resolve(
        cluster: &Cluster,
        namespace: Option<&str>,
        words: &[String],
        labels: Option<&str>,
    ) -> anyhow::Result<Self> {
        let mut selection =
            Selection { namespace: namespace.map(String::from), labels: labels.map(String::from), field: None };
        let Some((kind, name)) = kind_and_name(words) else {
            return Ok(Self { selection, workload: None, named: None, pod_owner: String::new() });
        };
        let namespace = namespace.unwrap_or_default();
        if is_pod(kind) {
            cluster.pod(namespace, name).await?;
            selection.field = Some(("metadata.name", name.into()));
            return Ok(Self { selection, workload: None, named: None, pod_owner: String::new() });
        }
        let mut named = named_workload(words)?;
        if let Ok(workload) = named.kind.parse::<Workload>() {
            selection.labels = Some(cluster.selector(workload, namespace, name).await?);
            return Ok(Self {
                selection,
                workload: Some((workload, name.into())),
                named: Some(named),
                pod_owner: String::new(),
            });
        }
        let pod_owner =
            if named.kind == "CronJob" { "Job".into() } else { find_kind(cluster, &selection, &mut named).await? };
        Ok(Self { selection, workload: None, named: Some(named), pod_owner })
    }

    /// Another workload's Pods can match the same selector.
    pub fn includes(&self, pod: &Pod) -> bool {
        match (&self.workload, &pod.owner) {
            (None, owner) => self.named.as_ref().is_none_or(|named| {
                let is_own = |owner: &Owner| owner.kind == self.pod_owner && named.is_behind(owner);
                owner.as_ref().is_some_and(is_own)
            }),
            (Some((Workload::Deployment, name)), Some(owner)) => {
                owner.kind == "ReplicaSet"
                    && owner.name.rsplit_once('-').is_some_and(|(deployment, _)| deployment == name)
            }
            (Some((kind, name)), owner) => {
                owner.as_ref().is_some_and(|owner| owner.kind.parse() == Ok(*kind) && owner.name == *name)
            }
        }
    }

    pub async fn pods(&self, cluster: &Cluster) -> anyhow::Result<Vec<Pod>> {
        let mut pods = cluster.pods(&self.selection).await?;
        pods.retain(|pod| self.includes(pod));
        Ok(pods)
    }

    /// At least one Pod.
    pub async fn details(&self, cluster: &Cluster) -> anyhow::Result<Vec<PodDetails>> {
        let pods = self.all_details(cluster).await?;
        ensure!(!pods.is_empty(), "the workload has no Pods");
        Ok(pods)
    }

    /// A single Pod is read by its name, which needs no right to list.
    pub async fn all_details(&self, cluster: &Cluster) -> anyhow::Result<Vec<PodDetails>> {
        if let (Some(namespace), Some((_, name))) = (&self.selection.namespace, &self.selection.field) {
            return Ok(vec![cluster.pod_details(namespace, name).await?]);
        }
        let mut pods = cluster.details_of_pods(&self.selection).await?;
        pods.retain(|details| self.includes(&details.pod));
        Ok(pods)
    }
}
