//! `HorizontalPodAutoscaler`s.

use std::num::NonZeroU32;

use kube::ResourceExt;
use serde::Deserialize;

use crate::cluster::autoscaling::Target;
use crate::cluster::object::{Kind, Object};
use crate::model::Owner;
use crate::model::policy::{Hpa, ScaledResource, Scaling, Standing, Utilization};

/// An HPA's `spec`. The API server fills in the defaults.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HpaSpec {
    scale_target_ref: Target,
    min_replicas: u32,
    max_replicas: u32,
    metrics: Vec<Metric>,
    behavior: Behavior,
}

impl Kind for HpaSpec {
    const NAMES: [&'static str; 4] = ["autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"];
    type Status = HpaStatus;
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HpaStatus {
    current_replicas: u32,
    desired_replicas: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Behavior {
    scale_up: ScalingRules,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScalingRules {
    /// KEDA sets `Disabled` while scaling out is paused.
    select_policy: String,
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
    /// The HPA goes by this wherever it is set, whatever the target's `type` says.
    average_value: Option<serde_json::Value>,
    /// Unlike the other targets, this is a share of the request.
    average_utilization: Option<u32>,
}

pub fn hpa(object: Object<HpaSpec>) -> Hpa {
    let (name, standing) = (object.name_any(), standing(&object.spec, &object.status));
    let HpaSpec { scale_target_ref, min_replicas, metrics, .. } = object.spec;
    let scaled = |metric: Metric| {
        let ResourceMetric { name: resource, container, target } = metric.resource.or(metric.container_resource)?;
        let percent = target.average_utilization.filter(|_| target.average_value.is_none())?;
        let scaling = NonZeroU32::new(percent).map(|it| Scaling { target: Utilization(it), min_replicas, standing });
        Some(ScaledResource { name: name.clone(), resource, container, scaling })
    };
    Hpa { target: Owner::from(scale_target_ref), resources: metrics.into_iter().filter_map(scaled).collect() }
}

/// For an HPA from a file, with its defaults filled in.
pub fn hpa_from_json(json: serde_json::Value) -> Result<Hpa, serde_json::Error> {
    serde_json::from_value(json).map(hpa)
}

fn standing(spec: &HpaSpec, status: &HpaStatus) -> Standing {
    if spec.behavior.scale_up.select_policy == "Disabled" {
        Standing::CannotScaleUp
    } else {
        Standing::of(status.current_replicas, status.desired_replicas, spec.min_replicas, spec.max_replicas)
    }
}
