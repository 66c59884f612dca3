//! How soon a resize reaches the kernel, and what a shrink costs the program.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::time::{Duration, Instant};

use super::{bare_watch, figure, percentile};
use crate::case;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(growth), case!(shrink), case!(thirty_at_once)]
}

fn limit_patch(size: u64) -> Vec<u8> {
    json!({"spec": {"containers": [{"name": "app", "resources": {"limits": {"memory": format!("{size}Mi")}}}]}})
        .to_string()
        .into()
}

fn send(call: &mut Child, size: u64) -> Result<()> {
    Ok(call.stdin.take().context("no pipe")?.write_all(&limit_patch(size))?)
}

/// From sending a patch.
#[derive(Clone, Copy)]
struct Timing {
    /// Until a watcher on the node sees the write.
    written: Duration,
    /// Until its word is back on the host, which must wait for whatever else the patch has set going on the node.
    heard: Duration,
}

fn time_write(pod: &Pod, size: u64) -> Result<Timing> {
    // The call connects while the recorder starts, so that neither start is timed.
    let mut call = User::of("admin.conf")?.begin_patch(pod, "/resize")?;
    let mut recording = Recording::of(&[pod.app().file("memory.max")])?;
    let (epoch, started) = (recording.epoch()?, Instant::now());
    send(&mut call, size)?;
    let change = recording.next_change()?;
    let timing =
        Timing { written: epoch + Duration::from_micros(change.microseconds) - started, heard: started.elapsed() };
    same("memory.max", &change.value, &mib(size).to_string())?;
    lab::checked(&call.wait_with_output()?)?;
    Ok(timing)
}

fn settles(pod: &Pod, size: u64) -> Result<()> {
    pod.reports("app", "limits/memory", &format!("{size}Mi"))
}

fn grow(pod: &Pod, size: u64) -> Result<Timing> {
    let timing = time_write(pod, size)?;
    settles(pod, size).map(|()| timing)
}

fn ignored(manifest: Manifest) -> Manifest {
    manifest.annotate("resize-agent/ignore", "true")
}

fn summary(who: &str, times: &[Timing], kubelet: &[Timing]) {
    let line = |pick: fn(&Timing) -> Duration| {
        let [times, kubelet] = [times, kubelet].map(|timings| timings.iter().map(pick).collect::<Vec<_>>());
        let (median, p99) = (percentile(&times, 50), percentile(&times, 99));
        let ratio = percentile(&kubelet, 50).div_duration_f64(median);
        format!("median {median:.0?}, p99 {p99:.0?}, {ratio:.1} times sooner than the kubelet")
    };
    let (written, heard) = (line(|timing| timing.written), line(|timing| timing.heard));
    figure(&format!("{} growths, {who}: written: {written}; heard of: {heard}", times.len()));
}

/// With the service's share of the CPU.
fn by_bare_watch(pod: &Pod) -> Result<Vec<Timing>> {
    lab::put(&bare_watch()?, "/usr/bin/bare_watch")?;
    let files = [pod.cgroup(), pod.app()].map(|cgroup| cgroup.file("memory.max")).join(" ");
    lab::ssh(&format!(
        "systemctl stop resize-agent; systemd-run -q -u bare -p \"$(systemctl cat resize-agent | grep ^CPUWeight=)\" \
         -E KUBECONFIG=/lab/agent.conf bare_watch write node1 {} {files}",
        pod.name
    ))?;
    grow(pod, 129)?;
    let times = (130..180).map(|size| grow(pod, size)).collect();
    lab::ssh("systemctl stop bare; systemctl start resize-agent")?;
    times
}

/// Growths just before each shrink and growths written during it, in turns, because a shared host's speed drifts.
fn around_shrinks(pod: &Pod) -> Result<(Vec<Timing>, Vec<Timing>)> {
    let cached = |_| Manifest::new("cached", "anon=20 cache=600", "cpu=10m/ memory=32Mi/1Gi").start();
    let (mut before, mut during, mut size) = (Vec::new(), Vec::new(), 200);
    for other in (0..7).map(cached).collect::<Result<Vec<_>>>()? {
        for _ in 0..3 {
            size += 1;
            before.push(grow(pod, size)?);
        }
        let shrink = other.request("memory=/128Mi")?;
        shrink.reaches("Shrinking")?;
        let goes_on = || shrink.outcomes().last().is_some_and(|outcome| outcome == "Shrinking");
        while goes_on() {
            size += 1;
            let timing = time_write(pod, size)?;
            during.extend(goes_on().then_some(timing));
            settles(pod, size)?;
        }
        shrink.completes()?;
    }
    ensure!(!during.is_empty(), "every shrink ended before a growth did");
    Ok((before, during))
}

