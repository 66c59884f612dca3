//! Random resizes of Pods that come and go. Half of the Pods are the agent's, and it ignores the other half.

use std::sync::atomic::Ordering;
use std::sync::mpsc::Sender;

use fastrand::Rng;

use super::common::{Goal, Tally, at_rest, count, insisting};
use crate::harness::pod::{spec_of, status_of};
use crate::harness::prelude::*;
use crate::harness::resize::Resize;
use crate::harness::sizes::bytes;

/// The last swings, so only a request is safe for it.
pub const LOADS: [&str; 5] = ["anon=20", "anon=40", "anon=30 cache=120", "anon=20 echo=7000", "anon=10 spike=100,2"];

pub const NO_JOURNAL: &str = "CgroupError, with a full state directory";

/// Returns the way in, and the resize.
fn resize(pod: &Pod, swings: bool, size: &mut u64, rng: &mut Rng) -> Result<(&'static str, Resize)> {
    let (by_request, shrinks) = (swings || rng.u8(..4) == 0, *size > 600 || rng.u8(..8) == 0);
    *size = if shrinks { rng.u64(80..200).min(*size) } else { *size + rng.u64(1..40) };
    // A spike is rarer than the agent's window only if the agent has just started, so no limit goes near it.
    let memory = if swings && *size < 160 { 48 } else { *size };
    let sizes = format!("cpu=/{}m memory=/{memory}Mi", rng.u64(20..200) * 10);
    // An earlier shrink may have failed.
    let limit = bytes(&status_of(&pod.now(), "app")["resources"]["limits"]["memory"])?;
    let way = match (shrinks || mib(memory) < limit, by_request) {
        (true, true) => "shrink by request",
        (true, false) => "shrink by patch",
        (false, true) => "growth by request",
        (false, false) => "growth by patch",
    };
    Ok((way, insisting(|| if by_request { pod.request(&sizes) } else { pod.patch(&sizes) })?))
}

fn delete(pod: &Pod) -> Result<()> {
    insisting(|| pod.kubectl("delete", &["--now", "--ignore-not-found"])).map(drop)
}

/// A restart of the kubelet or containerd cancels a start under way, which then counts as a restart.
fn start(load: &str, is_ignored: bool) -> Result<Pod> {
    loop {
        let manifest = || {
            Manifest::new(if is_ignored { "ignored" } else { "served" }, load, "cpu=10m/500m memory=32Mi/256Mi")
                .annotate("resize-agent/timeout", "15s")
                .annotate("resize-agent/ignore", &is_ignored.to_string())
        };
        let pod = insisting(|| manifest().create())?;
        pod.started()?;
        if pod.restarts() == 0 {
            return Ok(pod);
        }
        eprintln!("replacing {}, whose first start failed", pod.name);
        delete(&pod)?;
    }
}

pub fn served(load: &str, seed: u64, goal: &Goal, ended: &Sender<()>) -> Result<Tally> {
    let (mut rng, mut tally, swings) = (Rng::with_seed(seed), Tally::new(), load.contains("spike"));
    while !goal.reached(100) {
        let (pod, mut size) = (start(load, false)?, 256);
        for _ in (0..rng.u32(30..90)).take_while(|_| !goal.reached(100)) {
            let fillings = goal.fillings.load(Ordering::Relaxed);
            let (way, resize) = resize(&pod, swings, &mut size, &mut rng)?;
            let outcome = resize.ends()?;
            let was_full = fillings % 2 == 1 || goal.fillings.load(Ordering::Relaxed) != fillings;
            let is_refused_rightly = was_full && way.starts_with("shrink") && outcome == "CgroupError";
            count(&mut tally, format!("{way}: {}", if is_refused_rightly { NO_JOURNAL } else { &outcome }));
            goal.made.fetch_add(1, Ordering::Relaxed);
            ended.send(()).context("the restarts have stopped")?;
        }
        at_rest(&pod)?;
        delete(&pod)?;
    }
    Ok(tally)
}

/// The kubelet alone grows these Pods. A restart of one is counted and described, and is no failure of the agent's.
/// They grow only around the restarts, because the kubelet makes one resize at a time.
pub fn ignored(load: &str, seed: u64, goal: &Goal) -> Result<Tally> {
    let (mut rng, mut tally) = (Rng::with_seed(seed), Tally::new());
    while !goal.reached(100) {
        let pod = start(load, true)?;
        for size in (257..rng.u32(290..350)).take_while(|_| !goal.reached(100)) {
            goal.wait(|| goal.is_restarting.load(Ordering::Relaxed))?;
            let sizes = format!("cpu=/{}m memory=/{size}Mi", rng.u64(20..200) * 10);
            insisting(|| pod.patch(&sizes))?;
            pod.wait("the kubelet's report", |pod| {
                let limits = &spec_of(pod, "app")["resources"]["limits"];
                limits["memory"] == format!("{size}Mi") && status_of(pod, "app")["resources"]["limits"] == *limits
            })?;
            count(&mut tally, "growth of an ignored Pod");
        }
        if pod.restarts() > 0 {
            eprintln!("a Pod that the agent ignores has restarted:\n{}", pod.describe());
            count(&mut tally, "restart of an ignored Pod");
        }
        delete(&pod)?;
    }
    Ok(tally)
}
