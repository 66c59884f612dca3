//! `queue` and `cancel`, which are about resizes that wait.

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order, pod, report};

#[test]
fn with_no_node_each_nodes_queue_has_its_own_places() {
    let waiting = |(name, node, priority): (&str, &str, i32)| {
        let mut pod = pod(name, "1Gi");
        pod["spec"]["nodeName"] = node.into();
        pod["spec"]["priority"] = priority.into();
        report(&mut pod, "ResizePending", "Deferred", "", &json!({}));
        pod
    };
    let api = Api::with([("a", "node2", 0), ("b", "node1", 0), ("c", "node1", 9)].map(waiting));
    let said = api.run("queue").unwrap();
    let rows: Vec<_> = said.lines().map(|line| line.split_whitespace().take(4).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows, ["NODE PLACE NAMESPACE POD", "node1 1 default c", "node1 2 default b", "node2 1 default a"]);
    assert_eq!(Api::with([pod("a", "1Gi")]).run("queue").unwrap(), "No resize waits on any node.\n");
}

#[test]
fn cancel_takes_each_pod_of_a_workload_to_the_size_in_force() {
    let sizes = |limit: &str| json!({"app": {"requests": {"memory": "64Mi"}, "limits": {"memory": limit}}});
    let mut overtaken = pod("db-0", "768Mi");
    overtaken["spec"]["containers"][0]["resources"]["limits"]["memory"] = "250Mi".into();
    let fields = json!({"source": "Spec", "previous": sizes("768Mi"), "inForce": sizes("380Mi")});
    report(&mut overtaken, "ResizeInProgress", "WaitingForMemory", "", &fields);
    let mut asked = pod("db-1", "768Mi");
    asked["metadata"]["annotations"] =
        json!({"resize-agent/request": "app: {limits: {cpu: 1}}", "resize-agent/gates": "budget,kubectl-resize/x"});

    let api = Api::with_workload([overtaken, asked, pod("db-2", "768Mi")], json!({}));
    let words = ["db-0: taken back", "250Mi -> 380Mi", "db-1: the request is withdrawn", "db-2: nothing to cancel"];
    mentions_in_order(&api.run("cancel statefulset/db").unwrap(), &words);
    assert!(matches!(&api.state().resizes[..], [patch] if patch.contains("380Mi")));
    assert_eq!(["request", "gates"].map(|key| api.annotation("db-1", key)), [Value::Null, json!("budget")]);
}
