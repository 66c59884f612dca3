//! Nodes that right-sizing has let become too full, with simulated nodes to move to.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{apply, free_memory, has_memory, memory, usage};
use crate::case;
use crate::cases::workloads::at_creation;
use crate::harness::controller::Controller;
use crate::harness::objects::{list, pods_of, temporary};
use crate::harness::pod::{NAMESPACE, condition, items, spec_of, text};
use crate::harness::prelude::*;
use crate::harness::sizes::bytes;
use crate::harness::stand_ins::StandIns;
use crate::stand_in::{HOUR, NAME, Script};

pub fn cases() -> Vec<Case> {
    let mut cases = vec![
        case!(a_service_that_climbs_back_on_a_full_node_is_moved).alone(),
        case!(only_a_pod_that_may_go_is_moved_and_only_one_of_its_workload).on(Node::ApiOnly).alone().slow(),
        case!(a_node_that_reports_absurd_usage_loses_only_its_own_pods_and_slowly).on(Node::ApiOnly).alone().slow(),
    ];
    if long() {
        let days =
            [case!(fifty_nodes_come_to_rest_with_sizes_at_creation), case!(fifty_nodes_come_to_rest_without_them)];
        cases.extend(days.map(|case| case.on(Node::ApiOnly).alone().slow()));
    }
    cases
}

/// Selects the Pods of this file's cases.
const ALL: &str = "moves";

fn govern_all() -> Result<()> {
    apply(ALL, json!({"selector": {"matchExpressions": [{"key": ALL, "operator": "Exists"}]}}))
}

fn start_controller() -> Result<Controller> {
    Controller::start(env!("CARGO_BIN_EXE_resize-agent"), 9465)
}

fn replica(name: &str, load: &str, memory: &str) -> Manifest {
    Manifest::new(name, load, &format!("cpu=100m/ memory={memory}/")).label(ALL, "")
}

fn all_pods() -> Result<Vec<Value>> {
    list("pods", ALL)
}

/// The Pod and the message of each event of this reason, among the Pods whose names begin with `start`.
fn events(reason: &str, start: &str) -> Result<Vec<(String, String)>> {
    let found = lab::kubectl_json(&["get", "events", "-n", NAMESPACE, &format!("--field-selector=reason={reason}")])?;
    let each =
        items(&found["items"]).map(|it| (text(&it["involvedObject"]["name"]).to_owned(), text(&it["message"]).into()));
    Ok(each.filter(|(pod, _)| pod.starts_with(start)).collect())
}

fn await_event(reason: &str, start: &str, words: &str) -> Result<()> {
    poll(&format!("{reason} on {start}"), || Ok(events(reason, start)?.iter().any(|(_, said)| said.contains(words))))
}

fn is_served(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && usage(pod)["starved"].is_null() && memory(pod).is_some()
}

pub fn a_service_that_climbs_back_on_a_full_node_is_moved() -> Result<()> {
    govern_all()?;
    temporary(&replica("climber", "anon=20 climb=300,20", "400Mi").deployment("climber", 2))?;
    let pods = pods_of("app=climber", 2)?;
    pods.iter().try_for_each(|pod| has_memory(pod, 0..64))?;
    let free = free_memory()?;
    let honest = Manifest::new("honest", &format!("anon={}", free - 700), &format!("memory={free}Mi/")).start()?;
    let _nodes = StandIns::start(Script { least_nodes: 1, most_nodes: 1, ..Script::default() })?;

    pods[0].app().signal("USR2")?;
    pods[0].event("ContainerStarved")?;
    pods[0].event("ContainerMoved")?;
    let has_arrived = |pod: &Value| text(&pod["spec"]["nodeName"]).starts_with(NAME) && is_served(pod);
    poll("the replacement", || Ok(list("pods", "app=climber")?.iter().any(has_arrived)))?;
    same("the moves", &events("ContainerMoved", "climber")?.len(), &1)?;
    same("the kubelet's evictions", &events("Evicted", "")?, &[])?;
    same("the node", &condition(&lab::kubectl_json(&["get", "node/node1"])?, "Ready")["status"], "True")?;
    [&honest, &pods[1]].into_iter().try_for_each(Pod::unharmed)
}

