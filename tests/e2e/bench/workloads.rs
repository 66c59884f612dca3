//! The controller with many workloads under `Apply`. The benchmark stands in for their controllers and their agents.
//! The target is at most twelve writes of a workload's status in a day, which the stories count on a fake clock.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::bulk::{self, AT_ONCE, Call};
use super::controller::{paper_cluster, paper_pod, shard};
use super::figure;
use super::reported::annotations;
use crate::case;
use crate::harness::controller::{Controller, USER, cluster_policy, govern};
use crate::harness::pod::{items, text};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(five_thousand_workloads).on(Node::ApiOnly)]
}

const WORKLOADS: usize = 5000;
const REPLICAS: usize = 3;

/// The metadata of every object at this path, by its name.
fn listed(path: &str) -> Result<BTreeMap<String, Value>> {
    let list: Value = serde_json::from_str(&lab::kubectl(&["get", "--raw", path])?)?;
    Ok(items(&list["items"]).map(|it| (text(&it["metadata"]["name"]).to_owned(), it["metadata"].clone())).collect())
}

fn owned_by(kind: &str, owner: &Value) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner["name"], "uid": owner["uid"], "controller": true}])
}

fn create_workloads() -> Result<()> {
    let controller = |index: usize, kind: &str, metadata: Value| {
        let mut object = Manifest::new("paper", "", "").deployment(&format!("shop{index}"), REPLICAS);
        (object["kind"], object["metadata"]) = (kind.into(), metadata);
        Call::Create { path: format!("/apis/apps/v1/namespaces/{}/{}s", shard(index), kind.to_lowercase()), object }
    };
    let deployment = |index| controller(index, "Deployment", json!({"name": format!("shop{index}")}));
    bulk::send((0..WORKLOADS).map(deployment), &AT_ONCE)?;
    let deployments = listed("/apis/apps/v1/deployments")?;
    let set = |index| {
        let owners = owned_by("Deployment", &deployments[&format!("shop{index}")]);
        controller(index, "ReplicaSet", json!({"name": format!("shop{index}-5d9"), "ownerReferences": owners}))
    };
    bulk::send((0..WORKLOADS).map(set), &AT_ONCE)?;
    let sets = listed("/apis/apps/v1/replicasets")?;
    let pod = |number| {
        let index = number / REPLICAS;
        paper_pod(number, &shard(index), owned_by("ReplicaSet", &sets[&format!("shop{index}-5d9")]))
    };
    bulk::send((0..WORKLOADS * REPLICAS).map(pod), &AT_ONCE)
}

fn report<'a>(pods: impl Iterator<Item = &'a Value>, last_hour: u64) -> Result<()> {
    let call = |pod: &Value| {
        let (namespace, name) = (text(&pod["namespace"]), text(&pod["name"]));
        let notes = annotations(&pod["uid"], last_hour);
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/status");
        Call::Report { path, patch: json!({"metadata": {"annotations": notes}}), node: namespace.into() }
    };
    bulk::send(pods.map(call), &AT_ONCE)
}

fn tally(when: &str, mark: &audit::Mark, controller: &Controller) -> Result<()> {
    let mut counts = BTreeMap::<_, usize>::new();
    for call in mark.everyones_calls()? {
        if call.user == USER && ["create", "patch"].contains(&call.verb.as_str()) && !call.uri.contains("/leases") {
            let path = call.uri.split('?').next().unwrap_or_default();
            let kind = ["workloadsizes", "pods"].into_iter().find(|kind| path.contains(kind)).unwrap_or("others");
            let part = if path.ends_with("/status") { "/status" } else { "" };
            *counts.entry(format!("{} {kind}{part}", call.verb)).or_default() += 1;
        }
    }
    figure(&format!("{when}: {counts:?}; at most {} MiB so far", controller.peak_memory()? / 1024));
    Ok(())
}

/// Waits until it has written nothing for half a minute.
fn comes_to_rest(controller: &Controller) -> Result<()> {
    poll("the controller to lead", || Ok(controller.metric("pods")? > 0))?;
    let (mut writes, deadline) = (None, Instant::now() + Duration::from_hours(1));
    while writes.replace(controller.metric("writes_total")?) != writes || controller.metric("backlog")? > 0 {
        ensure!(Instant::now() < deadline, "the controller keeps writing");
        agent::let_sweeps_pass(3);
    }
    Ok(())
}

fn five_thousand_workloads() -> Result<()> {
    let binary = agent::binary()?;
    paper_cluster()?;
    // The controller manager would take a quarter of an hour for the Pods, and would count the benchmark's as surplus.
    lab::run(&["exec", "bash", "-c", &format!("kill $(<{})", lab::file("controllers.pid")?.display())])?;
    create_workloads()?;
    let pods = listed("/api/v1/pods")?;
    report(pods.values(), 25)?;

    let (mark, began) = (audit::mark()?, Instant::now());
    let controller = Controller::start(&binary, 9465)?;
    govern(&cluster_policy("everything", json!({"selector": {}, "rightSize": {"mode": "Apply"}})))?;
    comes_to_rest(&controller)?;
    tally(&format!("from the policy to rest, in {:.0?}", began.elapsed()), &mark, &controller)?;
    let states = lab::kubectl(&["get", "workloadsizes", "-A", "-o", "jsonpath={.items[*].status.state}"])?;
    same("the learned sizes", &states.split(' ').filter(|state| *state == "Learned").count(), &WORKLOADS)?;

    let mark = audit::mark()?;
    report(pods.values(), 30)?;
    comes_to_rest(&controller)?;
    tally("for a further report of every Pod", &mark, &controller)?;

    let mark = audit::mark()?;
    controller.terminate()?;
    let controller = Controller::start(&binary, 9465)?;
    comes_to_rest(&controller)?;
    tally("after a restart", &mark, &controller)
}
