//! Ceilings promise more memory than the node has, and every heap goes for it.

use super::{Row, ceiling};
use crate::case;
use crate::cases::rescue::armed;
use crate::harness::pod::{items, status_of, text};
use crate::harness::prelude::*;
use crate::harness::sizes::bytes;
use crate::harness::trials::{MAX, Trials};

pub fn rows() -> Vec<Row> {
    vec![row!(heaps_of_1700_mib_share_what_is_free).alone(), row!(ceilings_of_twice_the_node_harm_no_bystander).alone()]
}

pub fn cases() -> Vec<Case> {
    vec![case!(a_neighbours_hot_cache_is_not_free_memory).alone()]
}

fn heaps_of_1700_mib_share_what_is_free(count: usize) -> Result<Trials> {
    overbook(count.max(4), 3072, 1700)
}

/// No heap reaches its ceiling, so the node is the only reason for a kill.
fn ceilings_of_twice_the_node_harm_no_bystander(count: usize) -> Result<Trials> {
    let count = count.max(8);
    let each = 2 * capacity()? / mib(1) / u64::try_from(count)?;
    overbook(count, each, each * 4 / 5)
}

/// The kubelet counts active page cache as used, and evicts by that figure.
fn a_neighbours_hot_cache_is_not_free_memory() -> Result<()> {
    Pod::drain()?;
    let earlier = shortages()?;
    let neighbour = Manifest::new("reader", "cache=900 reread", "memory=1Gi/").start()?;
    let heap = capacity()? / mib(1);
    let manifest = Manifest::new("greedy", &format!("climb={heap},200"), "cpu=10m/ memory=64Mi/256Mi");
    let [pod, twin] = manifest.annotate(MAX, &ceiling("64Gi")).twins_say("ready")?;
    armed(&pod.app())?;
    twin.app().signal("USR2")?;
    twin.is_killed()?;
    pod.app().signal("USR2")?;
    // The classic LRU lets the neighbour's cache go inactive bit by bit, and each bit is a further step.
    while pod.restarts() == 0 {
        let generation = pod.now()["metadata"]["generation"].take();
        pod.wait("a step or the kill", |now| {
            now["metadata"]["generation"] != generation || status_of(now, "app")["restartCount"] != 0
        })?;
    }
    pod.is_killed()?;
    lives_or_is_told_why(&pod)?;
    let peak: u64 = pod.cgroup().read("memory.peak")?.parse()?;
    ensure!(peak > capacity()? / 2, "the heap got only {} MiB", peak / mib(1));
    same("the node's taints", &lab::kubectl_json(&["get", "node/node1"])?["spec"]["taints"], &json!(null))?;
    node_is_spared(&earlier, &neighbour)
}

fn capacity() -> Result<u64> {
    bytes(&lab::kubectl_json(&["get", "node", "node1"])?["status"]["capacity"]["memory"])
}

/// Each sign that the node itself ran out, from the kernel's log and from the Node's events.
fn shortages() -> Result<Vec<String>> {
    let mut signs: Vec<_> = lab::ssh("dmesg | grep global_oom || true")?.lines().map(str::to_owned).collect();
    let events = lab::kubectl_json(&["get", "events", "-A", "--field-selector=involvedObject.kind=Node"])?;
    let events =
        items(&events["items"]).filter(|event| ["SystemOOM", "EvictionThresholdMet"].contains(&text(&event["reason"])));
    signs.extend(events.map(|event| format!("{} at {}", event["message"], event["lastTimestamp"])));
    Ok(signs)
}

fn overbook(count: usize, ceiling_mib: u64, heap_mib: u64) -> Result<Trials> {
    Pod::drain()?;
    let earlier = shortages()?;
    // With no request, it is the first choice of both the kernel and the kubelet.
    let bystander = Manifest::new("bystander", "anon=200", "").create()?;
    let manifest = Manifest::new("greedy", &format!("climb={heap_mib},100"), "cpu=10m/ memory=64Mi/256Mi")
        .annotate(MAX, &ceiling(&format!("{ceiling_mib}Mi")));
    let mut trials = Trials::start(count, &manifest)?;
    bystander.started()?;
    trials.check(|pod| armed(&pod.app()));
    trials.climb()?;
    trials.check(|pod| pod.says_or_is_killed("climbed"));

    // Before the events too, or a node that has run out would have the case wait for them in vain.
    node_is_spared(&earlier, &bystander)?;
    trials.check(lives_or_is_told_why);
    node_is_spared(&earlier, &bystander)?;
    if trials.verdicts.iter().all(Result::is_ok) {
        let served = served(&trials.pods)?;
        trials.notes.push(format!("{served} of {count} were served in full"));
    }
    trials.and_bare_dies()
}

fn node_is_spared(earlier: &[String], bystander: &Pod) -> Result<()> {
    let signs: Vec<_> = shortages()?.into_iter().filter(|sign| !earlier.contains(sign)).collect();
    ensure!(signs.is_empty(), "the node ran out of memory: {:.300}", signs.join("; "));
    same("the bystander's phase", &bystander.now()["status"]["phase"], "Running")?;
    bystander.unharmed().context("the bystander")
}

fn lives_or_is_told_why(pod: &Pod) -> Result<()> {
    same("the phase", &pod.now()["status"]["phase"], "Running")?;
    if pod.kills()? == 0 {
        return Ok(());
    }
    ensure!(pod.cgroup().count("memory.events", "oom")? > 0, "killed under its own limit");
    mentions(text(&pod.event("ContainerOOMKilled")?["message"]), &["node has no memory to spare"])
}

/// An agent that rescued nobody would spare the node too, so the heaps must have got a good part of it.
fn served(pods: &[Pod]) -> Result<usize> {
    let (mut peaks, mut served) = (0, 0);
    for pod in pods {
        peaks += pod.cgroup().read("memory.peak")?.parse::<u64>()?;
        served += usize::from(pod.kills()? == 0);
    }
    ensure!(served < pods.len(), "every heap fitted, so the scenario proves nothing");
    ensure!(peaks > capacity()? * 2 / 3, "the heaps got only {} MiB between them", peaks / mib(1));
    Ok(served)
}
