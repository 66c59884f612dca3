use http::Method;
use serde_json::{Value, json};

use super::server::{Server, list, object, owned_by, refusal};
use crate::cluster::pod_from_json;
use crate::model::{Amounts, Bytes, CallError, ChargeCall, MilliCpu, Sizes, Span};

fn workload(priority: i32, condition: &str) -> Value {
    let conditions = [json!({"type": condition, "status": "True"})];
    let status = json!({"admission": {"podSetAssignments": [{"name": "main"}]}, "conditions": conditions});
    json!({"metadata": {}, "spec": {"priority": priority}, "status": status})
}

/// The priority that a charge copies: 1 from the Workload `top`, and 2 from that of the job set above the Job `step`.
async fn priority(controller: &str, side: &str, marks: Value) -> Result<Value, CallError> {
    let mut pod = owned_by(controller);
    pod["metadata"][side] = marks;
    let model = pod_from_json(pod.clone()).unwrap();
    let server = Server::start(move |asked| match &asked.uri {
        _ if asked.method == Method::POST => object(&json!({})),
        uri if uri.contains("/pods?") => list(std::slice::from_ref(&pod)),
        uri if uri.contains("/jobs/step") => object(&owned_by("jobset.x-k8s.io/v1alpha2 JobSet set")),
        uri if uri.contains("name%3Dtop") => list(&[workload(1, "Admitted")]),
        uri if uri.contains("name%3Dold") => list(&[workload(9, "Finished")]),
        uri if uri.contains("job-uid%3Duid-set") => list(&[workload(9, "Finished"), workload(2, "Admitted")]),
        uri if uri.contains("/workloads?") || uri.contains("/limitranges") => list(&[]),
        _ => refusal(403),
    })
    .await;
    let to = Amounts { cpu: MilliCpu(300), memory: Bytes::ZERO };
    let span = Span { from: Amounts::default(), to, before: Sizes::default() };
    server.cluster.charge(&model, &ChargeCall::Create(span)).await?;
    let created: Value = serde_json::from_str(&server.asked().pop().unwrap().body).unwrap();
    Ok(created["spec"]["priority"].clone())
}

#[tokio::test(start_paused = true)]
async fn a_pod_may_name_its_workload() {
    for (side, key) in [
        ("annotations", "kueue.x-k8s.io/workload"),
        ("annotations", "kueue.x-k8s.io/pod-group-name"),
        ("labels", "kueue.x-k8s.io/pod-group-name"),
        ("annotations", "kueue.x-k8s.io/prebuilt-workload-name"),
    ] {
        assert_eq!(priority("ray.io/v1 RayCluster ray", side, json!({key: "top"})).await, Ok(json!(1)), "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_job_has_the_live_workload_of_its_top() {
    for name in ["", "gone", "old", "top,a=b"] {
        let marks = json!({"kueue.x-k8s.io/workload": name});
        assert_eq!(priority("batch/v1 Job step", "annotations", marks).await, Ok(json!(2)), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_workload_nothing_is_charged() {
    let found = priority("ray.io/v1 RayCluster ray", "labels", json!({})).await;
    assert!(matches!(&found, Err(CallError::Rejected(why)) if why.contains("not found")), "{found:?}");
}
