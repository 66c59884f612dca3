//! Kernel memory that is called reclaimable: dentries and inodes.

use super::shrink::settled;
use crate::case;
use crate::harness::prelude::*;
use crate::harness::resize::status;

pub fn cases() -> Vec<Case> {
    vec![case!(slab_that_can_be_freed_is_cache), case!(slab_that_cannot_be_freed_is_heap)]
}

fn slab(cgroup: &Cgroup) -> Result<u64> {
    let stat = cgroup.read("memory.stat")?;
    Ok(stat.lines().find_map(|line| line.strip_prefix("slab_reclaimable ")).context("no slab")?.parse()?)
}

fn slab_that_can_be_freed_is_cache() -> Result<()> {
    let misses = |count: u32| Manifest::new("misses", &format!("misses={count}"), "cpu=10m/ memory=16Mi/96Mi");
    // These fill the limit twice over, with the agent looking on.
    let rescuable = misses(600_000).annotate("resize-agent/max", "app: {limits: {memory: 384Mi}}").create()?;

    let pod = misses(180_000).start()?;
    let filled = slab(&pod.app())?;
    ensure!(filled > mib(48), "the look-ups left only {filled} bytes of slab");
    pod.request("memory=/32Mi")?.completes()?;
    settled(&pod, 32)?;

    rescuable.started()?;
    let peak = rescuable.app().read("memory.peak")?.parse::<u64>()?;
    ensure!(peak > mib(96) * 9 / 10, "the slab reached only {peak} bytes, where no heap is rescued");
    same("the Pod's generation", &rescuable.now()["metadata"]["generation"], &1)?;
    rescuable.unharmed()
}

fn slab_that_cannot_be_freed_is_heap() -> Result<()> {
    let pod = Manifest::new("names", "names=60000", "cpu=10m/ memory=16Mi/128Mi")
        .annotate("resize-agent/timeout", "20s")
        .start()?;
    let (app, pinned) = (pod.app(), slab(&pod.app())?);
    ensure!(pinned > mib(10), "the files left only {pinned} bytes of slab");
    let used = app.read("memory.current")?.parse::<u64>()? / mib(1);

    // It would fit if the slab could go.
    pod.request(&format!("memory=/{}Mi", used + 6))?.reaches("MemoryInUse")?;
    pod.annotate("resize-agent/request-")?;
    super::requests::as_before(&pod, 128, "128Mi")?;

    let limit = used * 100 / 95 + 1;
    let pod = Manifest::new("names", "names=60000", &format!("cpu=10m/ memory=16Mi/{limit}Mi")).start()?;
    pod.annotate("resize-agent/max=app: {limits: {memory: 256Mi}}")?;
    pod.wait("Rescued", |pod| status(pod)["outcome"] == "Rescued")?;
    pod.unharmed()
}
