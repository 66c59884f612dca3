//! Puts nodes and workloads into the mock of the API server.

use serde_json::{Value, json};

use super::api::{Api, pod};

pub fn requests(cpu: &str, memory: &str) -> Value {
    json!({"requests": {"cpu": cpu, "memory": memory}})
}

fn owned_by(kind: &str, name: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}])
}

impl Api {
    /// `root` is such as `/apis/apps/v1`. The object gets its name and its namespace.
    pub fn put(&self, root: &str, plural: &str, (namespace, name): (&str, &str), mut object: Value) {
        object["metadata"]["name"] = name.into();
        object["metadata"]["namespace"] = namespace.into();
        self.state().objects.insert(format!("{root}/namespaces/{namespace}/{plural}/{name}"), object);
    }

    /// They are `node1` and so on, and each has 8 cores and 32Gi.
    pub fn add_nodes(&self, count: usize) {
        for name in (1..=count).map(|number| format!("node{number}")) {
            let allocatable = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
            let node = json!({"metadata": {"name": name}, "status": {"allocatable": allocatable}});
            self.state().objects.insert(format!("/api/v1/nodes/{name}"), node);
        }
    }

    /// Returns the names of its Pods.
    pub fn add_workload(
        &self,
        kind: &str,
        (namespace, name): (&str, &str),
        replicas: usize,
        size: &Value,
    ) -> Vec<String> {
        let set = format!("{name}-6d5f7c9b8");
        let (owner, base) =
            if kind == "Deployment" { (owned_by("ReplicaSet", &set), &*set) } else { (owned_by(kind, name), name) };
        if kind == "Deployment" {
            let object = json!({"metadata": {"uid": set, "ownerReferences": owned_by(kind, name)}});
            self.put("/apis/apps/v1", "replicasets", (namespace, &set), object);
        }
        let add = |replica| {
            let name =
                if kind == "StatefulSet" { format!("{base}-{replica}") } else { format!("{base}-x{replica:04}") };
            let mut pod = pod(&name, "1Gi");
            pod["metadata"]["ownerReferences"] = owner.clone();
            pod["spec"]["containers"][0]["resources"] = size.clone();
            self.put("/api/v1", "pods", (namespace, &name), pod);
            name
        };
        (0..replicas).map(add).collect()
    }

    /// What a command prints with `-o json`.
    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        let said = self.run(&format!("{args} -o json")).unwrap();
        serde_json::from_str(&said).unwrap_or_else(|error| panic!("{error} in:\n{said}"))
    }
}
