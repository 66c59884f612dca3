//! The agent as a process: at rest, in a dry run, and as a service.

use crate::case;
use crate::harness::pod::{condition, items};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(at_rest_it_writes_nothing).alone(),
        case!(a_dry_run_writes_nothing).with(Install::Stopped),
        case!(the_service_is_watched_confined_and_alone).with(Install::Service),
    ]
}

fn at_rest_it_writes_nothing() -> Result<()> {
    const WRITES: &str = "resize_agent_cgroup_writes_total";
    Pod::drain()?;
    let pod = Manifest::new("idle", "anon=10 cache=100", "cpu=10m/500m memory=32Mi/256Mi").start()?;
    pod.patch("memory=/96Mi")?.completes()?;
    pod.event("ContainerResizeCompleted")?;
    pod.unfenced()?;
    agent::http("/healthz")?;
    agent::http("/readyz")?;

    let (writes, audit) = (agent::metric(WRITES)?, audit::mark()?);
    ensure!(writes > 0.0, "the shrink's writes were not counted");
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    agent::let_sweeps_pass(if long() { 60 } else { 2 });
    recording.saw_no_change()?;
    same(WRITES, &agent::metric(WRITES)?, &writes)?;
    let calls = audit.writes()?;
    ensure!(calls.is_empty(), "API writes at rest: {calls:?}");

    let resident = lab::ssh(&format!("awk '/^VmRSS/ {{ print $2 }}' /proc/{}/status", agent::PID))?;
    eprintln!("  => {resident} KiB are resident");
    let log = lab::kubectl(&["logs", "-n", "resize-agent", "daemonset/resize-agent"])?;
    let lines: Vec<serde_json::Value> =
        log.lines().map(serde_json::from_str).collect::<Result<_, _>>().context("the log")?;
    let key = format!("{}/{}", pod.namespace, pod.name);
    ensure!(lines.iter().any(|line| line["pod"] == key || line["fields"]["pod"] == key), "no line names {key}");
    Ok(())
}

fn a_dry_run_writes_nothing() -> Result<()> {
    let pod = Manifest::new("dry", "anon=10 cache=200", "cpu=10m/500m memory=32Mi/512Mi").start()?;
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    let audit = audit::mark()?;
    lab::put(&lab::source("tests/e2e/overlay/config.yaml"), "/run/dry.yaml")?;
    afterwards(|| lab::ssh("systemctl stop resize-agent-dry; rm -rf /run/dry"));
    lab::ssh(
        "systemd-run -q --collect --unit resize-agent-dry -p Type=notify resize-agent run --dry-run --node-name node1 \
         --kubeconfig /lab/agent.conf --config /run/dry.yaml --state-dir /run/dry --listen 127.0.0.1:9465",
    )?;

    // The kubelet cannot do this one, so any change would be the agent's.
    pod.patch("cpu=/1 memory=/128Mi")?;
    pod.wait("the kubelet's refusal", |pod| condition(pod, "PodResizeInProgress")["reason"] == "Error")?;
    lab::until(&format!("journalctl -q -u resize-agent-dry | grep -q {}", pod.name))?;
    agent::let_sweeps_pass(1);
    recording.saw_no_change()?;
    pod.app().fills_to(mib(200))?;
    same("the journal", &lab::ssh("find /run/dry -name '*.json' 2>&- || true")?, "")?;
    let calls = audit.writes()?;
    ensure!(
        !calls.iter().any(|call| call.uri.contains(&pod.name) || call.uri.contains("/events")),
        "it wrote: {calls:?}"
    );
    let now = pod.now();
    ensure!(!items(&now["status"]["conditions"]).any(|each| each["type"] == "ResizeInProgress"), "it set a condition");
    Ok(())
}

fn the_service_is_watched_confined_and_alone() -> Result<()> {
    let ping = "$(systemctl show -P WatchdogTimestampMonotonic resize-agent)";
    let (process, first_ping) =
        (lab::ssh("systemctl show -P MainPID resize-agent")?, lab::ssh(&format!("echo {ping}"))?);
    let pod = Manifest::new("service", "anon=10 cache=150", "cpu=10m/500m memory=32Mi/256Mi").start()?;
    pod.patch("cpu=/1 memory=/96Mi")?.completes()?;
    super::shrink::settled(&pod, 96)?;

    let privileges = lab::ssh(&format!("cat /proc/{process}/status"))?;
    mentions(&privileges, &["CapEff:\t0000000001080022", "NoNewPrivs:\t1", "Seccomp:\t2"])?;
    let second = "run --node-name node1 --kubeconfig /lab/agent.conf --listen 127.0.0.1:9466";
    for args in [second, "release"] {
        mentions(&agent::fatal(args)?, &["/run/resize-agent"])?;
    }
    lab::until(&format!("(( {ping} > {first_ping} ))"))?;
    same("the service's process", &lab::ssh("systemctl show -P MainPID resize-agent")?, &process)
}
