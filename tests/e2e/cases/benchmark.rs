//! Prints the agent's times beside the kubelet's. It checks that each resize happens, and never how soon.

use std::io::Write;
use std::time::{Duration, Instant};

use crate::case;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    if long() { vec![case!(growth_and_shrink).alone()] } else { Vec::new() }
}

fn growth_and_shrink() -> Result<()> {
    Pod::drain()?;
    let sizes = "cpu=10m/ memory=32Mi/768Mi";
    let served = Manifest::new("served", "anon=60 cache=600", sizes).start()?;
    let ignored = Manifest::new("ignored", "anon=60", sizes).annotate("resize-agent/ignore", "true").start()?;
    let (mut agent, mut kubelet) = (Vec::new(), Vec::new());
    for size in (800..=1000).step_by(20) {
        agent.push(grow(&served, size)?);
        kubelet.push(grow(&ignored, size)?);
    }
    let [agent, kubelet] = [agent, kubelet].map(|mut times| {
        times.sort();
        times[times.len() / 2]
    });
    let ratio = kubelet.div_duration_f64(agent);
    eprintln!("patch to memory.max, median: agent {agent:.0?}, kubelet {kubelet:.0?}: {ratio:.1} times sooner");

    // The growths have given the agent the history that it needs.
    served.patch("memory=/1Gi")?.completes()?;
    let started = Instant::now();
    served.patch("memory=/256Mi")?.completes()?;
    eprintln!("1Gi to 256Mi over page cache, until the kubelet agrees: {:.1?}", started.elapsed());
    super::shrink::settled(&served, 256)
}

/// From sending the patch until word of the write is back on the host.
fn grow(pod: &Pod, size: u64) -> Result<Duration> {
    let limit = format!("{size}Mi");
    let patch = json!({"spec": {"containers": [{"name": "app", "resources": {"limits": {"memory": limit}}}]}});
    // The call connects while the recorder starts, so that neither start is timed.
    let mut call = User::of("admin.conf")?.begin_patch(pod, "/resize")?;
    let mut recording = Recording::of(&[pod.app().file("memory.max")])?;
    let started = Instant::now();
    call.stdin.take().context("no pipe")?.write_all(patch.to_string().as_bytes())?;
    lab::checked(&call.wait_with_output()?)?;
    same("memory.max", recording.next_value()?, &mib(size).to_string())?;
    let elapsed = started.elapsed();
    pod.reports("app", "limits/memory", &limit)?;
    Ok(elapsed)
}
