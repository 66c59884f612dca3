//! `VerticalPodAutoscaler`s and LimitRanges, reduced to what the agent reads.

use std::collections::BTreeMap;

use super::{Container, Owner, Quantities, Resources, Role, Time, Unit};

/// A VPA: the controller that it sizes, its rules and its recommendations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vpa {
    pub name: String,
    pub created: Time,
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

    /// Whether it sets this request. It never patches an init container or a sidecar.
    pub fn controls<U: Unit>(&self, container: &Container) -> bool {
        container.role == Role::Main && self.policy(&container.name).controls::<U>()
    }

    pub fn controls_limit<U: Unit>(&self, container: &Container) -> bool {
        self.controls::<U>(container) && !self.policy(&container.name).requests_only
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

/// The bounds that one `LimitRange` sets on each container, and on each Pod's total.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LimitRange {
    pub name: String,
    pub containers: Vec<SizeBounds>,
    pub pods: Vec<SizeBounds>,
}

/// One entry of a `LimitRange`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SizeBounds {
    pub min: Quantities,
    pub max: Quantities,
    /// `maxLimitRequestRatio`, in thousandths.
    pub ratio: Quantities,
}

impl SizeBounds {
    /// What they do not allow in one resource of `size`.
    pub fn violation<U: Unit>(&self, size: Resources) -> Option<String> {
        let (request, limit) = size.pair::<U>();
        let name = U::NAME;
        let too_high = limit.max(request).filter(|value| U::of(self.max).is_some_and(|max| *value > max));
        let too_low = request.filter(|request| Some(*request) < U::of(self.min));
        let is_too_far = |(request, limit): &(U, U)| {
            U::of(self.ratio).is_some_and(|ratio| {
                u128::from(limit.count()) * 1000 > u128::from(request.count()) * u128::from(ratio.count())
            })
        };
        let too_far = request.zip(limit).filter(is_too_far);
        let too_far = too_far.map(|(request, limit)| format!("a {name} limit of {limit} over a request of {request}"));
        too_high.or(too_low).map(|value| format!("{value} of {name}")).or(too_far)
    }
}
