//! An init container that is resized while it runs.

use super::survives_its_climb;
use crate::case;
use crate::harness::controller::{govern, policy};
use crate::harness::plugin::shell;
use crate::harness::pod::{spec_of, status_of};
use crate::harness::prelude::*;
use crate::harness::resize::status;
use crate::harness::sizes::bytes;

pub fn cases() -> Vec<Case> {
    vec![case!(it_is_grown_shrunk_guarded_and_rescued), case!(it_is_right_sized)]
}

/// `setup` runs until it gets `SIGUSR1`.
fn initialising(name: &str, load: &str, sizes: &str) -> Result<Pod> {
    let manifest = Manifest::new(name, "", "cpu=10m/ memory=32Mi/64Mi").label("app", name);
    let pod = manifest.init_container("setup", &format!("{load} gate exit"), sizes).create()?;
    pod.says("setup", "gate").map(|()| pod)
}

fn it_is_grown_shrunk_guarded_and_rescued() -> Result<()> {
    let pod = initialising("restore", "anon=40 cache=300 climb=300,200", "cpu=10m/ memory=32Mi/512Mi")?;
    let (setup, name) = (pod.container("setup"), &pod.name);
    let growth = pod.patch_with(&[("setup", "memory=/768Mi")], &[])?;
    growth.completes()?;
    setup.holds("memory.max", mib(768))?;

    shell(None, &format!("kubectl resize set {name} -c setup --limits memory=128Mi --yes"))?;
    setup.holds("memory.max", mib(128))?;
    pod.cgroup().becomes("memory.max", mib(128))?;
    mentions(&shell(None, &format!("kubectl resize status {name} | tr -s ' '"))?, &["setup memory 32Mi/128Mi"])?;

    pod.annotate("resize-agent/guard=true")?;
    pod.wait("a floor", |pod| pod["metadata"]["annotations"]["floor.resize-agent/setup"].is_string())?;
    refused(pod.patch_with(&[("setup", "memory=/40Mi")], &[]), &["could kill container setup"])?;

    pod.annotate("resize-agent/max=setup: {limits: {memory: 1Gi}}")?;
    // Its page cache leaves no room for a tripwire.
    pod.wait("the dry runs", |pod| pod["metadata"]["annotations"]["resize-agent/rescue"].is_string())?;
    setup.signal("USR2")?;
    survives_its_climb(&pod, "setup")?;
    pod.wait("Rescued", |pod| status(pod)["outcome"] == "Rescued")?;

    setup.signal("USR1")?;
    pod.started()?;
    // Nothing is left to watch in it, and that must not hold up the way back.
    pod.wait("the baseline", |pod| {
        spec_of(pod, "setup")["resources"]["limits"]["memory"] == "128Mi" && status(pod)["outcome"] == "Completed"
    })?;
    pod.cgroup().becomes("memory.max", mib(128))?;
    pod.unharmed()
}

fn it_is_right_sized() -> Result<()> {
    govern(&policy("migrate", json!({"rightSize": {"mode": "Apply", "learn": "20s"}})))?;
    let pod = initialising("migrate", "anon=60", "cpu=10m/ memory=768Mi/1Gi")?;
    pod.wait("a lower request", |pod| {
        let allocated = bytes(&status_of(pod, "setup")["allocatedResources"]["memory"]).unwrap_or_default();
        (mib(60)..mib(128)).contains(&allocated)
    })?;
    pod.container("setup").signal("USR1")?;
    pod.started()?;
    pod.unharmed()
}
