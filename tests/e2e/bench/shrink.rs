//! How long a shrink through page cache takes, and what it costs the program.

use std::time::{Duration, Instant};

use super::timing::{ignored, latencies};
use super::{figure, percentile};
use crate::case;
use crate::harness::plugin::shell;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(through_page_cache)]
}

fn stall(cgroup: &Cgroup) -> Result<Duration> {
    let pressure = cgroup.read("memory.pressure")?;
    Ok(Duration::from_micros(
        pressure.lines().next().and_then(|line| line.rsplit('=').next()).context("no PSI")?.parse()?,
    ))
}

fn harm(what: &str, pod: &Pod, action: impl FnOnce() -> Result<()>) -> Result<()> {
    let (before, mut took) = (stall(&pod.app())?, Duration::ZERO);
    let times = latencies(pod, || {
        let started = Instant::now();
        action().map(|()| took = started.elapsed())
    })?;
    let (p99, stalled) = (percentile(&times, 99), stall(&pod.app())?.saturating_sub(before));
    figure(&format!("{what}: {took:.1?}; p99 of {} requests {p99:.1?}; PSI stall {stalled:.1?}", times.len()));
    pod.unharmed()
}

/// The target for `kubectl resize set` is 5 s.
fn through_page_cache() -> Result<()> {
    Pod::drain()?;
    let manifest = |name| Manifest::new(name, "anon=60 cache=600 echo=7000", "cpu=10m/ memory=32Mi/1Gi");
    let (patched, direct) = (manifest("patched").start()?, ignored(manifest("direct")).start()?);
    let busy = manifest("busy").start()?;
    let requested = (0..3).map(|_| manifest("requested").start()).collect::<Result<Vec<_>>>()?;
    // This also gives the agent its history, so that it need not observe the Pods that are idle meanwhile.
    harm("at rest", &busy, || {
        agent::let_sweeps_pass(5);
        Ok(())
    })?;
    // The page faults of its echoes may have hidden a peak, in which case the agent observes it first.
    harm("by a plain patch, after a minute of echoes", &busy, || busy.patch("memory=/256Mi")?.completes())?;
    for pod in &requested {
        let set = format!("kubectl resize set {} --limits memory=256Mi --yes", pod.name);
        harm("1Gi to 256Mi by kubectl resize set", pod, || mentions(&shell(None, &set)?, &["Completed"]))?;
    }
    harm("by a plain patch, until the kubelet agrees", &patched, || patched.patch("memory=/256Mi")?.completes())?;
    harm("by one direct write of memory.max", &direct, || direct.app().write("memory.max", mib(256)))
}
