//! The `resize-agent/policy` annotation, through which the controller tells the agent all that bears on one Pod.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::AdviceOnly;
use super::blocks::{BoostBlock, RescueBlock, RuntimeBlock, YieldBlock};
use super::hpa::ScaledResource;
use super::right_size::RightSizeBlock;
use super::workload::PodWorkload;
use crate::model::autoscaling::{SizeBounds, Vpa, VpaMode, VpaPolicy};
use crate::model::pod::Owner;
use crate::model::resources::{Quantities, Unit};
use crate::model::units::{Bytes, MilliCpu};
use crate::model::{Field, Time, text};

/// A Pod's effective policy. `docs/formats.md` gives the format. A later release may add fields to this version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodPolicy {
    pub version: u32,
    pub uid: String,
    /// Every policy that selects the Pod, the strongest first.
    pub policies: Vec<String>,
    /// The guard's admission policy looks for the text `"guard":{"enabled":true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guard: Option<Sourced<GuardBlock>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rescue: ByContainer<RescueBlock>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub boost: ByContainer<BoostBlock>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub right_size: ByContainer<RightSizeBlock>,
    #[serde(rename = "yield", skip_serializing_if = "BTreeMap::is_empty")]
    pub yields: ByContainer<YieldBlock>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub runtime: ByContainer<RuntimeBlock>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vpa: Option<UpdatingVpa>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vpa_minimum: Option<VpaMinimum>,
    /// The requests against which an HPA measures use.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hpa: Vec<ScaledResource>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub limit_ranges: Vec<Bounds>,
    /// The entries of the type `Pod`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pod_limit_ranges: Vec<Bounds>,
    /// The values for which a `ResourceQuota` has lately refused a new Pod in the namespace.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub over_quota: BTreeSet<Field>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice_only: Option<AdviceOnly>,
    /// Its policy, its workload and its `PodDisruptionBudget` let the controller move it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub movable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<PodWorkload>,
}

/// By container name, or `*` for every other container.
pub type ByContainer<T> = BTreeMap<String, Sourced<T>>;

/// A block, and the policy that it comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sourced<T> {
    #[serde(flatten)]
    pub block: T,
    pub from: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuardBlock {
    pub enabled: bool,
}

impl PodPolicy {
    pub const VERSION: u32 = 1;

    /// `None` if the text does not name this Pod, as in a copy or a forgery: nobody can choose a new Pod's UID.
    pub fn parse(input: &str, uid: &str) -> Option<Result<Self, String>> {
        let stored: serde_json::Value = serde_json::from_str(input).ok()?;
        if stored["uid"] != uid {
            return None;
        }
        if stored["version"] != Self::VERSION {
            return Some(Err("it is of a version that this release cannot read; upgrade the agent".into()));
        }
        Some(Self::deserialize(stored).map_err(|error| text::plain(&error.to_string(), 200)))
    }

    /// The same policy always gives the same text.
    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// The metrics of the HPAs that divide by this request.
    pub fn scalers_of<'a, U: Unit>(&'a self, container: &'a str) -> impl Iterator<Item = &'a ScaledResource> {
        self.hpa.iter().filter(move |scaled| scaled.measures::<U>(container))
    }
}

/// The `minAllowed` of a VPA that does not update the Pod. Right-sizing is not bound by it, and warns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VpaMinimum {
    pub name: String,
    /// By container name, or `*`.
    containers: BTreeMap<String, Quantities>,
}

impl VpaMinimum {
    /// `None` if it has none.
    pub fn of(vpa: &Vpa) -> Option<Self> {
        let containers: BTreeMap<_, _> = vpa.policies.iter().map(|(name, it)| (name.clone(), it.min_allowed)).collect();
        containers.values().any(|least| !least.is_empty()).then(|| Self { name: vpa.name.clone(), containers })
    }

    pub fn for_container(&self, name: &str) -> Quantities {
        self.containers.get(name).or(self.containers.get("*")).copied().unwrap_or_default()
    }
}

