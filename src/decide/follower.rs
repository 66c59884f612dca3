//! The sizes that a VPA in mode `Off` recommends, within its policies and the namespace's LimitRanges.

use crate::model::{Bytes, Container, ContainerBounds, MilliCpu, Pod, Quantities, Resources, Role, Sizes, Unit, Vpa};

/// `None` while every request is within the recommendation's bounds.
pub fn target(pod: &Pod, vpa: &Vpa, bounds: &[ContainerBounds]) -> Option<Sizes> {
    let (spec, mut growth) = (pod.spec(), pod.spec());
    let mut all = spec.clone();
    for container in pod.containers.iter().filter(|container| container.role != Role::Init) {
        let (grown, resized) = (growth.get_mut(&container.name)?, all.get_mut(&container.name)?);
        let own_heap = container.self_size.as_ref().map(|size| size.bytes);
        take(follow::<MilliCpu>(container, vpa, bounds, None), grown, resized);
        take(follow::<Bytes>(container, vpa, bounds, own_heap), grown, resized);
    }
    // A request is all or nothing, and a shrink may wait for long: growth goes first, by itself.
    [growth, all].into_iter().find(|sizes| *sizes != spec)
}

fn take<U: Unit>(pair: Option<(U, Option<U>)>, grown: &mut Resources, resized: &mut Resources) {
    let Some((request, limit)) = pair else { return };
    if Some(request) > U::of(grown.requests) {
        grown.set(Some(request), limit);
    }
    resized.set(Some(request), limit);
}

/// The new request and limit of one resource. No limit goes under `least_limit`.
fn follow<U: Unit>(
    container: &Container,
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
    let (old, limit) = container.spec.pair::<U>();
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
