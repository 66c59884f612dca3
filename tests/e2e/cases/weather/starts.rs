//! Containers that die as they start, or that inherit memory from an earlier run.

use super::{Row, ceiling, rescued};
use crate::case;
use crate::cases::rescue::armed;
use crate::harness::pod::{status_of, text};
use crate::harness::prelude::*;
use crate::harness::trials::{MAX, Trials};

pub fn rows() -> Vec<Row> {
    // Five of the second take most of the node's memory.
    vec![
        row!(alive_by_the_third_restart),
        row!(rescued_beside_a_memory_volume_from_an_earlier_run, side_by_side: 5).alone(),
    ]
}

pub fn cases() -> Vec<Case> {
    vec![case!(a_crash_loop_ends_when_it_gets_a_ceiling)]
}

fn looper() -> Manifest {
    Manifest::new("loop", "anon=100", "cpu=10m/ memory=32Mi/48Mi")
}

fn alive_by_restart(pod: &Pod, last: u64) -> Result<()> {
    poll("a start that lives", || {
        let now = pod.now();
        let app = status_of(&now, "app");
        let run = app["restartCount"].as_u64().unwrap_or_default();
        let is_dead = app["state"]["terminated"].is_object() || app["state"]["waiting"]["reason"] == "CrashLoopBackOff";
        ensure!(run + u64::from(is_dead) <= last, "still looping at restart {run}");
        let log = || lab::ssh(&format!("cat {} || true", pod.log_of_run("app", run)));
        Ok(app["state"]["running"].is_object() && log()?.contains("ready"))
    })?;
    ensure!(pod.app().count("memory.stat", "anon")? >= mib(100), "the heap is gone");
    poll("the spec to hold the heap", || Ok(pod.memory("limits")? > mib(100)))
}

/// The agent may be quick enough for the first start. If it is not, it must say so.
pub fn alive_by_the_third_restart(count: usize) -> Result<Trials> {
    let mut trials = Trials::create(count, &looper().annotate(MAX, &ceiling("512Mi")))?;
    trials.check(|pod| {
        alive_by_restart(pod, 3)?;
        if pod.kills()? == 0 {
            return Ok(());
        }
        mentions(text(&pod.event("ContainerOOMKilled")?["message"]), &["faster than"])
    });
    trials.and_bare_dies()
}

fn a_crash_loop_ends_when_it_gets_a_ceiling() -> Result<()> {
    let pod = looper().create()?;
    poll("a loop", || Ok(pod.restarts() > 0))?;
    pod.annotate(&format!("{MAX}={}", ceiling("512Mi")))?;
    alive_by_restart(&pod, pod.restarts() + 3)
}

/// The volume is charged to the Pod, and not to the new container, which stays under half of its own limit.
fn rescued_beside_a_memory_volume_from_an_earlier_run(count: usize) -> Result<Trials> {
    let manifest = Manifest::new("volume", "leave=350 climb=250,50", "cpu=10m/ memory=32Mi/512Mi")
        .set("volumes", json!([{"name": "data", "emptyDir": {"medium": "Memory"}}]))
        .set_on("app", "volumeMounts", json!([{"name": "data", "mountPath": "/data"}]));
    let mut trials = Trials::create(count, &manifest)?;
    trials.prepare(|pod| {
        poll("the second run", || Ok(pod.restarts() == 1))?;
        pod.started()?;
        pod.never_killed()
    })?;
    // Only now, or the first run's writes could start the rescue.
    trials.annotate(&ceiling("1Gi"))?;
    trials.check(|pod| armed(&pod.app()));
    trials.climb()?;
    trials.check(|pod| rescued(pod, 600));
    trials.and_bare_dies()
}
