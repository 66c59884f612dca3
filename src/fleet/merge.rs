//! From the policies that select a Pod to the one that it gets.

use std::time::Duration;

use super::facts::{Facts, Selecting};
use crate::model::policy::{
    AdviceOnly, ByContainer, ContainerBlocks, ControllerKind, GuardBlock, OwnerRef, PodMetadata, PodPolicy,
    RightSizeBlock, Sourced, VpaMinimum,
};
use crate::model::{EVERY_CONTAINER, Owner, Time, VpaMode};
use crate::node::step::ownership::updating_vpa;

/// A controller that is still refused tries again within this time.
const REFUSAL_COUNTS_FOR: Duration = Duration::from_mins(17);

/// `policies` has the strongest first. `chain` has the Pod's controller, and each one above it.
pub fn pod_policy(pod: &PodMetadata, policies: &[Selecting], chain: &[&Owner], facts: &Facts, now: Time) -> PodPolicy {
    let namespace = &pod.id.namespace;
    let guard = |policy: &Selecting| {
        Some(Sourced { block: GuardBlock { enabled: policy.spec.common.guard? }, from: policy.id.to_string() })
    };
    let vpas = || facts.vpas(namespace).filter(|vpa| chain.contains(&&vpa.target));
    let hpas = facts.hpas(namespace).filter(|hpa| chain.contains(&&hpa.target));
    let refusals = facts.failures(namespace).filter(|failure| {
        now.since(failure.at) < REFUSAL_COUNTS_FOR && facts.quotas(namespace).any(|quota| failure.is_upheld_by(quota))
    });
    let helpable = refusals.map(|failure| &failure.over_quota).filter(|all| all.iter().all(|excess| excess.fits_alone));
    let is_named = |kind: &ControllerKind| policies.iter().any(|policy| policy.spec.common.controllers.contains(kind));
    let controller = pod.owner.as_ref().map(OwnerRef::kind).filter(|kind| !kind.is_tolerant() && !is_named(kind));
    PodPolicy {
        version: PodPolicy::VERSION,
        uid: pod.id.uid.to_string(),
        policies: policies.iter().map(|policy| policy.id.to_string()).collect(),
        guard: policies.iter().find_map(guard),
        rescue: by_container(policies, |blocks| blocks.rescue),
        boost: by_container(policies, |blocks| blocks.boost),
        right_size: by_container(policies, |blocks| blocks.right_size.map(RightSizeBlock::usable)),
        yields: by_container(policies, |blocks| blocks.yields),
        runtime: by_container(policies, |blocks| blocks.runtime),
        vpa: updating_vpa(vpas()).map(Into::into),
        vpa_minimum: vpas().filter(|vpa| matches!(vpa.mode, VpaMode::Off | VpaMode::Initial)).find_map(VpaMinimum::of),
        hpa: hpas.flat_map(|hpa| hpa.resources.iter().cloned()).collect(),
        limit_ranges: facts
            .limit_ranges(namespace)
            .flat_map(|range| &range.containers)
            .copied()
            .map(Into::into)
            .collect(),
        pod_limit_ranges: facts
            .limit_ranges(namespace)
            .flat_map(|range| &range.pods)
            .copied()
            .map(Into::into)
            .collect(),
        over_quota: helpable.flatten().map(|excess| excess.field).collect(),
        advice_only: controller.map(AdviceOnly::Controller),
        movable: false,
        workload: None,
    }
}

/// Each container gets the block of the strongest policy that has one for it, by its name or for every container.
fn by_container<T>(policies: &[Selecting], pick: fn(&ContainerBlocks) -> Option<T>) -> ByContainer<T> {
    let mut blocks = ByContainer::new();
    for policy in policies {
        let spec = &policy.spec.common;
        let named = spec.containers.iter().map(|exception| (exception.name.as_str(), &exception.blocks));
        for (name, written) in named.chain([(EVERY_CONTAINER, &spec.blocks)]) {
            if let Some(block) = pick(written) {
                blocks.entry(name.into()).or_insert_with(|| Sourced { block, from: policy.id.to_string() });
            }
        }
        if blocks.contains_key(EVERY_CONTAINER) {
            break;
        }
    }
    blocks
}
