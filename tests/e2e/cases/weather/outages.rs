//! A heap climbs while something that a resize goes through is away.

use super::{Row, SMALL, SMALL_CEILING, armed_trials, ceiling, checked, rescued};
use crate::case;
use crate::cases::rescue::armed;
use crate::harness::pod::items;
use crate::harness::prelude::*;
use crate::harness::trials::{MAX, Trials};

pub fn rows() -> Vec<Row> {
    vec![
        row!(rescued_while_the_api_server_is_down).alone(),
        row!(rescued_as_the_api_server_comes_back).alone(),
        row!(rescued_while_the_kubelet_restarts).alone(),
        row!(rescued_while_systemd_hangs_at_the_first_tripwire).alone(),
    ]
}

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_heap_is_held_until_a_slow_runtime_has_written_an_old_limit).alone(),
        case!(a_freeze_goes_with_an_agent_that_hangs).alone(),
    ]
}

fn stop_the_api_server() -> Result<()> {
    afterwards(|| lab::run(&["apiserver", "start"]));
    lab::run(&["apiserver", "stop"]).map(drop)
}

/// The climb takes a minute, and the outage lasts as long.
pub fn rescued_while_the_api_server_is_down(count: usize) -> Result<Trials> {
    let mut trials = armed_trials(count, "no-api", "climb=300,5")?;
    trials.check(checked);
    stop_the_api_server()?;
    trials.climb()?;
    trials.check(|pod| pod.lives_to_say("climbed"));
    lab::run(&["apiserver", "start"])?;
    trials.check(|pod| pod.settles_above(mib(300)));
    trials.and_bare_dies()
}

fn rescued_as_the_api_server_comes_back(count: usize) -> Result<Trials> {
    // The next case needs an agent whose watch has come back.
    afterwards(agent::empty_the_node);
    rescued_without_a_watch(count)
}

/// Patches work again, and the watch is still in its back-off. That lasts a random time, so here it is made to last.
pub fn rescued_without_a_watch(count: usize) -> Result<Trials> {
    let mut trials = armed_trials(count, "api-back", "climb=300,15")?;
    trials.check(checked);
    afterwards(agent::apply_rights_and_policies);
    ["resize-agent", "resize-agent-service"].into_iter().try_for_each(forbid_new_watches)?;
    let audit = audit::mark()?;
    stop_the_api_server()?;
    lab::run(&["apiserver", "start"])?;
    audit.wait("a watch to fail", |call| call.uri.contains("/pods?") && call.code == 403)?;
    trials.climb()?;
    trials.check(|pod| pod.lives_to_say("climbed"));
    agent::apply_rights_and_policies()?;
    trials.check(|pod| pod.settles_above(mib(300)));
    trials.and_bare_dies()
}

fn forbid_new_watches(role: &str) -> Result<()> {
    let mut role = lab::kubectl_json(&["get", "clusterrole", role])?;
    let rules = role["rules"].as_array_mut().context("no rules")?;
    rules.retain(|rule| items(&rule["resources"]).all(|resource| resource != "pods"));
    lab::apply(&role)
}

/// The first half of the climb takes more than one step. In the second, the kubelet returns with its old sizes.
pub fn rescued_while_the_kubelet_restarts(count: usize) -> Result<Trials> {
    let mut trials = armed_trials(count, "no-kubelet", "climb=300,6")?;
    trials.check(checked);
    afterwards(|| lab::ssh("systemctl start kubelet"));
    lab::ssh("systemctl stop kubelet")?;
    trials.climb()?;
    trials.check(|pod| pod.lives_to_say("halfway"));
    lab::ssh("systemctl start kubelet")?;
    trials.check(|pod| rescued(pod, 300));
    trials.and_bare_dies()
}

/// Makes each `runc update` wait for as long as the file `/slow/wait` is there.
fn slow_down_updates() -> Result<()> {
    let wrapper = r#"#!/bin/sh
case " $* " in *" update "*) [ -e /slow/began ] || date +%s >/slow/began; while [ -e /slow/wait ]; do sleep 0.1; done ;; esac
exec /slow/runc "$@"
"#;
    afterwards(|| lab::ssh("rm -f /slow/wait /slow/began; umount --lazy $(command -v runc)"));
    let script = "mkdir -p /slow; cd /slow; cp -f $(command -v runc) .; cat >wrapper; chmod +x wrapper; touch wait
        mount --bind wrapper $(command -v runc)";
    lab::feed(&["ssh", script], wrapper).map(drop)
}

/// The kubelet's update for a CPU request carries the old memory limit, and waits in the runtime while the heap is rescued.
/// The lab's heaps are in huge pages, which a tripwire holds for about 5 s under this limit.
fn climbing_behind_a_slow_update() -> Result<Pod> {
    let manifest = Manifest::new("held", "anon=30 climb=200,100", "cpu=10m/ memory=32Mi/128Mi");
    let pod = manifest.annotate(MAX, &ceiling("1Gi")).start()?;
    armed(&pod.app())?;
    checked(&pod)?;
    slow_down_updates()?;
    pod.patch("cpu=200m/")?;
    lab::until("[ -s /slow/began ]")?;
    pod.app().signal("USR2")?;
    Ok(pod)
}

fn a_heap_is_held_until_a_slow_runtime_has_written_an_old_limit() -> Result<()> {
    let pod = climbing_behind_a_slow_update()?;
    let usage = pod.app().file("memory.current");
    // The runtime is 10 s late, unless the heap is past the old limit sooner.
    lab::until(&format!("(( EPOCHSECONDS - $(cat /slow/began) >= 10 || $(cat {usage}) > {} ))", mib(128)))?;
    lab::ssh("rm /slow/wait")?;
    rescued(&pod, 230)?;
    pod.event("ContainerPaused")?;
    pod.app().holds("cgroup.freeze", "0")
}

fn a_freeze_goes_with_an_agent_that_hangs() -> Result<()> {
    let pod = climbing_behind_a_slow_update()?;
    afterwards(|| lab::ssh(&format!("kill -CONT {}", agent::PID)));
    lab::ssh(&format!("{}; kill -STOP {}", pod.app().awaiting("cgroup.freeze", "is", 1), agent::PID))?;
    pod.app().holds("cgroup.freeze", "1")?;
    pod.app().becomes("cgroup.freeze", "0")?;
    pod.lives_to_say("climbed")
}

/// The heap passes its limit about three seconds after it gets its ceiling, and systemd hangs until it has.
fn rescued_while_systemd_hangs_at_the_first_tripwire(count: usize) -> Result<Trials> {
    // Process 1 ignores SIGSTOP.
    let freeze = |on: u8| Cgroup("/sys/fs/cgroup/init.scope".into()).write("cgroup.freeze", on);
    Pod::drain()?;
    let mut trials = Trials::start(count, &Manifest::new("no-systemd", "climb=160,20", SMALL))?;
    afterwards(move || freeze(0));
    freeze(1)?;
    lab::until("grep -q 'frozen 1' /sys/fs/cgroup/init.scope/cgroup.events")?;
    trials.annotate(&ceiling(SMALL_CEILING))?;
    trials.climb()?;
    trials.check(|pod| pod.lives_to_say("halfway"));
    freeze(0)?;
    trials.check(|pod| rescued(pod, 160));
    trials.and_bare_dies()
}
