//! Random resizes of mixed workloads, while Pods come and go and everything around the agent restarts.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::bench::figure;
use crate::case;
use crate::cases::rescue::{armed, climber};
use crate::cases::weather::{outages, pending, starts};
use crate::harness::case::clean_up;
use crate::harness::pod::{condition, spec_of, status_of, take_created};
use crate::harness::prelude::*;
use crate::harness::resize::{Resize, status};
use crate::harness::sizes::{bytes, millis};
use crate::harness::trials::Trials;

pub fn all() -> Vec<Case> {
    vec![case!(soak).with(Install::Service).alone()]
}

fn setting(name: &str) -> Result<u64> {
    Ok(std::env::var(name).with_context(|| format!("{name} is not set"))?.parse()?)
}

/// The last swings, so only a request is safe for it.
const LOADS: [&str; 5] = ["anon=20", "anon=40", "anon=30 cache=120", "anon=20 echo=7000", "anon=10 spike=100,2"];

/// Resizes from one restart to the next.
const STRETCH: usize = 50;

type Fault = (&'static str, fn(usize) -> Result<Trials>);

/// One of these comes before every other restart.
const FAULTS: [Fault; 6] = [
    ("an API outage", outages::rescued_while_the_api_server_is_down),
    ("the wake of an API outage", outages::rescued_as_the_api_server_comes_back),
    ("a kubelet restart", outages::rescued_while_the_kubelet_restarts),
    ("a Deferred patch", pending::rescued_behind_a_deferred_patch),
    ("an Infeasible patch", pending::rescued_behind_an_infeasible_patch),
    ("a crash loop", starts::alive_by_the_third_restart),
];

/// The soak lasts until both the time and the resizes are reached, so a slow host takes longer and does no less.
struct Goal {
    start: Instant,
    time: Duration,
    resizes: u64,
    made: AtomicU64,
}

impl Goal {
    fn reached(&self, percent: u32) -> bool {
        self.start.elapsed() >= self.time * percent / 100 && self.made() >= self.resizes * u64::from(percent) / 100
    }

    fn made(&self) -> u64 {
        self.made.load(Ordering::Relaxed)
    }
}

/// How often each thing happened.
type Tally = BTreeMap<String, u32>;

fn count(tally: &mut Tally, what: impl Into<String>) {
    *tally.entry(what.into()).or_default() += 1;
}

/// A call fails while the API server is down, and is made again.
fn insisting<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    let mut answer = call();
    let retried = poll("the API server", || {
        if answer.is_err() {
            answer = call();
        }
        Ok(answer.is_ok())
    });
    answer.and_then(|answer| retried.map(|()| answer))
}

/// Returns the way in, and the resize.
fn resize(pod: &Pod, swings: bool, size: &mut u64, rng: &mut Rng) -> Result<(&'static str, Resize)> {
    let (by_request, shrinks) = (swings || rng.u8(..4) == 0, *size > 600 || rng.u8(..8) == 0);
    *size = if shrinks { rng.u64(80..200).min(*size) } else { *size + rng.u64(1..40) };
    // A spike is rarer than the agent's window only if the agent has just started, so no limit goes near it.
    let memory = if swings && *size < 160 { 48 } else { *size };
    let sizes = format!("cpu=/{}m memory=/{memory}Mi", rng.u64(20..200) * 10);
    let way = match (shrinks || memory < *size, by_request) {
        (true, true) => "shrink by request",
        (true, false) => "shrink by patch",
        (false, true) => "growth by request",
        (false, false) => "growth by patch",
    };
    Ok((way, insisting(|| if by_request { pod.request(&sizes) } else { pod.patch(&sizes) })?))
}

/// Spec, kubelet, kernel and systemd agree, nothing temporary stands, and nothing was killed.
fn at_rest(pod: &Pod) -> Result<()> {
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
    pod.unharmed()
}

