//! The labels and annotations by which Kueue marks a Pod.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::model::Kueue;

pub const MANAGED: &str = "kueue.x-k8s.io/managed";
pub const QUEUES: [&str; 2] = ["kueue.x-k8s.io/local-queue-name", "kueue.x-k8s.io/queue-name"];
pub const POD_SET: &str = "kueue.x-k8s.io/podset";
const GROUP: &str = "kueue.x-k8s.io/pod-group-name";
const PREBUILT: &str = "kueue.x-k8s.io/prebuilt-workload-name";
const WORKLOAD: &str = "kueue.x-k8s.io/workload";

/// Kueue reads an empty value as it reads a missing one.
fn value<'a>(map: Option<&'a BTreeMap<String, String>>, key: &str) -> Option<&'a str> {
    map?.get(key).map(String::as_str).filter(|value| !value.is_empty())
}

/// An annotation since Kueue 0.18, and a label before.
fn identifier<'a>(pod: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    value(pod.annotations.as_ref(), key).or_else(|| value(pod.labels.as_ref(), key))
}

/// Kueue's hold on a Pod.
pub fn hold(pod: &ObjectMeta) -> Option<Kueue> {
    let labels = pod.labels.as_ref()?;
    let is_managed = labels.get(MANAGED).is_some_and(|managed| managed == "true");
    if is_managed && identifier(pod, GROUP).is_none() {
        return Some(Kueue::Fragile);
    }
    let is_queued = QUEUES.iter().chain([&POD_SET]).any(|key| labels.contains_key(*key));
    (is_managed || is_queued).then_some(Kueue::Unmetered)
}

/// The names that the Pod gives for its Workload, the surest first.
pub fn workload_names(pod: &ObjectMeta) -> Vec<&str> {
    let names = [value(pod.annotations.as_ref(), WORKLOAD), identifier(pod, PREBUILT), identifier(pod, GROUP)];
    let mut names: Vec<_> = names.into_iter().flatten().collect();
    names.dedup();
    names
}
