//! `VerticalPodAutoscaler`s and LimitRanges.

use futures::{Stream, StreamExt, stream};
use kube::runtime::watcher;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Cluster;
use super::object::{Kind, Object, created};
use crate::model::{
    Bytes, LimitRange, MilliCpu, NodeEvent, Owner, Quantities, Recommendation, SizeBounds, Vpa, VpaMode, VpaPolicy,
    quantity,
};

/// In a custom resource a quantity may be a bare number, and one that cannot be read must not stop the list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Loose {
    cpu: serde_json::Value,
    memory: serde_json::Value,
}

fn text(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

impl Loose {
    fn read(&self) -> Quantities {
        Quantities {
            cpu: quantity::stored_cpu(&text(&self.cpu)).ok(),
            memory: quantity::stored_memory(&text(&self.memory)).ok(),
        }
    }

    fn in_thousandths(&self) -> Quantities {
        let read = |value| quantity::stored_cpu(&text(value)).ok();
        Quantities { cpu: read(&self.cpu), memory: read(&self.memory).map(|MilliCpu(thousandths)| Bytes(thousandths)) }
    }
}

/// A VPA's `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VpaSpec {
    target_ref: Target,
    update_policy: UpdatePolicy,
    resource_policy: ResourcePolicy,
}

/// The controller whose Pods an autoscaler sizes or counts.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Target {
    kind: String,
    name: String,
}

impl From<Target> for Owner {
    fn from(Target { kind, name }: Target) -> Self {
        Self { kind, name }
    }
}

/// Whether and how a VPA applies its recommendations.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdatePolicy {
    update_mode: String,
}

/// A VPA's rules for its containers.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourcePolicy {
    container_policies: Vec<ContainerPolicy>,
}

/// What a VPA may change in one container, and within which bounds.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerPolicy {
    container_name: String,
    mode: String,
    min_allowed: Loose,
    max_allowed: Loose,
    controlled_resources: Option<Vec<String>>,
    controlled_values: String,
}

/// A VPA's `status`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VpaStatus {
    recommendation: Recommendations,
}

/// A VPA's `status.recommendation`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Recommendations {
    container_recommendations: Vec<ContainerRecommendation>,
}

/// The requests that a VPA recommends for one container.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerRecommendation {
    container_name: String,
    target: Loose,
    lower_bound: Loose,
    upper_bound: Loose,
}

impl Kind for VpaSpec {
    const NAMES: [&'static str; 4] = ["autoscaling.k8s.io", "v1", "VerticalPodAutoscaler", "verticalpodautoscalers"];
    type Status = VpaStatus;
}

pub fn vpa(Object { metadata, spec, status }: Object<VpaSpec>) -> Vpa {
    let policy = |policy: ContainerPolicy| {
        let read = VpaPolicy {
            off: policy.mode == "Off",
            min_allowed: policy.min_allowed.read(),
            max_allowed: policy.max_allowed.read(),
            resources: policy.controlled_resources,
            requests_only: policy.controlled_values == "RequestsOnly",
        };
        (policy.container_name, read)
    };
    let advice = |advice: ContainerRecommendation| {
        let read = Recommendation {
            target: advice.target.read(),
            lower: advice.lower_bound.read(),
            upper: advice.upper_bound.read(),
        };
        (advice.container_name, read)
    };
    // Of two for one name the first counts, and of two for `*` the last.
    let (for_all, named): (Vec<_>, Vec<_>) =
        spec.resource_policy.container_policies.into_iter().partition(|policy| policy.container_name == "*");
    Vpa {
        created: created(&metadata),
        name: metadata.name.unwrap_or_default(),
        target: spec.target_ref.into(),
        mode: match &*spec.update_policy.update_mode {
            "Off" => VpaMode::Off,
            "Initial" => VpaMode::Initial,
            "InPlace" => VpaMode::InPlace,
            _ => VpaMode::Evicting,
        },
        policies: named.into_iter().rev().chain(for_all).map(policy).collect(),
        recommendations: status.recommendation.container_recommendations.into_iter().map(advice).collect(),
    }
}

/// A `LimitRange`'s `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct LimitRangeSpec {
    limits: Option<Vec<LimitRangeItem>>,
}

/// A `LimitRange`'s bounds for one type of object.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LimitRangeItem {
    #[serde(rename = "type")]
    kind: String,
    min: Quantities,
    max: Quantities,
    max_limit_request_ratio: Loose,
}

impl Kind for LimitRangeSpec {
    const NAMES: [&'static str; 4] = ["", "v1", "LimitRange", "limitranges"];
    type Status = IgnoredAny;
}

pub fn limit_range(Object { metadata, spec, .. }: Object<LimitRangeSpec>) -> LimitRange {
    let bounds = |item: &LimitRangeItem| SizeBounds {
        min: item.min,
        max: item.max,
        ratio: item.max_limit_request_ratio.in_thousandths(),
    };
    let of_type = |kind: &str| spec.limits.iter().flatten().filter(|item| item.kind == kind).map(bounds).collect();
    LimitRange { name: metadata.name.unwrap_or_default(), containers: of_type("Container"), pods: of_type("Pod") }
}

impl Cluster {
    pub fn watch_namespace(&self, namespace: &str) -> impl Stream<Item = NodeEvent> + Send + use<> {
        let for_vpas = namespace.to_owned();
        let for_ranges = namespace.to_owned();
        let vpas = self.watch(Some(namespace), watcher::Config::default(), |object| Box::new(vpa(object)));
        let ranges = self.watch(Some(namespace), watcher::Config::default(), limit_range);
        stream::select(
            vpas.map(move |seen| NodeEvent::Vpa(for_vpas.clone(), seen)),
            ranges.map(move |seen| NodeEvent::LimitRange(for_ranges.clone(), seen)),
        )
    }
}
