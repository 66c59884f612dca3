//! `HorizontalPodAutoscaler`s.

use kube::ResourceExt;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::cluster::autoscaling::Target;
use crate::cluster::object::{Kind, Object};
use crate::model::Owner;
use crate::model::policy::{Hpa, ScaledResource};

/// An HPA's `spec`. The API server fills in the default metric.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HpaSpec {
    scale_target_ref: Target,
    metrics: Vec<Metric>,
}

impl Kind for HpaSpec {
    const NAMES: [&'static str; 4] = ["autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"];
    type Status = IgnoredAny;
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metric {
    resource: Option<ResourceMetric>,
    container_resource: Option<ResourceMetric>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ResourceMetric {
    name: String,
    container: Option<String>,
    target: MetricTarget,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MetricTarget {
    /// Unlike the other targets, this is a share of the request.
    average_utilization: Option<i64>,
}

pub fn hpa(object: Object<HpaSpec>) -> Hpa {
    let name = object.name_any();
    let HpaSpec { scale_target_ref, metrics } = object.spec;
    let resources = metrics
        .into_iter()
        .filter_map(|metric| metric.resource.or(metric.container_resource))
        .filter(|metric| metric.target.average_utilization.is_some())
        .map(|metric| ScaledResource { name: name.clone(), resource: metric.name, container: metric.container });
    Hpa { target: Owner::from(scale_target_ref), resources: resources.collect() }
}
