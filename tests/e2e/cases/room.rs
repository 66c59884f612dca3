//! A node without room.

use crate::case;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(a_growth_waits_for_room_or_can_never_have_it).alone()]
}

/// The node has two CPUs.
fn a_growth_waits_for_room_or_can_never_have_it() -> Result<()> {
    Pod::drain()?;
    let neighbour = Manifest::new("neighbour", "", "cpu=1100m/1100m memory=32Mi/128Mi").create()?;
    let pod = Manifest::new("waiting", "", "cpu=500m/500m memory=32Mi/128Mi").start()?;
    neighbour.started()?;
    let recording = Recording::of_limits(&[pod.app(), pod.cgroup()])?;

    mentions(&pod.patch("cpu=100/100")?.reaches("Infeasible")?, &["100"])?;
    let growth = pod.patch("cpu=1/1 memory=/256Mi")?;
    mentions(&growth.reaches("Deferred")?.to_lowercase(), &["cpu"])?;
    pod.wait("the kubelet's verdict", |pod| {
        crate::harness::pod::condition(pod, "PodResizePending")["reason"] == "Deferred"
    })?;
    recording.saw_no_change()?;

    neighbour.patch("cpu=200m/200m")?.completes()?;
    growth.completes()?;
    pod.app().holds("cpu.max", "100000 100000")?;
    pod.app().holds("memory.max", mib(256))?;
    pod.unharmed()
}
