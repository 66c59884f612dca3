//! Whether a Pod could be created at the offered size. One that cannot must not keep its workload from making Pods.

use super::summary::total;
use crate::decide::step::validate;
use crate::model::policy::workload::{FailedCreate, KeptContainer, Offer, Quota, WorkloadRef, WorkloadStatus};
use crate::model::{Amounts, Bytes, ContainerBounds, MilliCpu, Qos, Quantities, Resources, Sizes, Unit, text};

/// A refusal that has none of these words is not about a size.
const SIZE_WORDS: [&str; 4] = ["cpu", "memory", "requests", "limits"];

/// The controllers that record `FailedCreate`.
const REPORT_REFUSALS: [&str; 5] = ["ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ReplicationController"];

/// What a new Pod in one namespace has to pass.
#[derive(Debug, Default)]
pub struct Limits<'a> {
    pub ranges: Vec<&'a ContainerBounds>,
    pub quotas: Vec<&'a Quota>,
    /// What the cluster's nodes have, each size once.
    pub nodes: &'a [Amounts],
    pub failures: Vec<&'a FailedCreate>,
}

pub fn kept_sizes(kept: &[KeptContainer], status: &WorkloadStatus) -> Result<(), String> {
    let known = || status.containers.iter().filter(|container| !container.init).map(|container| &container.name);
    if let Some(unknown) = kept.iter().find(|kept| known().all(|name| *name != kept.name)) {
        let (name, known) = (text::plain(&unknown.name, 64), text::plain(&text::list(known()), 300));
        return Err(format!("the Pods have no container or sidecar \"{name}\"; they have {known}"));
    }
    let chosen: Sizes = status.containers.iter().map(|each| (each.name.clone(), each.chosen())).collect();
    let (from, to) = (Qos::of(&status.templates()), Qos::of(&chosen));
    if from != to {
        return Err(format!("the kept size would change the QoS class from {from} to {to}"));
    }
    validate::in_order(&chosen)
}

impl Limits<'_> {
    /// Why the offers would be refused, as far as that can be known beforehand.
    pub fn objection(&self, status: &WorkloadStatus, offers: &[Offer], pods: usize) -> Option<String> {
        let of_range = |(offer, range): (&Offer, &&ContainerBounds)| {
            let what = outside::<MilliCpu>(offer, range).or_else(|| outside::<Bytes>(offer, range))?;
            Some(format!("a LimitRange does not allow {} {what}", offer.container))
        };
        let mut pairs = offers.iter().flat_map(|offer| self.ranges.iter().map(move |range| (offer, range)));
        let template = total(status, &status.templates());
        let offered = total(status, &WorkloadStatus { offers: offers.to_vec(), ..status.clone() }.new_pod());
        // An operator may say nothing when a Pod is refused, so its next Pod has to fit beside those that it has.
        let sharing = if REPORT_REFUSALS.contains(&status.pod_owner.as_str()) { 1 } else { pods as u64 + 1 };
        let part = |Quantities { cpu, memory }| Quantities {
            cpu: cpu.map(|cpu| cpu.scaled(1, sharing)),
            memory: memory.map(|memory| memory.scaled(1, sharing)),
        };
        let of_quota = |quota: &&Quota| {
            let most = Resources { requests: part(quota.hard.requests), limits: part(quota.hard.limits) };
            let what =
                above::<MilliCpu>(offered, template, most).or_else(|| above::<Bytes>(offered, template, most))?;
            Some(format!("the ResourceQuota {} does not allow {what}", quota.name))
        };
        let has_node = |size: Resources| self.nodes.iter().any(|node| size.requests.amounts().fits_in(*node));
        let of_nodes = || {
            (has_node(template) && !has_node(offered)).then(|| format!("no node has {}", offered.requests.amounts()))
        };
        pairs.find_map(of_range).or_else(|| self.quotas.iter().find_map(of_quota)).or_else(of_nodes)
    }

    /// The API server's words, if it has refused a Pod since the offers in `status` were made, and they may be why.
    pub fn refusal(&self, workload: &WorkloadRef, status: &WorkloadStatus) -> Option<&str> {
        let takes_more = |offer: &Offer| {
            above::<MilliCpu>(offer.size, offer.template, Resources::ZERO).is_some()
                || above::<Bytes>(offer.size, offer.template, Resources::ZERO).is_some()
        };
        let is_about_offers = |FailedCreate { controller, at, message }: &FailedCreate| {
            controller.kind == status.pod_owner
                && workload.is_behind(controller)
                // An event's time is in whole seconds, so one from the second of the offers may be about earlier ones.
                // If it is not, the controller's next try brings another.
                && *at >= status.offered_at
                && SIZE_WORDS.iter().any(|word| message.contains(word))
                && status.offers.iter().any(|offer| takes_more(offer) || !message.contains("exceeded quota"))
        };
        self.failures.iter().find(|failure| is_about_offers(failure)).map(|failure| failure.message.as_str())
    }
}

/// A value in `size` that is above both the template's and the one in `most`.
fn above<U: Unit>(size: Resources, template: Resources, most: Resources) -> Option<String> {
    let sides = [
        ("request", size.requests, template.requests, most.requests),
        ("limit", size.limits, template.limits, most.limits),
    ];
    sides.into_iter().find_map(|(side, size, template, most)| {
        let (value, most) = U::of(size).zip(U::of(most))?;
        (value > most && Some(value) > U::of(template)).then(|| format!("a {} {side} of {value}", U::NAME))
    })
}

fn outside<U: Unit>(offer: &Offer, range: &ContainerBounds) -> Option<String> {
    let (request, limit) = Some(offer.size.pair::<U>()).filter(|pair| *pair != offer.template.pair::<U>())?;
    let name = U::NAME;
    let too_high = limit.max(request).filter(|value| U::of(range.max).is_some_and(|max| *value > max));
    let too_low = request.filter(|request| Some(*request) < U::of(range.min));
    let is_too_far = |(request, limit): &(U, U)| {
        U::of(range.ratio).is_some_and(|ratio| request.in_ratio(ratio, U::THOUSAND) < *limit)
    };
    let too_far = request.zip(limit).filter(is_too_far);
    let too_far = too_far.map(|(request, limit)| format!("a {name} limit of {limit} over a request of {request}"));
    too_high.or(too_low).map(|value| format!("{value} of {name}")).or(too_far)
}
