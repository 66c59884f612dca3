//! Sizes that outlive the Pod.

pub mod at_creation;
mod on_the_node;

use serde_json::Value;

use crate::harness::pod::{NAMESPACE, spec_of};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    [on_the_node::cases, at_creation::cases].into_iter().flat_map(|cases| cases()).collect()
}

pub fn kubectl(args: &[&str]) -> Result<String> {
    lab::kubectl(&[&["-n", NAMESPACE], args].concat())
}

/// Null if there is none.
pub fn workload_size(name: &str) -> Result<Value> {
    let found = kubectl(&["get", "workloadsize", name, "--ignore-not-found", "-o", "json"])?;
    Ok(serde_json::from_str(&found).unwrap_or_default())
}

/// Waits until the WorkloadSize has a status for its spec that passes the test, and returns that status.
fn status_of(name: &str, what: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
    let mut object = Value::Null;
    let waited = poll(&format!("{name} to have {what}"), || {
        object = workload_size(name)?;
        let status = &object["status"];
        let is_marked = object["metadata"]["labels"]["resize-agent/sizes-new-pods"].is_string();
        let is_current = status["observedGeneration"] == object["metadata"]["generation"];
        Ok(is_current && is_marked == status["offers"][0].is_object() && test(status))
    });
    waited.with_context(|| format!("it is {object}"))?;
    Ok(object["status"].take())
}

pub fn reaches(name: &str, state: &str) -> Result<Value> {
    status_of(name, &format!("the state {state}"), |status| status["state"] == state)
}

/// Waits for an event on a WorkloadSize, and returns the messages of all such.
pub fn event(name: &str, reason: &str) -> Result<String> {
    let uid = &workload_size(name)?["metadata"]["uid"];
    let selector = format!("--field-selector=reason={reason},involvedObject.uid={}", uid.as_str().unwrap_or_default());
    let mut messages = String::new();
    poll(&format!("the event {reason}"), || {
        messages = kubectl(&["get", "events", &selector, "-o", "jsonpath={.items[*].message}"])?;
        Ok(!messages.is_empty())
    })?;
    Ok(messages)
}

fn size<'a>(pod: &'a Value, container: &str) -> &'a Value {
    &spec_of(pod, container)["resources"]
}
