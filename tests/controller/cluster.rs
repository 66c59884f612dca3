//! A made-up cluster of Deployments under one policy.

use serde_json::{Value, json};

use crate::reported::annotations;
use crate::store::Store;

const NODES: usize = 5000;
const NAMESPACES: usize = 200;
const REPLICAS: usize = 3;
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

fn child_of(kind: &str, owner: &Value, name: &str) -> Value {
    let of = &owner["metadata"];
    let reference =
        json!({"apiVersion": "apps/v1", "kind": kind, "name": of["name"], "uid": of["uid"], "controller": true});
    json!({"metadata": {"name": name, "namespace": of["namespace"], "ownerReferences": [reference]}})
}

/// Only its metadata, which is all that the controller asks for.
pub fn pod(set: &Value, name: &str) -> Value {
    let mut pod = child_of("ReplicaSet", set, name);
    for number in 0..6 {
        pod["metadata"]["labels"][format!("example.com/label-{number}")] = "a-typical-value".into();
        pod["metadata"]["annotations"][format!("example.com/note-{number}")] = "x".repeat(80).into();
    }
    pod["metadata"]["labels"]["app"] = set["metadata"]["name"].clone();
    pod
}

/// Returns the first workload's `ReplicaSet`.
pub fn fill(store: &mut Store, workloads: usize) -> Value {
    for number in 0..NODES {
        let status = json!({"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"}});
        store.put("nodes", json!({"metadata": {"name": format!("node{number}")}, "status": status}));
    }
    for number in 0..NAMESPACES {
        store.put("namespaces", json!({"metadata": {"name": format!("team-{number}")}}));
    }
    let blocks = json!({"boost": {"cpu": "4x"}, "rescue": {"max": {"memory": "2x"}}, "rightSize": {"mode": "Apply"}, "guard": true});
    store.put("clusterresizepolicies", json!({"metadata": {"name": "default"}, "spec": blocks}));
    let sets = (0..workloads).map(|number| add_workload(store, number));
    sets.reduce(|first, _| first).unwrap()
}

fn add_workload(store: &mut Store, number: usize) -> Value {
    let (name, namespace) = (format!("shop{number}"), format!("team-{}", number % NAMESPACES));
    let deployment = store.put("deployments", json!({"metadata": {"name": name, "namespace": namespace}}));
    let set = store.put("replicasets", child_of("Deployment", &deployment, &format!("{name}-6d5f7c9b8")));
    for replica in 0..REPLICAS {
        let mut pod = pod(&set, &format!("{name}-6d5f7c9b8-x{replica:04}"));
        let uid = json!(format!("{:x>36}", number * REPLICAS + replica));
        let old = json!({"annotations": annotations(&uid, 25), "uid": uid, "creationTimestamp": LONG_AGO});
        json_patch::merge(&mut pod["metadata"], &old);
        store.put("pods", pod);
    }
    set
}