fn resizer(load: &str, seed: u64, goal: &Goal, ended: &Sender<()>) -> Result<Tally> {
    let (mut rng, mut tally, swings) = (Rng::with_seed(seed), Tally::new(), load.contains("spike"));
    let manifest =
        || Manifest::new("soak", load, "cpu=10m/500m memory=32Mi/256Mi").annotate("resize-agent/timeout", "15s");
    let delete = |pod: &Pod| insisting(|| pod.kubectl("delete", &["--now", "--ignore-not-found"]));
    while !goal.reached(100) {
        let (pod, mut size) = (insisting(|| manifest().create())?, 256);
        pod.started()?;
        // A restart of the kubelet or containerd cancels a start under way, which then counts as a restart.
        if status_of(&pod.now(), "app")["restartCount"] != 0 {
            eprintln!("replacing {}, whose first start failed", pod.name);
            delete(&pod)?;
            continue;
        }
        for _ in (0..rng.u32(30..90)).take_while(|_| !goal.reached(100)) {
            let (way, resize) = resize(&pod, swings, &mut size, &mut rng)?;
            count(&mut tally, format!("{way}: {}", resize.ends()?));
            goal.made.fetch_add(1, Ordering::Relaxed);
            ended.send(()).context("the restarts have stopped")?;
        }
        at_rest(&pod)?;
        delete(&pod)?;
    }
    Ok(tally)
}

#[derive(Clone, Copy, Debug)]
struct Footprint {
    kib: u64,
    files: u64,
}

fn footprint() -> Result<Footprint> {
    let script = format!("cd /proc/{}; awk '/VmRSS/ {{print $2}}' status; ls fd | wc -l", agent::PID);
    let answer = lab::ssh(&script)?;
    let (kib, files) = answer.split_once('\n').context("two numbers")?;
    Ok(Footprint { kib: kib.parse()?, files: files.parse()? })
}

/// On a thread of its own, so that its cleanups are the only ones that run.
fn rescue_in((name, play): Fault) -> Result<()> {
    let rescue = || described(|| play(1)?.all_held()).and(clean_up());
    std::thread::scope(|scope| scope.spawn(rescue).join().expect("no panic")).with_context(|| format!("in {name}"))
}

/// A rescue needs a running agent, so it takes turns with the restarts. In the second half the agent itself is spared,
/// so that a leak would show.
fn disturber(seed: u64, goal: &Goal, ended: &Receiver<()>, footprints: &mut Vec<Footprint>) -> Result<Tally> {
    let (mut rng, mut tally, mut restarts) = (Rng::with_seed(seed), Tally::new(), Tally::new());
    let pod = climber("climb=400,100", "1Gi").start()?;
    let mut victims = ["resize-agent", "kubelet", "containerd", "apiserver", "resize-agent by kill -9"];
    rng.shuffle(&mut victims);
    let mut victims = victims.into_iter().cycle();
    let mut faults = FAULTS.into_iter().flat_map(|fault| [Some(fault), None]).cycle();
    while ended.iter().nth(STRETCH - 1).is_some() {
        if let Some(fault) = faults.next().flatten() {
            rescue_in(fault)?;
            count(&mut tally, format!("rescue in {}: Rescued", fault.0));
            // Or the restarts that fell due meanwhile would come all at once.
            ended.try_iter().for_each(drop);
        }
        armed(&pod.app())?;
        pod.app().signal("USR2")?;
        pod.wait("a rescue", |pod| status(pod)["outcome"] == "Rescued")?;
        pod.app().fills_to(mib(400))?;
        pod.app().signal("USR1")?;
        count(&mut tally, "rescue: Rescued");
        let spared = goal.reached(50);
        let victim = victims.find(|victim| !(spared && victim.starts_with("resize-agent"))).context("no victim")?;
        match victim {
            "apiserver" => lab::run(&["apiserver", "restart"])?,
            "resize-agent by kill -9" => lab::ssh(&format!("kill -9 {}", agent::PID))?,
            unit => lab::ssh(&format!("systemctl restart {unit}"))?,
        };
        count(&mut restarts, victim);
        count(&mut tally, format!("shrink by request: {}", insisting(|| pod.request("memory=/256Mi"))?.ends()?));
        pod.unharmed().with_context(|| format!("after a restart of {victim}"))?;
        eprintln!("restarted {victim} after {:.0?} and {} resizes", goal.start.elapsed(), goal.made());
        if spared {
            footprints.push(footprint()?);
        }
    }
    figure(&format!("restarts: {restarts:?}"));
    pod.annotate("resize-agent/max-")?;
    at_rest(&pod).map(|()| tally)
}

