//! How far a container's CPU may be boosted, or why it may not be.

use crate::model::{Container, MilliCpu, Pod, Size, Unit};
use crate::node::step::namespaces::LimitRanges;
use crate::node::step::ownership::Ownership;
use crate::node::step::pins::Pins;

/// Why a container is never boosted, as far as its Pod tells.
fn obstacle(pod: &Pod, container: &Container, pins: Pins, ownership: Ownership) -> Option<String> {
    let name = &container.name;
    let moves_request = pod.spec().is_tied(name);

    if container.spec.limits.cpu.is_none() {
        Some(format!("{name} has no CPU limit, so nothing holds it back"))
    } else if container.restarts_for::<MilliCpu>() {
        Some(format!("the resizePolicy of {name} restarts it for cpu"))
    } else if let Ownership::Vpa(vpa) = ownership
        && (vpa.controls_limit::<MilliCpu>(container) || (moves_request && vpa.controls::<MilliCpu>(container)))
    {
        Some(format!("the VerticalPodAutoscaler {} owns the CPU of {name}", vpa.name))
    } else if let Some(pin) = pins.against_limit_rise::<MilliCpu>().next() {
        Some(format!("{name} keeps its CPU, because {pin}"))
    } else if moves_request && pod.kueue.is_some() {
        Some(format!("the CPU request of {name} would have to rise, and wait for Kueue"))
    } else {
        None
    }
}

/// The CPU limit for the start, or why there is to be no boost. `chosen` is the user's limit.
pub fn limit(
    pod: &Pod,
    container: &Container,
    size: Size<MilliCpu>,
    chosen: Option<MilliCpu>,
    pins: Pins,
    ownership: Ownership,
    limit_ranges: LimitRanges,
) -> Result<MilliCpu, String> {
    if let Some(cause) = obstacle(pod, container, pins, ownership) {
        return Err(cause);
    }
    let name = &container.name;
    let (request, present) = container.spec.pair::<MilliCpu>();
    let present = present.unwrap_or_default();
    let wanted = size.of(chosen.unwrap_or(present));
    let fixed_request = request.filter(|_| !pod.spec().is_tied(name));
    let by_ratio = |(request, MilliCpu(ratio)): (MilliCpu, MilliCpu)| {
        MilliCpu(request.0.saturating_mul(ratio) / MilliCpu::THOUSAND.0)
    };
    // A boost always has a policy, which names the LimitRanges under a VPA too.
    let bounds = limit_ranges.of(container);
    let bounds = bounds.iter();
    let caps = bounds.flat_map(|bounds| [bounds.max.cpu, fixed_request.zip(bounds.ratio.cpu).map(by_ratio)]);
    let allowed = caps.flatten().fold(wanted, MilliCpu::min);
    let pod_limit = pod.pod_level().filter(|_| container.must_fit_pod_level()).and_then(|own| own.spec.limits.cpu);
    if wanted <= present {
        Err(format!("{wanted} is not above the CPU limit of {name}, which is {present}"))
    } else if allowed <= present {
        Err(format!("a LimitRange allows {name} no higher CPU limit"))
    } else if pod_limit.is_some_and(|limit| limit <= present) {
        Err(format!("the Pod's own CPU limit allows {name} no more"))
    } else {
        Ok(allowed.min(pod_limit.unwrap_or(allowed)))
    }
}
