//! Whether the kubelet starts a container again once it has ended.

use std::collections::BTreeSet;

use crate::cluster::wire::{Container, PodSpec, PodStatus, RestartRule, Run, holding};

/// The containers that have ended, and will not start again.
pub fn finished(spec: &PodSpec, status: &PodStatus) -> BTreeSet<String> {
    let statuses = || status.init_container_statuses.iter().chain(&status.container_statuses);
    let end_of = |container: &Container| statuses().find(|each| each.name == container.name)?.state.terminated.as_ref();
    let ended = || policies(spec).filter_map(|(container, policy)| Some((container, policy, end_of(container)?)));
    let restarts_all = holding(&status.conditions).any(|condition| condition.kind == "AllContainersRestarting")
        || ended()
            .any(|(container, _, end)| rule(container, end).is_some_and(|it| it.action == "RestartAllContainers"));
    let is_final = |(container, policy, end): &(&Container, &str, &Run)| {
        rule(container, end).is_none() && (*policy == "Never" || (*policy == "OnFailure" && end.reason == "Completed"))
    };
    ended().filter(|each| !restarts_all && is_final(each)).map(|(container, ..)| container.name.clone()).collect()
}

/// The containers that may end and not be started again.
pub fn may_complete(spec: &PodSpec) -> BTreeSet<String> {
    policies(spec).filter(|(_, policy)| *policy != "Always").map(|(container, _)| container.name.clone()).collect()
}

/// Each container with its own `restartPolicy`, or else the Pod's.
fn policies(spec: &PodSpec) -> impl Iterator<Item = (&Container, &str)> {
    let of_pod = spec.restart_policy.as_deref().unwrap_or("Always");
    // An init container that has done its work is not run again.
    let for_init = if of_pod == "Always" { "OnFailure" } else { of_pod };
    let init = spec.init_containers.iter().map(move |container| (container, for_init));
    let all = init.chain(spec.containers.iter().map(move |container| (container, of_pod)));
    all.map(|(container, inherited)| (container, container.restart_policy.as_deref().unwrap_or(inherited)))
}

/// The first rule that matches. Each one's action is a restart of some kind.
fn rule<'a>(container: &'a Container, end: &Run) -> Option<&'a RestartRule> {
    container.restart_policy_rules.iter().find(|rule| {
        rule.exit_codes.as_ref().is_some_and(|codes| codes.values.contains(&end.exit_code) == (codes.operator == "In"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ended(name: &str, code: i32) -> Value {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"name": name, "state": {"terminated": {"reason": reason, "exitCode": code}}})
    }

    fn finished_in(spec: Value, status: Value) -> Vec<String> {
        Vec::from_iter(finished(&serde_json::from_value(spec).unwrap(), &serde_json::from_value(status).unwrap()))
    }

    #[test]
    fn a_container_is_finished_if_nothing_starts_it_again() {
        let status = json!({
            "initContainerStatuses": [ended("init", 0), ended("sidecar", 0)],
            "containerStatuses": [ended("done", 0), ended("killed", 137)],
        });
        let init = json!([{"name": "init"}, {"name": "sidecar", "restartPolicy": "Always"}]);
        let main = json!([{"name": "done"}, {"name": "killed"}]);
        let cases: [(_, &[&str]); 3] =
            [("Always", &["init"]), ("OnFailure", &["done", "init"]), ("Never", &["done", "init", "killed"])];
        for (policy, finished) in cases {
            let spec = json!({"restartPolicy": policy, "initContainers": init, "containers": main});
            assert_eq!(finished_in(spec, status.clone()), finished);
        }
    }

    #[test]
    fn its_own_rules_come_first_and_then_its_own_policy() {
        let cases: [(_, _, _, &[&str]); 5] = [
            ("Restart", "In", 42, &["other"]),
            ("Restart", "In", 1, &["app", "other"]),
            ("Restart", "NotIn", 1, &["other"]),
            ("RestartAllContainers", "In", 42, &[]),
            ("RestartAllContainers", "NotIn", 42, &["app", "other"]),
        ];
        for (action, operator, code, finished) in cases {
            let rules = json!([{"action": action, "exitCodes": {"operator": operator, "values": [42]}}]);
            let spec = json!({"restartPolicy": "Always", "containers": [
                {"name": "app", "restartPolicy": "Never", "restartPolicyRules": rules},
                {"name": "other", "restartPolicy": "OnFailure"},
            ]});
            let status = json!({"containerStatuses": [ended("app", code), ended("other", 0)]});
            assert_eq!(finished_in(spec, status), finished, "{action} {operator} {code}");
        }
    }
}
