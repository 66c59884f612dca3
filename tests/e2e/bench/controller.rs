//! The controller on a large cluster. It runs natively on the host, and the audit log is the clock.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::Value;

use super::bulk::{self, AT_ONCE, Call};
use super::footprint::{create_all, nodes, realistic};
use super::{figure, percentile};
use crate::case;
use crate::harness::controller::{Controller, USER, cluster_policy, govern};
use crate::harness::prelude::*;
use crate::harness::watch::UNWATCHED;

pub fn cases() -> Vec<Case> {
    vec![case!(twenty_thousand_pods).on(Node::ApiOnly)]
}

const NAMESPACES: usize = 200;
const PODS: usize = 20_000;
const PROBES: usize = 100;

/// As many namespaces as nodes, with the same names.
pub fn paper_cluster() -> Result<()> {
    let names: Vec<_> = (0..NAMESPACES).map(shard).collect();
    // Deleting them all would take longer than a new lab does.
    afterwards(|| lab::run(&["down"]).and_then(|_| Node::ApiOnly.boot()));
    nodes(&names)?;
    create_all(names.iter().map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})))?;
    let accounts = ["get", "serviceaccounts", "-A", "--field-selector=metadata.name=default", "-o", "name"];
    poll("the namespaces' accounts", || Ok(lab::kubectl(&accounts)?.lines().count() > NAMESPACES + 4))
}

/// The name of both a namespace and a node.
pub fn shard(index: usize) -> String {
    format!("paper-{}", index % NAMESPACES)
}

pub fn paper_pod(number: usize, shard: &str, owners: Value) -> Call {
    let mut object = realistic(number);
    object["metadata"]["namespace"] = shard.into();
    object["metadata"]["labels"][UNWATCHED] = "".into();
    object["metadata"]["ownerReferences"] = owners;
    object["spec"]["nodeName"] = shard.into();
    Call::Create { path: format!("/api/v1/namespaces/{shard}/pods"), object }
}

/// `pace` are curl's flags.
fn create(indexes: std::ops::Range<usize>, pace: &[&str]) -> Result<()> {
    bulk::send(indexes.map(|index| paper_pod(index, &shard(index), json!([]))), pace)
}

/// Creates Pods one by one. Returns the median and the longest time from the end of a creation to the end of the
/// controller's write, and the median time that a creation took.
fn probe(controller: &Controller, first: usize) -> Result<String> {
    let mark = audit::mark()?;
    create(first..first + PROBES, &["--rate", "5/s"])?;
    let (mut delays, mut creations) = (Vec::new(), Vec::new());
    poll("every new Pod's policy", || {
        let mut created = BTreeMap::new();
        (delays, creations) = (Vec::new(), Vec::new());
        let calls = mark.everyones_calls()?;
        for call in calls.iter().filter(|call| call.verb == "create" && call.uri.ends_with("/pods")) {
            created.insert(&call.name, call.ended);
            creations.push(call.ended.duration_since(call.received)?);
        }
        for call in calls.iter().filter(|call| call.user == USER && call.verb == "patch" && call.code == 200) {
            delays.extend(created.remove(&call.name).map(|at| call.ended.duration_since(at).unwrap_or_default()));
        }
        Ok(delays.len() == PROBES)
    })?;
    Ok(format!(
        "a new Pod has its policy after {:.1?} at the median and {:.1?} at most; its creation took {:.1?}; {} Pods wait",
        percentile(&delays, 50),
        percentile(&delays, 100),
        percentile(&creations, 50),
        controller.metric("backlog")?
    ))
}

/// The controller's writes in the next half minute, but for those to its Lease.
fn writes_from(mark: &audit::Mark) -> Result<usize> {
    agent::let_sweeps_pass(3);
    let is_write = |call: &&audit::Call| call.user == USER && call.verb == "patch" && !call.uri.contains("/leases/");
    Ok(mark.everyones_calls()?.iter().filter(is_write).count())
}

fn twenty_thousand_pods() -> Result<()> {
    let binary = agent::binary()?;
    paper_cluster()?;

    let controller = Controller::start(&binary, 9465)?;
    let blocks = json!({"selector": {}, "guard": true, "rescue": {"max": {"memory": "2x"}}, "boost": {"cpu": "4x"}});
    let mut policy = cluster_policy("everything", blocks);
    govern(&policy)?;
    create(0..PODS, &AT_ONCE)?;
    controller.comes_to_rest()?;
    figure(&format!("{PODS} Pods, at rest: {}", probe(&controller, PODS)?));

    let began = Instant::now();
    policy["spec"]["rescue"]["max"]["memory"] = "4x".into();
    lab::apply(&policy)?;
    poll("the change to begin", || Ok(controller.metric("backlog")? > 0))?;
    figure(&format!("during a change for every Pod: {}", probe(&controller, PODS + PROBES)?));
    poll("half of the change", || Ok(controller.metric("backlog")? < (PODS / 2) as u64))?;
    controller.comes_to_rest()?;
    figure(&format!("the change took {:.0?}", began.elapsed()));
    same("the governed Pods", &controller.metric("governed_pods")?, &((PODS + 2 * PROBES) as u64))?;
    agent::let_sweeps_pass(0);
    figure(&format!("writes in 31 s at rest: {}", writes_from(&audit::mark()?)?));
    figure(&format!("most resident memory so far: {} MiB", controller.peak_memory()? / 1024));

    let mark = audit::mark()?;
    controller.terminate()?;
    let controller = Controller::start(&binary, 9465)?;
    controller.comes_to_rest()?;
    figure(&format!("writes after a restart: {}; {} MiB", writes_from(&mark)?, controller.peak_memory()? / 1024));

    // The new API server cannot resume a watch from before that change, so the controller holds two lists at once.
    controller.signal("STOP")?;
    lab::kubectl(&["create", "configmap", "change", "-n", "paper-0"])?;
    lab::run(&["apiserver", "restart"])?;
    let mark = audit::mark()?;
    controller.signal("CONT")?;
    poll("a new list of all Pods", || {
        let is_page = |call: &&audit::Call| call.user == USER && call.verb == "list" && call.uri.contains("/pods?");
        Ok(mark.everyones_calls()?.iter().filter(is_page).count() > PODS / 500)
    })?;
    let writes = writes_from(&mark)?;
    figure(&format!("writes after a restart of the API server: {writes}; {} MiB", controller.peak_memory()? / 1024));
    Ok(())
}
