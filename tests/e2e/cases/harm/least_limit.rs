//! A memory limit under what a container is known to need.

use crate::case;
use crate::cases::rescue::armed;
use crate::harness::controller::{govern, policy};
use crate::harness::plugin::shell;
use crate::harness::pod::text;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_limit_under_a_spike_is_refused_on_every_route),
        case!(a_patch_that_the_kubelet_leaves_stuck_is_not_finished),
        case!(a_ceiling_that_falls_with_the_limit_is_named_and_so_is_the_shrink),
        case!(a_limit_that_is_no_whole_number_of_bytes_completes),
    ]
}

/// What `kubectl resize set` prints with no terminal, and then its exit code.
fn set(pod: &Pod, flags: &str) -> Result<String> {
    shell(None, &format!("kubectl resize set {} {flags} 2>&1 </dev/null && echo exit 0 || echo exit $?", pod.name))
}

fn a_limit_under_a_spike_is_refused_on_every_route() -> Result<()> {
    let [pod, twin] = Manifest::new("spiky", "spike=300,45", "cpu=10m/ memory=32Mi/512Mi").twins_say("spiked")?;
    twin.patch("memory=/128Mi")?;
    mentions(&set(&pod, "--limits memory=128Mi")?, &["Risk: ", "peaked at 30", "--yes", "exit 1"])?;
    mentions(&pod.request("memory=/128Mi")?.reaches("MemoryInUse")?, &["Refused", "resize-agent/accept-risk"])?;
    twin.is_killed()?;
    pod.specifies("app", "limits/memory", "512Mi")?;
    pod.unharmed()
}

/// The page cache is what keeps the kubelet from applying it.
fn a_patch_that_the_kubelet_leaves_stuck_is_not_finished() -> Result<()> {
    let twins = Manifest::new("stuck", "cache=200 spike=200,30", "cpu=10m/ memory=32Mi/512Mi").twins_say("spiked")?;
    twins[1].patch("memory=/128Mi")?;
    mentions(&twins[0].patch("memory=/128Mi")?.reaches("WaitingForMemory")?, &["peaked at 20", "cancel"])?;
    for pod in &twins {
        lab::until(&format!("(( $(grep -c spiked {}) > 1 ))", pod.log_of_run("app", 0)))?;
        pod.app().holds("memory.max", mib(512))?;
        pod.unharmed()?;
    }
    Ok(())
}

fn a_ceiling_that_falls_with_the_limit_is_named_and_so_is_the_shrink() -> Result<()> {
    govern(&policy("halved", json!({"rescue": {"max": {"memory": "2x"}}})))?;
    let manifest = Manifest::new("halved", "climb=400,100", "cpu=10m/ memory=32Mi/256Mi").label("app", "halved");
    let [pod, twin] = manifest.twins_say("ready")?;
    pod.is_given("/version", 1)?;
    twin.patch("memory=/128Mi")?;
    mentions(&set(&pod, "--limits memory=128Mi")?, &["Risk: The ceiling", "stop at 256Mi", "exit 0"])?;
    armed(&pod.app())?;
    for each in [&pod, &twin] {
        each.app().signal("USR2")?;
        each.is_killed()?;
    }
    mentions(text(&pod.event("ContainerOOMKilled")?["message"]), &["lowered its limit from 256Mi to 128Mi"])
}

fn a_limit_that_is_no_whole_number_of_bytes_completes() -> Result<()> {
    let [pod, twin] = Manifest::new("fraction", "anon=10", "cpu=10m/ memory=32Mi/256Mi").twins_say("ready")?;
    for limit in ["0.4Gi", "0.3Gi"] {
        twin.patch(&format!("memory=/{limit}"))?;
        pod.patch(&format!("memory=/{limit}"))?.completes().context(limit)?;
        twin.app().becomes("memory.max", pod.app().read("memory.max")?)?;
    }
    pod.unharmed()
}