fn only_a_pod_that_may_go_is_moved_and_only_one_of_its_workload() -> Result<()> {
    at_creation::install()?;
    let controller = start_controller()?;
    let mut nodes = StandIns::start(Script { least_nodes: 1, most_nodes: 1, ..Script::default() })?;
    nodes.uses("", 200)?;
    nodes.uses("free", 240)?;
    govern_all()?;
    let scratch = json!([{"name": "data", "emptyDir": {}}]);
    temporary(&replica("alone", "", "1Gi").deployment("alone", 1))?;
    temporary(&replica("data", "", "400Mi").set("volumes", scratch).deployment("data", 2))?;
    temporary(&replica("budgeted", "", "400Mi").deployment("budgeted", 2))?;
    temporary(&replica("free", "", "400Mi").deployment("free", 2))?;
    temporary(&json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "none", "namespace": NAMESPACE},
        "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "budgeted"}}},
    }))?;
    let lowered = || {
        Ok::<_, anyhow::Error>(all_pods()?.iter().filter_map(memory).filter(|it| *it < mib(400)).collect::<Vec<_>>())
    };
    poll("seven lower requests", || nodes.history().and(Ok(lowered()?.len() == 7)))?;
    let names = || {
        Ok::<_, anyhow::Error>(
            all_pods()?.iter().map(|pod| pod["metadata"]["name"].to_string()).collect::<BTreeSet<_>>(),
        )
    };
    let before = names()?;
    let left = 4096 - (lowered()?.iter().sum::<u64>() >> 20);
    super::filler(left).create()?.wait("a node", |pod| pod["status"]["phase"] == "Running")?;

    controller.terminate()?;
    nodes.uses("alone", 400)?;
    await_event("ContainerStarved", "alone", "more memory")?;
    let controller = start_controller()?;
    await_event("ContainerMoved", "free", "lacks")?;
    poll("room for the starved Pod", || {
        Ok(list("pods", "app=alone")?.iter().all(|pod| memory(pod) >= Some(mib(400))))
    })?;
    let is_pending = |pod: &&Value| condition(pod, "PodScheduled")["reason"] == "Unschedulable";
    let replacement = all_pods()?.iter().find(is_pending).context("no Pod is Pending")?.clone();
    let size = bytes(&spec_of(&replacement, "app")["resources"]["requests"]["memory"])?;
    ensure!((mib(301)..mib(400)).contains(&size), "the replacement requests {size}");

    drop(controller);
    let _controller = start_controller()?;
    nodes.uses("alone", 700)?;
    await_event("ContainerMoveSkipped", "free", "another is not ready")?;
    nodes.uses("alone", 400)?;
    nodes.change(|script| script.most_nodes = 2)?;
    poll("every Pod to be served", || Ok(all_pods()?.iter().all(is_served)))?;
    let gone: Vec<_> = before.difference(&names()?).cloned().collect();
    ensure!(matches!(&gone[..], [pod] if pod.contains("free")), "these have gone: {gone:?}");
    same("the nodes", &nodes.history()?, &(2, 0))
}

/// The controller is killed between the first move's status and its eviction.
fn a_node_that_reports_absurd_usage_loses_only_its_own_pods_and_slowly() -> Result<()> {
    at_creation::install()?;
    let controller = start_controller()?;
    let mut nodes = StandIns::start(Script { least_nodes: 2, most_nodes: 8, ..Script::default() })?;
    nodes.uses("", 200)?;
    govern_all()?;
    for name in ["red", "green", "blue", "grey"] {
        let own = json!({"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": "kubernetes.io/hostname"});
        let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [own]}});
        temporary(&replica(name, "", "900Mi").set("affinity", apart).deployment(name, 2))?;
    }
    let is_lowered = |pod: &&Value| memory(pod).is_some_and(|memory| memory < mib(400));
    poll("lower requests", || nodes.history().and(Ok(all_pods()?.iter().filter(is_lowered).count() == 8)))?;
    let liar = format!("{NAME}-1");
    let (its_own, others): (Vec<_>, Vec<_>) = all_pods()?.into_iter().partition(|pod| pod["spec"]["nodeName"] == liar);

    let mark = audit::mark()?;
    let evictions = || {
        let is_eviction = |call: &audit::Call| call.uri.contains("/eviction") && !call.uri.contains("dryRun");
        anyhow::Ok(mark.everyones_calls()?.into_iter().filter(is_eviction).collect::<Vec<_>>())
    };
    nodes.change(|script| _ = script.misread.insert(liar.clone(), 3000))?;
    let moved = ["get", "workloadsizes", "-n", NAMESPACE, "-o", "jsonpath={..lastMove.pod}"];
    poll("a move's status", || Ok(!lab::kubectl(&moved)?.is_empty()))?;
    drop(controller);
    let _controller = start_controller()?;
    poll("two evictions", || Ok(evictions()?.len() >= 2))?;

    let evictions = evictions()?;
    let names: BTreeSet<_> = evictions.iter().map(|call| call.name.as_str()).collect();
    let is_its_own = |name: &&str| its_own.iter().any(|pod| pod["metadata"]["name"] == *name);
    ensure!(names.len() == evictions.len() && names.iter().all(is_its_own), "it has evicted {evictions:?}");
    let gap = evictions[1].received.duration_since(evictions[0].received)?;
    ensure!(gap >= Duration::from_secs(30), "two evictions were {gap:?} apart");
    let now = all_pods()?;
    let is_as_before = |old: &Value| {
        now.iter().any(|pod| pod["metadata"]["uid"] == old["metadata"]["uid"] && memory(pod) == memory(old))
    };
    ensure!(others.len() == 4 && others.iter().all(is_as_before), "a Pod on another node has changed");
    Ok(())
}