fn growth() -> Result<()> {
    Pod::drain()?;
    let manifest = |name| Manifest::new(name, "anon=20", "cpu=10m/ memory=32Mi/128Mi");
    let (served, alone, bare) =
        (manifest("served").start()?, ignored(manifest("alone")).start()?, ignored(manifest("bare")).start()?);
    let (mut agent, mut kubelet) = (Vec::new(), Vec::new());
    let mark = audit::mark()?;
    for size in 130..180 {
        agent.push(grow(&served, size)?);
        kubelet.push(grow(&alone, size)?);
    }
    figure(&format!("API writes for {} growths, events included: {}", agent.len(), mark.writes()?.len()));
    summary("kubelet", &kubelet, &kubelet);
    summary("agent", &agent, &kubelet);
    summary("bare watch", &by_bare_watch(&bare)?, &kubelet);
    let (before, during) = around_shrinks(&served)?;
    summary("agent, just before a shrink", &before, &kubelet);
    summary("agent, beside a shrink", &during, &kubelet);
    Ok(())
}

/// The times of echo requests, made from the host for as long as `action` takes.
fn latencies(pod: &Pod, action: impl FnOnce() -> Result<()>) -> Result<Vec<Duration>> {
    let script = format!(
        "exec 3<>/dev/tcp/{}/7000; echo 0; until read -rt 0; do a=${{EPOCHREALTIME/./}}; echo ping >&3; read -r _ <&3; \
         echo $((${{EPOCHREALTIME/./}} - a)); sleep 0.01; done",
        pod.ip()?
    );
    let mut client = lab::spawn(&["exec", "bash", "-ec", &script])?;
    let mut lines = BufReader::new(client.stdout.take().context("no pipe")?).lines();
    lines.next().context("no connection")??;
    action()?;
    drop(client.stdin.take());
    let times = lines.map(|line| Ok(Duration::from_micros(line?.parse()?))).collect();
    client.wait()?;
    times
}

fn stall(cgroup: &Cgroup) -> Result<Duration> {
    let pressure = cgroup.read("memory.pressure")?;
    Ok(Duration::from_micros(
        pressure.lines().next().and_then(|line| line.rsplit('=').next()).context("no PSI")?.parse()?,
    ))
}

fn shrink() -> Result<()> {
    Pod::drain()?;
    let manifest = |name| Manifest::new(name, "anon=60 cache=600 echo=7000", "cpu=10m/ memory=32Mi/1Gi");
    let (served, direct) = (manifest("served").start()?, ignored(manifest("direct")).start()?);
    let harm = |what: &str, pod: &Pod, action: &dyn Fn() -> Result<()>| {
        let (before, mut took) = (stall(&pod.app())?, Duration::ZERO);
        let times = latencies(pod, || {
            let started = Instant::now();
            action().map(|()| took = started.elapsed())
        })?;
        let (p99, stalled) = (percentile(&times, 99), stall(&pod.app())?.saturating_sub(before));
        figure(&format!("{what}: {took:.1?}; p99 of {} requests {p99:.1?}; PSI stall {stalled:.1?}", times.len()));
        anyhow::Ok(())
    };
    // This also gives the agent its history, so that observation is not timed.
    harm("at rest", &served, &|| {
        agent::let_sweeps_pass(2);
        Ok(())
    })?;
    harm("1Gi to 256Mi by the agent, until the kubelet agrees", &served, &|| {
        served.patch("memory=/256Mi")?.completes()
    })?;
    harm("one direct write of memory.max", &direct, &|| direct.app().write("memory.max", mib(256)))?;
    served.unharmed()
}

fn thirty_at_once() -> Result<()> {
    Pod::drain()?;
    let pods: Vec<_> =
        (0..30).map(|_| Manifest::new("many", "", "cpu=10m/ memory=16Mi/64Mi").start()).collect::<Result<_>>()?;
    let files: Vec<_> = pods.iter().map(|pod| pod.app().file("memory.max")).collect();
    let all_grow = |size| {
        let mut calls: Vec<_> =
            pods.iter().map(|pod| User::of("admin.conf")?.begin_patch(pod, "/resize")).collect::<Result<_>>()?;
        let mut recording = Recording::of(&files)?;
        let started = Instant::now();
        calls.iter_mut().try_for_each(|call| send(call, size))?;
        let mut written = std::collections::BTreeSet::new();
        while written.len() < files.len() {
            let change = recording.next_change()?;
            written.extend((change.value == mib(size).to_string()).then(|| change.file.clone()));
        }
        let elapsed = started.elapsed();
        calls.into_iter().try_for_each(|call| lab::checked(&call.wait_with_output()?).map(drop))?;
        pods.iter().try_for_each(|pod| settles(pod, size))?;
        anyhow::Ok(elapsed)
    };
    let agent = all_grow(100)?;
    afterwards(|| lab::ssh("systemctl start resize-agent"));
    lab::ssh("systemctl stop resize-agent")?;
    let kubelet = all_grow(200)?;
    figure(&format!(
        "30 growths, until the last is written: agent {agent:.2?}, kubelet {kubelet:.2?}; {:.1} times sooner",
        kubelet.div_duration_f64(agent)
    ));
    Pod::drain()
}
