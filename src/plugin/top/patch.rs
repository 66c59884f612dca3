//! `top -o patch`: the advice as strategic merge patches, one for each workload.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::idle::Idle;
use super::row::chosen_and_present;
use crate::cluster::{Cluster, TemplatePlace};
use crate::model::{
    Bytes, MilliCpu, Owner, POD_LEVEL, Pod, Qos, Quantities, Resources, Sizes, Unit, UsageReport, text,
};
use crate::plugin::heaps::Heaps;
use crate::plugin::output::say;

/// The advice for one workload.
#[derive(Default)]
struct Advice {
    /// The highest of all its Pods that have been watched for long enough.
    sizes: Sizes,
    chosen: Sizes,
    /// For a workload that has no Pod: the template's sizes when it last had one.
    last_template: Option<Sizes>,
    /// By container: the most that a heap needs in any Pod, and the notes on that heap.
    heaps: BTreeMap<String, (Bytes, Vec<String>)>,
}

pub async fn print<'a>(
    cluster: &Cluster,
    pods: impl Iterator<Item = (&'a Pod, &'a UsageReport, Owner)>,
    idle: &'a [Idle],
) -> anyhow::Result<()> {
    let mut workloads = BTreeMap::<_, Advice>::new();
    for (pod, report, Owner { kind, name }) in pods {
        let advice = workloads.entry((&pod.id.namespace, kind, name)).or_default();
        advice.chosen = chosen_and_present(pod).0;
        for (container, need, notes) in Heaps::of(pod).by_need() {
            let largest = advice.heaps.entry(container.clone()).or_default();
            *largest = (need, notes).max(std::mem::take(largest));
        }
        for (container, usage) in report.containers.iter().filter(|(_, usage)| usage.learned) {
            let size = advice.sizes.entry(container.clone()).or_default();
            *size = Resources {
                requests: highest(size.requests, usage.advice.requests),
                limits: highest(size.limits, usage.advice.limits),
            };
        }
    }
    for each in idle {
        let key = (&each.namespace, each.workload.kind.clone(), each.workload.name.clone());
        workloads.entry(key).or_insert_with(|| Advice {
            sizes: each.advice(),
            chosen: each.chosen(),
            last_template: Some(each.templates()),
            ..Advice::default()
        });
    }
    for ((namespace, kind, name), mut advice) in workloads {
        let warn = |words: &str| eprintln!("{}", text::plain(&format!("{namespace}/{kind}/{name}: {words}"), 500));
        if advice.sizes.is_empty() {
            warn("no patch, because no Pod has been watched for its policy's learn time yet");
            continue;
        }
        let Some(place) = cluster.template_place(&kind, namespace, &name).await? else {
            warn("no patch, because this kind has no Pod template that the plugin knows; -o wide shows its advice");
            continue;
        };
        if advice.last_template.is_some_and(|last| last.with(&place.sizes) != last) {
            warn("no patch, because the resources in its template have changed since its last Pod");
            continue;
        }
        let is_guaranteed = Qos::of(&advice.chosen) == Qos::Guaranteed;
        for (container, size) in advice.sizes.iter_mut() {
            let template = place.sizes.get(container).copied().unwrap_or(advice.chosen.of(container));
            if !is_guaranteed {
                keep_limit::<MilliCpu>(size, template);
                keep_limit::<Bytes>(size, template);
            } else if let Some(lower) = size.limits.memory.filter(|limit| Some(*limit) < template.limits.memory) {
                warn(&format!("{lower} of memory would fit {container}, but the patch lowers no limit that can kill"));
                size.set(template.requests.memory, template.limits.memory);
            }
        }
        let changes = advice.sizes.changes_from(&place.sizes);
        for container in changes.keys().filter(|name| !place.sizes.contains_key(*name)) {
            if advice.sizes.of(container) != advice.chosen.of(container) {
                warn(&format!("{container} is not in the template, so set its size where it is injected"));
            }
        }
        let patch = patch(&place, &changes);
        if patch.is_some() {
            say("---")?;
        }
        // A flag may come from an image or a Secret, so no patch can be sure to replace it.
        for (container, (_, notes)) in &advice.heaps {
            say(&text::plain(&format!("# {namespace}/{kind}/{name}, {container}: {}", notes.join("; ")), 1000))?;
        }
        if let Some(mut patch) = patch {
            patch["kind"] = kind.into();
            patch["metadata"] = json!({"name": name, "namespace": namespace});
            say(serde_saphyr::to_string(&patch)?.trim_end())?;
        }
    }
    Ok(())
}

/// The advice has the Pod's present limit, which may be a rescue's. In a template that would raise the next ceiling.
fn keep_limit<U: Unit>(size: &mut Resources, template: Resources) {
    let (request, limit) = size.pair::<U>();
    let needed = request.filter(|_| request >= U::of(template.limits)).map(|request| request.share(9, 8));
    size.set(request, U::of(template.limits).and(needed.min(limit).max(U::of(template.limits))));
}

fn highest(one: Quantities, other: Quantities) -> Quantities {
    Quantities { cpu: one.cpu.max(other.cpu), memory: one.memory.max(other.memory) }
}

/// `None` if the template has the sizes already.
fn patch(place: &TemplatePlace, changes: &Sizes) -> Option<Value> {
    let mut lists = BTreeMap::<_, Vec<_>>::new();
    for (name, resources) in changes.iter().filter(|(name, _)| place.sizes.contains_key(*name) && *name != POD_LEVEL) {
        let list = if place.init_containers.contains(name) { "initContainers" } else { "containers" };
        lists.entry(list).or_default().push(json!({"name": name, "resources": resources}));
    }
    let own = changes.pod_level().filter(|_| place.sizes.pod_level().is_some());
    let mut spec = json!(lists);
    if let Some(own) = own {
        spec["resources"] = json!(own);
    }
    let mut patch = place.path.iter().rev().fold(spec, |inner, key| json!({*key: inner}));
    patch["apiVersion"] = place.api_version.into();
    (!lists.is_empty() || own.is_some()).then_some(patch)
}
