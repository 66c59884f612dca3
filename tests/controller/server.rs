//! As much of an API server as the controller needs. It checks nothing but versions, and answers at once.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::store::{Store, key};

pub type Shared = Arc<Mutex<Store>>;

const WATCH_LASTS: Duration = Duration::from_secs(45);
const WATCH_LAG: Duration = Duration::from_millis(10);

/// Returns its address.
pub async fn start(store: Shared) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let handler =
        move |method: Method, uri: Uri, body: String| std::future::ready(answer(&store, &method, &uri, &body));
    tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
    url
}

fn failure(code: u16) -> Value {
    json!({"status": "Failure", "code": code, "message": "refused", "reason": if code == 404 { "NotFound" } else { "" }})
}

fn refusal(code: u16) -> Response {
    (StatusCode::from_u16(code).unwrap(), failure(code).to_string()).into_response()
}

fn discovery() -> Value {
    let kinds = ["ResizePolicy", "ClusterResizePolicy", "WorkloadSize", "ResizePause"].map(|kind| ("policies", kind));
    let resource =
        |(name, kind)| json!({"name": name, "singularName": "", "kind": kind, "namespaced": true, "verbs": []});
    let all = [("pods/resize", "Pod"), ("deployments", "Deployment")].into_iter().chain(kinds);
    json!({"groupVersion": "v1", "resources": all.map(resource).collect::<Vec<_>>()})
}

fn answer(shared: &Shared, method: &Method, uri: &Uri, body: &str) -> Response {
    let query: HashMap<_, _> = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
    let root = if uri.path().starts_with("/apis/") { 4 } else { 3 };
    let store = &mut *shared.lock().unwrap();
    let found = match (method.as_str(), &uri.path().split('/').skip(root).collect::<Vec<_>>()[..]) {
        (_, []) if uri.path() == "/version" => Ok(json!({"gitVersion": "v1.34.0"})),
        (_, []) => Ok(discovery()),
        (_, [plural]) if query.contains_key("watch") => {
            return watch(shared.clone(), (*plural).into(), query["resourceVersion"].parse().unwrap());
        }
        (_, [plural]) => {
            let limit = query.get("limit").map_or(usize::MAX, |limit| limit.parse().unwrap());
            return store.page(plural, limit, query.get("continue").map(|token| &**token)).into_response();
        }
        ("GET", [_, namespace, plural, name]) => store.get(&key(plural, namespace, name)).ok_or(404),
        ("POST", [_, namespace, plural]) => create(store, plural, namespace, body),
        ("PATCH", ["namespaces", namespace, plural, name, ..]) => patch(store, plural, namespace, name, body),
        ("PATCH", [plural, name, ..]) => patch(store, plural, "", name, body),
        _ => panic!("the mock has no answer to {method} {uri}"),
    };
    found.map_or_else(refusal, |object| object.to_string().into_response())
}

fn create(store: &mut Store, plural: &str, namespace: &str, body: &str) -> Result<Value, u16> {
    let mut object: Value = serde_json::from_str(body).unwrap();
    object["metadata"]["namespace"] = namespace.into();
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    if store.get(&key(plural, namespace, name)).is_some() { Err(409) } else { Ok(store.put(plural, object)) }
}

fn patch(store: &mut Store, plural: &str, namespace: &str, name: &str, body: &str) -> Result<Value, u16> {
    let mut object = store.get(&key(plural, namespace, name)).ok_or(404_u16)?;
    match serde_json::from_str::<json_patch::Patch>(body) {
        Ok(operations) => json_patch::patch(&mut object, &operations).or(Err(409_u16))?,
        Err(_) => json_patch::merge(&mut object, &serde_json::from_str(body).unwrap()),
    }
    Ok(store.put(plural, object))
}

fn watch(store: Shared, plural: String, from: u64) -> Response {
    let end = Instant::now() + WATCH_LASTS;
    let next = move |seen: Option<u64>| {
        let (store, plural) = (store.clone(), plural.clone());
        async move {
            let seen = seen.filter(|_| Instant::now() < end)?;
            sleep(WATCH_LAG).await;
            let store = store.lock().unwrap();
            let (lines, seen) = if from < store.oldest {
                (format!("{}\n", json!({"type": "ERROR", "object": failure(410)})), None)
            } else {
                (store.events_after(&plural, seen), Some(store.version))
            };
            Some((Ok::<_, Infallible>(lines), seen))
        }
    };
    Response::new(Body::from_stream(futures::stream::unfold(Some(from), next)))
}
