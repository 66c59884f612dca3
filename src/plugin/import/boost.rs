//! A `StartupCPUBoost` of kube-startup-cpu-boost as a policy.

use std::time::Duration;

use serde_json::{Value, json};

use super::draft::{Draft, items};
use crate::model::EVERY_CONTAINER;

const CONTAINER_KEYS: [&str; 4] = ["containerName", "matchContainers", "percentageIncrease", "fixedResources"];
const LONGEST_TIMEOUT: Duration = Duration::from_hours(1);

pub fn draft(object: &Value) -> Draft {
    let spec = &object["spec"];
    let mut draft = Draft::new("StartupCPUBoost", "boost", object);
    draft.selector = Some(object.get("selector").cloned().unwrap_or_else(|| json!({})));
    draft.note_others("spec", spec, &["resourcePolicy", "durationPolicy"]);
    draft.note(
        "A boost raises the CPU limit, and the request only in a Guaranteed Pod. Delete this object to hand over",
    );
    let timeout = timeout(&spec["durationPolicy"], &mut draft);
    for policy in items(&spec["resourcePolicy"]["containerPolicies"]) {
        draft.note_others("containerPolicies", policy, &CONTAINER_KEYS);
        let Some((name, cpu)) = container(policy, &mut draft).zip(cpu(policy)) else { continue };
        let mut block = json!({"cpu": cpu});
        if let Some(timeout) = timeout {
            block["timeout"] = format!("{}s", timeout.as_secs()).into();
        }
        draft.add(name, "boost", block);
    }
    draft
}

fn container<'a>(policy: &'a Value, draft: &mut Draft) -> Option<&'a str> {
    let Some(rule) = policy.get("matchContainers") else { return policy["containerName"].as_str() };
    let value = rule["value"].as_str()?;
    if rule["type"] != "RegexName" {
        return Some(value);
    }
    let is_any = [".*", ".+"].contains(&value.trim_start_matches('^').trim_end_matches('$'));
    if !is_any {
        draft.note(format!("The pattern {value} has no counterpart. Add each container that it matches by its name"));
    }
    is_any.then_some(EVERY_CONTAINER)
}

fn cpu(policy: &Value) -> Option<Value> {
    if let Some(increase) = policy["percentageIncrease"]["value"].as_u64() {
        let percent = increase.saturating_add(100);
        let factor = format!("{}.{:02}", percent / 100, percent % 100);
        return Some(format!("{}x", factor.trim_end_matches('0').trim_end_matches('.')).into());
    }
    let fixed = &policy["fixedResources"];
    ["limits", "requests"].into_iter().filter_map(|side| fixed.get(side)).find(|value| *value != "0").cloned()
}

fn timeout(policy: &Value, draft: &mut Draft) -> Option<Duration> {
    draft.note_others("durationPolicy", policy, &["fixedDuration", "podCondition"]);
    if let Some(condition) = policy["podCondition"]["type"].as_str().filter(|name| *name != "Ready") {
        draft.note(format!("The condition {condition} has no counterpart: a boost ends when the Pod is ready"));
    }
    let Some(count) = policy["fixedDuration"]["value"].as_u64() else {
        draft.note("A boost ends after two minutes at the latest. Set boost.timeout for a longer start");
        return None;
    };
    draft.note("fixedDuration is now the longest time, up to an hour: a boost ends when the Pod is ready");
    let unit = if policy["fixedDuration"]["unit"] == "Minutes" { 60 } else { 1 };
    Some(Duration::from_secs(count.saturating_mul(unit).max(1)).min(LONGEST_TIMEOUT))
}
