//! Containers that die as they start, or that inherit memory from an earlier run.

use super::{Row, SMALL, ceiling, checked, rescued};
use crate::case;
use crate::cases::rescue::armed;
use crate::harness::objects::temporary;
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
    vec![
        case!(a_crash_loop_ends_when_it_gets_a_ceiling),
        case!(under_crun_a_new_cgroup_is_rescued_before_its_status).alone(),
    ]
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
    let unharmed = trials.pods.iter().filter(|pod| pod.restarts() == 0).count();
    trials.notes.push(format!("{unharmed} lived at their first start"));
    trials.and_bare_dies()
}

fn a_crash_loop_ends_when_it_gets_a_ceiling() -> Result<()> {
    let pod = looper().create()?;
    poll("a loop", || Ok(pod.restarts() > 0))?;
    pod.annotate(&format!("{MAX}={}", ceiling("512Mi")))?;
    alive_by_restart(&pod, pod.restarts() + 3)
}

/// The container starts again while the API server is down, so only its limits show which cgroup is its own. The
/// second container keeps the Pod's tripwire far above it.
fn under_crun_a_new_cgroup_is_rescued_before_its_status() -> Result<()> {
    temporary(
        &json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "crun"}, "handler": "crun"}),
    )?;
    let manifest = Manifest::new("newcomer", "climb=200,30", SMALL).container("other", "", "memory=32Mi/256Mi");
    let pod = manifest.set("runtimeClassName", "crun").annotate(MAX, &ceiling("448Mi")).start()?;
    checked(&pod)?;
    let (whole, first) = (pod.cgroup(), pod.app());
    afterwards(|| lab::run(&["apiserver", "start"]));
    lab::run(&["apiserver", "stop"])?;
    Cgroup(first.file("container")).signal("KILL")?;

    let guarded = format!("grep -L max {}/*.scope/memory.high | grep -v {} || true", whole.0, first.0);
    poll("a tripwire on the new cgroup", || Ok(!lab::ssh(&guarded)?.is_empty()))?;
    let processes = Cgroup(lab::ssh(&guarded)?.replace("memory.high", "container"));
    poll("the program to be ready", || {
        Ok(lab::ssh(&format!("cat {} || true", pod.log_of_run("app", 1)))?.contains("ready"))
    })?;
    processes.signal("USR2")?;
    poll("the climb", || Ok(processes.count("memory.stat", "anon")? >= mib(200)))?;
    pod.never_killed()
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
