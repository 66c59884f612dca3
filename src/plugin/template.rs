//! What `set` says about a workload's template. New Pods come from it, and a resize does not touch it.

use crate::cluster::{Template, Workload};
use crate::model::{Quantities, Sizes, text};

pub const KEEP: &str = "With --keep they do, with no rollout.";

pub fn note(kind: Workload, name: &str, namespace: &str, template: &Template, changes: &Sizes) -> String {
    let subject = format!("The template of {kind}/{name}");
    if let Some(container) = changes.keys().find(|container| !template.sizes.contains_key(*container)) {
        return format!("{subject} has no container {container}, so new Pods get its size from whatever adds it.");
    }
    let wanted = template.sizes.with(changes);
    if wanted.changes_from(&template.sizes).is_empty() {
        return format!("{subject} already has this size, so new Pods get it too.");
    }
    let difference = wanted.describe_from(&template.sizes);
    if template.sizes.pod_level().is_some() {
        return format!(
            "{subject} is unchanged, so new Pods do not get this resize ({difference}) until you change it."
        );
    }
    let fact = format!("{subject} is unchanged, so new Pods do not get this resize ({difference}). {KEEP}");
    if kind == Workload::Job {
        return format!("{fact} A Job's template cannot be changed.");
    }
    let effect = if template.rolls_out { ", which replaces the Pods" } else { "" };
    let flags = changes.iter().map(|(container, resources)| {
        format!("-c {container}{}{}", flag("requests", resources.requests), flag("limits", resources.limits))
    });
    format!(
        "{fact} To change the template{effect}:\n  kubectl set resources {kind}/{name} -n {namespace} {}",
        text::list(flags)
    )
}

fn flag(name: &str, Quantities { cpu, memory }: Quantities) -> String {
    let cpu = cpu.map(|cpu| format!("cpu={cpu}"));
    let memory = memory.map(|memory| format!("memory={memory}"));
    let pairs: Vec<_> = cpu.into_iter().chain(memory).collect();
    if pairs.is_empty() { String::new() } else { format!(" --{name} {}", pairs.join(",")) }
}
