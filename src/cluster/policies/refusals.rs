//! What may refuse a new Pod, and what says that one was refused.

use std::collections::BTreeMap;
use std::time::SystemTime;

use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::cluster::object::{Kind, Object};
use crate::model::policy::Named;
use crate::model::policy::workload::{FailedCreate, Quota};
use crate::model::{Owner, Quantities, Resources, quantity, text};

/// A `ResourceQuota`'s `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    hard: BTreeMap<String, String>,
    scopes: Vec<IgnoredAny>,
    scope_selector: Option<IgnoredAny>,
}

impl Kind for QuotaSpec {
    const NAMES: [&'static str; 4] = ["", "v1", "ResourceQuota", "resourcequotas"];
    type Status = IgnoredAny;
}

pub fn quota(Object { metadata, spec, .. }: Object<QuotaSpec>) -> Quota {
    let QuotaSpec { hard, scopes, scope_selector } = spec;
    let read = |prefix: &str| Quantities {
        cpu: hard.get(&format!("{prefix}cpu")).and_then(|value| quantity::stored_cpu(value).ok()),
        memory: hard.get(&format!("{prefix}memory")).and_then(|value| quantity::stored_memory(value).ok()),
    };
    let hard = Resources { requests: read("requests.").or(read("")), limits: read("limits.") };
    let has_scope = !scopes.is_empty() || scope_selector.is_some();
    Quota { name: metadata.name.unwrap_or_default(), hard: if has_scope { Resources::default() } else { hard } }
}

pub fn failed_create(event: Event) -> Named<FailedCreate> {
    let (namespace, name) = (event.namespace().unwrap_or_default(), event.name_any());
    let in_series = event.series.and_then(|series| series.last_observed_time).or(event.event_time);
    let at = event.last_timestamp.map(|time| time.0).max(in_series.map(|time| time.0));
    let subject = event.involved_object;
    let value = FailedCreate::new(
        Owner { kind: subject.kind.unwrap_or_default(), name: subject.name.unwrap_or_default() },
        at.map(|at| SystemTime::from(at).into()).unwrap_or_default(),
        text::plain(&event.message.unwrap_or_default(), 400),
    );
    Named { namespace, name, value }
}
