//! What ties a Pod to its node, by the rules of Cluster Autoscaler and Karpenter. A claimed volume may be on the node,
//! and a database on it is slow to come back, so that ties it too.

use std::collections::BTreeMap;

use crate::cluster::wire::{PodSpec, Volume};
use crate::model::{Anchor, annotations};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const DO_NOT_DISRUPT: [&str; 2] = ["karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"];
pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";

pub fn of(spec: &PodSpec, notes: &BTreeMap<String, String>) -> Option<Anchor> {
    let is_safe = annotations::flag(notes, SAFE_TO_EVICT);
    // Karpenter also takes a duration there.
    let is_marked = |key: &&str| notes.contains_key(*key) && annotations::flag(notes, key) != Some(false);
    let holds_data = |volume: &Volume| {
        let is_local = volume.host_path.is_some() || volume.empty_dir.as_ref().is_some_and(|it| it.medium != "Memory");
        let is_listed = notes.get(SAFE_VOLUMES).is_some_and(|all| all.split(',').any(|it| it.trim() == volume.name));
        volume.persistent_volume_claim.is_some()
            || ((is_local || volume.ephemeral.is_some()) && !is_listed && is_safe != Some(true))
    };
    if is_safe == Some(false) || DO_NOT_DISRUPT.iter().any(is_marked) {
        Some(Anchor::Mark)
    } else if spec.volumes.iter().any(holds_data) {
        Some(Anchor::Data)
    } else {
        names_its_nodes(spec).then_some(Anchor::NodeName)
    }
}

fn names_its_nodes(spec: &PodSpec) -> bool {
    let required =
        spec.affinity.node_affinity.iter().flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
    let terms = required.flat_map(|selector| &selector.node_selector_terms);
    let mut rules = terms.flat_map(|term| term.match_expressions.iter().chain(&term.match_fields).flatten());
    spec.node_selector.contains_key(HOSTNAME)
        || rules.any(|rule| [HOSTNAME, "metadata.name"].contains(&rule.key.as_str()) && rule.operator == "In")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn data_a_mark_and_a_node_name_tie_a_pod_to_its_node() {
        let with = |source: &str, fields| json!({"volumes": [{"name": "tmp", source: fields}]});
        let scratch = || with("emptyDir", json!({}));
        let requiring = |key: &str| {
            let terms = json!([{"matchExpressions": [{"key": key, "operator": "In", "values": ["a"]}]}]);
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            json!({"affinity": {"nodeAffinity": required}})
        };
        for (spec, note, anchor) in [
            (requiring(HOSTNAME), ("a", ""), Some(Anchor::NodeName)),
            (requiring("topology.kubernetes.io/zone"), ("a", ""), None),
            (with("configMap", json!({"name": "a"})), ("a", ""), None),
            (with("emptyDir", json!({"medium": "Memory"})), ("a", ""), None),
            (scratch(), ("a", ""), Some(Anchor::Data)),
            (scratch(), (SAFE_TO_EVICT, "true"), None),
            (scratch(), (SAFE_VOLUMES, "logs, tmp"), None),
            (scratch(), (SAFE_VOLUMES, "logs"), Some(Anchor::Data)),
            (with("hostPath", json!({"path": "/a"})), ("a", ""), Some(Anchor::Data)),
            (with("persistentVolumeClaim", json!({"claimName": "a"})), (SAFE_TO_EVICT, "true"), Some(Anchor::Data)),
            (json!({}), (SAFE_TO_EVICT, "False"), Some(Anchor::Mark)),
            (json!({}), (DO_NOT_DISRUPT[0], "true"), Some(Anchor::Mark)),
            (json!({}), (DO_NOT_DISRUPT[0], "2h"), Some(Anchor::Mark)),
            (json!({}), (DO_NOT_DISRUPT[0], "false"), None),
            (json!({"nodeSelector": {HOSTNAME: "a"}}), ("a", ""), Some(Anchor::NodeName)),
        ] {
            let notes = [(note.0.into(), note.1.into())].into();
            assert_eq!(of(&serde_json::from_value(spec.clone()).unwrap(), &notes), anchor, "{spec} {note:?}");
        }
    }
}
