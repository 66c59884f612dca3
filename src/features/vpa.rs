//! Follows a VPA in mode `Off`: the sizes that it recommends, within its policies and the namespace's LimitRanges.

use std::time::Duration;

use crate::model::{
    Bytes, Config, Container, MilliCpu, Pod, Quantities, Resources, Role, SizeBounds, Sizes, Source, Unit, Vpa,
    VpaMode, annotations, text,
};
use crate::node::proposer::{FAILURE_PAUSE, Proposal, Proposer, ProposerContext};
use crate::node::status::warnings;
use crate::node::step::Input;
use crate::node::step::least_limit::{self, least_memory};
use crate::node::step::namespaces::Namespace;
use crate::node::step::ownership::{Ancestors, Ownership};

/// Proposes the recommendation of the VPA that `resize-agent/vpa` names.
#[derive(Debug)]
pub struct FollowVpa;

impl Proposer for FollowVpa {
    fn source(&self) -> Source {
        Source::Follower
    }

    fn setting(&self) -> &'static str {
        annotations::VPA
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        let Ownership::Agent { namespace: Some(namespace), ancestors } = input.ownership else {
            return Proposal::default();
        };
        let limit_ranges = namespace.limit_ranges();
        let Some(name) = input.pod.annotations.vpa.as_ref().filter(|_| limit_ranges.is_synced()) else {
            return Proposal::default();
        };
        match find(name, input.pod, namespace, ancestors) {
            Ok(vpa) => Proposal::of(target(input, context.baseline, vpa, &input.limit_ranges.for_containers())),
            Err(cause) => Proposal::warning(warnings::invalid(annotations::VPA, &cause)),
        }
    }

    fn supersedes(&self, _: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        proposed != requested
    }

    fn resized(&mut self, config: &Config) -> Option<Duration> {
        Some(config.vpa.cooldown)
    }

    fn failed(&mut self, input: &Input, _: &Sizes) -> Option<Duration> {
        Some(FAILURE_PAUSE.max(input.config.vpa.cooldown))
    }
}

/// The VPA of this name, or why the Pod cannot follow it.
fn find<'a>(name: &str, pod: &Pod, namespace: &'a Namespace, ancestors: &Ancestors) -> Result<&'a Vpa, String> {
    let shown = text::plain(name, 100);
    match namespace.vpas().iter().find(|vpa| vpa.name == name) {
        None => Err(format!("the namespace has no VerticalPodAutoscaler \"{shown}\"")),
        Some(vpa) if vpa.mode != VpaMode::Off => Err(format!("the updateMode of {shown} is not \"Off\"")),
        Some(vpa) if !ancestors.include_target_of(vpa, pod) => {
            Err(format!("the target of {shown}, {} {}, does not own this Pod", vpa.target.kind, vpa.target.name))
        }
        Some(vpa) => Ok(vpa),
    }
}

/// `None` while every request is within the recommendation's bounds. It goes by the baseline, so that a rescued limit
/// is not multiplied.
fn target(input: &Input, baseline: &Sizes, vpa: &Vpa, bounds: &[SizeBounds]) -> Option<Sizes> {
    let spec = input.pod.spec();
    let mut only_growth = spec.clone();
    let mut everything = spec.clone();
    for container in input.pod.containers.iter().filter(|container| container.role != Role::Init) {
        let base = baseline.of(&container.name);
        let grown = only_growth.get_mut(&container.name)?;
        let resized = everything.get_mut(&container.name)?;
        // With a ceiling, a limit close to the heap would only be rescued again.
        let above_rescue = input.settings.rescues(input.pod).then(|| least_memory(input, container)).flatten();
        let least_limit = above_rescue.unwrap_or_else(|| least_limit::when_automatic(input, container));
        if let Some(cpu) = recommended::<MilliCpu>(container, base, vpa, bounds, None) {
            adopt(cpu, base, grown, resized);
        }
        if let Some(memory) = recommended::<Bytes>(container, base, vpa, bounds, Some(least_limit)) {
            adopt(memory, base, grown, resized);
        }
    }
    // A request is all or nothing, and a shrink may wait for long: growth goes first, by itself.
    [only_growth, everything].into_iter().find(|sizes| *sizes != spec)
}

/// A new request and limit of one resource.
#[derive(Clone, Copy)]
struct Recommended<U> {
    request: U,
    limit: Option<U>,
}

fn adopt<U: Unit>(new: Recommended<U>, base: Resources, grown: &mut Resources, resized: &mut Resources) {
    // Taking back a rescue is for give-back to do, after its quiet time.
    if U::of(resized.limits) > U::of(base.limits).max(new.limit) {
        return;
    }
    if Some(new.request) > U::of(grown.requests) {
        grown.set(Some(new.request), new.limit);
    }
    resized.set(Some(new.request), new.limit);
}

/// `None` if the resource is to stay as it is. No limit goes under `least_limit`.
fn recommended<U: Unit>(
    container: &Container,
    base: Resources,
    vpa: &Vpa,
    bounds: &[SizeBounds],
    least_limit: Option<U>,
) -> Option<Recommended<U>> {
    let policy = vpa.policy(&container.name);
    let advice = vpa.recommendations.get(&container.name)?;
    if !policy.controls::<U>() || container.restarts_for::<U>() {
        return None;
    }
    let allowed = |advised: Quantities| {
        U::of(advised).map(|value| within(value, U::of(policy.min_allowed), U::of(policy.max_allowed)))
    };
    let target = allowed(advice.target)?;
    let good_enough = allowed(advice.lower).unwrap_or(target)..=allowed(advice.upper).unwrap_or(target);
    let (old_request, old_limit) = base.pair::<U>();
    if old_request.is_some_and(|old| good_enough.contains(&old)) {
        return None;
    }
    let least = bounds.iter().filter_map(|bounds| U::of(bounds.min)).max();
    let most = bounds.iter().filter_map(|bounds| U::of(bounds.max)).min();
    let request = within(target, least, most);
    Some(match (old_request, old_limit) {
        // The limit keeps its proportion to the request.
        (Some(old_request), Some(old_limit)) if !policy.requests_only => {
            let were_equal = old_limit == old_request;
            let scaled = if were_equal { request } else { old_limit.in_ratio(request, old_request) };
            let limit = within(scaled, least_limit.map(|least| least.min(old_limit)), most);
            let request = if were_equal {
                limit
            } else if limit == scaled {
                request
            } else {
                old_request.in_ratio(limit, old_limit)
            };
            Recommended { request: request.min(limit), limit: Some(limit) }
        }
        // The limit stays, so the request must keep to it and to `maxLimitRequestRatio`.
        (_, Some(limit)) => {
            let ratio = bounds.iter().filter_map(|bounds| U::of(bounds.ratio)).min();
            let least_request = ratio.map(|ratio| limit.in_ratio(U::THOUSAND, ratio));
            Recommended { request: within(request, least_request, Some(limit)), limit: Some(limit) }
        }
        (_, None) => Recommended { request, limit: None },
    })
}

fn within<U: Ord + Copy>(value: U, least: Option<U>, most: Option<U>) -> U {
    let value = least.map_or(value, |least| value.max(least));
    most.map_or(value, |most| value.min(most))
}
