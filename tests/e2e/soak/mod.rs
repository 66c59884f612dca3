//! Random resizes of mixed workloads, while Pods come and go and everything around the agent restarts.

mod common;
mod residents;
mod resizers;
mod workload;

use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use fastrand::Rng;

use self::common::{Goal, Tally, at_rest, count, described, insisting};
use self::residents::Residents;
use self::resizers::{LOADS, NO_JOURNAL};
use self::workload::Workload;
use crate::bench::figure;
use crate::case;
use crate::cases::rescue::{armed, climber};
use crate::cases::right_size::moves;
use crate::cases::weather::{outages, pending, starts};
use crate::harness::case::clean_up;
use crate::harness::controller::Controller;
use crate::harness::prelude::*;
use crate::harness::resize::status;
use crate::harness::trials::Trials;
use crate::harness::troubles::{separate_the_state_directory, with_the_clock_ahead, with_the_state_directory_full};

pub fn all() -> Vec<Case> {
    vec![case!(soak).with(Install::Service).alone()]
}

fn setting(name: &str) -> Result<u64> {
    Ok(std::env::var(name).with_context(|| format!("{name} is not set"))?.parse()?)
}

/// Resizes from one restart to the next.
const STRETCH: usize = 50;

type Fault = (&'static str, fn(usize) -> Result<Trials>);

/// One of these comes before every other restart.
const FAULTS: [Fault; 6] = [
    ("an API outage", outages::rescued_while_the_api_server_is_down),
    ("the wake of an API outage", outages::rescued_without_a_watch),
    ("a kubelet restart", outages::rescued_while_the_kubelet_restarts),
    ("a Deferred patch", pending::rescued_behind_a_deferred_patch),
    ("an Infeasible patch", pending::rescued_behind_an_infeasible_patch),
    ("a crash loop", starts::alive_by_the_third_restart),
];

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
fn apart(name: &str, work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    let work = || described(work).and(clean_up());
    std::thread::scope(|scope| scope.spawn(work).join().expect("no panic")).with_context(|| format!("in {name}"))
}

fn rescue(pod: &Pod) -> Result<()> {
    armed(&pod.app())?;
    pod.app().signal("USR2")?;
    pod.wait("a rescue", |pod| status(pod)["outcome"] == "Rescued")?;
    pod.app().fills_to(mib(400))?;
    pod.app().signal("USR1")
}

/// A rescue needs a running agent, so it takes turns with the restarts. In the second half the agent itself is spared,
/// so that a leak would show.
fn disturber(seed: u64, goal: &Goal, ended: &Receiver<()>, footprints: &mut Vec<Footprint>) -> Result<Tally> {
    let (mut rng, mut tally, mut restarts) = (Rng::with_seed(seed), Tally::new(), Tally::new());
    let pod = climber("climb=400,100", "1Gi").start()?;
    let mut controller = Controller::start(&agent::binary()?, 9465)?;
    let mut workload = Workload::create()?;
    let mut victims = [
        "resize-agent",
        "kubelet",
        "apiserver",
        "resize-agent by kill -9",
        "resize-agent by a clock step",
        "controller",
    ];
    rng.shuffle(&mut victims);
    let mut victims = victims.into_iter().cycle();
    let mut faults = FAULTS.into_iter().flat_map(|fault| [Some(fault), None]).cycle();
    for round in (0..).take_while(|_| ended.iter().nth(STRETCH - 1).is_some()) {
        if let Some((name, play)) = faults.next().flatten() {
            apart(name, || play(1)?.all_held())?;
            count(&mut tally, format!("rescue in {name}: Rescued"));
            // Or the restarts that fell due meanwhile would come all at once.
            ended.try_iter().for_each(drop);
        }
        if round % 4 == 1 {
            goal.fillings.fetch_add(1, Ordering::Relaxed);
            with_the_state_directory_full(|| rescue(&pod))?;
            goal.fillings.fetch_add(1, Ordering::Relaxed);
            count(&mut tally, "rescue with a full state directory: Rescued");
        } else {
            rescue(&pod)?;
            count(&mut tally, "rescue: Rescued");
        }
        workload.play(round, &mut tally)?;

        goal.is_restarting.store(true, Ordering::Relaxed);
        let spared = goal.reached(50);
        let victim = victims.find(|victim| !(spared && victim.starts_with("resize-agent"))).context("no victim")?;
        match victim {
            "apiserver" => _ = lab::run(&["apiserver", "restart"])?,
            "controller" => {
                drop(controller);
                controller = Controller::start(&agent::binary()?, 9465)?;
            }
            "resize-agent by kill -9" => _ = lab::ssh(&format!("kill -9 {}", agent::PID))?,
            "resize-agent by a clock step" => with_the_clock_ahead(120, || Ok(()))?,
            unit => _ = lab::ssh(&format!("systemctl restart {unit}"))?,
        }
        count(&mut restarts, victim);
        workload.find_next_pod()?;
        lab::ssh("systemctl restart containerd")?;
        count(&mut restarts, "containerd");
        goal.is_restarting.store(false, Ordering::Relaxed);
        // The next rescue needs this limit. Without the acceptance, the last one's peak would get the shrink refused.
        insisting(|| pod.insist("memory=/256Mi"))?.completes()?;
        count(&mut tally, "shrink by request: Completed");
        pod.unharmed().with_context(|| format!("after a restart of {victim}"))?;
        eprintln!("restarted {victim} after {:.0?} and {} resizes", goal.start.elapsed(), goal.made());
        if spared {
            footprints.push(footprint()?);
        }
    }
    figure(&format!("restarts: {restarts:?}"));
    workload.finish(&mut tally)?;
    figure(&format!("the last controller's peak: {} MiB", controller.peak_memory()? / 1024));
    pod.annotate("resize-agent/max-")?;
    at_rest(&pod).map(|()| tally)
}

/// Nothing of the agent's is left on the node, and it holds no more than it did.
fn left_nothing(idle: Footprint, busy: &[Footprint]) -> Result<()> {
    lab::until(&format!(
        "[ -z \"$(ls {})\" ] && (($(systemctl list-units -q 'resize-agent-minder-*' | wc -l) == 1)) &&
         ! grep -rqvx max /sys/fs/cgroup/kubepods.slice --include memory.high &&
         ! grep -rqx 1 /sys/fs/cgroup/kubepods.slice --include cgroup.freeze",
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

fn sum(tallies: &[Result<Tally>]) -> Tally {
    let mut sum = Tally::new();
    for (what, times) in tallies.iter().flatten().flatten() {
        *sum.entry(what.clone()).or_default() += times;
    }
    sum
}

fn soak() -> Result<()> {
    let (seed, time) = (setting("SOAK_SEED")?, Duration::from_mins(setting("SOAK_MINUTES")?));
    let goal = &Goal::new(time, setting("SOAK_RESIZES")?);
    separate_the_state_directory("true")?;
    let (idle, mut busy) = (footprint()?, Vec::new());
    let (results, ignored): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let (sender, ended) = channel();
        let busy = &mut busy;
        let disturber = scope.spawn(move || goal.part(|| disturber(seed, goal, &ended, busy)));
        let (moving_in, moved_in) = channel::<()>();
        let residents = scope.spawn(move || {
            let tally = goal.part(|| Residents::start().inspect(|_| drop(moving_in))?.live(goal));
            clean_up().and(tally)
        });
        // The restarts begin with the resizes, and must not break the set-up.
        _ = moved_in.recv();
        let resizer = move |(index, load)| {
            let sender = sender.clone();
            scope.spawn(move || goal.part(|| resizers::served(load, seed * 10 + index, goal, &sender)))
        };
        let threads: Vec<_> = (0..).zip(LOADS).map(resizer).chain([disturber]).collect();
        let twin = |(index, load)| scope.spawn(move || goal.part(|| resizers::ignored(load, seed * 10 + index, goal)));
        let twins: Vec<_> = (5..).zip(LOADS).map(twin).chain([residents]).collect();
        let [results, ignored] =
            [threads, twins].map(|all| all.into_iter().map(|thread| thread.join().expect("no panic")).collect());
        (results, ignored)
    });
    let tally = sum(&results);
    figure(&format!("beside them: {:?}", sum(&ignored)));
    figure(&format!("{} resizes in {:.0?}: {tally:#?}", tally.values().sum::<u32>(), goal.start.elapsed()));
    results.into_iter().rev().chain(ignored).try_for_each(|result| result.map(drop))?;
    let expected = |what: &String| {
        ["Completed", "Rescued", "MemoryInUse", "TimedOut", NO_JOURNAL].iter().any(|end| what.ends_with(end))
    };
    ensure!(tally.keys().all(expected), "an outcome that nothing here calls for");
    Pod::drain()?;
    // It fills the node, so nothing can go on beside it.
    apart("a move", || {
        let _controller = Controller::start(&agent::binary()?, 9465)?;
        moves::a_service_that_climbs_back_on_a_full_node_is_moved()
    })?;
    Pod::drain()?;
    left_nothing(idle, &busy)
}
