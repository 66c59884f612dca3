//! Memory shrinks by a change of the spec, where the kubelet acts too.

use crate::case;
use crate::harness::pod::status_of;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(steps_down_through_page_cache_and_grows_the_cpu_first),
        case!(holds_a_cache_that_is_read_again),
        case!(waits_for_memory_that_is_in_use),
        case!(a_first_limit_is_a_shrink),
        case!(containers_move_in_opposite_directions),
    ]
}

/// Checks that `app` and its Pod have come to rest at this many MiB.
pub fn settled(pod: &Pod, size: u64) -> Result<()> {
    pod.reports("app", "limits/memory", &format!("{size}Mi"))?;
    pod.app().holds("memory.max", mib(size))?;
    pod.cgroup().becomes("memory.max", mib(size))?;
    pod.unfenced()?;
    pod.unharmed()
}

/// Shrinks from 1Gi to 256Mi, in at least three steps, and returns what the kernel saw.
fn from_a_gibibyte(pod: &Pod, cpu: &str) -> Result<crate::harness::cgroup::Changes> {
    let app = pod.app();
    app.fills_to(mib(600))?;
    let recording = Recording::of_limits(&[app.clone(), pod.cgroup()])?;
    pod.patch(&format!("{cpu} memory=/256Mi"))?.completes()?;
    settled(pod, 256)?;
    let changes = recording.finish()?;
    let limits = changes.bytes(&app.file("memory.max"));
    ensure!(limits.windows(2).filter(|pair| pair[1] < pair[0]).count() >= 3, "fewer than 3 steps: {limits:?}");
    Ok(changes)
}

fn steps_down_through_page_cache_and_grows_the_cpu_first() -> Result<()> {
    let pod = Manifest::new("cache", "anon=60 cache=600", "cpu=10m/1 memory=32Mi/1Gi").start()?;
    let changes = from_a_gibibyte(&pod, "cpu=/2")?;
    let cpu = changes.time_of(&pod.app().file("cpu.max"), "200000 100000")?;
    let memory = changes.time_of(&pod.app().file("memory.max"), mib(256))?;
    let outer = changes.time_of_limit(&pod.cgroup().file("memory.max"), mib(256))?;
    ensure!(cpu < memory && memory <= outer, "expected CPU, container, Pod: {changes:#?}");
    [pod.app(), pod.cgroup()].iter().try_for_each(|cgroup| cgroup.property_becomes("MemoryMax", mib(256)))
}

fn holds_a_cache_that_is_read_again() -> Result<()> {
    let pod = Manifest::new("reread", "anon=60 cache=600 reread", "cpu=10m/ memory=32Mi/1Gi").start()?;
    from_a_gibibyte(&pod, "").map(drop)
}

fn waits_for_memory_that_is_in_use() -> Result<()> {
    let manifest = Manifest::new("in-use", "anon=10 climb=250,250", "cpu=10m/ memory=32Mi/512Mi");
    let pod = manifest.start()?;
    let climb = || pod.app().signal("USR2").and_then(|()| pod.app().fills_to(mib(250)));

    climb()?;
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;
    let resize = pod.patch("memory=/192Mi")?;
    mentions(&resize.reaches("WaitingForMemory")?, &["192Mi"])?;
    recording.saw_no_change()?;
    pod.app().signal("USR1")?;
    resize.completes().context("after the memory was freed")?;
    settled(&pod, 192)?;

    pod.patch("memory=/512Mi")?.completes()?;
    climb()?;
    pod.annotate("resize-agent/timeout=8s")?;
    mentions(&pod.patch("memory=/160Mi")?.reaches("MemoryInUse")?, &["160Mi", "cancel"])?;
    pod.app().holds("memory.max", mib(512))?;
    pod.unharmed()?;

    // A restart in the middle: the new container has no heap, and gets the new limit.
    pod.annotate("resize-agent/timeout-")?;
    let resize = pod.patch("memory=/128Mi")?;
    resize.reaches("WaitingForMemory")?;
    pod.app().signal("TERM")?;
    pod.wait("a restart", |pod| status_of(pod, "app")["restartCount"] == 1)?;
    resize.completes().context("after the container restarted")?;
    pod.started()?;
    pod.app().becomes("memory.max", mib(128))?;
    pod.unfenced()
}

fn a_first_limit_is_a_shrink() -> Result<()> {
    let pod = Manifest::new("unlimited", "anon=10 cache=300", "cpu=10m/ memory=32Mi/").start()?;
    pod.patch("cpu=20m/")?.completes()?;
    pod.app().holds("memory.max", "max")?;
    pod.app().fills_to(mib(300))?;
    pod.patch("memory=/128Mi")?.completes()?;
    settled(&pod, 128)
}

/// In a Guaranteed Pod, whose total stays the same: the memory must be freed before it is given.
fn containers_move_in_opposite_directions() -> Result<()> {
    let pod = Manifest::new("opposite", "anon=10 cache=200", "cpu=400m/400m memory=320Mi/320Mi")
        .container("other", "anon=10", "cpu=100m/100m memory=128Mi/128Mi")
        .start()?;
    let (app, other) = (pod.app(), pod.container("other"));
    let recording = Recording::of_limits(&[app.clone(), other.clone()])?;
    let changes = [("app", "cpu=200m/200m memory=128Mi/128Mi"), ("other", "cpu=300m/300m memory=320Mi/320Mi")];
    pod.patch_with(&changes, &[])?.completes()?;

    let changes = recording.finish()?;
    let freed = changes.time_of(&app.file("memory.max"), mib(128))?;
    ensure!(freed <= changes.time_of(&other.file("memory.max"), mib(320))?, "given before freed: {changes:#?}");
    app.holds("cpu.max", "20000 100000")?;
    other.holds("cpu.max", "30000 100000")?;
    pod.cgroup().becomes("cpu.max", "50000 100000")?;
    pod.cgroup().becomes("memory.max", mib(448))?;
    pod.unfenced()?;
    pod.unharmed()
}
