//! The order in which growth gets room: by priority, then by age.

use std::cmp::Reverse;
use std::fmt;

use crate::model::{Amounts, Strategy, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub rank: (Reverse<i32>, Time),
    /// Beyond what the Pod holds.
    pub extra: Amounts,
    pub kind: ClaimKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimKind {
    /// Granted by the agent, or in the spec and about to be admitted.
    Taken,
    /// In the spec, and refused for now. Like the scheduler, the queue keeps its room from those behind it.
    Deferred,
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
    // Whatever is in a spec and fits, the kubelet admits, in no order of ours.
    for first in [ClaimKind::Taken, ClaimKind::Deferred] {
        claims.retain(|(_, claim)| {
            let served = claim.kind == first && (first == ClaimKind::Taken || claim.extra.fits_in(free));
            if served {
                free = free - claim.extra;
            }
            !served
        });
    }
    let mut ahead = 0;
    for (key, claim) in claims {
        let blocked = strategy == Strategy::StrictFifo && ahead > 0;
        let served = !blocked && claim.extra.fits_in(free);
        if key == who {
            let available = if blocked { Amounts::default() } else { free };
            return (!served).then_some(Standing { place: ahead + 1, available, blocked, lacking: claim.extra - free });
        }
        if served || claim.kind == ClaimKind::Deferred {
            free = free - claim.extra;
        }
        ahead += usize::from(!served);
    }
    None
}
