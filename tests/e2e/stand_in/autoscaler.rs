//! Adds nodes for Pending Pods, and drains the emptiest node if its Pods' live requests fit on the others.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use resize_agent::internals::model::{self, Amounts, Time};
use serde_json::{Value, json};
use tokio::task::{JoinHandle, spawn_local};

use super::{NAME, SIZE, Shared, agent, converted};

const TICK: Duration = Duration::from_secs(2);
/// The scheduler has used a new node by then.
const AFTER_ADDING: Duration = Duration::from_secs(15);
const HEARTBEAT: Duration = Duration::from_mins(1);

struct Autoscaler<'a> {
    client: Client,
    kubeconfig: &'a Path,
    script: &'a Shared,
    /// Each node's agent.
    nodes: BTreeMap<String, JoinHandle<()>>,
    added: usize,
    added_at: Option<Instant>,
    draining: Option<String>,
}

pub async fn run(client: Client, kubeconfig: &Path, script: &Shared) -> Result<()> {
    let mut autoscaler =
        Autoscaler { client, kubeconfig, script, nodes: BTreeMap::new(), added: 0, added_at: None, draining: None };
    let mut beat_at = Instant::now();
    loop {
        tokio::time::sleep(TICK).await;
        autoscaler.step().await?;
        if beat_at.elapsed() >= HEARTBEAT {
            beat_at = Instant::now();
            for name in autoscaler.nodes.keys() {
                let patch = Patch::Strategic(json!({"status": status()}));
                autoscaler.api().patch_status(name, &PatchParams::default(), &patch).await?;
            }
        }
    }
}

fn status() -> Value {
    let size = json!({"cpu": SIZE.cpu, "memory": SIZE.memory, "pods": "110"});
    let ready =
        json!({"type": "Ready", "status": "True", "lastHeartbeatTime": Time::from(SystemTime::now()).to_string()});
    json!({"capacity": size, "allocatable": size, "conditions": [ready]})
}

impl Autoscaler<'_> {
    fn api(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    async fn step(&mut self) -> Result<()> {
        let script = self.script.borrow().clone();
        let listed = Api::<Pod>::all(self.client.clone()).list(&ListParams::default()).await?;
        let mut pods = listed.iter().map(converted).collect::<Result<Vec<_>>>()?;
        pods.retain(|pod| !pod.phase.has_ended());
        let is_refused = |pod: &&Pod| {
            let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            conditions.any(|condition| condition.reason.as_deref() == Some("Unschedulable"))
        };
        let refused = listed.iter().filter(is_refused).map(converted).collect::<Result<Vec<_>>>()?;
        let lacking: Amounts = refused.iter().map(model::Pod::room_desired).sum();
        let is_settled = self.added_at.is_none_or(|at| at.elapsed() >= AFTER_ADDING);
        let more = if is_settled { usize::try_from(lacking.memory.0.div_ceil(SIZE.memory.0))? } else { 0 };
        for _ in self.nodes.len()..(self.nodes.len() + more).min(script.most_nodes).max(script.least_nodes) {
            self.add().await?;
        }
        if let Some(node) = self.draining.clone() {
            return self.drain(&node, &pods).await;
        }
        let is_calm = is_settled && pods.iter().all(|pod| pod.phase == model::Phase::Running);
        if script.consolidates && is_calm && self.nodes.len() > script.least_nodes {
            self.draining = self.to_drain(&pods);
        }
        Ok(())
    }

    async fn add(&mut self) -> Result<()> {
        self.added += 1;
        self.added_at = Some(Instant::now());
        let name = format!("{NAME}-{}", self.added);
        let labels = json!({NAME: "true", "kubernetes.io/hostname": name});
        let node = serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}, "status": status()}))?;
        self.api().create(&PostParams::default(), &node).await?;
        let agent = agent::run(name.clone(), self.kubeconfig.into(), self.script.clone());
        println!("added {name}");
        self.nodes.insert(name, spawn_local(async { eprintln!("an agent has stopped: {:?}", agent.await) }));
        Ok(())
    }

    async fn drain(&mut self, node: &str, pods: &[model::Pod]) -> Result<()> {
        let cordon = Patch::Merge(json!({"spec": {"unschedulable": true}}));
        self.api().patch(node, &PatchParams::default(), &cordon).await?;
        for pod in on(node, pods).filter(|pod| pod.phase.is_live()) {
            let api = Api::<Pod>::namespaced(self.client.clone(), &pod.id.namespace);
            if let Err(error) = api.evict(&pod.id.name, &EvictParams::default()).await {
                eprintln!("{}: {error}", pod.id);
            }
        }
        if on(node, pods).next().is_none() {
            self.api().delete(node, &DeleteParams::default()).await?;
            self.nodes.remove(node).iter().for_each(JoinHandle::abort);
            self.draining = None;
            println!("drained {node}");
        }
        Ok(())
    }

    fn to_drain(&self, pods: &[model::Pod]) -> Option<String> {
        let requested = |node: &str| on(node, pods).map(model::Pod::room_desired).sum::<Amounts>();
        let emptiest = self.nodes.keys().min_by_key(|node| requested(node).memory)?;
        let mut others: Vec<_> = self.nodes.keys().filter(|node| *node != emptiest).map(|it| requested(it)).collect();
        let mut requests: Vec<_> = on(emptiest, pods).map(model::Pod::room_desired).collect();
        requests.sort_by_key(|request| Reverse(request.memory));
        for request in requests {
            let other = others.iter_mut().find(|other| (**other + request).fits_in(SIZE))?;
            *other = *other + request;
        }
        Some(emptiest.clone())
    }
}

fn on<'a>(node: &'a str, pods: &'a [model::Pod]) -> impl Iterator<Item = &'a model::Pod> {
    pods.iter().filter(move |pod| pod.node.as_deref() == Some(node))
}
