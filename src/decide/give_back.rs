//! The way back to the baseline, after a rescue or a preemption.

use super::margin::need;
use super::rescue::calm_limit;
use super::turn::Context;
use crate::model::{Bytes, Container, MilliCpu, Pod, Resources, Sizes, Unit};

/// The lowest memory limit that the agent chooses by itself: above the peak of the whole history, not about to be
/// rescued, and no less than the program has sized its heap for.
pub fn least_memory(cx: &Context, container: &Container) -> Option<Bytes> {
    let peak = cx.histories.get(&container.name)?.peak(cx.config.shrink.history, cx.now);
    let calm = cx.pod.annotations.max.as_ref().map_or(Bytes::ZERO, |_| calm_limit(peak));
    Some(need(peak).max(calm).max(container.self_size.as_ref().map_or(Bytes::ZERO, |size| size.bytes)))
}

/// The sizes that a victim of preemption gets back.
pub fn restored(pod: &Pod, baseline: &Sizes) -> Option<Sizes> {
    fn restore<U: Unit>(resources: &mut Resources, baseline: Resources) {
        let ((request, limit), (base_request, base_limit)) = (resources.pair::<U>(), baseline.pair::<U>());
        if request < base_request {
            resources.set(base_request, limit.max(base_limit));
        }
    }
    let mut target = pod.spec();
    for (name, resources) in target.iter_mut() {
        restore::<MilliCpu>(resources, baseline.of(name));
        restore::<Bytes>(resources, baseline.of(name));
    }
    (target != pod.spec()).then_some(target)
}

/// One step, of at most a half. `None` if nothing can be given back now.
pub fn target(cx: &Context, baseline: &Sizes) -> Option<Sizes> {
    let (spec, window) = (cx.pod.spec(), cx.config.shrink.history);
    let mut target = spec.clone();
    for container in cx.pod.containers.iter().filter(|container| cx.mandate.may_rescue(&container.name)) {
        let Some(history) = cx.histories.get(&container.name).filter(|history| history.covers(window, cx.now)) else {
            continue;
        };
        let (resources, base) = (target.get_mut(&container.name)?, baseline.of(&container.name));
        // A limit close to the use would throttle again.
        step::<MilliCpu>(container, resources, base, history.cpu.peak(window, cx.now).scaled(3, 2));
        step::<Bytes>(container, resources, base, least_memory(cx, container)?);
    }
    (target != spec).then_some(target)
}

fn step<U: Unit>(container: &Container, resources: &mut Resources, baseline: Resources, least: U) {
    let ((request, Some(limit)), (base_request, Some(base_limit))) = (resources.pair::<U>(), baseline.pair::<U>())
    else {
        return;
    };
    let new = limit.share(1, 2).max(least).max(base_limit);
    let worthwhile = new < limit && (new == base_limit || new <= limit.share(9, 10));
    if worthwhile && !container.restarts_for::<U>() {
        let request = request.map(|request| match base_request {
            _ if request == limit && base_request == Some(base_limit) => new,
            Some(base) if new == base_limit => base.min(request),
            _ => request.in_ratio(new, limit).max(base_request.unwrap_or_default()).min(request).min(new),
        });
        resources.set(request, Some(new));
    }
}
