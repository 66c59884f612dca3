//! Pods that run `tests/lab/load.c`, written briefly.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use anyhow::Result;
use serde_json::{Value, json};

use super::pod::{NAMESPACE, Pod};

/// Reads `cpu=500m/1 memory=/1Gi`: a request, a slash and a limit, of which either may be left out.
pub fn resources(text: &str) -> Value {
    let mut resources = json!({});
    for word in text.split_whitespace() {
        let (name, sizes) = word.split_once('=').expect("NAME=REQUEST/LIMIT");
        let (request, limit) = sizes.split_once('/').expect("NAME=REQUEST/LIMIT");
        for (kind, size) in [("requests", request), ("limits", limit)] {
            if !size.is_empty() {
                resources[kind][name] = size.into();
            }
        }
    }
    resources
}

#[derive(Clone)]
pub struct Manifest(pub Value);

impl Manifest {
    /// A Pod with one container, `app`. Its name gets a random ending. It gets a network of its own only if `app`
    /// listens, since making one is a third of the time that a Pod takes to start.
    pub fn new(name: &str, load: &str, sizes: &str) -> Self {
        Self(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": unique(name), "namespace": NAMESPACE},
            "spec": {"terminationGracePeriodSeconds": 1, "automountServiceAccountToken": false},
        }))
        .set("hostNetwork", !load.contains("echo="))
        .container("app", load, sizes)
    }

    pub fn container(self, name: &str, load: &str, sizes: &str) -> Self {
        self.push("containers", name, load, sizes)
    }

    pub fn init_container(self, name: &str, load: &str, sizes: &str) -> Self {
        self.push("initContainers", name, load, sizes)
    }

    pub fn sidecar(self, name: &str, load: &str, sizes: &str) -> Self {
        self.init_container(name, load, sizes).set_on(name, "restartPolicy", "Always")
    }

    fn push(mut self, list: &str, name: &str, load: &str, sizes: &str) -> Self {
        let mut containers = self.0["spec"][list].as_array().cloned().unwrap_or_default();
        containers.push(json!({
            "name": name,
            "image": "lab.local/load:1",
            "imagePullPolicy": "Never",
            "args": load.split_whitespace().collect::<Vec<_>>(),
            "resources": resources(sizes),
        }));
        self.0["spec"][list] = containers.into();
        self
    }

    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    /// As a controller's Pod template.
    pub fn template(&self) -> Value {
        let metadata = &self.0["metadata"];
        json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}, "spec": self.0["spec"]})
    }

    /// A Deployment of such Pods, with the label `app=NAME`.
    pub fn deployment(self, name: &str, replicas: usize) -> Value {
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": NAMESPACE},
            "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": self.label("app", name).template()},
        })
    }

    /// It runs only when a Job is made from it.
    pub fn cron_job(self, name: &str) -> Value {
        let job = json!({"spec": {"template": self.label("app", name).set("restartPolicy", "Never").template()}});
        json!({
            "apiVersion": "batch/v1",
            "kind": "CronJob",
            "metadata": {"name": name, "namespace": NAMESPACE},
            "spec": {"schedule": "0 0 29 2 *", "jobTemplate": job},
        })
    }

    pub fn namespace(mut self, namespace: &str) -> Self {
        self.0["metadata"]["namespace"] = namespace.into();
        self
    }

    /// Sets a field of the Pod's spec.
    pub fn set(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"][field] = value.into();
        self
    }

    /// Sets a field of one container.
    pub fn set_on(mut self, container: &str, field: &str, value: impl Into<Value>) -> Self {
        let lists = self.0["spec"].as_object_mut().expect("a spec").values_mut().filter_map(Value::as_array_mut);
        lists.flatten().find(|each| each["name"] == container).expect("a container")[field] = value.into();
        self
    }

    /// Binds the Pod to a node, where it stays Pending for want of its image.
    pub fn stuck_on(self, node: &str) -> Self {
        self.set("nodeName", node).set_on("app", "image", "lab.local/absent:1")
    }

    /// Creates the Pod, and does not wait for it. It is deleted when the case ends.
    pub fn create(&self) -> Result<Pod> {
        Pod::create(&self.0)
    }

    /// The same Pod under another name, which the agent ignores.
    pub fn twin(&self) -> Self {
        let mut twin = self.clone().annotate("resize-agent/ignore", "true");
        twin.0["metadata"]["name"] = unique("twin").into();
        twin
    }

    /// Creates the Pod and its twin, and waits until both have printed this word.
    pub fn twins_say(&self, word: &str) -> Result<[Pod; 2]> {
        let twins = [self.create()?, self.twin().create()?];
        twins.iter().try_for_each(|pod| pod.says("app", word))?;
        Ok(twins)
    }

    /// Creates the Pod, and waits until every container's workload is in place.
    pub fn start(&self) -> Result<Pod> {
        let pod = self.create()?;
        pod.started()?;
        Ok(pod)
    }
}

/// No two names of one run are the same. The count starts anywhere, because a lab that is kept has earlier runs' objects.
pub fn unique(name: &str) -> String {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(..).into());
    format!("{name}-{:04x}", NEXT.fetch_add(1, Ordering::Relaxed))
}
