//! The memory settings that a Pod takes from `ConfigMap`s. Only the plugin looks there, with its user's rights.

use std::collections::BTreeMap;

use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;
use serde_json::{Value, json};

use super::object::is_name;
use super::pod::launch;
use super::wire::PodSpec;
use super::{Cluster, calls};
use crate::model::{Launch, PodId};

/// The texts of one `ConfigMap`, by key.
type Data = BTreeMap<String, String>;

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: Data,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Cluster {
    /// How one container is started, with what it reads from `ConfigMap`s. `None` if it has no memory setting.
    pub async fn full_launch(&self, pod: &PodId, container: &str) -> anyhow::Result<Option<Launch>> {
        let mut object: Value = self.fetch(calls::pods(pod).get(&pod.name, &GetParams::default())).await?;
        let mut spec = object.get_mut("spec").map(Value::take).unwrap_or_default();
        let volumes = spec["volumes"].clone();
        for list in ["initContainers", "containers"] {
            let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for own in containers.filter(|each| each["name"] == container) {
                own["env"] = self.variables(&pod.namespace, own).await.into();
                // A config file is searched as a script in the arguments is.
                let files = self.files(&pod.namespace, own, &volumes).await;
                own["args"] = items(&own["args"]).cloned().chain(files.into_iter().map(Value::from)).collect();
            }
        }
        Ok(launch::of(&PodSpec::deserialize(&spec)?).remove(container))
    }

    /// The container's `envFrom` and `env`, as one `env` with the values written out.
    async fn variables(&self, namespace: &str, container: &Value) -> Vec<Value> {
        let mut variables = Vec::new();
        for source in items(&container["envFrom"]) {
            let prefix = source["prefix"].as_str().unwrap_or_default();
            for (key, value) in self.data(namespace, &source["configMapRef"]).await {
                let name = format!("{prefix}{key}");
                if !items(&container["env"]).any(|variable| variable["name"] == name) {
                    variables.push(json!({"name": name, "value": value}));
                }
            }
        }
        for variable in items(&container["env"]) {
            let reference = &variable["valueFrom"]["configMapKeyRef"];
            let value = self.data(namespace, reference).await.remove(reference["key"].as_str().unwrap_or_default());
            variables.push(
                value.map_or_else(|| variable.clone(), |value| json!({"name": variable["name"], "value": value})),
            );
        }
        variables
    }

    /// The files that the container mounts, without their comments.
    async fn files(&self, namespace: &str, container: &Value, volumes: &Value) -> Vec<String> {
        let mut files = Vec::new();
        for mount in items(&container["volumeMounts"]) {
            let Some(volume) = items(volumes).find(|volume| volume["name"] == mount["name"]) else { continue };
            let data = self.data(namespace, &volume["configMap"]).await;
            let mounted = data.iter().filter(|(key, _)| is_mounted(key, &volume["configMap"], mount));
            files.extend(mounted.map(|(_, text)| without_comments(text)));
        }
        files
    }

    /// Empty if the reference names no `ConfigMap`, or one that is missing or that the user may not read.
    async fn data(&self, namespace: &str, reference: &Value) -> Data {
        let Some(name) = reference["name"].as_str().filter(|name| is_name(name)) else { return Data::new() };
        let request =
            Request::new(format!("/api/v1/namespaces/{namespace}/configmaps")).get(name, &GetParams::default());
        self.fetch::<ConfigMap>(request).await.map(|found| found.data).unwrap_or_default()
    }
}

/// A volume may take only some keys, under other names, and a mount only one file.
fn is_mounted(key: &str, source: &Value, mount: &Value) -> bool {
    let path = match items(&source["items"]).find(|item| item["key"] == key) {
        Some(item) => item["path"].as_str(),
        None => items(&source["items"]).next().is_none().then_some(key),
    };
    path.is_some_and(|path| mount["subPath"].as_str().is_none_or(|only| path.starts_with(only)))
}

fn without_comments(text: &str) -> String {
    let lines = text.lines().map(|line| line.split_once('#').map_or(line, |(code, _)| code));
    lines.collect::<Vec<_>>().join("\n")
}
