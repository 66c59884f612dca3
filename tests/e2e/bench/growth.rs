//! How soon a higher limit reaches the kernel: by the agent, by the kubelet, and by a program that does nothing else.

use std::time::{Duration, Instant};

use super::timing::{Timing, grow, ignored, latencies, send, settles, summary, time_write};
use super::{bare_watch, figure, percentile};
use crate::case;
use crate::cases::policies::boost::probed;
use crate::cases::rescue::armed;
use crate::cases::weather::saturated::spin_on_the_rest;
use crate::harness::pod::condition;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(at_rest_in_a_rescue_and_saturated), case!(beside_a_shrink), case!(thirty_at_once)]
}

fn small(name: &str) -> Manifest {
    Manifest::new(name, "anon=20", "cpu=10m/ memory=32Mi/128Mi")
}

/// One Pod for each writer. They take turns, because a shared host's speed drifts.
struct Race {
    served: Pod,
    alone: Pod,
    bare: Pod,
    agent_pid: String,
    bare_pid: String,
    size: u64,
}

impl Race {
    /// The bare watch gets the agent's network and its share of the CPU.
    fn start() -> Result<Self> {
        let (served, alone) = (small("served").start()?, ignored(small("alone")).start()?);
        let bare = ignored(small("bare")).start()?;
        let agent_pid = lab::ssh(&format!("echo {}", agent::PID))?;
        let weight = agent::pod()?.cgroup().read("cpu.weight")?;
        let files = [bare.cgroup(), bare.app()].map(|cgroup| cgroup.file("memory.max")).join(" ");
        lab::put(&bare_watch()?, "/usr/bin/bare_watch")?;
        let thaw = format!("kill -CONT {agent_pid}; systemctl kill -s KILL bare; systemctl reset-failed");
        afterwards(move || lab::ssh(&thaw));
        let bare_pid = lab::ssh(&format!(
            "systemd-run -q -u bare --slice kubepods-burstable.slice -p CPUWeight={weight} \
                -p NetworkNamespacePath=/proc/{agent_pid}/ns/net -E KUBECONFIG=/lab/agent.conf \
                bare_watch write node1 {} {files}; systemctl show -P MainPID bare",
            bare.name
        ))?;
        Ok(Self { served, alone, bare, agent_pid, bare_pid, size: 128 })
    }

    /// Returns the median of the bare watch. It and the agent never run at the same time.
    fn run(&mut self, node: &str, rounds: usize) -> Result<Duration> {
        let (mut agent, mut kubelet, mut bare) = (Vec::new(), Vec::new(), Vec::new());
        let swap = |stopped: &str, going: &str| lab::ssh(&format!("kill -STOP {stopped}; kill -CONT {going}"));
        for _ in 0..rounds {
            self.size += 1;
            swap(&self.agent_pid, &self.bare_pid)?;
            bare.push(grow(&self.bare, self.size)?);
            swap(&self.bare_pid, &self.agent_pid)?;
            kubelet.push(grow(&self.alone, self.size)?);
            agent.push(grow(&self.served, self.size)?);
            self.served.wait("an outcome", crate::harness::resize::has_ended)?;
        }
        for (who, times) in [("kubelet", &kubelet), ("agent", &agent), ("bare watch", &bare)] {
            summary(&format!("{node}, {who}"), times, &kubelet);
        }
        let median = |times: &[Timing]| percentile(&times.iter().map(|time| time.written).collect::<Vec<_>>(), 50);
        figure(&format!(
            "{node}: the agent takes {:.2} times the bare watch",
            median(&agent).div_duration_f64(median(&bare))
        ));
        Ok(median(&bare))
    }
}

/// The targets: a growth within 1.2 times the bare watch's, a rescue within 1.5 times, and a slowest answer during a
/// rescue within twice that with room enough.
fn at_rest_in_a_rescue_and_saturated() -> Result<()> {
    Pod::drain()?;
    let mut race = Race::start()?;
    let bare_watch = race.run("at rest", 30)?;
    rescues("at full speed", "climb=200,1000000", 128, bare_watch)?;
    rescues("at 100 MiB/s", "climb=600,100", 512, bare_watch)?;
    spin_on_the_rest()?;
    race.run("saturated", 9).map(drop)
}

