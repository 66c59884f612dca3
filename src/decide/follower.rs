//! The sizes that a VPA in mode `Off` recommends, within its policies and the namespace's LimitRanges.

use super::give_back::least_memory;
use super::turn::Context;
use crate::model::{Bytes, Container, ContainerBounds, MilliCpu, Quantities, Resources, Role, Sizes, Unit, Vpa};

/// `None` while every request is within the recommendation's bounds. It goes by the baseline, so that a rescued limit
/// is not multiplied.
pub fn target(cx: &Context, baseline: &Sizes, vpa: &Vpa, bounds: &[ContainerBounds]) -> Option<Sizes> {
    let (spec, mut growth) = (cx.pod.spec(), cx.pod.spec());
    let mut all = spec.clone();
    for container in cx.pod.containers.iter().filter(|container| container.role != Role::Init) {
        let (name, base) = (&container.name, baseline.of(&container.name));
        let (grown, resized) = (growth.get_mut(name)?, all.get_mut(name)?);
        // With a ceiling, a limit close to the heap would only be rescued again.
        let own_heap = container.self_size.as_ref().map(|size| size.bytes);
        let least = cx.pod.annotations.max.as_ref().and_then(|_| least_memory(cx, container)).or(own_heap);
        take(follow::<MilliCpu>(container, base, vpa, bounds, None), base, grown, resized);
        take(follow::<Bytes>(container, base, vpa, bounds, least), base, grown, resized);
    }
    // A request is all or nothing, and a shrink may wait for long: growth goes first, by itself.
    [growth, all].into_iter().find(|sizes| *sizes != spec)
}

fn take<U: Unit>(pair: Option<(U, Option<U>)>, base: Resources, grown: &mut Resources, resized: &mut Resources) {
    let Some((request, limit)) = pair else { return };
    // Taking back a rescue is for give-back to do, after its quiet time.
    if U::of(resized.limits) > U::of(base.limits).max(limit) {
        return;
    }
    if Some(request) > U::of(grown.requests) {
        grown.set(Some(request), limit);
    }
    resized.set(Some(request), limit);
}

/// The new request and limit of one resource. No limit goes under `least_limit`.
fn follow<U: Unit>(
    container: &Container,
    base: Resources,
    vpa: &Vpa,
    bounds: &[ContainerBounds],
    least_limit: Option<U>,
) -> Option<(U, Option<U>)> {
    let (policy, advice) = (vpa.policy(&container.name), vpa.recommendations.get(&container.name)?);
    if !policy.controls::<U>() || container.restarts_for::<U>() {
        return None;
    }
    let allowed = |advised: Quantities| {
        U::of(advised).map(|value| within(value, U::of(policy.min_allowed), U::of(policy.max_allowed)))
    };
    let (old, limit) = base.pair::<U>();
    let target = allowed(advice.target)?;
    if old.is_some_and(|old| {
        (allowed(advice.lower).unwrap_or(target)..=allowed(advice.upper).unwrap_or(target)).contains(&old)
    }) {
        return None;
    }
    let least = bounds.iter().filter_map(|bounds| U::of(bounds.min)).max();
    let most = bounds.iter().filter_map(|bounds| U::of(bounds.max)).min();
    let request = within(target, least, most);
    Some(match (old, limit) {
        (Some(old), Some(limit)) if !policy.requests_only => {
            let scaled = if limit == old { request } else { limit.in_ratio(request, old) };
            let bounded = within(scaled, least_limit.map(|least| least.min(limit)), most);
            let request = if limit == old {
                bounded
            } else if bounded == scaled {
                request
            } else {
                old.in_ratio(bounded, limit)
            };
            (request.min(bounded), Some(bounded))
        }
        (_, Some(limit)) => {
            let ratio = bounds.iter().filter_map(|bounds| U::of(bounds.ratio)).min();
            (within(request, ratio.map(|ratio| limit.in_ratio(U::THOUSAND, ratio)), Some(limit)), Some(limit))
        }
        (_, None) => (request, None),
    })
}

fn within<U: Ord + Copy>(value: U, least: Option<U>, most: Option<U>) -> U {
    let value = least.map_or(value, |least| value.max(least));
    most.map_or(value, |most| value.min(most))
}
