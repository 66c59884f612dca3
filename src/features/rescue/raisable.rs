//! One value that a rescue may raise: how far it can go, and which resource request goes with it.

use crate::model::{Amounts, Bytes, Container, Resources, SizeBounds, Sizes, Unit};
use crate::node::step::Input;
use crate::node::step::pins::Pin;

/// What happens to a Burstable container's resource request when its limit rises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RequestRule {
    /// It rises only as far as its ceiling asks, or a `LimitRange` demands.
    #[default]
    Least,
    /// It keeps its ratio to the limit, because the API server refuses the limit otherwise.
    InProportion,
}

/// A container's limit for one resource, or its memory request if it has no memory limit.
#[derive(Clone, Copy, Debug)]
pub struct Raisable<'a, U> {
    pub container: &'a Container,
    /// The value in the spec.
    pub present: U,
    /// The highest value that the settings allow.
    pub ceiling: U,
    /// The highest value that the node and the namespace's LimitRanges allow under the ceiling.
    pub top: U,
    /// What keeps `top` under the ceiling.
    pub capped_by: Option<&'static str>,
    request_ceiling: Option<U>,
    /// The lowest `maxLimitRequestRatio`, in thousandths.
    ratio: Option<U>,
    is_guaranteed: bool,
}

impl<'a, U: Unit> Raisable<'a, U> {
    /// One for each container that the agent may rescue. `max` has the ceilings.
    pub fn all(input: &Input<'a>, max: &Sizes, allocatable: Amounts) -> Vec<Self> {
        let containers = input.pod.containers.iter().filter(|container| !container.is_finished);
        containers.filter_map(|container| Self::of(input, container, max, allocatable)).collect()
    }

    /// `None` if the resource has no ceiling that can have an effect.
    pub fn of(input: &Input, container: &'a Container, ceilings: &Sizes, allocatable: Amounts) -> Option<Self> {
        let max = ceilings.of(&container.name);
        let (present, ceiling) = present_and_ceiling::<U>(container, max)?.ok()?;
        let has_limit = U::of(container.spec.limits).is_some();
        let pins = input.pins(container);
        let may_raise_request =
            input.ownership.may_set_request::<U>(container) && !pins.against_request_rise::<U>().any(Pin::is_urgent);
        let request_ceiling = U::of(max.requests).filter(|_| may_raise_request);
        // Only a memory limit saves a life.
        let is_pinned = U::NAME != Bytes::NAME && pins.against_limit_rise::<U>().any(Pin::is_urgent);
        if is_pinned || !input.ownership.may_set_limit::<U>(container) || (!has_limit && request_ceiling.is_none()) {
            return None;
        }
        let bounds = input.limit_ranges.of(container);
        let lowest = |bound: fn(&SizeBounds) -> Option<U>| bounds.iter().filter_map(bound).min();
        let ratio = lowest(|bounds| U::of(bounds.ratio));
        let mut raisable = Self {
            container,
            present,
            ceiling,
            top: ceiling,
            capped_by: None,
            request_ceiling,
            ratio,
            is_guaranteed: input.pod.spec().is_tied(&container.name),
        };
        // A CPU limit above the node's CPUs does no harm.
        if U::NAME == "memory" {
            raisable.cap(Some(U::part(allocatable)), "the node has no more allocatable memory");
        }
        raisable.cap(lowest(|bounds| U::of(bounds.max)), "a LimitRange allows no more");
        if let Some(own) = input.pod.pod_level_with_limit::<U>().filter(|_| has_limit && container.must_fit_pod_level())
        {
            let top = Raisable::<U>::of(input, own, ceilings, allocatable).map(|raisable| raisable.top);
            raisable.cap(top.max(U::of(own.spec.limits)), "the Pod's own limit can go no higher");
        }
        if let Some((request, ratio)) = request_ceiling.zip(ratio).filter(|_| has_limit && !raisable.is_guaranteed) {
            let why = "a LimitRange's ratio allows no higher limit for the highest request in resize-agent/max";
            raisable.cap(Some(request.in_ratio(ratio, U::THOUSAND)), why);
        }
        if let Some((request, ratio)) =
            U::of(container.spec.requests).zip(ratio).filter(|_| U::NAME != Bytes::NAME && !may_raise_request)
        {
            raisable.cap(
                Some(request.in_ratio(ratio, U::THOUSAND)),
                "a LimitRange's ratio allows no higher limit, and the request must not change",
            );
        }
        Some(raisable)
    }

