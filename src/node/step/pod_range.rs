//! Keeps a resize within the LimitRanges of the type `Pod`, which bound the sum of its containers.

use crate::model::{Bytes, MilliCpu, Pod, Resources, SizeBounds, Sizes, Unit};

/// The way from the spec to a target is cut into so many parts, which is finer than any grain.
const PARTS: u64 = 1 << 24;

/// `target`, with each resource only as far from the spec as `bounds` allow.
pub fn within(pod: &Pod, mut target: Sizes, bounds: &[SizeBounds]) -> Sizes {
    cut::<MilliCpu>(pod, &mut target, bounds);
    cut::<Bytes>(pod, &mut target, bounds);
    target
}

fn cut<U: Unit>(pod: &Pod, target: &mut Sizes, bounds: &[SizeBounds]) {
    let is_allowed = |sizes: &Sizes| bounds.iter().all(|bounds| bounds.violation::<U>(pod.total(sizes)).is_none());
    if is_allowed(target) {
        return;
    }
    let spec = pod.spec();
    let (mut allowed, mut refused) = (0, PARTS);
    while refused - allowed > 1 {
        let middle = allowed.midpoint(refused);
        *if is_allowed(&part_way::<U>(&spec, target, middle)) { &mut allowed } else { &mut refused } = middle;
    }
    *target = part_way::<U>(&spec, target, allowed);
}

fn part_way<U: Unit>(spec: &Sizes, target: &Sizes, parts: u64) -> Sizes {
    let between = |old: Option<U>, new: Option<U>| {
        let Some((old, new)) = old.zip(new) else { return old };
        Some(old + (new - old).share(parts, PARTS).min(new - old) - (old - new).share(parts, PARTS).min(old - new))
    };
    let of_container = |(name, new): (&String, &Resources)| {
        let ((old_request, old_limit), (request, limit)) = (spec.of(name).pair::<U>(), new.pair::<U>());
        let mut size = *new;
        size.set(between(old_request, request), between(old_limit, limit));
        (name.clone(), size)
    };
    target.iter().map(of_container).collect()
}