/// From the first time that the heap crosses its tripwire to the raised limit. `None` if the limit rose before that.
fn time_to_raise(recording: Recording, pod: &Pod) -> Result<Option<Duration>> {
    let changes = recording.finish()?.0;
    let (events, limit) = (pod.app().file("memory.events"), pod.app().file("memory.max"));
    let first_change =
        |file: &str| changes.iter().filter(|change| change.file == file).nth(1).map(|it| it.microseconds);
    let raised = first_change(&limit).context("no raise")?;
    Ok(first_change(&events).and_then(|crossed| raised.checked_sub(crossed)).map(Duration::from_micros))
}

/// Each heap climbs past `limit` MiB in a process that answers requests, in turn with one that has room enough.
fn rescues(speed: &str, climb: &str, limit: u64, bare_watch: Duration) -> Result<()> {
    let server = |limit: u64| {
        let sizes = format!("cpu=10m/ memory=32Mi/{limit}Mi");
        probed(Manifest::new("server", &format!("anon=20 echo=7000 echo=8080 {climb}"), &sizes))
    };
    let longest_answer = |pod: &Pod| {
        let climb =
            format!("{}; load await {} has climbed 300", pod.app().signalling("USR2"), pod.log_of_run("app", 0));
        anyhow::Ok(percentile(&latencies(pod, || lab::ssh(&climb).map(drop))?, 100))
    };
    let (mut raises, mut stalls, mut unhindered) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..7 {
        let (pod, roomy) = (
            server(limit).annotate("resize-agent/max", "app: {limits: {memory: 1Gi}}").create()?,
            server(1024).create()?,
        );
        pod.started().and_then(|()| roomy.started())?;
        pod.wait("readiness", |pod| condition(pod, "Ready")["status"] == "True")?;
        armed(&pod.app())?;
        unhindered.push(longest_answer(&roomy)?);
        let recording = Recording::of(&[pod.app().file("memory.events"), pod.app().file("memory.max")])?;
        stalls.push(longest_answer(&pod)?);
        raises.extend(time_to_raise(recording, &pod)?);
        pod.unharmed()?;
        lab::kubectl(&["delete", "pods", "-n", &pod.namespace, &pod.name, &roomy.name, "--now", TIMEOUT])?;
    }
    figure(&format!("{speed}: {} of {} heaps reached the tripwire", raises.len(), stalls.len()));
    if !raises.is_empty() {
        let median = percentile(&raises, 50);
        figure(&format!(
            "from the tripwire to the raised limit: median {median:.0?}, at most {:.0?}; {:.1} times the bare watch's growth",
            percentile(&raises, 100),
            median.div_duration_f64(bare_watch)
        ));
    }
    for (what, times) in [("a rescue", stalls), ("the same climb with room enough", unhindered)] {
        let (median, longest) = (percentile(&times, 50), percentile(&times, 100));
        figure(&format!("the slowest answer during {what}: median {median:.0?}, at most {longest:.0?}"));
    }
    Ok(())
}

/// The growths just before each shrink and those during it take turns too.
fn beside_a_shrink() -> Result<()> {
    Pod::drain()?;
    let pod = small("served").start()?;
    let cached = |_| Manifest::new("cached", "anon=20 cache=600", "cpu=10m/ memory=32Mi/1Gi").start();
    let (mut before, mut during, mut size) = (Vec::new(), Vec::new(), 200);
    for other in (0..7).map(cached).collect::<Result<Vec<_>>>()? {
        for _ in 0..3 {
            size += 1;
            before.push(grow(&pod, size)?);
        }
        let shrink = other.request("memory=/128Mi")?;
        shrink.reaches("Shrinking")?;
        let goes_on = || shrink.outcomes().last().is_some_and(|outcome| outcome == "Shrinking");
        while goes_on() {
            size += 1;
            let timing = time_write(&pod, size)?;
            during.extend(goes_on().then_some(timing));
            settles(&pod, size)?;
        }
        shrink.completes()?;
    }
    ensure!(!during.is_empty(), "every shrink ended before a growth did");
    let median = |times: &[Timing]| percentile(&times.iter().map(|time| time.written).collect::<Vec<_>>(), 50);
    figure(&format!("{} growths just before a shrink: median {:.0?}", before.len(), median(&before)));
    figure(&format!("{} growths during one: median {:.0?}", during.len(), median(&during)));
    Ok(())
}

/// The target is 15 times sooner than the kubelet.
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
    afterwards(|| Install::Shipped.set_up());
    Install::Stopped.set_up()?;
    let kubelet = all_grow(200)?;
    figure(&format!(
        "30 growths, until the last is written: agent {agent:.2?}, kubelet {kubelet:.2?}; {:.1} times sooner",
        kubelet.div_duration_f64(agent)
    ));
    Pod::drain()
}
