//! The workload of each of many Pods.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};

use crate::cluster::Cluster;
use crate::model::{CallError, Owner, Pod};

/// How many owners are looked up at a time.
const LOOKUPS: usize = 8;

/// For each Pod, the object whose template it comes from, or the Pod itself. Where a ReplicaSet or a Job cannot be
/// read, that is as far as it goes, and the error is one of those failures.
pub async fn workloads<'a>(
    cluster: &Cluster,
    pods: impl Iterator<Item = &'a Pod> + Clone,
) -> (Vec<Owner>, Option<CallError>) {
    fn key(pod: &Pod) -> Option<(&String, &String, &String)> {
        let owner = pod.owner.as_ref().filter(|owner| ["ReplicaSet", "Job"].contains(&owner.kind.as_str()))?;
        Some((&pod.id.namespace, &owner.kind, &owner.name))
    }
    let one_of_each: BTreeMap<_, _> = pods.clone().filter_map(|pod| Some((key(pod)?, pod))).collect();
    let lookups = stream::iter(one_of_each).map(async |(key, pod)| (key, cluster.grandparent(pod).await));
    let above: BTreeMap<_, _> = lookups.buffer_unordered(LOOKUPS).collect().await;
    let workload = |pod: &Pod| {
        let owner = key(pod).and_then(|key| above.get(&key)?.clone().ok()?).or(pod.owner.clone());
        owner.unwrap_or_else(|| Owner { kind: "Pod".into(), name: pod.id.name.clone() })
    };
    (pods.map(workload).collect(), above.into_values().find_map(Result::err))
}
