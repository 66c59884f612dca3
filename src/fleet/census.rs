//! How many Pods each policy governs, and where it overlaps with another.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::facts::{Facts, Selecting};
use crate::model::policy::{
    Block, ContainerBlocks, Overlap, PodMetadata, PolicyCondition, PolicyId, PolicySpec, PolicyStatus, ResizePolicy,
};
use crate::model::{EVERY_CONTAINER, Time, text};

/// A cluster's policy may overlap with one in every namespace.
const MAX_OVERLAPS: usize = 10;

/// What can beat a policy's block.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rival {
    Annotation(&'static str),
    Policy(PolicyId),
}

/// The blocks that one rival takes from one policy, and on how many Pods.
#[derive(Debug, Default)]
struct Loss {
    blocks: BTreeSet<Block>,
    pods: u64,
}

/// The count over all Pods at one time.
#[derive(Debug, Default)]
pub struct Census {
    pub governed_pods: usize,
    pub invalid_policies: usize,
    pods: BTreeMap<PolicyId, u64>,
    /// By the policy that loses, and what it loses to.
    losses: BTreeMap<(PolicyId, Rival), Loss>,
}

impl Census {
    pub(super) fn take<'a>(facts: &Facts, pods: impl Iterator<Item = &'a PodMetadata>) -> Self {
        let invalid_policies = facts
            .policies()
            .filter(|policy| !policy.spec.as_ref().is_ok_and(|spec| spec.common.mistake().is_none()))
            .count();
        let mut census = Self { invalid_policies, ..Self::default() };
        for pod in pods.filter(|pod| !pod.is_terminating) {
            let policies = facts.policies_of(pod);
            census.governed_pods += usize::from(!policies.is_empty());
            for (rank, policy) in policies.iter().enumerate() {
                *census.pods.entry(policy.id.clone()).or_default() += 1;
                for (rival, blocks) in losses(pod, *policy, &policies[..rank]) {
                    let loss = census.losses.entry((policy.id.clone(), rival)).or_default();
                    loss.blocks.extend(blocks);
                    loss.pods += 1;
                }
            }
        }
        census
    }

    pub(super) fn status_of(&self, policy: &ResizePolicy, now: Time) -> PolicyStatus {
        let own = Rival::Policy(policy.id.clone());
        let lost = self.losses.iter().filter(|((loser, _), _)| *loser == policy.id);
        let won = self.losses.iter().filter(|((_, rival), _)| *rival == own);
        let overridden_by = largest_first(lost.map(|((_, rival), loss)| overlap(rival, loss)));
        let overrides = largest_first(won.map(|((loser, _), loss)| overlap(&Rival::Policy(loser.clone()), loss)));
        let summary = [summary("loses to", &overridden_by), summary("beats", &overrides)];
        let summary = text::list(summary.into_iter().flatten());
        PolicyStatus {
            observed_generation: policy.generation,
            pods: self.pods.get(&policy.id).copied().unwrap_or_default(),
            overlap: if summary.is_empty() { "none".into() } else { summary },
            overridden_by: overridden_by.into_iter().take(MAX_OVERLAPS).collect(),
            overrides: overrides.into_iter().take(MAX_OVERLAPS).collect(),
            conditions: vec![validity(policy, now)],
        }
    }
}

/// The blocks that `policy` loses on this Pod, in whole or for some container.
fn losses(pod: &PodMetadata, policy: Selecting, stronger: &[Selecting]) -> BTreeMap<Rival, BTreeSet<Block>> {
    let mut lost = BTreeMap::<_, BTreeSet<_>>::new();
    for block in Block::ALL {
        let own = containers_with(block, &policy.spec.common);
        if own.is_empty() {
            continue;
        }
        if let Some(key) = block.annotation().filter(|_| pod.annotated.contains(&block)) {
            lost.entry(Rival::Annotation(key)).or_default().insert(block);
            continue;
        }
        for other in stronger {
            let theirs = containers_with(block, &other.spec.common);
            let takes_all = theirs.contains(&EVERY_CONTAINER);
            if takes_all || theirs.iter().any(|name| own.contains(name) || own.contains(&EVERY_CONTAINER)) {
                lost.entry(Rival::Policy(other.id.clone())).or_default().insert(block);
            }
            if takes_all {
                break;
            }
        }
    }
    lost
}

/// The names for which a policy sets the block.
fn containers_with(block: Block, spec: &PolicySpec) -> Vec<&str> {
    let is_in = |blocks: &ContainerBlocks| match block {
        Block::Guard => false,
        Block::Rescue => blocks.rescue.is_some(),
        Block::Boost => blocks.boost.is_some(),
        Block::RightSize => blocks.right_size.is_some(),
        Block::Yield => blocks.yields.is_some(),
        Block::Runtime => blocks.runtime.is_some(),
    };
    let is_for_all = is_in(&spec.blocks) || (block == Block::Guard && spec.guard.is_some());
    let named = spec.containers.iter().filter(|exception| is_in(&exception.blocks));
    named.map(|exception| exception.name.as_str()).chain(is_for_all.then_some(EVERY_CONTAINER)).collect()
}

fn overlap(rival: &Rival, loss: &Loss) -> Overlap {
    let (name, namespace) = match rival {
        Rival::Annotation(key) => (format!("annotation {key}"), None),
        Rival::Policy(id) => (id.to_string(), id.namespace.clone()),
    };
    Overlap { name, namespace, blocks: loss.blocks.iter().copied().collect(), pods: loss.pods }
}

fn largest_first(overlaps: impl Iterator<Item = Overlap>) -> Vec<Overlap> {
    let mut overlaps: Vec<_> = overlaps.collect();
    overlaps.sort_by_key(|overlap| Reverse(overlap.pods));
    overlaps
}

fn summary(verb: &str, overlaps: &[Overlap]) -> Option<String> {
    let (first, rest) = overlaps.split_first()?;
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    Some(format!("{verb} {}{more}", first.name))
}

fn validity(policy: &ResizePolicy, now: Time) -> PolicyCondition {
    let (status, reason, message) = match &policy.spec {
        Ok(spec) => match spec.common.mistake() {
            None => ("True", "Accepted", String::new()),
            Some(mistake) => ("False", "Contradictory", format!("That block only gives advice: {mistake}.")),
        },
        Err(cause) => ("False", "Unreadable", format!("The policy governs no Pod: {cause}.")),
    };
    let mut earlier = policy.status.iter().flat_map(|status| &status.conditions);
    let unchanged = earlier.find(|condition| condition.status == status);
    PolicyCondition {
        kind: "Valid".into(),
        status: status.into(),
        reason: reason.into(),
        message,
        last_transition_time: unchanged.map_or(now, |condition| condition.last_transition_time),
    }
}
