//! The memory that is really free on the node, and how rescues share it.
//!
//! The ledger counts resource requests. A higher limit takes none of those, but it lets a heap take real memory.

use std::collections::HashMap;

use crate::model::{Bytes, NodeMemory, Uid};

/// The kubelet's default for `evictionHard.memory.available`.
const DEFAULT_THRESHOLD: Bytes = Bytes::mib(100);
/// Percent of the node's memory that is left above the threshold, for the growth of everything else.
const RESERVE: u64 = 3;
/// A smaller step is not worth a resize.
const LEAST_STEP: Bytes = Bytes::mib(16);

/// One Pod's part in the free memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryClaim {
    pub priority: i32,
    /// What its rescued containers may still take under the limits that they have been given.
    pub promised: Bytes,
    /// What its climbing heaps are likely to need beyond those limits. Pods of lower priority cannot have it.
    pub expected: Bytes,
}

/// The claims of all Pods.
#[derive(Debug, Default)]
pub struct FreeMemory(HashMap<Uid, MemoryClaim>);

impl FreeMemory {
    pub fn set(&mut self, uid: &Uid, claim: MemoryClaim) {
        if claim.promised + claim.expected == Bytes::ZERO {
            self.0.remove(uid);
        } else {
            self.0.insert(uid.clone(), claim);
        }
    }

    /// What the other Pods leave of the free memory for a Pod of this priority.
    pub fn share_for(&self, uid: &Uid, priority: i32, node: NodeMemory, allocatable: Bytes) -> Share {
        let mut share = Share { left: above_threshold(node, allocatable), rivals: 0, wanted: Bytes::ZERO };
        for (_, claim) in self.0.iter().filter(|(other, _)| *other != uid) {
            let expected = if claim.priority > priority { claim.expected } else { Bytes::ZERO };
            share.take(claim.promised + expected);
            share.rivals += 1;
            share.wanted = share.wanted + (claim.expected - expected);
        }
        share
    }
}

/// The memory that one Pod's rescues may draw on.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    left: Bytes,
    /// The other Pods that have been rescued, or are about to be.
    rivals: u64,
    /// What their climbs are likely to need of it.
    wanted: Bytes,
}

impl Share {
    pub fn take(&mut self, amount: Bytes) {
        self.left = self.left - amount;
    }

    /// Whether the node cannot serve both this step and the other Pods' climbs.
    pub fn is_short_of(self, step: Bytes) -> bool {
        self.left < step + self.wanted
    }

    /// How much one rescue may add to `limit`. What a heap is given and does not use is lost to all others, so the
    /// steps get smaller as memory gets scarce, down to an eighth of the limit.
    pub fn largest_step(self, limit: Bytes) -> Bytes {
        let least = limit.scaled(1, 8).max(LEAST_STEP).min(self.left);
        let step = self.left.scaled(1, 3 + 2 * self.rivals).max(least);
        if step < LEAST_STEP { Bytes::ZERO } else { step.rounded_down(Bytes::MIB) }
    }
}

/// The kubelet evicts when the node is down to its threshold, or when the Pods together pass the allocatable memory.
fn above_threshold(node: NodeMemory, allocatable: Bytes) -> Bytes {
    let threshold = node.pods_limit.map_or(DEFAULT_THRESHOLD, |limit| DEFAULT_THRESHOLD.max(limit - allocatable));
    let free = (node.available - threshold).min(allocatable - node.pods_use);
    free - node.total.scaled(RESERVE, 100)
}
