//! Random resizes of mixed workloads, while Pods come and go and everything around the agent restarts.

use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::case;
use crate::cases::rescue::climber;
use crate::harness::pod::{condition, spec_of, status_of, text};
use crate::harness::prelude::*;
use crate::harness::resize::{Resize, status};

pub fn all() -> Vec<Case> {
    vec![case!(soak).with(Install::Service).alone()]
}

fn setting(name: &str) -> Result<u64> {
    Ok(std::env::var(name).with_context(|| format!("{name} is not set"))?.parse()?)
}

/// The last swings, so only a request is safe for it.
const LOADS: [&str; 5] = ["anon=20", "anon=40", "anon=30 cache=120", "anon=20 echo=7000", "anon=10 spike=100,2"];

fn start(load: &str) -> Result<Pod> {
    Manifest::new("soak", load, "cpu=10m/500m memory=32Mi/256Mi").annotate("resize-agent/timeout", "15s").start()
}

/// A call fails while the API server is down, and is made again.
fn insisting<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    let mut answer = None;
    poll("the API server", || {
        answer = call().ok();
        Ok(answer.is_some())
    })?;
    answer.context("no answer")
}

fn resize(pod: &Pod, swings: bool, size: &mut u64, rng: &mut Rng) -> Result<Resize> {
    let by_request = swings || rng.u8(..4) == 0;
    *size = if *size > 600 || rng.u8(..8) == 0 {
        rng.u64(if swings { 96 } else { 80 }..200)
    } else {
        *size + rng.u64(1..40)
    };
    // A spike is rarer than the agent's window only if the agent has just started, so no limit goes near it.
    let memory = if swings && *size < 160 { 48 } else { *size };
    let sizes = format!("cpu=/{}m memory=/{memory}Mi", rng.u64(200..2000));
    insisting(|| if by_request { pod.request(&sizes) } else { pod.patch(&sizes) })
}

/// Spec, kubelet, kernel and systemd agree, nothing temporary stands, and nothing was killed.
fn at_rest(pod: &Pod) -> Result<()> {
    let now =
        pod.wait("the kubelet to agree", |pod| status_of(pod, "app")["resources"] == spec_of(pod, "app")["resources"])?;
    let limit = text(&spec_of(&now, "app")["resources"]["limits"]["memory"]);
    let bytes = limit
        .strip_suffix("Gi")
        .map_or_else(|| limit.trim_end_matches("Mi").parse(), |gib| gib.parse().map(|gib: u64| gib << 10))
        .map(mib)?;
    for cgroup in [pod.app(), pod.cgroup()] {
        cgroup.becomes("memory.max", bytes)?;
        cgroup.property_becomes("MemoryMax", bytes)?;
    }
    ensure!(condition(&pod.now(), "ResizeInProgress")["status"] != "True", "{} has no outcome", pod.name);
    pod.unfenced()?;
    pod.unharmed()
}

fn resizer(load: &str, seed: u64, end: Instant) -> Result<Vec<String>> {
    let (mut rng, mut outcomes, swings) = (Rng::with_seed(seed), Vec::new(), load.contains("spike"));
    while Instant::now() < end {
        let (pod, mut size) = (insisting(|| start(load))?, 256);
        for _ in (0..rng.u32(30..90)).take_while(|_| Instant::now() < end) {
            let outcome = resize(&pod, swings, &mut size, &mut rng)?.ends().with_context(|| pod.describe())?;
            outcomes.push(outcome);
        }
        at_rest(&pod).with_context(|| pod.describe())?;
        insisting(|| pod.kubectl("delete", &["--now", "--ignore-not-found"]))?;
    }
    Ok(outcomes)
}

/// A rescue needs a running agent and API server, so it takes turns with the restarts.
fn disturber(seed: u64, end: Instant) -> Result<Vec<String>> {
    let (mut rng, mut outcomes) = (Rng::with_seed(seed), Vec::new());
    let pod = climber("climb=400,100", "1Gi").start()?;
    let mut restarts = ["resize-agent", "kubelet", "containerd", "apiserver", "kill"];
    rng.shuffle(&mut restarts);
    let mut restarts = restarts.into_iter().cycle();
    // The agent's last stretch is undisturbed, so that a leak would show.
    let calm = end.checked_sub(end.saturating_duration_since(Instant::now()) / 3).context("no time")?;
    while Instant::now() < end {
        crate::cases::rescue::armed(&pod.app())?;
        pod.app().signal("USR2")?;
        pod.wait("a rescue", |pod| status(pod)["outcome"] == "Rescued").with_context(|| pod.describe())?;
        pod.app().fills_to(mib(400))?;
        pod.app().signal("USR1")?;
        match restarts.next().filter(|_| Instant::now() < calm) {
            Some("apiserver") => lab::run(&["apiserver", "restart"])?,
            Some("kill") => lab::ssh(&format!("kill -9 {}", agent::PID))?,
            Some(unit) => lab::ssh(&format!("systemctl restart {unit}"))?,
            None => {
                let usage = lab::ssh(&format!("grep VmRSS /proc/{0}/status; ls /proc/{0}/fd | wc -l", agent::PID))?;
                eprintln!(
                    "  => the agent's memory and open files: {}",
                    usage.split_whitespace().skip(1).collect::<Vec<_>>().join(" ")
                );
                String::new()
            }
        };
        outcomes.extend([
            "Rescued".into(),
            insisting(|| pod.request("memory=/256Mi"))?.ends().with_context(|| pod.describe())?,
        ]);
    }
    pod.annotate("resize-agent/max-")?;
    at_rest(&pod).map(|()| outcomes)
}

fn soak() -> Result<()> {
    let (seed, end) = (setting("SOAK_SEED")?, Instant::now() + Duration::from_mins(setting("SOAK_MINUTES")?));
    let results: Vec<_> = std::thread::scope(|scope| {
        let resizers = (0..).zip(LOADS).map(|(index, load)| scope.spawn(move || resizer(load, seed * 10 + index, end)));
        let threads: Vec<_> = resizers.chain([scope.spawn(move || disturber(seed, end))]).collect();
        threads.into_iter().map(|thread| thread.join().expect("no panic")).collect()
    });
    let mut counts = std::collections::BTreeMap::<_, u32>::new();
    for outcome in results.into_iter().collect::<Result<Vec<_>>>()?.concat() {
        *counts.entry(outcome).or_default() += 1;
    }
    eprintln!("  => {} resizes: {counts:?}", counts.values().sum::<u32>());
    let expected = ["Completed", "Rescued", "MemoryInUse", "TimedOut"];
    ensure!(counts.keys().all(|outcome| expected.contains(&outcome.as_str())), "unexpected outcomes: {counts:?}");
    Pod::drain()
}