    fn cap(&mut self, most: Option<U>, why: &'static str) {
        if let Some(most) = most.filter(|most| *most < self.top) {
            self.top = most;
            self.capped_by = Some(why);
        }
    }

    pub fn name(&self) -> &'a String {
        &self.container.name
    }

    pub fn is_limit(&self) -> bool {
        U::of(self.container.spec.limits).is_some()
    }

    /// Its own value in some sizes of its Pod.
    pub fn value_in(&self, sizes: &Sizes) -> Option<U> {
        let (request, limit) = sizes.of(self.name()).pair();
        if self.is_limit() { limit } else { request }
    }

    /// Sets its own value, and nothing else.
    pub fn note(&self, value: U, sizes: &mut Sizes) {
        let resources = sizes.entry(self.name().clone()).or_default();
        *U::slot(if self.is_limit() { &mut resources.limits } else { &mut resources.requests }) = Some(value);
    }

    /// Raises it to `value` in `target`, with the resource request that goes with it.
    pub fn raise(&self, value: U, rule: RequestRule, target: &mut Sizes) {
        let resources = target.entry(self.name().clone()).or_default();
        if self.is_limit() {
            resources.set(self.request_under(value, rule), Some(value));
        } else {
            resources.set(Some(value), None);
        }
    }

    fn request_under(&self, limit: U, rule: RequestRule) -> Option<U> {
        if self.is_guaranteed {
            return Some(limit);
        }
        let old = U::of(self.container.spec.requests)?;
        let in_proportion = old.in_ratio(limit, self.present);
        let wanted = match (self.request_ceiling, rule) {
            (Some(most), _) => in_proportion.min(most),
            (None, RequestRule::InProportion) => in_proportion,
            (None, RequestRule::Least) => old,
        };
        let for_ratio = self.ratio.map(|ratio| limit.in_ratio(U::THOUSAND, ratio));
        Some(wanted.max(for_ratio.unwrap_or_default()).min(limit).max(old))
    }
}

/// `None` if `max` gives the resource no ceiling. An error says why the ceiling can have no effect.
fn present_and_ceiling<U: Unit>(container: &Container, max: Resources) -> Option<Result<(U, U), String>> {
    let ceiling = U::of(max.limits.or(max.requests))?;
    let (name, resource) = (&container.name, U::NAME);
    Some(match (container.spec.pair::<U>(), U::of(max.requests)) {
        _ if container.restarts_for::<U>() => Err(format!("the resizePolicy of {name} restarts it for {resource}")),
        ((_, Some(limit)), _) => Ok((limit, ceiling)),
        _ if resource != "memory" => Err(format!("{name} has no {resource} limit to raise")),
        ((Some(request), None), Some(ceiling)) => Ok((request, ceiling)),
        ((Some(_), None), None) => Err(format!(
            "{name} has no memory limit to raise; for its request to follow its heap, give a ceiling under requests"
        )),
        ((None, None), _) => Err(format!("{name} has neither a memory limit nor a memory request to raise")),
    })
}

/// Why a container's ceiling for one resource has no effect. `baseline` is the size that its user chose.
pub fn without_effect<U: Unit>(container: &Container, max: Resources, baseline: Resources) -> Option<String> {
    let ceiling = match present_and_ceiling::<U>(container, max)? {
        Ok((_, ceiling)) => ceiling,
        Err(cause) => return Some(cause),
    };
    let (side, chosen) = match baseline.pair::<U>() {
        (_, Some(limit)) => ("limit", limit),
        (request, None) => ("request", request?),
    };
    let (name, resource) = (&container.name, U::NAME);
    (ceiling <= chosen).then(|| format!("{ceiling} is not above the {resource} {side} of {name}, which is {chosen}"))
}
