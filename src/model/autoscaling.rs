//! `VerticalPodAutoscaler`s and LimitRanges, reduced to what the agent reads.

use std::collections::BTreeMap;

use super::{Owner, Quantities, Unit};

/// A VPA: the controller that it sizes, its rules and its recommendations.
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

/// A VPA's `updateMode`, by what its updater does to running Pods.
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

/// What a VPA may change in one container, and within which bounds.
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

/// The requests that a VPA recommends for one container, and the range that it finds good enough.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Recommendation {
    pub target: Quantities,
    pub lower: Quantities,
    pub upper: Quantities,
}

/// The bounds that one `LimitRange` sets on containers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitRange {
    pub name: String,
    pub containers: Vec<ContainerBounds>,
}

/// One entry of the type `Container` in a `LimitRange`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContainerBounds {
    pub min: Quantities,
    pub max: Quantities,
    /// `maxLimitRequestRatio`, in thousandths.
    pub ratio: Quantities,
}
