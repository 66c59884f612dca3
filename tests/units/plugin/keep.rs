//! `set --keep`, `forget`, and the workload's part of `status`.

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order, pod};

const PATH: &str = "/apis/policy.resize-agent/v1alpha1/namespaces/default/workloadsizes/statefulset-db";

/// Its one Pod has a memory limit of 2Gi, where 1Gi is kept.
fn with_kept_size() -> Api {
    let mut pod = pod("db-0", "2Gi");
    pod["spec"]["containers"][0]["name"] = "db".into();
    pod["status"]["containerStatuses"][0]["name"] = "db".into();
    let api = Api::with_workload([pod], json!({}));
    let object: Value = serde_json::from_str(include_str!("../../fixtures/workload-size-v1alpha1.json")).unwrap();
    api.state().objects.insert(PATH.into(), object);
    api
}

#[test]
fn status_sets_the_sizes_side_by_side_and_marks_drift() {
    let said = with_kept_size().run("status sts/db").unwrap();
    let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
    let rows = [
        "workloadsize/statefulset-db: Kept",
        "db cpu 1/- - 250m/-",
        "db memory 512Mi/768Mi 512Mi/1Gi - 64Mi/2Gi 1 of 1 Pods",
    ];
    mentions_in_order(&said, &rows);
}

#[test]
fn what_cannot_be_kept_or_forgotten_is_named_and_no_pod_is_touched() {
    let api = with_kept_size();
    for (command, cause) in [
        ("set db-0 --limits memory=3Gi --keep", "--keep takes a workload"),
        ("set cronjob/absent --limits memory=3Gi --keep", "there is no cronjob/absent"),
        ("set cluster/absent --limits memory=3Gi --keep", "no Pod belongs to cluster/absent"),
        ("forget db-0", "takes a workload"),
        ("forget deploy web", "deployment/web has no kept or learned size"),
    ] {
        let said = api.run(command).unwrap_err();
        assert!(said.contains(cause) && api.annotation("db-0", "request").is_null(), "{said}");
    }
}
