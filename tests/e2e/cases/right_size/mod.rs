//! Right-sizing with a short `learn`, and the reserve.

mod burstable;
pub mod hpa;
pub mod moves;
pub mod reserve;

use serde_json::Value;

use crate::harness::controller::{govern, policy};
use crate::harness::pod::{condition, spec_of, status_of, text};
use crate::harness::prelude::*;
use crate::harness::sizes::bytes;

pub fn cases() -> Vec<Case> {
    [burstable::cases, hpa::cases, moves::cases, reserve::cases].into_iter().flat_map(|cases| cases()).collect()
}

/// Governs the Pods with the label `app=NAME`. `spec` has the policy's other blocks, and more of `rightSize`.
pub fn apply(name: &str, mut spec: Value) -> Result<()> {
    spec["rightSize"]["mode"] = "Apply".into();
    spec["rightSize"]["learn"] = "20s".into();
    govern(&policy(name, spec))
}

/// What the usage annotation says about `app`.
pub fn usage(pod: &Value) -> Value {
    let mut report: Value =
        serde_json::from_str(text(&pod["metadata"]["annotations"]["resize-agent/usage"])).unwrap_or_default();
    report["containers"]["app"].take()
}

/// The memory request of `app`, once the kubelet has applied it.
pub fn memory(pod: &Value) -> Option<u64> {
    let [wanted, applied] =
        [spec_of(pod, "app"), status_of(pod, "app")].map(|side| bytes(&side["resources"]["requests"]["memory"]).ok());
    wanted.filter(|_| wanted == applied)
}

pub fn has_memory(pod: &Pod, mebibytes: std::ops::Range<u64>) -> Result<()> {
    let is_within = |pod: &Value| memory(pod).is_some_and(|memory| mebibytes.contains(&(memory >> 20)));
    pod.lives_to_see(&format!("a memory request of {mebibytes:?} MiB"), is_within).map(drop)
}

/// The MiB that no Pod's spec asks for.
pub fn free_memory() -> Result<u64> {
    Ok(lab::unrequested("memory", bytes)? >> 20)
}

pub fn filler(mebibytes: u64) -> Manifest {
    Manifest::new("filler", "", &format!("memory={mebibytes}Mi/"))
}

/// A Pod for which the scheduler has found no room.
fn pending(mebibytes: u64) -> Result<Pod> {
    let pod = filler(mebibytes).create()?;
    pod.wait("the scheduler's refusal", |pod| condition(pod, "PodScheduled")["reason"] == "Unschedulable")?;
    Ok(pod)
}
