//! The agent is stopped with SIGSTOP, and cannot undo anything itself.

use super::requests::as_before;
use super::rescue::{armed, climber};
use super::shrink::settled;
use crate::case;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_heap_that_climbs_under_a_stopped_request_lives).with(Install::Service).alone(),
        case!(a_temporary_limit_and_a_tripwire_lapse).with(Install::Service).alone(),
    ]
}

fn thaw() -> Result<String> {
    lab::ssh(&format!("kill -CONT {}", agent::PID))
}

/// The limit on how long a temporary setting outlasts a stopped agent. It is a promise, and no matter of speed.
const LAPSE_SECONDS: u32 = 20;

/// Stops the agent `delay` ms after `moment` comes, runs `then`, and fails unless each file gets its value in time.
fn stop_at(moment: &str, delay: u32, then: &str, lapsed: &[(String, String)]) -> Result<lab::Trigger> {
    afterwards(thaw);
    let waits = lapsed.iter().map(|(file, value)| format!("load await {file} is {value} $((end - SECONDS + 1))"));
    lab::Trigger::arm(&format!(
        "pid={}; {moment}; sleep {delay}e-3; kill -STOP $pid; end=$((SECONDS + {LAPSE_SECONDS} - 1)); {then}; {}",
        agent::PID,
        waits.collect::<Vec<_>>().join("; ")
    ))
}

fn a_heap_that_climbs_under_a_stopped_request_lives() -> Result<()> {
    let pod = Manifest::new("stopped", "anon=20 cache=300 climb=400,100000", "cpu=10m/ memory=32Mi/512Mi").start()?;
    let app = pod.app();
    let first_fence = app.awaiting("memory.high", "not", "max");
    let last_fence = app.awaiting("memory.high", "is", mib(120));
    // At the first step, at the last, and during the hold.
    let mut moments = vec![(&first_fence, 0), (&last_fence, 0), (&last_fence, 2500)];
    moments.extend(rounds(10).skip(1).map(|_| (&first_fence, fastrand::u32(0..4000))));
    for (moment, delay) in moments {
        let limits = Recording::of(&[app.file("memory.max"), pod.cgroup().file("memory.max")])?;
        let trigger = stop_at(moment, delay, &app.signalling("USR2"), &[(app.file("memory.high"), "max".into())])?;
        let resize = pod.insist("memory=/128Mi")?;
        trigger.fired().with_context(|| format!("stopped {delay} ms after: {moment}"))?;
        lab::until(&format!("(( $(sed -n 's/^anon //p' {}) >= {} ))", app.file("memory.stat"), mib(400)))?;
        pod.unharmed()?;

        thaw()?;
        resize.reaches("WaitingForMemory")?;
        pod.annotate("resize-agent/request-")?;
        resize.reaches("Cancelled")?;
        limits.saw_no_change()?;
        as_before(&pod, 512, "512Mi")?;
        app.signal("USR1")?;
        app.signal("HUP")?;
        lab::until(&format!("(( $(sed -n 's/^file //p' {}) >= {} ))", app.file("memory.stat"), mib(290)))?;
    }
    Ok(())
}

fn a_temporary_limit_and_a_tripwire_lapse() -> Result<()> {
    let rescued = climber("anon=10", "1Gi").create()?;
    let pod = Manifest::new("lapse", "anon=20 cache=600", "cpu=10m/ memory=32Mi/1Gi").start()?;
    rescued.started()?;
    armed(&rescued.app())?;
    let app = pod.app();
    let lapsed = [
        (app.file("memory.max"), mib(1024).to_string()),
        (app.file("memory.high"), "max".into()),
        (rescued.app().file("memory.high"), "max".into()),
    ];
    let trigger = stop_at(&app.awaiting("memory.max", "not", mib(1024)), 0, "true", &lapsed)?;
    let resize = pod.patch("memory=/128Mi")?;
    trigger.fired()?;

    thaw()?;
    armed(&rescued.app())?;
    resize.completes()?;
    settled(&pod, 128)
}
