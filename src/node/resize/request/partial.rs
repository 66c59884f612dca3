//! As much of a request as fits, or is safe, in the same QoS class.

use crate::model::{Amounts, Bytes, Container, MilliCpu, Pod, Qos, Resources, Sizes, Unit};
use crate::node::step::{Input, least_limit};
use crate::node::usage::fit::Shortage;

/// `target` with its growth cut down to `available`, which containers take in the order of their names.
pub fn within_room(pod: &Pod, target: &Sizes, available: Amounts) -> Option<Sizes> {
    let mut cut = target.clone();
    cut_growth::<MilliCpu>(&pod.spec(), &mut cut, available.cpu);
    cut_growth::<Bytes>(&pod.spec(), &mut cut, available.memory.rounded_down(Bytes::MIB));
    worthwhile(pod, target, cut)
}

fn cut_growth<U: Unit>(spec: &Sizes, target: &mut Sizes, mut available: U) {
    for (name, resources) in target.iter_mut() {
        let old = U::of(spec.of(name).requests);
        let wanted = U::of(resources.requests).unwrap_or_default() - old.unwrap_or_default();
        if wanted > available {
            let request = if available == U::default() { old } else { Some(old.unwrap_or_default() + available) };
            *U::slot(&mut resources.requests) = request;
            if spec.is_tied(name) {
                *U::slot(&mut resources.limits) = request;
            }
        }
        available = available - wanted;
    }
}

/// Half of the growth in `target`, unless that is too little to help.
pub fn halved(pod: &Pod, target: &Sizes) -> Option<Sizes> {
    fn halve<U: Unit>(old: Resources, new: &mut Resources) {
        let half =
            |old: Option<U>, new: Option<U>| old.zip(new).map(|(old, new)| old + (new - old).share(1, 2)).min(new);
        let (old_request, old_limit) = old.pair::<U>();
        let (request, limit) = new.pair::<U>();
        let limit = half(old_limit, limit);
        if limit >= old_limit.map(|old| old.share(11, 10)) {
            new.set(half(old_request, request), limit);
        } else {
            new.set(old_request, old_limit);
        }
    }
    let spec = pod.spec();
    let mut cut = target.clone();
    for (name, resources) in cut.iter_mut() {
        halve::<MilliCpu>(spec.of(name), resources);
        halve::<Bytes>(spec.of(name), resources);
    }
    worthwhile(pod, target, cut)
}

/// `target` with the limit that is too low raised to what its container needs, and a little more so that it holds.
pub fn above_use(pod: &Pod, target: &Sizes, shortage: &Shortage) -> Option<Sizes> {
    let name = shortage.scope.name();
    if shortage.climbing || target.of(name).limits.memory.is_none() {
        return None;
    }
    let mut cut = target.clone();
    hold(pod.container(name)?, shortage.need, &mut cut);
    worthwhile(pod, target, cut)
}

/// The same for each limit that is under its least limit.
pub fn above_least_limits(input: &Input, target: &Sizes) -> Option<Sizes> {
    let mut cut = target.clone();
    for container in &input.pod.containers {
        let least = least_limit::of(input, container);
        if container.lowered_limit(target).is_some_and(|limit| limit < least) {
            hold(container, least, &mut cut);
        }
    }
    worthwhile(input.pod, target, cut)
}

fn hold(container: &Container, need: Bytes, sizes: &mut Sizes) {
    let safe = need.scaled(21, 20).approx();
    let limit = container.spec.limits.memory.map_or(safe, |old| old.min(safe));
    let is_tied = sizes.is_tied(&container.name);
    if let Some(resources) = sizes.get_mut(&container.name) {
        resources.set(if is_tied { Some(limit) } else { resources.requests.memory }, Some(limit));
    }
}

fn worthwhile(pod: &Pod, target: &Sizes, cut: Sizes) -> Option<Sizes> {
    let cut = pod.enclosed(cut);
    let is_valid = Qos::of(&cut) == Qos::of(target) && pod.enclosing(cut.clone()) == cut;
    (is_valid && cut != pod.spec() && cut != *target).then_some(cut)
}