/// Says at once what went wrong: the other threads may go on to the end, and the Pod may be gone by then.
fn described<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().inspect_err(|error| {
        eprintln!("{error:#}\n{}", take_created().last().map(Pod::describe).unwrap_or_default());
    })
}

/// Nothing of the agent's is left on the node, and it holds no more than it did.
fn left_nothing(idle: Footprint, busy: &[Footprint]) -> Result<()> {
    lab::until(&format!(
        "[ -z \"$(ls {}; systemctl list-units -q 'resize-agent-tripwire-*')\" ] &&
         ! grep -rqvx max /sys/fs/cgroup/kubepods.slice --include memory.high",
        agent::JOURNAL
    ))?;
    let megabytes: Vec<_> =
        busy.iter().map(|each| format!("{}.{}", each.kib / 1024, each.kib % 1024 * 10 / 1024)).collect();
    figure(&format!("MiB resident in the second half: {}", megabytes.join(" ")));
    figure(&format!("open files in the second half: {:?}", busy.iter().map(|each| each.files).collect::<Vec<_>>()));
    // Those that it opens on first use, such as the connection to systemd, stay.
    let settled = poll("the agent to close its files", || Ok(footprint()?.files <= idle.files + 4));
    let last = footprint()?;
    figure(&format!("with no Pod: {idle:?} at the start, {last:?} at the end"));
    let most = |stretch: &[Footprint]| stretch.iter().map(|each| each.kib).max().context("too short to show a leak");
    let (earlier, later) = busy.split_at(busy.len() / 2);
    ensure!(most(later)? <= most(earlier)? + 1024, "the agent's memory keeps growing");
    settled
}

fn soak() -> Result<()> {
    let (seed, time) = (setting("SOAK_SEED")?, Duration::from_mins(setting("SOAK_MINUTES")?));
    let goal = &Goal { start: Instant::now(), time, resizes: setting("SOAK_RESIZES")?, made: AtomicU64::new(0) };
    let (idle, mut busy) = (footprint()?, Vec::new());
    let results: Vec<_> = std::thread::scope(|scope| {
        let (sender, ended) = channel();
        let resizer = move |(index, load)| {
            let sender = sender.clone();
            scope.spawn(move || described(|| resizer(load, seed * 10 + index, goal, &sender)))
        };
        let busy = &mut busy;
        let disturber = scope.spawn(move || described(|| disturber(seed, goal, &ended, busy)));
        let threads: Vec<_> = (0..).zip(LOADS).map(resizer).chain([disturber]).collect();
        threads.into_iter().map(|thread| thread.join().expect("no panic")).collect()
    });
    let mut tally = Tally::new();
    for (what, times) in results.iter().flatten().flatten() {
        *tally.entry(what.clone()).or_default() += times;
    }
    figure(&format!("{} resizes in {:.0?}: {tally:#?}", tally.values().sum::<u32>(), goal.start.elapsed()));
    results.into_iter().rev().try_for_each(|result| result.map(drop))?;
    let expected =
        |what: &String| ["Completed", "Rescued", "MemoryInUse", "TimedOut"].iter().any(|end| what.ends_with(end));
    ensure!(tally.keys().all(expected), "an outcome that nothing here calls for");
    Pod::drain()?;
    left_nothing(idle, &busy)
}