/// The VPA that updates the Pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdatingVpa {
    pub name: String,
    /// Its mode is not `InPlace`.
    evicts: bool,
    /// By container name, or `*`: whether it leaves the limits alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    requests_only: BTreeMap<String, bool>,
    /// Likewise: the resources that it controls, where those are not both.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    resources: BTreeMap<String, Vec<String>>,
}

impl From<&Vpa> for UpdatingVpa {
    fn from(vpa: &Vpa) -> Self {
        let resources = |(name, policy): (&String, &VpaPolicy)| {
            let each = [(MilliCpu::NAME, policy.controls::<MilliCpu>()), (Bytes::NAME, policy.controls::<Bytes>())];
            let controlled: Vec<_> =
                each.iter().filter(|(_, is_controlled)| *is_controlled).map(|(name, _)| (*name).into()).collect();
            (controlled.len() < each.len()).then(|| (name.clone(), controlled))
        };
        Self {
            resources: vpa.policies.iter().filter_map(resources).collect(),
            name: vpa.name.clone(),
            evicts: vpa.mode != VpaMode::InPlace,
            requests_only: vpa.policies.iter().map(|(name, policy)| (name.clone(), policy.requests_only)).collect(),
        }
    }
}

impl From<&UpdatingVpa> for Vpa {
    /// The target is left empty, because the controller has matched it already.
    fn from(vpa: &UpdatingVpa) -> Self {
        let policy = |(name, &requests_only): (&String, &bool)| {
            (
                name.clone(),
                VpaPolicy { requests_only, resources: vpa.resources.get(name).cloned(), ..VpaPolicy::default() },
            )
        };
        Self {
            name: vpa.name.clone(),
            created: Time::default(),
            target: Owner { kind: String::new(), name: String::new() },
            mode: if vpa.evicts { VpaMode::Evicting } else { VpaMode::InPlace },
            policies: vpa.requests_only.iter().map(policy).collect(),
            recommendations: BTreeMap::new(),
        }
    }
}

/// What one entry of a LimitRange says, in its own notation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bounds {
    #[serde(skip_serializing_if = "Quantities::is_empty")]
    min: Quantities,
    #[serde(skip_serializing_if = "Quantities::is_empty")]
    max: Quantities,
    /// A ratio is written as a quantity of CPU is, for either resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_ratio: Option<MilliCpu>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_ratio: Option<MilliCpu>,
}

impl From<SizeBounds> for Bounds {
    fn from(SizeBounds { min, max, ratio }: SizeBounds) -> Self {
        Self { min, max, cpu_ratio: ratio.cpu, memory_ratio: ratio.memory.map(|Bytes(count)| MilliCpu(count)) }
    }
}

impl From<Bounds> for SizeBounds {
    fn from(Bounds { min, max, cpu_ratio, memory_ratio }: Bounds) -> Self {
        Self {
            min,
            max,
            ratio: Quantities { cpu: cpu_ratio, memory: memory_ratio.map(|MilliCpu(count)| Bytes(count)) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../../tests/fixtures/policy-v1.json");

    #[test]
    fn a_stored_annotation_is_written_back_as_it_was() {
        let forecast = include_str!("../../../tests/fixtures/policy-v1-forecast.json");
        let runtime = include_str!("../../../tests/fixtures/policy-v1-runtime.json");
        for stored in [STORED, forecast, runtime, include_str!("../../../tests/fixtures/policy-v1-hpa.json")] {
            assert_eq!(PodPolicy::parse(stored, "1f0c").unwrap().unwrap().to_text(), stored.trim());
        }
    }

    #[test]
    fn a_field_of_a_later_release_is_skipped() {
        let later = STORED.replace(r#""policies""#, r#""yetToCome":{"a":1},"policies""#);
        assert_eq!(PodPolicy::parse(&later, "1f0c"), PodPolicy::parse(STORED, "1f0c"));
    }

    #[test]
    fn a_copy_is_ignored_and_a_later_version_is_named() {
        for text in [STORED, "", "[]", "{}", "\"1f0c\""] {
            assert_eq!(PodPolicy::parse(text, "another"), None);
        }
        let later = STORED.replace(r#""version":1"#, r#""version":2"#);
        assert!(PodPolicy::parse(&later, "1f0c").unwrap().unwrap_err().contains("upgrade the agent"));
    }
}
