//! What the threads of the soak share.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::harness::pod::{condition, spec_of, status_of, take_created};
use crate::harness::prelude::*;
use crate::harness::sizes::{bytes, millis};

/// The soak lasts until both the time and the resizes are reached, so a slow host takes longer and does no less.
pub struct Goal {
    pub start: Instant,
    pub time: Duration,
    pub resizes: u64,
    pub made: AtomicU64,
    /// From just before a round's first restart until containerd is back.
    pub is_restarting: AtomicBool,
    /// Rises when the state directory is filled and when it is freed, so it is odd in between.
    pub fillings: AtomicU64,
    has_failed: AtomicBool,
}

impl Goal {
    pub fn new(time: Duration, resizes: u64) -> Self {
        Self {
            start: Instant::now(),
            time,
            resizes,
            made: AtomicU64::new(0),
            is_restarting: AtomicBool::new(false),
            fillings: AtomicU64::new(0),
            has_failed: AtomicBool::new(false),
        }
    }

    /// Runs one thread's work. Its failure ends the soak, or the others would wait for it.
    pub fn part<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        described(work).inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))
    }

    pub fn reached(&self, percent: u32) -> bool {
        let has_resizes = self.made() >= self.resizes * u64::from(percent) / 100;
        (has_resizes && self.start.elapsed() >= self.time * percent / 100) || self.has_failed.load(Ordering::Relaxed)
    }

    /// Waits for as long as the soak goes on. Returns whether the condition has come to hold before its end.
    pub fn wait(&self, holds: impl Fn() -> bool) -> Result<bool> {
        while !self.reached(100) {
            if holds() {
                return Ok(true);
            }
            let made = self.made();
            poll("the soak to go on", || Ok(self.made() > made || holds() || self.reached(100)))?;
        }
        Ok(false)
    }

    pub fn made(&self) -> u64 {
        self.made.load(Ordering::Relaxed)
    }
}

/// How often each thing happened.
pub type Tally = BTreeMap<String, u32>;

pub fn count(tally: &mut Tally, what: impl Into<String>) {
    *tally.entry(what.into()).or_default() += 1;
}

/// A call fails while the API server is down, and is made again.
pub fn insisting<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    let mut answer = call();
    let retried = poll("the API server", || {
        if answer.is_err() {
            answer = call();
        }
        Ok(answer.is_ok())
    });
    answer.and_then(|answer| retried.map(|()| answer))
}

/// Spec, kubelet, kernel and systemd agree, nothing temporary stands, and nothing was killed.
pub fn at_rest(pod: &Pod) -> Result<()> {
    let now = pod.wait("the kubelet to agree, and an outcome", |pod| {
        let waits = ["ResizePending", "ResizeInProgress"].iter().any(|kind| condition(pod, kind)["status"] == "True");
        !waits && status_of(pod, "app")["resources"] == spec_of(pod, "app")["resources"]
    })?;
    let limits = &spec_of(&now, "app")["resources"]["limits"];
    let bytes = bytes(&limits["memory"])?;
    for cgroup in [pod.app(), pod.cgroup()] {
        cgroup.becomes("memory.max", bytes)?;
        cgroup.property_becomes("MemoryMax", bytes)?;
        if limits["cpu"].is_string() {
            let millis = millis(&limits["cpu"])?;
            cgroup.becomes("cpu.max", format!("{} 100000", millis * 100))?;
            let quota = match millis {
                ..1000 => format!("{millis}ms"),
                1000 => "1s".into(),
                _ => format!("1.{:03}000s", millis - 1000),
            };
            cgroup.property_becomes("CPUQuotaPerSecUSec", quota)?;
        }
    }
    pod.unfenced()?;
    pod.unharmed_but_for(lost_sandboxes(pod)?)
}

/// How many of the Pod's sandboxes containerd has removed at its own start. It takes any error from a shim to mean that
/// the shim has leaked (containerd/containerd#13784), whether the agent serves the Pod or not.
fn lost_sandboxes(pod: &Pod) -> Result<usize> {
    let pattern = format!("cleaning leaked shim|Uid:{}.*returns sandbox id", pod.uid);
    let log = lab::ssh(&format!("journalctl -q -u containerd -o cat -g '{pattern}' || true"))?;
    let (leaked, started): (Vec<_>, Vec<_>) = log.lines().partition(|line| line.contains("leaked"));
    let ids = leaked.iter().filter_map(|line| line.split(' ').find_map(|word| word.strip_prefix("id=")));
    let lost = ids.filter(|id| started.iter().any(|line| line.contains(id))).count();
    if lost > 0 {
        eprintln!("containerd has removed {lost} of the sandboxes of {} when it restarted", pod.name);
    }
    Ok(lost)
}

/// Says at once what went wrong: the Pod may be gone when the other threads have ended.
pub fn described<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().inspect_err(|error| {
        eprintln!("{error:#}\n{}", take_created().last().map(Pod::describe).unwrap_or_default());
    })
}
