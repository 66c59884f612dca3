//! The mock API server.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::response::Response;
use futures::stream;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method, Uri};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;

/// A request that the mock has received.
#[derive(Clone, Debug)]
pub struct Asked {
    pub method: Method,
    pub uri: String,
    pub content_type: String,
    pub body: String,
    /// Tells connections apart.
    pub peer: SocketAddr,
    /// Since the server's start, on the paused clock.
    pub at: Duration,
}

impl Asked {
    pub fn is_watch(&self) -> bool {
        self.uri.contains("watch=true")
    }
}

/// A running mock, and a client for it.
pub struct Server {
    pub cluster: Cluster,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Server {
    pub async fn start(answer: impl Fn(&Asked) -> Response + Clone + Send + Sync + 'static) -> Self {
        // A paused clock jumps to the next timer even while bytes are under way, so one is always near.
        tokio::spawn(async {
            loop {
                sleep(Duration::from_millis(10)).await;
            }
        });
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&asked);
        let start = Instant::now();
        let handler = move |ConnectInfo(peer): ConnectInfo<SocketAddr>,
                            method: Method,
                            uri: Uri,
                            headers: HeaderMap,
                            body: String| {
            let content_type = headers.get(CONTENT_TYPE).map_or("", |value| value.to_str().unwrap()).to_owned();
            let asked = Asked { method, uri: uri.to_string(), content_type, body, peer, at: start.elapsed() };
            let response = answer(&asked);
            log.lock().unwrap().push(asked);
            std::future::ready(response)
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let service = Router::new().fallback(handler).into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, service).into_future());
        Self { cluster: Cluster::for_agent(kube::Config::new(url.parse().unwrap())).unwrap(), asked }
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }
}

pub fn object(object: &Value) -> Response {
    Response::new(object.to_string().into())
}

pub fn list(items: &[Value]) -> Response {
    object(&json!({"metadata": {"resourceVersion": "7"}, "items": items}))
}

pub fn refusal(code: u16) -> Response {
    let status = json!({"status": "Failure", "code": code, "message": "cannot get it in API group \"apps\""});
    Response::builder().status(code).body(status.to_string().into()).unwrap()
}

/// A watch that stays open and says nothing.
pub fn silence() -> Response {
    Response::new(Body::from_stream(stream::pending::<Result<String, Infallible>>()))
}

/// A watch that ends with this event.
pub fn event_after(seconds: u64, event: &Value) -> Response {
    let line = format!("{event}\n");
    Response::new(Body::from_stream(stream::once(async move {
        sleep(Duration::from_secs(seconds)).await;
        Ok::<_, Infallible>(line)
    })))
}

/// An object whose controller is written `apps/v1 ReplicaSet web`, and has the UID `uid-web`.
pub fn owned_by(controller: &str) -> Value {
    let [version, kind, name] = controller.split(' ').collect::<Vec<_>>()[..] else { panic!("{controller}") };
    let owner =
        json!({"apiVersion": version, "kind": kind, "name": name, "uid": format!("uid-{name}"), "controller": true});
    json!({"metadata": {"name": "db", "namespace": "shop", "uid": "u", "ownerReferences": [owner]}})
}
