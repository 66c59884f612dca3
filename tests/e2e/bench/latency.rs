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

/// From sending the patch until word of the write is back on the host.
fn grow(pod: &Pod, size: u64) -> Result<Duration> {
    // The call connects while the recorder starts, so that neither start is timed.
    let mut call = User::of("admin.conf")?.begin_patch(pod, "/resize")?;
    let mut recording = Recording::of(&[pod.app().file("memory.max")])?;
    let started = Instant::now();
    send(&mut call, size)?;
    same("memory.max", &recording.next_change()?.value, &mib(size).to_string())?;
    let elapsed = started.elapsed();
    lab::checked(&call.wait_with_output()?)?;
    pod.reports("app", "limits/memory", &format!("{size}Mi"))?;
    Ok(elapsed)
}

fn ignored(manifest: Manifest) -> Manifest {
    manifest.annotate("resize-agent/ignore", "true")
}

fn summary(who: &str, times: &[Duration], kubelet: &[Duration]) {
    let (median, p99) = (percentile(times, 50), percentile(times, 99));
    let ratio = percentile(kubelet, 50).div_duration_f64(median);
    figure(&format!(
        "growth, {who}: median {median:.0?}, p99 {p99:.0?} of {}; {ratio:.1} times sooner than the kubelet",
        times.len()
    ));
}

fn growth() -> Result<()> {
    Pod::drain()?;
    let manifest = |name| Manifest::new(name, "anon=20", "cpu=10m/ memory=32Mi/128Mi");
    let (served, alone, bare) =
        (manifest("served").start()?, ignored(manifest("alone")).start()?, ignored(manifest("bare")).start()?);
    let (mut agent, mut kubelet, mut floor, mut busy) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mark = audit::mark()?;
    for size in 130..180 {
        agent.push(grow(&served, size)?);
        kubelet.push(grow(&alone, size)?);
    }
    figure(&format!("API writes for {} growths, events included: {}", agent.len(), mark.writes()?.len()));

    lab::put(&bare_watch()?, "/usr/bin/bare_watch")?;
    let files = [bare.cgroup(), bare.app()].map(|cgroup| cgroup.file("memory.max")).join(" ");
    lab::ssh(&format!(
        "systemctl stop resize-agent; systemd-run -q -u bare -E KUBECONFIG=/lab/agent.conf bare_watch write node1 {} {files}",
        bare.name
    ))?;
    grow(&bare, 129)?;
    for size in 130..180 {
        floor.push(grow(&bare, size)?);
    }
    lab::ssh("systemctl stop bare; systemctl start resize-agent")?;

    let cached = |_| Manifest::new("cached", "anon=20 cache=600", "cpu=10m/ memory=32Mi/1Gi").start();
    for (index, other) in (0..).zip((0..3).map(cached).collect::<Result<Vec<_>>>()?) {
        let shrink = other.request("memory=/128Mi")?;
        shrink.reaches("Shrinking")?;
        for size in 0..3 {
            busy.push(grow(&served, 200 + index * 3 + size)?);
        }
        shrink.completes()?;
    }
    for (who, times) in
        [("kubelet", &kubelet), ("agent", &agent), ("bare watch", &floor), ("agent, beside a shrink", &busy)]
    {
        summary(who, times, &kubelet);
    }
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
        pods.iter().try_for_each(|pod| pod.reports("app", "limits/memory", &format!("{size}Mi")))?;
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
