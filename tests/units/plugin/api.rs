//! An API server on loopback that holds a few objects, and the plugin as its client.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-resize");
const PODS: &str = "/api/v1/namespaces/default/pods";

pub struct State {
    /// By path.
    pub objects: BTreeMap<String, Value>,
    /// Runs on a Pod after each change of its annotations.
    pub agent: fn(&mut Value),
    /// Runs on a Pod just before the next change of its annotations.
    pub other_writer: Option<fn(&mut Value)>,
    /// The patches of `pods/resize`.
    pub resizes: Vec<String>,
    pub prometheus: Prometheus,
}

/// Answers a range query with a status line and a body, from the request's head.
type Prometheus = Box<dyn FnMut(&[String]) -> (&'static str, String) + Send>;

pub struct Api {
    pub url: String,
    state: Arc<Mutex<State>>,
}

/// A ready Pod on `node1`, whose container `app` has this memory limit.
pub fn pod(name: &str, limit: &str) -> Value {
    let resources = json!({"requests": {"memory": "64Mi"}, "limits": {"memory": limit}});
    json!({
        "metadata": {"name": name, "namespace": "default", "uid": name, "generation": 1, "resourceVersion": "1"},
        "spec": {"nodeName": "node1", "containers": [{"name": "app", "resources": resources}]},
        "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{
                "name": "app", "containerID": "containerd://1", "ready": true,
                "state": {"running": {}}, "resources": resources,
            }],
        },
    })
}

/// Writes the agent's condition and status. `fields` are laid over those of the status.
pub fn report(pod: &mut Value, condition: &str, reason: &str, message: &str, fields: &Value) {
    let sizes = json!({"app": pod["spec"]["containers"][0]["resources"]});
    let mut status = json!({
        "version": 1, "uid": pod["metadata"]["uid"],
        "id": pod["metadata"]["annotations"].get("resize-agent/request-id"),
        "source": "Request", "outcome": reason, "generation": pod["metadata"]["generation"],
        "since": "2026-01-01T00:00:00Z", "previous": sizes, "target": sizes, "baseline": sizes,
    });
    status.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    pod["metadata"]["annotations"]["resize-agent/status"] = status.to_string().into();
    pod["status"]["conditions"] = json!([
        pod["status"]["conditions"][0],
        {"type": condition, "status": "True", "reason": reason, "message": message},
    ]);
}

#[track_caller]
pub fn mentions_in_order(text: &str, words: &[&str]) {
    let mut rest = text;
    for word in words {
        rest = rest.split_once(word).unwrap_or_else(|| panic!("{word:?} is missing or too early in:\n{text}")).1;
    }
}

impl Api {
    pub fn with(pods: impl IntoIterator<Item = Value>) -> Self {
        let entry = |pod: Value| (format!("{PODS}/{}", pod["metadata"]["name"].as_str().unwrap()), pod);
        let objects = pods.into_iter().map(entry).collect();
        let prometheus = Box::new(|_: &[String]| ("404 Not Found", String::new()));
        let state = State { objects, agent: |_| {}, other_writer: None, resizes: Vec::new(), prometheus };
        let state = Arc::new(Mutex::new(state));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let api = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(&stream, &state)));
        api
    }

    /// The Pods belong to the `StatefulSet` `db`, which has this spec beside its selector.
    pub fn with_workload(pods: impl IntoIterator<Item = Value>, mut spec: Value) -> Self {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "db", "controller": true});
        let api = Self::with(pods.into_iter().map(|mut pod| {
            pod["metadata"]["ownerReferences"] = json!([owner]);
            pod
        }));
        spec["selector"] = json!({"matchLabels": {"app": "db"}});
        api.state().objects.insert("/apis/apps/v1/namespaces/default/statefulsets/db".into(), json!({"spec": spec}));
        api
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Takes the part after `resize-agent/`.
    pub fn annotation(&self, pod: &str, key: &str) -> Value {
        self.state().objects[&format!("{PODS}/{pod}")]["metadata"]["annotations"][format!("resize-agent/{key}")].clone()
    }

    /// A shell command that becomes the plugin.
    pub fn line(&self, args: &str) -> String {
        format!("exec {PLUGIN} --server {} {args}", self.url)
    }

    /// A command that knows of no cluster but this one.
    pub fn command(program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("KUBECONFIG", "/absent").env("NO_COLOR", "1");
        command
    }

    /// All that the plugin has printed, as an error if its exit code is 1.
    pub fn run(&self, args: &str) -> Result<String, String> {
        let output = Self::command("sh").args(["-c", &format!("{} 2>&1", self.line(args))]).output().unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        match output.status.code() {
            Some(0) => Ok(said),
            Some(1) => Err(said),
            _ => panic!("{}: {said}", output.status),
        }
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some((method, rest)) = head.first().and_then(|line| line.split_once(' ')) else { return Ok(()) };
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let path = rest.split(['?', ' ']).next().unwrap();
    if path.ends_with("/api/v1/query_range") {
        let (status, body) = (state.lock().unwrap().prometheus)(&head);
        return write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}");
    }
    let answer = state.lock().unwrap().answer(method, path, &serde_json::from_slice(&body).unwrap_or_default());
    let (code, body) = match answer {
        Ok(body) => (200, body),
        Err(code) => (code, json!({"kind": "Status", "status": "Failure", "code": code})),
    };
    stream.write_all(format!("HTTP/1.1 {code} Answer\r\nconnection: close\r\n\r\n{body}").as_bytes())
}

/// Whether the object at a path is in the list of its namespace, or of all.
fn is_listed(object: &str, list: &str) -> bool {
    let kind = object.rsplit_once('/').unwrap().0;
    let everywhere = kind.split_once("/namespaces/").and_then(|(root, rest)| Some((root, rest.split_once('/')?.1)));
    kind == list || everywhere.is_some_and(|(root, plural)| format!("{root}/{plural}") == list)
}

impl State {
    fn answer(&mut self, method: &str, path: &str, body: &Value) -> Result<Value, u16> {
        match method {
            "POST" => Ok(json!({"status": {"allowed": true}})),
            "PATCH" if path.ends_with("/resize") => {
                self.resizes.push(body.to_string());
                Ok(json!({}))
            }
            "PATCH" => self.annotate(path, &body["metadata"]),
            _ if self.objects.contains_key(path) => Ok(self.objects[path].clone()),
            _ => {
                let items: Vec<_> =
                    self.objects.iter().filter(|(key, _)| is_listed(key, path)).map(|(_, it)| it).collect();
                let is_served = !items.is_empty() || path.ends_with("/pods");
                is_served.then(|| json!({"metadata": {}, "items": items})).ok_or(404)
            }
        }
    }

    fn annotate(&mut self, path: &str, metadata: &Value) -> Result<Value, u16> {
        let pod = self.objects.get_mut(path).ok_or(404_u16)?;
        if let Some(write) = self.other_writer.take() {
            write(pod);
            pod["metadata"]["resourceVersion"] = "other".into();
        }
        if metadata.get("resourceVersion").is_some_and(|version| *version != pod["metadata"]["resourceVersion"]) {
            return Err(409);
        }
        let mut annotations = pod["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.extend(metadata["annotations"].as_object().unwrap().clone());
        annotations.retain(|_, value| !value.is_null());
        pod["metadata"]["annotations"] = annotations.into();
        (self.agent)(pod);
        Ok(pod.clone())
    }
}
