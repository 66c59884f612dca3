//! How the benchmarks time a write, and what a program's clients feel meanwhile.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::time::{Duration, Instant};

use super::{figure, percentile};
use crate::harness::prelude::*;

fn limit_patch(size: u64) -> Vec<u8> {
    json!({"spec": {"containers": [{"name": "app", "resources": {"limits": {"memory": format!("{size}Mi")}}}]}})
        .to_string()
        .into()
}

pub fn send(call: &mut Child, size: u64) -> Result<()> {
    Ok(call.stdin.take().context("no pipe")?.write_all(&limit_patch(size))?)
}

/// From sending a patch.
#[derive(Clone, Copy)]
pub struct Timing {
    /// Until a watcher on the node sees the write.
    pub written: Duration,
    /// Until its word is back on the host, which must wait for whatever else the patch has set going on the node.
    pub heard: Duration,
}

pub fn time_write(pod: &Pod, size: u64) -> Result<Timing> {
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

pub fn settles(pod: &Pod, size: u64) -> Result<()> {
    pod.reports("app", "limits/memory", &format!("{size}Mi"))
}

pub fn grow(pod: &Pod, size: u64) -> Result<Timing> {
    let timing = time_write(pod, size)?;
    settles(pod, size).map(|()| timing)
}

pub fn ignored(manifest: Manifest) -> Manifest {
    manifest.annotate("resize-agent/ignore", "true")
}

pub fn summary(who: &str, times: &[Timing], kubelet: &[Timing]) {
    let line = |pick: fn(&Timing) -> Duration| {
        let [times, kubelet] = [times, kubelet].map(|timings| timings.iter().map(pick).collect::<Vec<_>>());
        let (median, p99) = (percentile(&times, 50), percentile(&times, 99));
        let ratio = percentile(&kubelet, 50).div_duration_f64(median);
        format!("median {median:.0?}, p99 {p99:.0?}, {ratio:.1} times sooner than the kubelet")
    };
    let (written, heard) = (line(|timing| timing.written), line(|timing| timing.heard));
    figure(&format!("{} growths, {who}: written: {written}; heard of: {heard}", times.len()));
}

/// The times of echo requests, made from the host for as long as `action` takes.
pub fn latencies(pod: &Pod, action: impl FnOnce() -> Result<()>) -> Result<Vec<Duration>> {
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
