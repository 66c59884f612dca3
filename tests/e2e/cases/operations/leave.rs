//! `uninstall`.

use super::{SIZES, deployed, resize};
use crate::case;
use crate::cases::rescue::armed;
use crate::cases::right_size::{apply, filler, free_memory, has_memory};
use crate::harness::pod::items;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![case!(nothing_is_left_but_the_sizes_that_cannot_go_back).alone()]
}

pub fn has_no_trace(pod: &Pod) -> Result<()> {
    let object = lab::kubectl_json(&["get", "pod", &pod.name, "-n", &pod.namespace])?;
    let keys = object["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
    let annotations: Vec<_> = keys.filter(|key| key.contains("resize-agent")).collect();
    let conditions: Vec<_> =
        items(&object["status"]["conditions"]).filter(|it| it["type"].to_string().starts_with("\"Resize")).collect();
    ensure!(
        annotations.is_empty() && conditions.is_empty(),
        "{} still has {annotations:?} and {conditions:?}",
        pod.name
    );
    pod.app().holds("memory.high", "max")
}

pub fn is_gone(kind: &str) -> Result<()> {
    same(&format!("the {kind} that are left"), &*lab::kubectl(&["get", kind, "-A", "-o", "name"])?, "")
}

fn nothing_is_left_but_the_sizes_that_cannot_go_back() -> Result<()> {
    Pod::drain()?;
    apply("lowered", json!({"guard": true}))?;
    apply("needy", json!({"rescue": {"max": {"memory": "512Mi"}}}))?;
    apply("cramped", json!({}))?;
    let cramped = deployed("cramped", "anon=40", "cpu=10m/ memory=2Gi/3Gi")?;
    let lowered = deployed("lowered", "anon=40", SIZES)?;
    let needy = deployed("needy", "anon=40 climb=160,50", "cpu=10m/ memory=64Mi/128Mi")?;
    armed(&needy.app())?;
    needy.app().signal("USR2")?;
    needy.lives_to_say("climbed")?;
    needy.settles_above(mib(200))?;
    has_memory(&lowered, 40..100)?;
    has_memory(&cramped, 40..100)?;
    let _takes_its_room = filler(free_memory()? - 800).start()?;

    afterwards(|| resize("resume -A"));
    refused(resize("uninstall </dev/null"), &["--yes"])?;
    let said = resize("uninstall --yes")?;
    mentions(&said, &[&format!("{} is back", lowered.name), &format!("{} stays as it is", needy.name)])?;
    mentions(&said, &[&format!("{} stays as it is: Deferred", cramped.name)])?;
    agent::let_sweeps_pass(1);
    has_memory(&cramped, 40..100)?;
    lowered.reports("app", "requests/memory", "384Mi")?;
    ensure!(needy.memory("limits")? > mib(200), "the limit that it needs was lowered");
    needy.event("ResetFailed")?;
    is_gone("workloadsizes")?;
    same("the Leases", &*lab::kubectl(&["get", "leases", "-n", "resize-agent", "-o", "name"])?, "")?;
    for pod in [&lowered, &needy, &cramped] {
        has_no_trace(pod)?;
        pod.unharmed()?;
    }

    resize("resume -A")?;
    has_memory(&lowered, 40..100)
}
