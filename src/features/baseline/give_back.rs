//! The way back down to the baseline after a rescue or right-sizing, once the Pod has been quiet for `shrink.history`.

use std::time::Duration;

use crate::features::right_size::sizing::Sizing;
use crate::model::{Bytes, Config, Container, MilliCpu, Resources, Sizes, Source, Unit};
use crate::node::proposer::{Proposal, Proposer, ProposerContext};
use crate::node::step::Input;
use crate::node::step::least_limit::{least_memory, least_request};

/// Proposes one step at a time, which at most halves each limit.
#[derive(Debug)]
pub struct GiveBack;

impl Proposer for GiveBack {
    fn source(&self) -> Source {
        Source::GiveBack
    }

    fn setting(&self) -> &'static str {
        "The baseline"
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        if context.quiet_for < input.config.shrink.history {
            return Proposal::default();
        }
        Proposal::of(next_step(input, context))
    }

    fn resized(&mut self, config: &Config) -> Option<Duration> {
        Some(config.shrink.observe)
    }
}

/// `None` if nothing can be given back now.
fn next_step(input: &Input, context: &ProposerContext) -> Option<Sizes> {
    let window = input.config.shrink.history;
    let mut target = input.pod.spec();
    for container in &input.pod.containers {
        let name = &container.name;

        let (resources, baseline) = (target.get_mut(name)?, context.baseline.of(name));
        // It uses nothing, whatever its last sample showed, yet its size still counts towards the Pod's room.
        if container.is_finished_init() {
            give_back(input, container, resources, baseline, MilliCpu::ZERO, None);
            give_back(input, container, resources, baseline, Bytes::ZERO, None);
            continue;
        }
        let history = input.histories.get(name).filter(|history| history.memory().covers(window, input.now));
        let Some(history) = history else { continue };
        let sizing = Sizing::of(input, container, context);
        // A limit close to the use would throttle again.
        let least_cpu = history.cpu().peak(window, input.now).scaled(3, 2);
        give_back(input, container, resources, baseline, least_cpu, sizing.as_ref());
        let has_raised_limit = container.spec.limits.memory != baseline.limits.memory;
        let least = if has_raised_limit { least_memory(input, container) } else { least_request(input, container) };
        give_back(input, container, resources, baseline, least?, sizing.as_ref());
    }
    (target != input.pod.spec()).then_some(target)
}

/// The next value on the way from `present` down to `base`. `None` if the step is not worth a resize.
fn one_step<U: Unit>(container: &Container, present: U, base: U, least: U) -> Option<U> {
    let next = present.share(1, 2).max(least).max(base);
    let is_worthwhile = next < present && (next == base || next <= present.share(9, 10));
    (is_worthwhile && !container.restarts_for::<U>()).then_some(next)
}

fn give_back<U: Unit>(
    input: &Input,
    container: &Container,
    resources: &mut Resources,
    baseline: Resources,
    least: U,
    sizing: Option<&Sizing>,
) {
    if !input.ownership.may_set_limit::<U>(container) {
        return;
    }
    let Some((sizing, wanted)) = sizing.and_then(|sizing| Some((sizing, sizing.wanted::<U>()?))) else {
        lower(container, resources, baseline, least);
        return lower_request(container, resources, baseline, least);
    };
    if sizing.terms.is_guaranteed {
        return lower(container, resources, baseline, least.max(wanted));
    }
    // The request is the sizer's, and the limit stays clear of it.
    let request = U::of(resources.requests);
    lower(container, resources, baseline, least.max(wanted.max(request.unwrap_or_default()).share(9, 8)));
    *U::slot(&mut resources.requests) = request;
}

/// For a request that has risen without its limit: by right-sizing, or after a heap that has no limit.
fn lower_request<U: Unit>(container: &Container, resources: &mut Resources, baseline: Resources, least: U) {
    let (request, limit) = container.spec.pair::<U>();
    let Some((request, base)) = request.zip(U::of(baseline.requests)) else { return };
    if limit == U::of(baseline.limits) {
        *U::slot(&mut resources.requests) = one_step(container, request, base, least).or(Some(request));
    }
}

fn lower<U: Unit>(container: &Container, resources: &mut Resources, baseline: Resources, least_limit: U) {
    let (request, limit) = resources.pair::<U>();
    let (base_request, base_limit) = baseline.pair::<U>();
    let Some((limit, base_limit)) = limit.zip(base_limit) else { return };
    let Some(new_limit) = one_step(container, limit, base_limit, least_limit) else { return };
    let new_request = request.map(|request| match base_request {
        // A Guaranteed Pod must stay Guaranteed.
        _ if request == limit && base_request == Some(base_limit) => new_limit,
        Some(base_request) if new_limit == base_limit => base_request.min(request),
        _ => {
            let in_proportion = request.in_ratio(new_limit, limit);
            in_proportion.max(base_request.unwrap_or_default()).min(request).min(new_limit)
        }
    });
    resources.set(new_request, Some(new_limit));
}
