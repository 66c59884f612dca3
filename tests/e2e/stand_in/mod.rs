//! Simulated nodes that the real API server and scheduler see, and a node autoscaler for them. They run as a process of
//! their own inside the lab's network, and `harness/stand_ins.rs` steers them through a file.

mod agent;
mod autoscaler;
mod kubelet;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::config::{KubeConfigOptions, Kubeconfig};
use resize_agent::internals::{cluster, model};
use serde::{Deserialize, Serialize};

/// How their names begin, and their label.
pub const NAME: &str = "stand-in";
pub const SIZE: model::Amounts = model::Amounts { cpu: model::MilliCpu(4000), memory: model::Bytes::mib(4096) };
/// How long each value of a trace lasts. The agent measures once in that time.
pub const HOUR: Duration = Duration::from_secs(10);

/// What a case wants of them now.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Script {
    /// The autoscaler keeps the number of nodes within these.
    pub least_nodes: usize,
    pub most_nodes: usize,
    pub consolidates: bool,
    /// Each Pod's trace, by the longest beginning of its name that is listed: the MiB that it uses in each `HOUR`, over
    /// and over. Each uses 50m of CPU.
    pub memory: BTreeMap<String, Vec<u64>>,
    /// By node: the MiB that each of its Pods seems to use, in place of that.
    pub misread: BTreeMap<String, u64>,
}

impl Script {
    fn uses(&self, node: &str, pod: &str, now: model::Time) -> model::Bytes {
        let trace = self.memory.iter().rfind(|(start, _)| pod.starts_with(*start)).map(|(_, trace)| trace);
        let hour = usize::try_from(now.since(model::Time::default()).as_secs() / HOUR.as_secs()).unwrap_or_default();
        let played = trace.and_then(|trace| trace.get(hour.checked_rem(trace.len())?));
        model::Bytes::mib(*self.misread.get(node).or(played).unwrap_or(&1))
    }
}

type Shared = Rc<RefCell<Script>>;

fn converted(pod: &Pod) -> Result<model::Pod> {
    Ok(cluster::pod_from_json(serde_json::to_value(pod)?)?)
}

/// The arguments are the administrator's kubeconfig and the script. It runs until it is killed.
pub fn main() -> Result<()> {
    let mut paths = std::env::args_os().skip(1).map(PathBuf::from);
    let [kubeconfig, script] = [paths.next(), paths.next()].map(Option::unwrap_or_default);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let options = KubeConfigOptions::default();
        let config = kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig)?, &options);
        let client = kube::Client::try_from(config.await?)?;
        let shared = Shared::default();
        tokio::select! {
            result = follow(&script, &shared) => result,
            result = kubelet::run(client.clone()) => result,
            result = autoscaler::run(client, &kubeconfig, &shared) => result,
        }
    })
}

async fn follow(file: &Path, script: &Shared) -> Result<()> {
    loop {
        script.replace(serde_json::from_slice(&std::fs::read(file)?)?);
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
