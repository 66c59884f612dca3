//! The order in which growth gets room: by priority, then by age.

use std::cmp::Reverse;
use std::fmt;

use crate::model::{Amounts, Strategy, Time};

/// A place in the queue's order. The lowest rank is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    priority: Reverse<i32>,
    since: Time,
}

impl Rank {
    pub fn new(priority: i32, since: Time) -> Self {
        Self { priority: Reverse(priority), since }
    }

    pub fn since(self) -> Time {
        self.since
    }
}

/// The room that one growth wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub rank: Rank,
    /// Beyond what the Pod holds.
    pub extra: Amounts,
    pub kind: ClaimKind,
}

/// How firm a claim's hold on its room is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimKind {
    /// Granted by the agent, or in the spec and about to be admitted.
    Taken,
    /// Granted by the agent, with its patch on the way to the spec.
    Sent,
    /// In the spec, and refused for now. Like the scheduler, the queue keeps its room from those behind it.
    Deferred,
    /// A request that has yet to be granted.
    Waiting,
}

/// Where a claim that cannot be served stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub place: usize,
    /// What it could have now.
    pub available: Amounts,
    pub lacking: Amounts,
    /// Under StrictFIFO, another claim is ahead.
    pub blocked: bool,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Place {} in the node's queue", self.place)?;
        if self.lacking.is_zero() {
            f.write_str("; it would fit, but StrictFIFO serves those ahead first")
        } else {
            write!(f, "; the node lacks {}", self.lacking)
        }
    }
}

/// `None` if the claim of `who` can be served, or it has none.
pub fn standing<'a, K: Ord>(
    mut free: Amounts,
    claims: impl Iterator<Item = (&'a K, Claim)>,
    strategy: Strategy,
    who: &'a K,
) -> Option<Standing> {
    let mut claims: Vec<_> = claims.collect();
    claims.sort_by_key(|(key, claim)| (claim.rank, *key));
    // The kubelet admits whatever is in a spec and fits, in an order of its own, so those claims are served first.
    for kind in [ClaimKind::Taken, ClaimKind::Sent, ClaimKind::Deferred] {
        claims.retain(|(_, claim)| {
            let is_served = claim.kind == kind && (kind != ClaimKind::Deferred || claim.extra.fits_in(free));
            if is_served {
                free = free - claim.extra;
            }
            !is_served
        });
    }
    let mut ahead = 0;
    for (key, claim) in claims {
        let blocked = strategy == Strategy::StrictFifo && ahead > 0;
        let is_served = !blocked && claim.extra.fits_in(free);
        if key == who {
            let available = if blocked { Amounts::default() } else { free };
            let lacking = claim.extra - free;
            return (!is_served).then_some(Standing { place: ahead + 1, available, lacking, blocked });
        }
        if is_served || claim.kind == ClaimKind::Deferred {
            free = free - claim.extra;
        }
        if !is_served {
            ahead += 1;
        }
    }
    None
}
