//! Serves `metrics.k8s.io` as metrics-server does: it scrapes the kubelet every 15 s, and a Pod's CPU is the rate between
//! its last two samples.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::objects::{install_crd, list};
use super::pod::{NAMESPACE, items, text};
use super::{PATIENCE, lab};

pub const RESOLUTION: Duration = Duration::from_secs(15);

/// It stops when this is dropped. Its objects go with their Pods.
pub struct MetricsServer {
    _stop: Sender<()>,
    scrapes: Receiver<Instant>,
}

impl MetricsServer {
    pub fn start() -> Result<Self> {
        install_crd("metrics")?;
        let ((stop, stopped), (announce, scrapes)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            let (mut samples, mut due) = (Samples::new(), Instant::now());
            while stopped.recv_timeout(due.saturating_duration_since(Instant::now())) == Err(RecvTimeoutError::Timeout)
            {
                // A kubelet that has just restarted does not answer.
                match scrape(&mut samples) {
                    Ok(()) => _ = announce.send(due),
                    Err(error) => eprintln!("  => a scrape has failed: {error:#}"),
                }
                due += RESOLUTION;
            }
        });
        Ok(Self { _stop: stop, scrapes })
    }

    /// Waits until a further scrape is served, and returns when it began.
    pub fn next_scrape(&self) -> Result<Instant> {
        self.scrapes.try_iter().for_each(drop);
        self.scrapes.recv_timeout(PATIENCE).context("no scrape has succeeded")
    }
}

#[derive(Clone, Copy)]
struct Sample {
    at: SystemTime,
    cpu_seconds: f64,
}

/// By Pod and container: the last two that differ, the older first.
type Samples = HashMap<(String, String), [Sample; 2]>;

fn scrape(samples: &mut Samples) -> Result<()> {
    let page = lab::kubectl(&["get", "--raw", "/api/v1/nodes/node1/proxy/metrics/resource"])?;
    let served: Vec<_> = list("pods", "app")?.iter().filter_map(|pod| pod_metrics(pod, &page, samples)).collect();
    if served.is_empty() { Ok(()) } else { lab::apply(&json!({"apiVersion": "v1", "kind": "List", "items": served})) }
}

/// `None` until each container has two samples.
fn pod_metrics(pod: &Value, page: &str, samples: &mut Samples) -> Option<Value> {
    let Value::Object(metadata) = &pod["metadata"] else { return None };
    let name = text(&metadata["name"]);
    let mut measure = |container: &Value| {
        let container = text(&container["name"]);
        let (cpu_seconds, at) = figure(page, "container_cpu_usage_seconds_total", name, container)?;
        let (memory, _) = figure(page, "container_memory_working_set_bytes", name, container)?;
        let new = Sample { at, cpu_seconds };
        let [older, newer] = samples.entry((name.into(), container.into())).or_insert([new; 2]);
        if new.at > newer.at {
            *older = std::mem::replace(newer, new);
        }
        let window = newer.at.duration_since(older.at).ok().filter(|window| !window.is_zero())?;
        let nanocores = (newer.cpu_seconds - older.cpu_seconds) / window.as_secs_f64() * 1e9;
        let usage = json!({"cpu": format!("{nanocores:.0}n"), "memory": format!("{memory:.0}")});
        Some((json!({"name": container, "usage": usage}), newer.at, window))
    };
    let each: Vec<_> = items(&pod["spec"]["containers"]).map(&mut measure).collect();
    let each: Vec<_> = each.into_iter().collect::<Option<_>>()?;
    let (_, at, window) = each.first()?;
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": metadata["uid"]});
    Some(json!({
        "apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": metadata["labels"], "ownerReferences": [owner]},
        "timestamp": humantime::format_rfc3339_seconds(*at).to_string(), "window": format!("{}ms", window.as_millis()),
        "containers": each.iter().map(|(container, ..)| container).collect::<Vec<_>>(),
    }))
}

/// A value in the kubelet's page, and when the kubelet has sampled it.
fn figure(page: &str, metric: &str, pod: &str, container: &str) -> Option<(f64, SystemTime)> {
    let series = format!(r#"{metric}{{container="{container}",namespace="{NAMESPACE}",pod="{pod}"}} "#);
    let (value, at) = page.lines().find_map(|line| line.strip_prefix(&series))?.split_once(' ')?;
    Some((value.parse().ok()?, SystemTime::UNIX_EPOCH + Duration::from_millis(at.parse().ok()?)))
}
