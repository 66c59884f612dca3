//! Which Pods a command is about.

use anyhow::{bail, ensure};

use crate::cluster::{Cluster, PodDetails, Selection, Workload};
use crate::model::{Pod, text};

/// The Pods that a command line names, and their workload if it names one.
pub struct Subject {
    pub selection: Selection,
    pub workload: Option<(Workload, String)>,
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
        let (kind, name) = match words {
            [] => return Ok(Self { selection, workload: None }),
            [word] => word.split_once('/').unwrap_or(("pod", word)),
            [kind, name, ..] => (&**kind, &**name),
        };
        let namespace = namespace.unwrap_or_default();
        if is_pod(kind) {
            cluster.pod(namespace, name).await?;
            selection.field = Some(("metadata.name", name.into()));
            return Ok(Self { selection, workload: None });
        }
        let Ok(workload) = kind.split('.').next().unwrap_or(kind).parse::<Workload>() else {
            bail!(
                "\"{}\" is not a kind that can be resized; use pod, deploy, sts, ds, rs or job",
                text::plain(kind, 64)
            );
        };
        selection.labels = Some(cluster.selector(workload, namespace, name).await?);
        Ok(Self { selection, workload: Some((workload, name.into())) })
    }

    /// Another workload's Pods can match the same selector.
    pub fn includes(&self, pod: &Pod) -> bool {
        match (&self.workload, &pod.owner) {
            (None, _) => true,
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
