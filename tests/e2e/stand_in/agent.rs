//! One node's agent: the product's engine and API client, under that node's own user, on programs that are only figures.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use futures::StreamExt;
use resize_agent::internals::cluster::{Access, Cluster};
use resize_agent::internals::engine::{Backend, Engine};
use resize_agent::internals::model::{
    Bytes, Config, CpuTotals, Lru, NodeEvent, Pod, ReadPlan, Reading, Reply, Scope, Snapshot, Time, Uid, Usage, Write,
    WriteError,
};
use resize_agent::internals::node::step::Plan;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::spawn_local;

use super::Shared;

const CONTAINER: &str = "app";

fn now() -> Time {
    SystemTime::now().into()
}

pub async fn run(node: String, admin: PathBuf, script: Shared) -> Result<()> {
    let mut config: Value = serde_json::from_slice(&std::fs::read(admin)?)?;
    config["users"][0]["user"]["as"] = format!("resize-agent:{node}").into();
    config["users"][0]["user"]["as-groups"] = json!(["resize-agent"]);
    let kubeconfig = tempfile::NamedTempFile::new()?;
    std::fs::write(&kubeconfig, config.to_string())?;
    let cluster = Cluster::connect(&Access { kubeconfig: Some(kubeconfig.path().into()), context: None }).await?;
    drop(kubeconfig);

    let mut events =
        pin!(futures::stream::select(cluster.watch_node(&node), cluster.watch_pauses().map(NodeEvent::Pause)));
    let (replies, mut answered) = unbounded_channel();
    let mut backend = Programs { node, cluster, script, replies, faulted: HashMap::new() };
    let mut engine = Engine::new(Config::default(), None);
    loop {
        let wait = engine.due_at().map_or(Duration::from_secs(1), |due| due.since(now()));
        tokio::select! {
            Some(event) = events.next() => drop(engine.on_event(event, now())),
            Some((uid, reply)) = answered.recv() => engine.replied(&uid, reply, now()),
            () = tokio::time::sleep(wait) => engine.turn(&mut backend, now()),
        }
    }
}

/// No Pod has a limit, so no write changes anything.
struct Programs {
    node: String,
    cluster: Cluster,
    script: Shared,
    replies: UnboundedSender<(Uid, Reply)>,
    /// The most that each has used.
    faulted: HashMap<Uid, Bytes>,
}

impl Programs {
    fn reading(&mut self, pod: &Pod) -> Option<Reading> {
        let started = pod.container(CONTAINER)?.running.as_ref()?.started;
        let heap = self.script.borrow().uses(&self.node, &pod.id.name, now());
        let faulted = self.faulted.entry(pod.id.uid.clone()).or_default();
        *faulted = heap.max(*faulted);
        let usage = Usage {
            current: heap,
            unreclaimable: heap,
            heap,
            peak: Some(*faulted),
            recent_peak: Some(heap),
            faulted: *faulted,
            ..Usage::default()
        };
        let cpu_time = CpuTotals { used: now().since(started) / 20, ..CpuTotals::default() };
        Some(Reading { usage, cpu_time, ..Reading::default() })
    }
}

impl Backend for Programs {
    fn read_limits(&mut self, _: &Pod) -> Option<Snapshot> {
        None
    }

    fn grow(&mut self, _: &Pod, _: &[(Scope, Write)]) -> Result<(), WriteError> {
        Ok(())
    }

    fn memory_totals(&mut self, pod: &Pod) -> Option<BTreeMap<String, Bytes>> {
        self.reading(pod).map(|reading| [(CONTAINER.into(), reading.usage.current)].into())
    }

    fn sample(&mut self, pod: &Pod) -> Vec<(String, Usage)> {
        self.reading(pod).map(|reading| (CONTAINER.into(), reading.usage)).into_iter().collect()
    }

    fn read(&mut self, pod: &Pod, _: ReadPlan) -> Result<Snapshot, String> {
        let both = |reading| [(Scope::Pod, reading), (Scope::Container(CONTAINER.into()), reading)].into();
        Ok(Snapshot { cgroups: self.reading(pod).map(both).unwrap_or_default(), ..Snapshot::default() })
    }

    fn carry_out(&mut self, pod: &Pod, plan: Plan) {
        let (pod, node, cluster, replies) =
            (pod.clone(), self.node.clone(), self.cluster.clone(), self.replies.clone());
        spawn_local(async move {
            // Nobody receives them once the node has been removed.
            let reply = |reply| _ = replies.send((pod.id.uid.clone(), reply));
            if plan.has_writes() {
                reply(Reply::Written(Ok(())));
            }
            if let Some((_, call)) = &plan.call {
                reply(cluster.call(&pod, call).await);
            }
            if let Some(publication) = &plan.publication {
                reply(Reply::Published(cluster.publish(&pod.id, publication).await));
            }
            for event in &plan.events {
                if let Err(error) = cluster.record(&pod.id, &node, event, now()).await {
                    eprintln!("{}: {error}", event.reason);
                }
            }
        });
    }

    fn cpu_totals(&mut self, pod: &Pod) -> BTreeMap<String, CpuTotals> {
        self.reading(pod).map(|reading| (CONTAINER.into(), reading.cpu_time)).into_iter().collect()
    }

    fn lru(&self) -> Lru {
        Lru::Classic
    }
}
