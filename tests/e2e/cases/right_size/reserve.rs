//! The reserve, and the Guaranteed Pods whose memory it lets the agent lower.

use serde_json::Value;

use super::{apply, filler, free_memory, has_memory, memory, pending, usage};
use crate::case;
use crate::cases::rescue::armed;
use crate::harness::pod::{items, status_of, text};
use crate::harness::prelude::*;
use crate::harness::sizes::bytes;

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(a_growth_gets_its_room_and_a_pending_pod_does_not),
        case!(a_lowered_guaranteed_pod_restarts_and_climbs_back_on_a_full_node),
        case!(cold_cache_is_given_up_and_a_hot_file_set_is_not),
    ];
    cases.map(Case::alone).into()
}

/// Installs the reserve until the case ends, and returns its placeholder once that holds its share.
pub fn reserve(percent: u64) -> Result<Pod> {
    let placeholder = as_shipped()?;
    placeholder.annotate(&format!("resize-agent/reserve=memory={percent}%"))?;
    let allocatable = bytes(&lab::kubectl_json(&["get", "node/node1"])?["status"]["allocatable"]["memory"])?;
    placeholder.wait("its share", |pod| held(pod) == (allocatable / 100 * percent) >> 20)?;
    Ok(placeholder)
}

fn as_shipped() -> Result<Pod> {
    let manifests = lab::source("deploy/reserve");
    let selector = "-lapp.kubernetes.io/name=resize-agent-reserve";
    lab::kubectl(&["apply", "-k", &manifests])?;
    afterwards(move || lab::kubectl(&["delete", "-k", &manifests, "--cascade=foreground", TIMEOUT]));
    let mut found = Value::Null;
    poll("the placeholder", || {
        found = lab::kubectl_json(&["get", "pods", "-n", "resize-agent", selector])?["items"][0].take();
        Ok(found["status"]["phase"] == "Running")
    })?;
    Pod::adopt(&found)
}

/// In MiB.
fn held(placeholder: &Value) -> u64 {
    bytes(&status_of(placeholder, "placeholder")["resources"]["requests"]["memory"]).unwrap_or_default() >> 20
}

fn opt_in(name: &str) -> Result<()> {
    apply(
        name,
        json!({"rightSize": {"guaranteed": true, "resources": ["memory"]}, "rescue": {"max": {"memory": "1x"}}}),
    )
}

fn guaranteed(app: &str, load: &str, mebibytes: u64) -> Manifest {
    Manifest::new(app, load, &format!("cpu=150m/150m memory={mebibytes}Mi/{mebibytes}Mi")).label("app", app)
}

fn is_not_lowered(pod: &Pod, because: &str) -> Result<()> {
    let is_told = |pod: &Value| {
        let usage = usage(pod);
        usage["learned"] == true && items(&usage["notes"]).any(|note| text(note).contains(because))
    };
    pod.wait(&format!("the note \"{because}\""), is_told)?;
    agent::let_sweeps_pass(1);
    same("its generation", &pod.now()["metadata"]["generation"], &1)
}

fn a_growth_gets_its_room_and_a_pending_pod_does_not() -> Result<()> {
    Pod::drain()?;
    let placeholder = reserve(10)?;
    let full = held(&placeholder.now());
    let pod = Manifest::new("grower", "", "memory=128Mi/1Gi").start()?;
    let small = filler(400).start()?;
    filler(free_memory()?).start()?;
    let waiting = pending(64)?;

    pod.request("memory=256Mi/")?.completes()?;
    pod.patch("memory=384Mi/")?.completes()?;
    placeholder.wait("256Mi to be lent", |pod| held(pod).abs_diff(full - 256) <= 1)?;
    ensure!(waiting.now()["spec"]["nodeName"].is_null(), "the Pending Pod got the room");
    // The room of a Pod that leaves is the scheduler's first, and the reserve takes what is left of it.
    small.kubectl("delete", &["--now"])?;
    waiting.started()?;
    placeholder.wait("its whole share", |pod| held(pod) == full)?;
    same("the placeholder's restarts", &status_of(&placeholder.now(), "placeholder")["restartCount"], &0)
}

fn a_lowered_guaranteed_pod_restarts_and_climbs_back_on_a_full_node() -> Result<()> {
    Pod::drain()?;
    opt_in("opted")?;
    apply("wary", json!({"rightSize": {"resources": ["memory"]}, "rescue": {"max": {"memory": "1x"}}}))?;
    // Its start-up peak is 40 MiB, which a signal frees.
    let create = |app: &str| guaranteed(app, "anon=40 climb=220,100000", 256).create();
    let pods = (0..if long() { 10 } else { 2 }).map(|_| create("opted")).collect::<Result<Vec<_>>>()?;
    let wary = create("wary")?;
    for pod in &pods {
        pod.started()?;
        pod.app().signal("USR1")?;
    }
    is_not_lowered(&pods[0], "no reserve")?;
    let placeholder = as_shipped()?;
    if long() {
        placeholder.annotate("resize-agent/reserve=up to 50%")?;
    }
    placeholder.wait("the memory of those that opt in", |pod| held(pod) == 256 * pods.len() as u64)?;
    pods.iter().try_for_each(|pod| has_memory(pod, 40..100))?;
    is_not_lowered(&wary, "rightSize.guaranteed")?;
    filler(free_memory()?).start()?;
    let waiting = pending(64)?;

    for pod in &pods {
        pod.app().signal("TERM")?;
        pod.lives_to_see("a restart", |pod| {
            status_of(pod, "app")["restartCount"] == 1 && status_of(pod, "app")["ready"] == true
        })?;
        pod.lives_to_say("ready")?;
        pod.app().signal("USR1")?;
        armed(&pod.app())?;
        pod.app().signal("USR2")?;
        pod.lives_to_say("climbed")?;
        has_memory(pod, 225..257)?;
    }
    ensure!(waiting.now()["spec"]["nodeName"].is_null(), "the Pending Pod got the room");
    pods.iter().try_for_each(Pod::never_killed)
}

fn cold_cache_is_given_up_and_a_hot_file_set_is_not() -> Result<()> {
    Pod::drain()?;
    reserve(20)?;
    // A sweep that saw the file's pages dirty would leave room for them for an hour.
    let cold = guaranteed("cached", "anon=30 clean=100", 512).start()?;
    let hot = guaranteed("cached", "anon=30 cache=100 reread", 512).start()?;
    opt_in("cached")?;
    has_memory(&cold, 30..80)?;
    has_memory(&hot, 130..320)?;
    agent::let_sweeps_pass(1);
    let before = hot.app().count("memory.stat", "workingset_refault_file")?;
    agent::let_sweeps_pass(2);
    let refaults = hot.app().count("memory.stat", "workingset_refault_file")? - before;
    ensure!(refaults < 256, "it has read back {refaults} pages");
    let lowest = hot.history().iter().filter_map(memory).min();
    ensure!(lowest > Some(mib(130)), "its limit has been {lowest:?}");
    hot.has_no_event("ContainerThrashing")?;
    cold.unharmed()?;
    hot.unharmed()
}
