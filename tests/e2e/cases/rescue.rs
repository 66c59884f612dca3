//! Growth under pressure, and the way back. The lab's `shrink.history` is one minute.

use super::shrink::settled;
use crate::case;
use crate::harness::pod::status_of;
use crate::harness::prelude::*;
use crate::harness::resize::status;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_climbing_heap_is_rescued_and_given_back),
        case!(at_the_ceiling_and_without_one_it_is_killed_as_usual),
        case!(page_cache_and_a_steady_heap_are_left_alone_and_throttling_is_not),
        case!(a_tripwire_outlasts_a_killed_minder_and_goes_with_a_killed_agent).with(Install::Service).alone(),
    ]
}

pub fn climber(load: &str, ceiling: &str) -> Manifest {
    let ceiling = json!({"app": {"limits": {"memory": ceiling}}}).to_string();
    Manifest::new("climber", load, "cpu=10m/ memory=32Mi/256Mi").annotate("resize-agent/max", &ceiling)
}

pub fn armed(cgroup: &Cgroup) -> Result<()> {
    lab::ssh(&cgroup.awaiting("memory.high", "not", "max")).map(drop)
}

/// By the kernel's count: containerd can miss the event, and the kubelet can drop the dead container's state.
fn climbs_to_its_death(pod: &Pod, container: &str) -> Result<()> {
    let before = pod.kills()?;
    pod.container(container).signal("USR2")?;
    pod.wait(&format!("{container} to restart"), |pod| status_of(pod, container)["restartCount"] == 1)?;
    ensure!(pod.kills()? > before, "the restart of {container} was not the kernel's doing");
    Ok(())
}

fn a_climbing_heap_is_rescued_and_given_back() -> Result<()> {
    let pod = climber("climb=600,100", "1Gi").start()?;
    for round in rounds(10) {
        armed(&pod.app())?;
        pod.app().signal("USR2")?;
        pod.app().fills_to(mib(600)).with_context(|| format!("round {round}"))?;
        pod.settles_above(mib(600))?;
        pod.wait("Rescued", |pod| status(pod)["outcome"] == "Rescued")?;
        same("the baseline", &status(&pod.now())["baseline"]["app"]["limits"]["memory"], "256Mi")?;
        pod.unharmed()?;
        pod.app().signal("USR1")?;
        let rescued = pod.now()["metadata"]["generation"].as_u64();
        pod.wait("a step back", |pod| status(pod)["source"] == "GiveBack")?;
        pod.reports("app", "limits/memory", "256Mi")?;
        ensure!(pod.now()["metadata"]["generation"].as_u64() > rescued.map(|generation| generation + 1), "in one step");
    }
    pod.annotate("resize-agent/max-")?;
    settled(&pod, 256)
}

fn at_the_ceiling_and_without_one_it_is_killed_as_usual() -> Result<()> {
    let pod = climber("climb=600,100", "384Mi").container("bare", "climb=600,100", "memory=32Mi/256Mi").start()?;
    climbs_to_its_death(&pod, "bare")?;
    armed(&pod.app())?;
    climbs_to_its_death(&pod, "app")?;
    pod.specifies("app", "limits/memory", "384Mi")?;
    pod.specifies("bare", "limits/memory", "256Mi")?;
    mentions(&pod.event("ContainerRescueCeiling")?["message"].to_string(), &["384Mi"])?;
    pod.started()?;
    pod.app().becomes("memory.high", "max")
}

fn page_cache_and_a_steady_heap_are_left_alone_and_throttling_is_not() -> Result<()> {
    let pod = Manifest::new("calm", "anon=10 cache=400", "cpu=10m/ memory=32Mi/256Mi")
        .container("steady", "anon=216", "memory=32Mi/256Mi")
        .container("starved", "spin", "cpu=10m/20m")
        .start()?;
    let (cached, steady) = (pod.app(), pod.container("steady"));
    let memory = json!({"limits": {"memory": "1Gi"}});
    pod.annotate(&format!(
        "resize-agent/max={}",
        json!({"app": memory, "steady": memory, "starved": {"limits": {"cpu": "40m"}}})
    ))?;
    armed(&steady)?;
    cached.signal("HUP")?;

    // The CPU rescue takes many of the agent's looks at the other two.
    pod.reports("starved", "limits/cpu", "40m")?;
    pod.container("starved").holds("cpu.max", "4000 100000")?;
    for (name, cgroup) in [("app", &cached), ("steady", &steady)] {
        pod.specifies(name, "limits/memory", "256Mi")?;
        let events = cgroup.read("memory.events")?;
        ensure!(events.lines().any(|line| line == "high 0"), "{name} was slowed:\n{events}");
    }
    pod.unharmed()
}

fn a_tripwire_outlasts_a_killed_minder_and_goes_with_a_killed_agent() -> Result<()> {
    // Neither a restart nor the unit's ExecStopPost may be what lifts it.
    agent::restart_with("Restart=no\nExecStopPost=")?;
    let pod = climber("anon=10", "1Gi").start()?;
    armed(&pod.app())?;
    lab::ssh("systemctl kill -s KILL 'resize-agent-minder-*'")?;
    agent::logs(&["temporary settings have lapsed"])?;
    armed(&pod.app())?;
    lab::ssh(&format!("kill -9 {}", agent::PID))?;
    pod.app().becomes("memory.high", "max")?;
    lab::until("! pidof resize-agent && [ -z \"$(systemctl list-units -q 'resize-agent-minder-*')\" ]")
}
