//! A namespace's LimitRange stands between a container and its ceiling.

use serde_json::Value;

use super::{Row, SMALL, ceiling, rescued};
use crate::case;
use crate::cases::rescue::armed;
use crate::harness::manifest::unique;
use crate::harness::objects::temporary;
use crate::harness::pod::{await_service_account, text};
use crate::harness::prelude::*;
use crate::harness::trials::{MAX, Trials};

pub fn rows() -> Vec<Row> {
    vec![row!(under_a_ratio_the_request_rises_too)]
}

pub fn cases() -> Vec<Case> {
    vec![case!(a_ceiling_out_of_reach_is_reported_before_it_is_needed)]
}

/// A new namespace, because the API server caches the LimitRanges of one that it has seen.
fn namespace_with(limits: &Value) -> Result<String> {
    let name = unique("e2e-range");
    temporary(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))?;
    let metadata = json!({"name": "range", "namespace": name});
    lab::apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": [limits]}}))?;
    await_service_account(&name)?;
    Ok(name)
}

fn under_a_ratio_the_request_rises_too(count: usize) -> Result<Trials> {
    let namespace = namespace_with(&json!({
        "type": "Container",
        "defaultRequest": {"memory": "128Mi"},
        "default": {"memory": "256Mi"},
        "maxLimitRequestRatio": {"memory": "2"},
    }))?;
    let manifest = Manifest::new("ratio", "climb=300,30", "cpu=10m/").namespace(&namespace);
    let mut trials = Trials::start(count, &manifest.annotate(MAX, &ceiling("448Mi")))?;
    trials.prepare(|pod| pod.specifies("app", "limits/memory", "256Mi"))?;
    trials.check(|pod| armed(&pod.app()));
    trials.climb()?;
    trials.check(|pod| {
        rescued(pod, 300)?;
        ensure!(pod.memory("requests")? > mib(128), "the request did not rise");
        pod.has_no_event("ContainerRescueLimited")
    });
    trials.and_bare_dies()
}

fn a_ceiling_out_of_reach_is_reported_before_it_is_needed() -> Result<()> {
    let namespace = namespace_with(&json!({"type": "Container", "max": {"memory": "200Mi"}}))?;
    let manifest = Manifest::new("capped", "climb=150,30", SMALL).namespace(&namespace);
    let pod = manifest.annotate(MAX, &ceiling("1Gi")).start()?;
    mentions(text(&pod.event("ContainerRescueLimited")?["message"]), &["app"])?;
    pod.specifies("app", "limits/memory", "64Mi")?;
    armed(&pod.app())?;
    pod.app().signal("USR2")?;
    rescued(&pod, 150)
}
