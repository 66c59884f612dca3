//! What the agent reads from running processes, and what it sets in them.

use super::{JAVA_17, NEWEST, heap, plugin, runtime, tmp};
use crate::case;
use crate::harness::controller::{govern, policy};
use crate::harness::objects::temporary;
use crate::harness::pod::NAMESPACE;
use crate::harness::prelude::*;

const SIZE: &str = "cpu=10m/ memory=64Mi/512Mi";

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_cap_from_an_image_a_secret_or_a_file_refuses_a_shrink_and_no_secret_gets_out),
        case!(an_oom_score_follows_the_request_to_where_the_kubelet_would_start_it),
        case!(counters_that_are_no_small_whole_file_in_the_container_are_ignored).with(Install::Service).alone(),
        case!(without_the_rights_all_else_works_and_doctor_says_what_is_off).with(Install::Service).alone(),
    ]
}

fn has_cap(pod: &Pod, flag: &str) -> Result<serde_json::Value> {
    Ok(runtime(&pod.wait(&format!("the cap {flag}"), |pod| runtime(pod)["cap"]["flag"] == flag)?))
}

fn a_cap_from_an_image_a_secret_or_a_file_refuses_a_shrink_and_no_secret_gets_out() -> Result<()> {
    let values = json!({"JAVA_TOOL_OPTIONS": "-Dkey=hunter2 -Xmx320m", "PASSWORD": "hunter2-maxmemory 9g -Xmx9g"});
    let name = json!({"name": "hidden", "namespace": NAMESPACE});
    temporary(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": name, "stringData": values}))?;
    govern(&policy("hidden", json!({})))?;
    let with_secret =
        |manifest: Manifest| manifest.set_on("app", "envFrom", json!([{"secretRef": {"name": "hidden"}}]));
    for (manifest, flag) in [
        (heap(JAVA_17, "hidden", "", "8 8", SIZE)?.set_on("app", "command", json!(["/start"])), "-Xmx300m"),
        (with_secret(heap(NEWEST, "hidden", "", "8 8", SIZE)?), "-Xmx320m"),
        (heap(NEWEST, "hidden", "@/options", "8 8", SIZE)?, "-Xmx310m"),
        (with_secret(heap(JAVA_17, "hidden", "-XX:-UsePerfData @options", "8 8", SIZE)?), "-Xmx310m"),
    ] {
        let pod = manifest.start()?;
        has_cap(&pod, flag)?;
        mentions(&pod.request("memory=/256Mi")?.reaches("MemoryInUse")?, &["Refused", flag])?;
        mentions(&plugin("set --limits memory=256Mi --dry-run", &pod)?, &[flag, "exit 1"])?;
        mentions(&plugin("explain", &pod)?, &["Runtime: app: JVM heap cap 3", flag])?;
        pod.specifies("app", "limits/memory", "512Mi")?;
        pod.unharmed()?;
        let events = lab::kubectl(&["get", "events", "-n", NAMESPACE, "-o", "json"])?;
        for told in [json!(pod.history()).to_string(), events, agent::log()?, agent::http("/metrics")?] {
            ensure!(!told.contains("hunter2") && !told.contains("9g -"), "a secret got out: {told}");
        }
    }
    Ok(())
}

fn score_file(pod: &Pod) -> Result<String> {
    Ok(format!("/proc/{}/oom_score_adj", pod.app().read("cgroup.procs")?))
}

fn an_oom_score_follows_the_request_to_where_the_kubelet_would_start_it() -> Result<()> {
    let start = |request: &str| {
        let manifest = Manifest::new("scored", "", &format!("cpu=10m/ memory={request}/1Gi"));
        manifest.set("securityContext", json!({"runAsUser": 1000})).start()
    };
    let pod = start("100Mi")?;
    for request in ["400Mi", "32Mi"] {
        let wanted = lab::ssh(&format!("cat {}", score_file(&start(request)?)?))?;
        let before = lab::ssh(&format!("cat {}", score_file(&pod)?))?;
        ensure!(before != wanted, "the score is {wanted} already");
        pod.patch(&format!("memory={request}/"))?.completes()?;
        lab::until(&format!("[ $(<{}) = {wanted} ]", score_file(&pod)?))?;
    }
    pod.unharmed()
}

/// The JVM keeps its own file mapped, and the path leads to something else.
fn counters_that_are_no_small_whole_file_in_the_container_are_ignored() -> Result<()> {
    let pod = heap(JAVA_17, "hostile", "-Xmx100m", "8 8", SIZE)?.annotate("resize-agent/guard", "true").start()?;
    let has_counters = |wanted: bool| {
        pod.wait("the counters to be read or not", |pod| runtime(pod)["heap"].is_object() == wanted).map(drop)
    };
    has_cap(&pod, "-Xmx100m")?;
    has_counters(true)?;
    let (pid, file) = (pod.app().read("cgroup.procs")?, format!("{}/hsperfdata_app/1", tmp(&pod)?));
    afterwards(|| lab::ssh("rm /run/counters"));
    lab::ssh(&format!("cp {file} /run/counters; mount -N {pid} -t tmpfs none /tmp/hsperfdata_app"))?;
    let replace = |command: &str| {
        lab::ssh(&format!("rm -f {file}; {command}; systemctl reset-failed; systemctl restart resize-agent"))
    };
    for command in [
        format!("cp /run/counters {file}; truncate -s 1T {file}"),
        format!("head -c 4000 /run/counters >{file}"),
        format!("mkfifo {file}"),
        format!("ln -s /run/counters {file}"),
        format!("ln -s ../../../../../run/counters {file}"),
    ] {
        replace(&command)?;
        has_counters(false).with_context(|| command.clone())?;
        has_cap(&pod, "-Xmx100m")?;
        replace(&format!("cp /run/counters {file}"))?;
        has_counters(true)?;
    }
    pod.unharmed()
}

fn without_the_rights_all_else_works_and_doctor_says_what_is_off() -> Result<()> {
    let doctor = |options: &str| {
        lab::ssh(&format!("systemd-run -q --pipe {options} resize-agent doctor --kubeconfig /lab/agent.conf || true"))
    };
    mentions(&doctor("")?, &["ok    processes", "ok    trim", "ok    OOM scores"])?;
    let lacking =
        ["warn  processes: the agent lacks the capability DAC_OVERRIDE and the capability SYS_PTRACE", "warn  trim"];
    mentions(&doctor("-p CapabilityBoundingSet=")?, &lacking)?;
    agent::restart_with("CapabilityBoundingSet=")?;
    agent::logs(&["processes are not read", "SYS_PTRACE"])?;
    let pod = heap(NEWEST, "blind", "-Xmx300m", "8 8", SIZE)?.start()?;
    mentions(&pod.request("memory=/256Mi")?.reaches("MemoryInUse")?, &["Refused", "-Xmx300m"])?;
    pod.request("memory=/400Mi")?.completes()?;
    pod.unharmed()
}
