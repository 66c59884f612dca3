//! How far a Pod consents to be shrunk for a Pod of higher priority.

use crate::model::{Container, PreemptionMode, Resources, Role, Sizes, Unit};
use crate::node::step::Input;
use crate::node::step::least_limit::{least_memory, least_request};

/// The lowest sizes that the Pod consents to and that are above what it uses. `None` if it is not to be shrunk.
pub fn least_sizes(input: &Input, baseline: &Sizes) -> Option<Sizes> {
    let may_shrink = input.config.preemption.mode != PreemptionMode::Never
        && !input.pod.annotations.is_boosted_by_vpa
        && input.settings.yields(input.pod);
    may_shrink.then(|| input.pod.enclosing(above_usage(input, &input.settings.least_sizes(input.pod, baseline))))
}

fn above_usage(input: &Input, min: &Sizes) -> Sizes {
    let observe = input.config.shrink.observe;
    let mut sizes = input.pod.spec();
    for container in &input.pod.containers {
        let is_tied = sizes.is_tied(&container.name);
        let Some((history, resources)) = input.histories.get(&container.name).zip(sizes.get_mut(&container.name))
        else {
            continue;
        };
        let is_running = container.role != Role::Init && input.is_watched(container);
        let is_starting = container.is_pod_level() && !history.memory().has_run_for(observe, input.now);
        if !is_running || is_starting || !history.memory().covers(observe, input.now) || !history.cpu().is_known() {
            continue;
        }
        let min = min.of(&container.name);
        let consent = min.requests.or(min.limits);
        let cpu = history.cpu().peak(observe, input.now).scaled(11, 10);
        lower(input, resources, container, is_tied, consent.cpu, cpu);
        if let Some(memory) = if is_tied { least_memory(input, container) } else { least_request(input, container) } {
            // With room for the peak to creep while the shrink is under way.
            lower(input, resources, container, is_tied, consent.memory, memory.share(21, 20));
        }
    }
    sizes
}

fn lower<U: Unit>(
    input: &Input,
    resources: &mut Resources,
    container: &Container,
    is_tied: bool,
    consent: Option<U>,
    used: U,
) {
    let (request, limit) = container.spec.pair::<U>();
    if let Some((consent, request)) = consent.zip(request)
        && !container.restarts_for::<U>()
        && input.ownership.may_set_request::<U>(container)
        && input.pins(container).against_fall::<U>().is_none()
    {
        let new = Some(consent.max(used).min(request));
        resources.set(new, if is_tied { new } else { limit });
    }
}
