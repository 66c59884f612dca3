use serde_json::{Value, json};

use super::server::{Asked, Server, object, refusal};
use crate::cluster::pod_from_json;
use crate::model::annotations::{REQUEST, REQUEST_ID};
use crate::model::{Call, Pod, Reply, resources_map};

const JSON_PATCH: &str = "application/json-patch+json";
const REQUEST_PATH: &str = "/metadata/annotations/resize-agent~1request";
const ID_PATH: &str = "/metadata/annotations/resize-agent~1request-id";

fn pod() -> Pod {
    let annotations = json!({REQUEST: "text", REQUEST_ID: "7"});
    let metadata = json!({"name": "db", "namespace": "shop", "uid": "u", "generation": 3, "annotations": annotations});
    let spec = json!({
        "initContainers": [{"name": "proxy", "restartPolicy": "Always"}],
        "containers": [{"name": "log"}, {"name": "app", "resources": {"requests": {"cpu": "1"}}}],
    });
    pod_from_json(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn body(asked: &Asked) -> Value {
    serde_json::from_str(&asked.body).unwrap()
}

async fn sent_for(call: Call) -> Asked {
    let server = Server::start(|_| object(&json!({"metadata": {}}))).await;
    assert_eq!(server.cluster.call(&pod(), &call).await.api_error(), None);
    server.asked().pop().unwrap()
}

fn after_preconditions(operations: &[Value]) -> Value {
    let preconditions = [
        json!({"op": "test", "path": REQUEST_PATH, "value": "text"}),
        json!({"op": "test", "path": ID_PATH, "value": "7"}),
        json!({"op": "test", "path": "/metadata/uid", "value": "u"}),
        json!({"op": "test", "path": "/metadata/generation", "value": 3}),
    ];
    [&preconditions, operations].concat().into()
}

#[tokio::test(start_paused = true)]
async fn a_resize_is_a_json_patch_of_only_what_changes() {
    let changes = "{app: {requests: {cpu: 2}, limits: {memory: 1Gi}}, proxy: {requests: {cpu: 100m}}}";
    let changes = resources_map::parse(changes).unwrap();
    let expected = after_preconditions(&[
        json!({"op": "add", "path": "/spec/containers/1/resources/limits", "value": {"memory": "1Gi"}}),
        json!({"op": "add", "path": "/spec/containers/1/resources/requests/cpu", "value": "2"}),
        json!({"op": "add", "path": "/spec/initContainers/0/resources/requests", "value": {"cpu": "100m"}}),
    ]);
    for (call, is_dry) in [(Call::Resize(changes.clone()), false), (Call::Validate(changes), true)] {
        let asked = sent_for(call).await;
        assert!(asked.uri.starts_with("/api/v1/namespaces/shop/pods/db/resize?"), "{}", asked.uri);
        assert_eq!(asked.uri.contains("dryRun=All"), is_dry);
        assert_eq!(asked.content_type, JSON_PATCH);
        assert_eq!(body(&asked), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_is_removed_through_the_status() {
    let asked = sent_for(Call::RemoveRequest).await;
    assert!(asked.uri.starts_with("/api/v1/namespaces/shop/pods/db/status?"), "{}", asked.uri);
    assert_eq!(asked.content_type, JSON_PATCH);
    assert_eq!(body(&asked), after_preconditions(&[json!({"op": "remove", "path": REQUEST_PATH})]));
}

#[tokio::test(start_paused = true)]
async fn an_eviction_names_the_uid_and_a_dry_run_says_so_twice() {
    for dry_run in [false, true] {
        let asked = sent_for(Call::Evict { dry_run }).await;
        let mut expected = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": "db"},
            "deleteOptions": {"preconditions": {"uid": "u"}},
        });
        if dry_run {
            expected["deleteOptions"]["dryRun"] = json!(["All"]);
        }
        assert!(asked.uri.starts_with("/api/v1/namespaces/shop/pods/db/eviction?"), "{}", asked.uri);
        assert_eq!(asked.uri.contains("dryRun=All"), dry_run);
        assert_eq!(body(&asked), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn annotations_are_merged_unless_one_is_expected() {
    let server = Server::start(|_| object(&json!({}))).await;
    let changes = [(REQUEST, None), (REQUEST_ID, Some("8"))];
    server.cluster.annotate(&pod().id, None, &changes).await.unwrap();
    server.cluster.annotate(&pod().id, Some((REQUEST, "text")), &changes).await.unwrap();
    let [merged, tested] = &server.asked()[..] else { panic!("{:?}", server.asked()) };
    assert_eq!(merged.content_type, "application/strategic-merge-patch+json");
    assert_eq!(body(merged), json!({"metadata": {"uid": "u", "annotations": {REQUEST: null, REQUEST_ID: "8"}}}));
    assert_eq!(tested.content_type, JSON_PATCH);
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": "u"},
        {"op": "test", "path": REQUEST_PATH, "value": "text"},
        {"op": "remove", "path": REQUEST_PATH},
        {"op": "add", "path": ID_PATH, "value": "8"},
    ]);
    assert_eq!(body(tested), operations);
}

#[tokio::test(start_paused = true)]
async fn a_right_is_had_only_if_the_review_allows_it() {
    for (status, is_allowed) in
        [(json!({"allowed": true}), true), (json!({"allowed": false}), false), (json!({}), false)]
    {
        let answer = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "metadata": {"creationTimestamp": null},
            "status": status,
        });
        let server = Server::start(move |_| object(&answer)).await;
        assert_eq!(server.cluster.may("patch", "", "pods/resize").await.unwrap(), is_allowed);
        let asked = server.asked().pop().unwrap();
        assert!(asked.uri.starts_with("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews?"), "{}", asked.uri);
        let attributes = json!({"verb": "patch", "group": "", "resource": "pods", "subresource": "resize"});
        assert_eq!(body(&asked)["spec"], json!({"resourceAttributes": attributes}));
    }
}

#[tokio::test(start_paused = true)]
async fn a_resize_brings_back_the_latest_pod_even_when_it_was_outdated() {
    for is_outdated in [false, true] {
        let server = Server::start(move |asked| {
            if is_outdated && body(asked) != json!([]) {
                return refusal(409);
            }
            object(&json!({"metadata": {"name": "db", "uid": "u", "generation": 4}}))
        })
        .await;
        let changes = resources_map::parse("app: {limits: {cpu: 2}}").unwrap();
        let reply = server.cluster.call(&pod(), &Call::Resize(changes.clone())).await;
        let Reply::Patched { result, latest: Some(latest) } = reply else { panic!("{reply:?}") };
        assert_eq!((result.is_err(), latest.generation), (is_outdated, 4));
        assert_eq!(server.asked().len(), if is_outdated { 2 } else { 1 });
        // The Pod that a dry run has made does not exist.
        let reply = server.cluster.call(&pod(), &Call::Validate(changes)).await;
        assert!(matches!(reply, Reply::Patched { latest, .. } if latest.is_some() == is_outdated));
    }
}
