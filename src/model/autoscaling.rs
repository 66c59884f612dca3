//! `VerticalPodAutoscaler`s and LimitRanges, reduced to what the agent reads.

use std::collections::BTreeMap;

use super::{Owner, Quantities, Unit};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vpa {
    pub name: String,
    pub target: Owner,
    pub mode: VpaMode,
    /// By container name, or `*`.
    pub policies: BTreeMap<String, VpaPolicy>,
    pub recommendations: BTreeMap<String, Recommendation>,
}

impl Vpa {
    pub fn policy(&self, container: &str) -> VpaPolicy {
        self.policies.get(container).or(self.policies.get("*")).cloned().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum VpaMode {
    Off,
    /// It sizes only new Pods.
    Initial,
    /// It never evicts.
    InPlace,
    /// `InPlaceOrRecreate`, `Recreate`, `Auto`, and any mode that is yet to come.
    Evicting,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VpaPolicy {
    pub off: bool,
    pub min_allowed: Quantities,
    pub max_allowed: Quantities,
    /// `None` is both.
    pub resources: Option<Vec<String>>,
    pub requests_only: bool,
}

impl VpaPolicy {
    pub fn controls<U: Unit>(&self) -> bool {
        !self.off && self.resources.as_ref().is_none_or(|names| names.iter().any(|name| name == U::NAME))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Recommendation {
    pub target: Quantities,
    pub lower: Quantities,
    pub upper: Quantities,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitRange {
    pub name: String,
    pub containers: Vec<ContainerBounds>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContainerBounds {
    pub min: Quantities,
    pub max: Quantities,
    /// `maxLimitRequestRatio`, in thousandths.
    pub ratio: Quantities,
}
