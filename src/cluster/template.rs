//! A workload's Pod template, from which its new Pods get their size.

use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Cluster;
use super::lookup::Workload;
use super::object::is_name;
use super::wire::{Container, PodSpec};
use crate::model::{CallError, POD_LEVEL, Resources, Sizes};

pub struct Template {
    pub sizes: Sizes,
    /// A change of the template replaces the Pods that run.
    pub rolls_out: bool,
}

/// Where a workload's template is, for a patch.
pub struct TemplatePlace {
    pub api_version: &'static str,
    /// The keys that lead to the Pod's spec.
    pub path: &'static [&'static str],
    pub sizes: Sizes,
    pub init_containers: Vec<String>,
}

impl Cluster {
    /// `None` for a kind that is not Kubernetes' own, and for an object that is gone.
    pub async fn template_place(
        &self,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> anyhow::Result<Option<TemplatePlace>> {
        let Some((api_version, path, workload)) = self.with_template(kind, namespace, name).await? else {
            return Ok(None);
        };
        let pod = PodSpec::deserialize(path.iter().fold(&workload, |value, key| &value[key]))?;
        let sizes = sizes(&pod);
        let init_containers = pod.init_containers.into_iter().map(|container| container.name).collect();
        Ok(Some(TemplatePlace { api_version, path, sizes, init_containers }))
    }

    /// A label selector for the workload's Pods. `None` as above, and for a CronJob whose Pods have no label.
    pub async fn pod_selector(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>, CallError> {
        let Some((_, _, workload)) = self.with_template(kind, namespace, name).await? else { return Ok(None) };
        let labels = workload.pointer("/spec/jobTemplate/spec/template/metadata/labels");
        let labels = labels.filter(|labels| labels.as_object().is_some_and(|all| !all.is_empty()));
        Ok(workload.pointer("/spec/selector").cloned().or(labels.map(|labels| json!({"matchLabels": labels}))))
    }

    /// The object, with its API version and the keys that lead to its Pods' spec.
    async fn with_template(
        &self,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<(&'static str, &'static [&'static str], Value)>, CallError> {
        let (api_version, path): (_, &[_]) = match kind {
            _ if !is_name(name) => return Ok(None),
            "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => ("apps/v1", &["spec", "template", "spec"]),
            "Job" => ("batch/v1", &["spec", "template", "spec"]),
            "CronJob" => ("batch/v1", &["spec", "jobTemplate", "spec", "template", "spec"]),
            _ => return Ok(None),
        };
        let objects = Request::new(format!("/apis/{api_version}/namespaces/{namespace}/{}s", kind.to_lowercase()));
        match self.fetch(objects.get(name, &GetParams::default())).await {
            Err(CallError::Stale) => Ok(None),
            other => Ok(Some((api_version, path, other?))),
        }
    }

    pub async fn template(&self, kind: Workload, namespace: &str, name: &str) -> anyhow::Result<Template> {
        let workload = self.workload(kind, namespace, name).await?;
        let spec = &workload["spec"];
        let pod = PodSpec::deserialize(&spec["template"]["spec"])?;
        let rolls_out = match kind {
            Workload::Deployment => spec["paused"] != true,
            Workload::StatefulSet | Workload::DaemonSet => spec["updateStrategy"]["type"] != "OnDelete",
            Workload::ReplicaSet | Workload::Job => false,
        };
        Ok(Template { sizes: sizes(&pod), rolls_out })
    }
}

fn sizes(pod: &PodSpec) -> Sizes {
    let own =
        pod.resources.as_ref().map(|own| (POD_LEVEL.to_owned(), own.sizes())).filter(|(_, size)| !size.is_empty());
    pod.all_containers().map(size).chain(own).collect()
}

/// In a new Pod, a request that the template leaves out is the limit.
fn size(container: &Container) -> (String, Resources) {
    let Resources { requests, limits } = container.resources.sizes();
    (container.name.clone(), Resources { requests: requests.or(limits), limits })
}
