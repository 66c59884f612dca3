//! The node's room: who holds it, and who wants more. An event costs the same however many Pods there are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::queue::{self, Claim, ClaimKind, Standing};
use crate::model::{Amounts, Node, Pod, PodExtras, Reason, Strategy, Time, Uid, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Via {
    Spec,
    Request,
}

#[derive(Debug, Default)]
pub struct Ledger {
    node: Node,
    held: HashMap<Uid, Amounts>,
    /// The sum of `held`, wide enough to stay exact whatever a Pod asks for.
    total: (u128, u128),
    claims: BTreeMap<(Uid, Via), Claim>,
    /// Something changed that may decide a claim.
    moved: bool,
    /// What each claim that was set was before. One that a turn makes and drops again has moved nothing.
    earlier: BTreeMap<(Uid, Via), Option<Claim>>,
}

impl Ledger {
    pub fn node(&self) -> Node {
        self.node
    }

    pub fn set_node(&mut self, node: Node) {
        self.moved |= std::mem::replace(&mut self.node, node) != node;
    }

    /// Counts a Pod as the kubelet does, and the growth in its spec as the scheduler does.
    pub fn record(&mut self, pod: &Pod, extras: &PodExtras, now: Time) {
        let held = pod.room_held_with(extras.allocated);
        self.hold(&pod.id.uid, Some(held));
        let kind = match pod.refusal().map(|refusal| refusal.reason) {
            _ if !pod.phase.is_live() || self.never_fits(pod.room_desired()).is_some() => None,
            Some(Reason::Infeasible) => None,
            Some(_) => Some(ClaimKind::Deferred),
            None => Some(ClaimKind::Taken),
        };
        let since = self.claims.get(&(pod.id.uid.clone(), Via::Spec)).map_or(now, |claim| claim.rank.1);
        let claim =
            kind.map(|kind| Claim { rank: (Reverse(pod.priority), since), extra: pod.room_desired() - held, kind });
        self.set_claim(&pod.id.uid, Via::Spec, claim);
    }

    pub fn forget(&mut self, uid: &Uid) {
        self.hold(uid, None);
        self.set_claim(uid, Via::Spec, None);
        self.set_claim(uid, Via::Request, None);
    }

    fn hold(&mut self, uid: &Uid, new: Option<Amounts>) {
        let old = match new {
            Some(new) => self.held.insert(uid.clone(), new),
            None => self.held.remove(uid),
        };
        let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
        self.total.0 = self.total.0 + u128::from(new.cpu.0) - u128::from(old.cpu.0);
        self.total.1 = self.total.1 + u128::from(new.memory.0) - u128::from(old.memory.0);
        self.moved |= old != new;
    }

    fn total(&self) -> Amounts {
        let mut total = Amounts::default();
        total.cpu.0 = u64::try_from(self.total.0).unwrap_or(u64::MAX);
        total.memory.0 = u64::try_from(self.total.1).unwrap_or(u64::MAX);
        total
    }

    pub fn set_claim(&mut self, uid: &Uid, via: Via, claim: Option<Claim>) {
        let claim = claim.filter(|claim| !claim.extra.is_zero());
        let old = match claim {
            Some(claim) => self.claims.insert((uid.clone(), via), claim),
            None => self.claims.remove(&(uid.clone(), via)),
        };
        if old != claim {
            self.earlier.entry((uid.clone(), via)).or_insert(old);
        }
    }

    /// The Pods that should look again, because room has moved.
    pub fn take_stirred(&mut self) -> Vec<Uid> {
        let earlier = std::mem::take(&mut self.earlier);
        self.moved |= earlier.iter().any(|(key, old)| old.as_ref() != self.claims.get(key));
        if std::mem::take(&mut self.moved) {
            self.claims.keys().map(|(uid, _)| uid.clone()).collect()
        } else {
            Vec::new()
        }
    }

    pub fn never_fits(&self, desired: Amounts) -> Option<Verdict> {
        let excess = desired - self.node.allocatable;
        (!excess.is_zero()).then(|| {
            Reason::Infeasible.because(format!(
                "The Pod would request {desired}, which is {excess} more than the whole node has ({}). \
                 Ask for less, or move it to a larger node.",
                self.node.allocatable
            ))
        })
    }

    /// What the kubelet would find lacking for the Pod's spec. It ignores what other Pods merely want.
    pub fn lacking(&self, pod: &Pod) -> Amounts {
        self.lacking_for(&pod.id.uid, pod.room_desired())
    }

    pub fn lacking_for(&self, uid: &Uid, wanted: Amounts) -> Amounts {
        let others = self.total() - self.held.get(uid).copied().unwrap_or_default();
        wanted - (self.node.allocatable - others)
    }

    /// Whether every resize in a spec, or about to be, fits at once. Then the kubelet's order cannot matter.
    pub fn everything_fits(&self) -> bool {
        let claims = self.claims.values().filter(|claim| claim.kind != ClaimKind::Waiting);
        claims.fold(self.total(), |sum, claim| sum + claim.extra).fits_in(self.node.allocatable)
    }

    /// The room that nobody holds or waits for.
    pub fn spare(&self) -> Amounts {
        self.claims.values().fold(self.node.allocatable - self.total(), |free, claim| free - claim.extra)
    }

    pub fn queue_length(&self) -> usize {
        self.claims.values().filter(|claim| claim.kind != ClaimKind::Taken).count()
    }

    pub fn standing(&self, uid: &Uid, via: Via, strategy: Strategy) -> Option<Standing> {
        let free = self.node.allocatable - self.total();
        let claims = self.claims.iter().map(|(key, claim)| (key, self.behind_its_spec(&key.0, *claim)));
        queue::standing(free, claims, strategy, &(uid.clone(), via))
    }

    /// A request claims only what is beyond its Pod's spec, so it cannot be served before a deferred spec is.
    fn behind_its_spec(&self, uid: &Uid, claim: Claim) -> Claim {
        match self.claims.get(&(uid.clone(), Via::Spec)) {
            Some(spec) if spec.kind == ClaimKind::Deferred => Claim { rank: claim.rank.max(spec.rank), ..claim },
            _ => claim,
        }
    }
}
