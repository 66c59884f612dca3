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

fn ceiling(size: &str) -> String {
    format!("resize-agent/max={}", json!({"app": {"limits": {"memory": size}}}))
}

fn slab_that_can_be_freed_is_cache() -> Result<()> {
    let pod = Manifest::new("misses", "misses=330000", "cpu=10m/ memory=16Mi/96Mi").start()?;
    let filled = pod.app().read("memory.current")?.parse::<u64>()?;
    ensure!(slab(&pod.app())? > mib(48), "the look-ups left only {} bytes of slab", slab(&pod.app())?);

    // A limit that the slab fills to 95%, where a heap would be rescued.
    let tight = filled * 100 / 95 / mib(1) + 1;
    pod.app().write("memory.max", mib(tight))?;
    pod.annotate(&ceiling("384Mi"))?;
    poll("the trial reclaim", || Ok(slab(&pod.app())? < mib(tight) * 85 / 100))?;
    agent::let_sweeps_pass(1);
    same("the Pod's generation", &pod.now()["metadata"]["generation"], &1)?;

    let pod = Manifest::new("misses", "misses=330000", "cpu=10m/ memory=16Mi/96Mi").start()?;
    pod.request("memory=/32Mi")?.completes()?;
    settled(&pod, 32)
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
    pod.annotate(&ceiling("256Mi"))?;
    pod.wait("Rescued", |pod| status(pod)["outcome"] == "Rescued")?;
    pod.unharmed()
}