fn fifty_nodes_come_to_rest_with_sizes_at_creation() -> Result<()> {
    at_creation::install()?;
    let nodes = daily_cycle()?;
    ensure!(nodes <= 25, "it has {nodes} nodes");
    Ok(())
}

fn fifty_nodes_come_to_rest_without_them() -> Result<()> {
    daily_cycle().map(drop)
}

/// 100 Pods, whose templates fill 50 nodes. Returns the number of nodes at the end.
fn daily_cycle() -> Result<usize> {
    // Those of the other variant are about Pods of the same names.
    lab::kubectl(&["delete", "events", "-n", NAMESPACE, "--field-selector=reason=ContainerMoved"])?;
    let _controller = start_controller()?;
    let mut nodes = StandIns::start(Script { least_nodes: 50, most_nodes: 80, ..Script::default() })?;
    nodes.uses("", 400)?;
    govern_all()?;
    let deployment = |index| replica("shop", "", "2Gi").deployment(&format!("shop-{index:02}"), 4);
    temporary(&json!({"apiVersion": "v1", "kind": "List", "items": (0..25).map(deployment).collect::<Vec<_>>()}))?;
    let is_lowered = |pod: &&Value| memory(pod).is_some_and(|memory| memory < mib(1024));
    poll("lower requests", || nodes.history().and(Ok(all_pods()?.iter().filter(is_lowered).count() == 100)))?;
    nodes.change(|script| (script.least_nodes, script.consolidates) = (1, true))?;

    let packed = comes_to_rest(&mut nodes, Duration::ZERO)?;
    // Each day rises by 160 MiB and falls again, and the workloads peak at eight different hours.
    let day = |peak: u64| (0..24_u64).map(|hour| 560 - 20 * hour.abs_diff(peak).min(8)).collect();
    nodes
        .change(|script| script.memory.extend((0..25).map(|index| (format!("shop-{index:02}"), day(8 + index % 8)))))?;
    let first_day = comes_to_rest(&mut nodes, 24 * HOUR)?;
    eprintln!("  => nodes added and drained, and moves: {packed:?} at first, and {first_day:?} after a day");
    let ((added, drained), moves) = first_day;
    ensure!(drained > 0 && added <= 100 && drained <= 100 && moves <= 100, "that is too many");
    same("the changes on the second day", &comes_to_rest(&mut nodes, 24 * HOUR)?, &first_day)?;
    Ok(added - drained)
}

/// Plays the traces for at least `span`, and then until every Pod is served, and no node or Pod has come or gone for a
/// minute. Returns how many nodes were added and drained by then, and how many Pods were moved.
fn comes_to_rest(nodes: &mut StandIns, span: Duration) -> Result<((usize, usize), usize)> {
    let began = Instant::now();
    let mut last = (((0, 0), 0), began);
    while began.elapsed() < span || last.1.elapsed() < Duration::from_mins(1) {
        let present = (nodes.history()?, events("ContainerMoved", "shop")?.len());
        ensure!(began.elapsed() < Duration::from_mins(15), "there is no rest after {present:?}");
        if present != last.0 || !all_pods()?.iter().all(is_served) {
            last = (present, Instant::now());
        }
        std::thread::sleep(Duration::from_secs(2));
    }
    Ok(last.0)
}
