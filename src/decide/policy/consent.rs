//! How far a Pod consents to be shrunk for a Pod of higher priority.

use super::least_memory::{least_for_start, least_memory};
use crate::decide::step::Input;
use crate::model::{Container, PreemptionMode, Qos, Resources, Role, Sizes, Unit};

/// The lowest sizes that the Pod consents to and that are above what it uses. `None` if it is not to be shrunk.
pub fn least_sizes(input: &Input, baseline: &Sizes) -> Option<Sizes> {
    let may_shrink = input.ownership.is_agent()
        && input.config.preemption.mode != PreemptionMode::Never
        && !input.extras.is_boosted_by_vpa
        && input.settings.yields(input.pod);
    may_shrink.then(|| above_usage(input, &input.settings.least_sizes(input.pod, baseline)))
}

fn above_usage(input: &Input, min: &Sizes) -> Sizes {
    let observe = input.config.shrink.observe;
    let mut sizes = input.pod.spec();
    let qos = Qos::of(&sizes);
    for container in &input.pod.containers {
        let Some((history, resources)) = input.histories.get(&container.name).zip(sizes.get_mut(&container.name))
        else {
            continue;
        };
        let is_running = container.role != Role::Init && input.reading(container).is_some();
        if !is_running || !history.memory().covers(observe, input.now) || !history.cpu().is_known() {
            continue;
        }
        let min = min.of(&container.name);
        let consent = min.requests.or(min.limits);
        let cpu = history.cpu().peak(observe, input.now).scaled(11, 10);
        lower(resources, container, qos, consent.cpu, cpu);
        if let Some(memory) = least_memory(input, container) {
            // Only in a Guaranteed Pod does the limit go down too.
            let for_start = least_for_start(input, container).filter(|_| qos == Qos::Guaranteed);
            // With room for the peak to creep while the shrink is under way.
            lower(resources, container, qos, consent.memory, memory.share(21, 20).max(for_start.unwrap_or_default()));
        }
    }
    sizes
}

fn lower<U: Unit>(resources: &mut Resources, container: &Container, qos: Qos, consent: Option<U>, used: U) {
    let (request, limit) = container.spec.pair::<U>();
    if let Some((consent, request)) = consent.zip(request)
        && !container.restarts_for::<U>()
    {
        let new = Some(consent.max(used).min(request));
        resources.set(new, if qos == Qos::Guaranteed { new } else { limit });
    }
}
