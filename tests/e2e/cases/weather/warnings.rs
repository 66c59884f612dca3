//! What the user is told when no rescue can help.

use super::{Row, SMALL, ceiling, checked};
use crate::case;
use crate::cases::rescue::armed;
use crate::harness::pod::text;
use crate::harness::prelude::*;
use crate::harness::resize::{has_ended, status};
use crate::harness::trials::{MAX, Trials};

pub fn rows() -> Vec<Row> {
    vec![row!(thrashing_is_reported_and_grows_nothing)]
}

pub fn cases() -> Vec<Case> {
    vec![case!(a_kill_is_never_reported_as_a_rescue).alone()]
}

fn thrashing_is_reported_and_grows_nothing(count: usize) -> Result<Trials> {
    let counted = agent::counter("resize_agent_thrashing_total")?;
    let manifest = Manifest::new("thrash", "anon=150 cache=200 reread", "cpu=10m/ memory=32Mi/256Mi");
    let mut trials = Trials::start(count, &manifest)?;
    // Only now, or the heap's quick start could count as a climb.
    trials.annotate(&ceiling("448Mi"))?;
    trials.check(|pod| {
        pod.event("ContainerThrashing")?;
        counted()?;
        pod.specifies("app", "limits/memory", "256Mi")?;
        pod.app().holds("memory.max", mib(256))?;
        pod.unharmed()
    });
    trials.and_bare_keeps_its_size()
}

/// With the kubelet frozen, the rescue is still under way when the heap passes the ceiling.
fn a_kill_is_never_reported_as_a_rescue() -> Result<()> {
    let kill_is_counted = agent::counter("resize_agent_oom_kills_total")?;
    let ceiling_is_counted = agent::counter("resize_agent_rescue_ceilings_total")?;
    let pod = Manifest::new("doomed", "climb=300,10", SMALL).annotate(MAX, &ceiling("128Mi")).start()?;
    armed(&pod.app())?;
    checked(&pod)?;
    let kubelet = lab::freeze("kubelet")?;
    pod.app().signal("USR2")?;
    pod.is_killed()?;
    kubelet.thaw()?;

    pod.wait("the rescue to end", has_ended)?;
    ensure!(pod.history().iter().all(|pod| status(pod)["outcome"] != "Rescued"), "killed, and called Rescued");
    let event = pod.event("ContainerOOMKilled")?;
    same("the event's type", &event["type"], "Warning")?;
    mentions(text(&event["message"]), &["ceiling"])?;
    pod.event("ContainerRescueCeiling")?;
    kill_is_counted()?;
    ceiling_is_counted()?;
    pod.has_no_event("ContainerRescued")
}
