//! What `reset` and `uninstall` leave alone. The lab shows the rest.

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order, pod, report};
use super::top::template;

/// A member of `db` whose limit was resized from 256Mi to 1Gi.
fn grown(name: &str, source: &str) -> Value {
    let mut grown = pod(name, "1Gi");
    grown["metadata"]["generation"] = 2.into();
    let previous = json!({"app": pod(name, "256Mi")["spec"]["containers"][0]["resources"]});
    report(&mut grown, "ResizeCompleted", "Completed", "", &json!({"source": source, "previous": previous}));
    grown
}

#[test]
fn it_needs_a_scope_and_consent_and_a_dry_run_changes_nothing() {
    let api = Api::with_workload([grown("db-0", "Request")], template());
    assert!(api.run("reset --yes").unwrap_err().contains("say where"));
    assert!(api.run("reset -A </dev/null").unwrap_err().contains("add --yes"));
    mentions_in_order(&api.run("reset sts/db --dry-run --yes").unwrap(), &["db-0", "1Gi -> 256Mi", "dry run"]);
    assert_eq!(api.annotation("db-0", "request"), Value::Null);
}

#[test]
fn a_pod_that_a_vpa_updates_or_that_would_restart_is_named_and_not_resized() {
    let mut restarting = grown("db-0", "Request");
    restarting["spec"]["containers"][0]["resizePolicy"] =
        json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    let with_vpa = Api::with_workload([grown("db-0", "Spec")], template());
    let spec = json!({"targetRef": {"kind": "StatefulSet", "name": "db"}, "updatePolicy": {"updateMode": "InPlaceOrRecreate"}});
    with_vpa.put("/apis/autoscaling.k8s.io/v1", "verticalpodautoscalers", ("default", "theirs"), json!({"spec": spec}));
    for (api, cause) in
        [(Api::with_workload([restarting], template()), "would restart it"), (with_vpa, "theirs sizes it")]
    {
        mentions_in_order(
            &api.run("reset -n default --yes").unwrap_err(),
            &["stays as it is", cause, "cannot go back: 1"],
        );
        assert_eq!(api.annotation("db-0", "request"), Value::Null);
    }
}

#[test]
fn an_uninstall_leaves_a_size_that_the_product_had_no_part_in() {
    let said = Api::with_workload([grown("db-0", "Request"), grown("db-1", "Spec")], template())
        .run("uninstall --dry-run")
        .unwrap();
    assert!(said.contains("db-0") && !said.contains("db-1"), "{said}");
}
