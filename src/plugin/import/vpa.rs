//! A `VerticalPodAutoscaler` as a policy.

use serde_json::{Map, Value, json};

use super::draft::{Draft, items};
use crate::model::{EVERY_CONTAINER, quantity};

const CONTAINER_KEYS: [&str; 7] =
    ["containerName", "mode", "minAllowed", "maxAllowed", "controlledResources", "controlledValues", "startupBoost"];
/// The highest factor that a policy takes.
const MOST: u64 = 1000;

/// `selector` is that of its target's Pods, if that is known.
pub fn draft(object: &Value, selector: Option<Value>) -> Draft {
    let spec = &object["spec"];
    let mut draft = Draft::new("VerticalPodAutoscaler", "vpa", object);
    if selector.is_none() {
        let [kind, name] = ["kind", "name"].map(|key| spec["targetRef"][key].as_str().unwrap_or_default());
        draft.note(format!(
            "There is no policy for it: its target, {kind}/{name}, is gone, or the labels of its Pods are not known. Write \
             one with their labels, and name an operator's kind in controllers"
        ));
        return draft;
    }
    draft.selector = selector;
    draft.note_others("spec", spec, &["targetRef", "updatePolicy", "resourcePolicy", "startupBoost"]);
    draft.note_others("updatePolicy", &spec["updatePolicy"], &["updateMode"]);
    let common = by_mode(spec["updatePolicy"]["updateMode"].as_str().unwrap_or("Recreate"), &mut draft);

    // Of two for one name the first counts, and of two for `*` the last.
    let policies: Vec<_> = items(&spec["resourcePolicy"]["containerPolicies"]).collect();
    let for_all = policies.iter().rfind(|policy| policy["containerName"] == EVERY_CONTAINER);
    for policy in for_all.into_iter().chain(&policies) {
        let name = policy["containerName"].as_str().unwrap_or_default();
        draft.note_others(&format!("containerPolicies[{name}]"), policy, &CONTAINER_KEYS);
        let block = right_size(policy, common.clone(), &mut draft);
        draft.add(name, "rightSize", block);
        add_boost(name, &policy["startupBoost"], &mut draft);
    }
    draft.add(EVERY_CONTAINER, "rightSize", common);
    add_boost(EVERY_CONTAINER, &spec["startupBoost"], &mut draft);
    draft
}

fn by_mode(mode: &str, draft: &mut Draft) -> Value {
    match mode {
        "Off" => return json!({"mode": "Recommend"}),
        "Initial" => {
            draft.note(
                "updateMode Initial has no counterpart, so this only gives advice. Apply also resizes running Pods",
            );
            return json!({"mode": "Recommend"});
        }
        _ => {
            draft.note("The agent leaves alone what this VPA updates. Set its updateMode to Off to hand the Pods over");
        }
    }
    if mode == "InPlace" { json!({"mode": "Apply", "move": "Never"}) } else { json!({"mode": "Apply"}) }
}

fn right_size(policy: &Value, mut block: Value, draft: &mut Draft) -> Value {
    let controlled = policy["controlledResources"].as_array();
    let resources: Vec<_> =
        ["cpu", "memory"].into_iter().filter(|it| controlled.is_none_or(|all| all.contains(&json!(it)))).collect();
    if policy["mode"] == "Off" || resources.is_empty() {
        return json!({"mode": "Never"});
    }
    if let [only] = resources[..] {
        block["resources"] = json!([only]);
    }
    for (theirs, ours) in [("minAllowed", "min"), ("maxAllowed", "max")] {
        draft.note_others(theirs, &policy[theirs], &["cpu", "memory"]);
        let bounds = bounds(&policy[theirs]);
        if !bounds.is_empty() {
            block[ours] = bounds.into();
        }
    }
    if policy["controlledValues"] == "RequestsAndLimits" {
        draft.note(
            "controlledValues RequestsAndLimits has no counterpart: limits do not fall with requests. See rescue",
        );
    }
    block
}

/// A bound of zero is none.
fn bounds(written: &Value) -> Map<String, Value> {
    let text = |key: &str| written[key].as_str().map_or_else(|| written[key].to_string(), String::from);
    let cpu = quantity::stored_cpu(&text("cpu")).ok().filter(|cpu| cpu.0 > 0).map(|cpu| ("cpu".into(), json!(cpu)));
    let memory = quantity::stored_memory(&text("memory")).ok().filter(|memory| memory.0 > 0);
    cpu.into_iter().chain(memory.map(|memory| ("memory".into(), json!(memory)))).collect()
}

fn add_boost(container: &str, boost: &Value, draft: &mut Draft) {
    let Some(cpu) = boost.get("cpu") else { return };
    draft.note_others("startupBoost.cpu", cpu, &["type", "factor", "quantity"]);
    match cpu["factor"].as_u64().filter(|_| cpu["type"] != "Quantity") {
        Some(..=1) => draft.add(container, "boost", json!({})),
        Some(factor) => {
            draft.add(container, "boost", json!({"cpu": format!("{}x", factor.min(MOST))}));
            draft.note(
                "A boost raises the CPU limit. Take startupBoost out of the VPA, which applies it even in mode Off",
            );
        }
        None => {
            draft
                .note("A startupBoost that adds a quantity has no counterpart. Give boost.cpu the limit to start with");
        }
    }
}
