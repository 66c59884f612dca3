//! The kubelet of every stand-in node. It admits Pods and resizes that fit, and starts no container.

use std::collections::HashMap;
use std::pin::pin;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, Client};
use resize_agent::internals::model::{self, Amounts, Phase, Time, Uid};
use serde_json::{Value, json};

use super::{NAME, SIZE, converted};

const TICK: Duration = Duration::from_millis(250);
/// How long a program takes to end.
const STOP: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Kubelet {
    /// By Pod: its node, and the room that it has been given there.
    held: HashMap<Uid, (String, Amounts)>,
    stopping_since: HashMap<Uid, Instant>,
}

pub async fn run(client: Client) -> Result<()> {
    let (store, writer) = reflector::store::<Pod>();
    let events = reflector(writer, watcher(Api::all(client.clone()), watcher::Config::default()).default_backoff());
    let mut watching = pin!(events.for_each(async |_| ()));
    let mut kubelet = Kubelet::default();
    let syncing = async {
        loop {
            tokio::time::sleep(TICK).await;
            let mut pods = Vec::new();
            for stored in store.state() {
                let node = stored.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
                if node.is_some_and(|node| node.starts_with(NAME)) {
                    pods.push((converted(&stored)?, stored));
                }
            }
            kubelet.held.retain(|uid, _| pods.iter().any(|(pod, _)| pod.id.uid == *uid && !pod.phase.has_ended()));
            for (pod, stored) in &pods {
                let api = Api::namespaced(client.clone(), &pod.id.namespace);
                // The Pod has changed or gone meanwhile, and the next tick sees that.
                if let Err(error) = kubelet.sync(&api, pod, stored).await {
                    eprintln!("{}: {error}", pod.id);
                }
            }
        }
    };
    tokio::select! {
        () = &mut watching => anyhow::bail!("the watch has ended"),
        result = syncing => result,
    }
}

impl Kubelet {
    async fn sync(&mut self, api: &Api<Pod>, pod: &model::Pod, stored: &Pod) -> Result<()> {
        let status = match pod.phase {
            Phase::Terminating => return self.stop(api, pod).await,
            Phase::Pending if self.admit(pod) => running(pod, stored),
            Phase::Pending => json!({"phase": "Failed", "reason": "OutOfmemory"}),
            Phase::Running if pod.kubelet_agrees() => return Ok(()),
            Phase::Running if self.admit(pod) => running(pod, stored),
            Phase::Running if pod.refusal().is_none() => json!({"observedGeneration": pod.generation, "conditions": [
                {"type": "PodResizePending", "status": "True", "reason": "Deferred", "observedGeneration": pod.generation},
            ]}),
            _ => return Ok(()),
        };
        let patch = Patch::Strategic(json!({"metadata": {"uid": pod.id.uid}, "status": status}));
        api.patch_status(&pod.id.name, &PatchParams::default(), &patch).await?;
        Ok(())
    }

    /// Gives the Pod the room that its spec asks for, if the others leave it.
    fn admit(&mut self, pod: &model::Pod) -> bool {
        let node = pod.node.clone().unwrap_or_default();
        let others = self.held.iter().filter(|(uid, (on, _))| **uid != pod.id.uid && *on == node);
        let fits = (others.map(|(_, (_, room))| *room).sum::<Amounts>() + pod.room_desired()).fits_in(SIZE);
        if fits {
            self.held.insert(pod.id.uid.clone(), (node, pod.room_desired()));
        }
        fits
    }

    async fn stop(&mut self, api: &Api<Pod>, pod: &model::Pod) -> Result<()> {
        if self.stopping_since.entry(pod.id.uid.clone()).or_insert_with(Instant::now).elapsed() >= STOP {
            let only = Preconditions { uid: Some(pod.id.uid.to_string()), resource_version: None };
            api.delete(&pod.id.name, &DeleteParams::default().grace_period(0).preconditions(only)).await?;
        }
        Ok(())
    }
}

/// The status of a Pod that runs at the size in its spec.
fn running(pod: &model::Pod, stored: &Pod) -> Value {
    let started = pod.kubelet.admitted_at.unwrap_or_else(|| Time::from(SystemTime::now())).to_string();
    let containers = stored.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
        json!({
            "name": container.name, "image": container.image, "imageID": "", "ready": true, "restartCount": 0,
            "containerID": format!("{NAME}://{}", pod.id.uid), "state": {"running": {"startedAt": started}},
            "resources": container.resources,
            "allocatedResources": container.resources.as_ref().map(|resources| &resources.requests),
        })
    });
    json!({
        "phase": "Running", "startTime": started, "observedGeneration": pod.generation,
        "conditions": [
            {"type": "Ready", "status": "True", "lastTransitionTime": started},
            {"type": "PodResizePending", "$patch": "delete"},
        ],
        "containerStatuses": containers.collect::<Vec<_>>(),
    })
}
