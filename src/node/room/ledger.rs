//! The node's room: who holds it, and who wants more. An event costs the same however many Pods there are.

use std::collections::{BTreeMap, HashMap};

use super::free_memory::{FreeMemory, MemoryClaim};
use super::queue::{self, Claim, ClaimKind, Rank, Standing};
use super::vacancies::Vacancies;
use crate::model::{Amounts, Bytes, MilliCpu, Node, Pod, Reason, Strategy, Time, Uid, Verdict, WatchEvent};

/// Where a growth is written down. A Pod can have a claim for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Via {
    Spec,
    Request,
}

/// A sum of room that is wide enough to stay exact whatever a Pod asks for.
#[derive(Debug, Default)]
struct Total {
    cpu: u128,
    memory: u128,
}

impl Total {
    fn replace(&mut self, old: Amounts, new: Amounts) {
        self.cpu = self.cpu + u128::from(new.cpu.0) - u128::from(old.cpu.0);
        self.memory = self.memory + u128::from(new.memory.0) - u128::from(old.memory.0);
    }

    fn amounts(&self) -> Amounts {
        let saturated = |wide: u128| u64::try_from(wide).unwrap_or(u64::MAX);
        Amounts { cpu: MilliCpu(saturated(self.cpu)), memory: Bytes(saturated(self.memory)) }
    }
}

/// The sizes of the reserve's placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holding {
    /// What it is to hold when no growth needs any.
    pub full: Amounts,
    /// What its spec asks for now.
    pub desired: Amounts,
    /// What it never gives up.
    pub own: Amounts,
}

/// The memory for which a Guaranteed Pod counts on the reserve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reliance {
    /// That of the containers that are lowered, or may be.
    pub baseline: Bytes,
    /// What they would need to get back to it.
    pub way_back: Bytes,
}

/// The account of the node's room. The engine owns the only one, so room cannot be granted twice.
#[derive(Debug, Default)]
pub struct Ledger {
    node: Option<Node>,
    held: HashMap<Uid, Amounts>,
    total_held: Total,
    claims: BTreeMap<(Uid, Via), Claim>,
    free_memory: FreeMemory,
    reserve: Option<(Uid, Holding)>,
    reliances: HashMap<Uid, Reliance>,
    vacancies: Vacancies,
    /// The Pod that is being moved away to make room. Its successor is not to come here.
    moving: Option<Uid>,
    /// The placeholder has come or gone since `take_affected`.
    has_reserve_changed: bool,
    /// When a Pod was last bound to the node.
    last_arrival: Time,
    /// A cgroup has shown that the kubelet's static CPU or memory manager is on.
    pins_cpus: bool,
    /// The Node or the room that Pods hold has changed since `take_affected`.
    has_changed: bool,
    /// What each changed claim was at that time. One that a step makes and drops again affects nobody.
    earlier_claims: BTreeMap<(Uid, Via), Option<Claim>>,
}

impl Ledger {
    pub fn knows_node(&self) -> bool {
        self.node.is_some()
    }

    pub fn node(&self) -> Node {
        self.node.unwrap_or_default()
    }

    /// Returns whether the Node differs from the known one.
    pub fn set_node(&mut self, node: Node) -> bool {
        let differs = self.node.replace(node) != Some(node);
        self.has_changed |= differs;
        differs
    }

    pub fn expire_vacancies(&mut self, now: Time) {
        self.has_changed |= self.vacancies.expire(now);
    }

    /// Counts a Pod as the kubelet does, and the growth in its spec as the scheduler does.
    pub fn record(&mut self, pod: &Pod, now: Time) {
        let uid = &pod.id.uid;
        let held = pod.room_counted();
        if pod.annotations.reserve.is_none() {
            self.set_reserve(uid, None);
        }

        if !self.held.contains_key(uid) {
            self.last_arrival = now;
            self.vacancies.fill(pod);
        } else if pod.phase.has_ended() {
            self.vacate(pod, now);
        }
        self.set_held(uid, Some(held));
        let kind = match pod.refusal().map(|refusal| refusal.reason) {
            // The placeholder waits for room, but keeps none from a growth.
            _ if self.is_reserve(uid) => None,
            _ if !pod.phase.is_live() || !pod.room_desired().fits_in(self.node().allocatable) => None,
            Some(Reason::Infeasible) => None,
            Some(_) => Some(ClaimKind::Deferred),
            None => Some(ClaimKind::Taken),
        };
        let since = self.claims.get(&(uid.clone(), Via::Spec)).map_or(now, |claim| claim.rank.since());
        let rank = Rank::new(pod.priority, since);
        let extra = pod.room_desired() - held;
        self.set_claim(uid, Via::Spec, kind.map(|kind| Claim { rank, extra, kind }));
    }

    fn vacate(&mut self, pod: &Pod, now: Time) {
        if self.moving.as_ref() != Some(&pod.id.uid) {
            self.vacancies.open(pod, self.held.get(&pod.id.uid).copied().unwrap_or_default(), now);
        }
    }

    /// Takes in an event about the Pods that the scheduler is about to bind to the node.
    pub fn nominated(&mut self, event: WatchEvent<Box<Pod>>, now: Time) {
        match event {
            // The watch of the node's own Pods may be ahead of this one.
            WatchEvent::Present(pod) if pod.phase.is_live() && !self.held.contains_key(&pod.id.uid) => {
                self.vacancies.expect(&pod);
            }
            WatchEvent::Present(pod) | WatchEvent::Gone(pod) => self.vacancies.let_lapse(|uid| *uid == pod.id.uid, now),
            WatchEvent::ListBegan => self.vacancies.let_lapse(|_| true, now),
            _ => return,
        }
        self.has_changed = true;
    }

    pub fn set_moving(&mut self, uid: Option<Uid>) {
        self.moving = uid;
    }

    pub fn forget(&mut self, pod: &Pod, now: Time) {
        let uid = &pod.id.uid;
        self.vacate(pod, now);
        self.set_held(uid, None);
        self.set_claim(uid, Via::Spec, None);
        self.set_claim(uid, Via::Request, None);
        self.set_memory_claim(uid, MemoryClaim::default());
        self.set_reserve(uid, None);
        self.set_reliance(uid, Reliance::default());
    }

    pub fn set_reliance(&mut self, uid: &Uid, reliance: Reliance) {
        if reliance == Reliance::default() {
            self.reliances.remove(uid);
        } else {
            self.reliances.insert(uid.clone(), reliance);
        }
    }

    pub fn relied_on(&self) -> Bytes {
        self.reliances.values().fold(Bytes::ZERO, |sum, reliance| sum + reliance.baseline)
    }

    fn ways_back(&self) -> impl Iterator<Item = (&Uid, Bytes)> {
        self.reliances.iter().map(|(uid, it)| (uid, it.way_back)).filter(|(_, memory)| *memory > Bytes::ZERO)
    }

    /// The memory that a Pod can take and still leave any one lowered Pod its way back. `None` if it need not care.
    pub fn beside_ways_back(&self, uid: &Uid) -> Option<Bytes> {
        let largest = self.ways_back().map(|(_, memory)| memory).max()?;
        self.ways_back().all(|(lowered, _)| lowered != uid).then(|| self.open_to(uid).memory - largest)
    }

    fn is_reserve(&self, uid: &Uid) -> bool {
        self.reserve.as_ref().is_some_and(|(holder, _)| holder == uid)
    }

    /// Returns false if another Pod is the node's placeholder.
    pub fn set_reserve(&mut self, uid: &Uid, holding: Option<Holding>) -> bool {
        let is_free = self.reserve.is_none() || self.is_reserve(uid);
        if is_free {
            let reserve = holding.map(|holding| (uid.clone(), holding));
            self.has_changed |= self.reserve != reserve;
            self.has_reserve_changed |= self.reserve.is_some() != reserve.is_some();
            self.reserve = reserve;
        }
        is_free
    }

    /// The placeholder's sizes, and the room that the kubelet has given it.
    fn placeholder(&self) -> Option<(Holding, Amounts)> {
        let (uid, holding) = self.reserve.as_ref()?;
        Some((*holding, *self.held.get(uid)?))
    }

    /// What the placeholder can give up.
    pub fn lendable(&self) -> Amounts {
        self.placeholder().map(|(holding, held)| held - holding.own).unwrap_or_default()
    }

    /// The room that is kept from the scheduler, and that no growth has a claim on. `None` if there is no reserve.
    pub fn reserved(&self) -> Option<Amounts> {
        let (holding, _) = self.placeholder()?;
        let claimed = self.claims.values().map(|claim| claim.extra).sum();
        Some((self.free() - claimed).min(holding.desired - holding.own))
    }

    /// The room that Pods have just left or are about to get, which no automatic growth takes.
    pub fn vacated(&self) -> Amounts {
        self.vacancies.room()
    }

    /// The most that the placeholder may ask for. The scheduler counts its spec, so that never has room that is not free.
    pub fn most_for_reserve(&self) -> Option<Amounts> {
        let ((uid, holding), (_, held)) = self.reserve.as_ref().zip(self.placeholder())?;
        let can_grow = !self.node().defers_resizes;
        let free = if can_grow { self.open_to(uid) - self.lendable() - self.vacated() } else { Amounts::default() };
        Some(self.left_for_reserve().map_or(held + free, |left| (holding.own + left).min(held + free)))
    }

    /// What the growths that are in their Pods' specs leave for the reserve. `None` while they need none of it.
    fn left_for_reserve(&self) -> Option<Amounts> {
        let (holding, _) = self.placeholder()?;
        let mut in_spec: Vec<_> = self.claims.iter().filter(|((_, via), _)| *via == Via::Spec).collect();
        in_spec.sort_by_key(|(_, claim)| claim.rank);
        // Nothing is given up for a growth that would not fit even then.
        let serve = |served: Amounts, (_, claim): &(_, &Claim)| {
            Some(served + claim.extra).filter(|sum| sum.fits_in(self.free())).unwrap_or(served)
        };
        let served = in_spec.iter().fold(Amounts::default(), serve);
        let is_lending = holding.desired != holding.full && !served.is_zero();
        (is_lending || !served.fits_in(self.unheld())).then(|| self.free() - served)
    }

    pub fn last_arrival(&self) -> Time {
        self.last_arrival
    }

    pub fn pins_cpus(&self) -> bool {
        self.pins_cpus
    }

    pub fn note_pinned_cpus(&mut self) {
        self.pins_cpus = true;
    }

    pub fn free_memory(&self) -> &FreeMemory {
        &self.free_memory
    }

    pub fn set_memory_claim(&mut self, uid: &Uid, claim: MemoryClaim) {
        self.free_memory.set(uid, claim);
    }

    fn set_held(&mut self, uid: &Uid, new: Option<Amounts>) {
        let old = match new {
            Some(new) => self.held.insert(uid.clone(), new),
            None => self.held.remove(uid),
        };
        let old = old.unwrap_or_default();
        let new = new.unwrap_or_default();
        self.total_held.replace(old, new);
        self.has_changed |= old != new;
    }

    pub fn set_claim(&mut self, uid: &Uid, via: Via, claim: Option<Claim>) {
        let claim = claim.filter(|claim| !claim.extra.is_zero());
        let old = match claim {
            Some(claim) => self.claims.insert((uid.clone(), via), claim),
            None => self.claims.remove(&(uid.clone(), via)),
        };
        if old != claim {
            self.earlier_claims.entry((uid.clone(), via)).or_insert(old);
        }
    }

    /// The Pods that have a claim or count on the reserve, and the placeholder, if room has changed hands meanwhile.
    pub fn take_affected(&mut self) -> Vec<Uid> {
        let earlier = std::mem::take(&mut self.earlier_claims);
        self.has_changed |= earlier.iter().any(|(key, old)| old.as_ref() != self.claims.get(key));
        if std::mem::take(&mut self.has_changed) {
            let placeholder = self.reserve.iter().map(|(uid, _)| uid);
            let has_reserve_changed = std::mem::take(&mut self.has_reserve_changed);
            let lowered = self.ways_back().map(|(uid, _)| uid).filter(|_| has_reserve_changed);
            self.claims.keys().map(|(uid, _)| uid).chain(placeholder).chain(lowered).cloned().collect()
        } else {
            Vec::new()
        }
    }

    /// The verdict on a Pod that would request more than the whole node has.
    pub fn infeasible(&self, desired: Amounts) -> Option<Verdict> {
        let allocatable = self.node().allocatable;
        let excess = desired - allocatable;
        (!excess.is_zero()).then(|| {
            Reason::Infeasible.because(format!(
                "The Pod would request {desired}, which is {excess} more than the whole node has ({allocatable}). \
                 Ask for less, or move it to a larger node."
            ))
        })
    }

    /// What the kubelet would find lacking if the Pod requested `desired`. It ignores what other Pods merely want.
    pub fn lacking(&self, uid: &Uid, desired: Amounts) -> Amounts {
        let held_by_others = self.total_held.amounts() - self.held.get(uid).copied().unwrap_or_default();
        desired - (self.node().allocatable - held_by_others)
    }

    /// Whether every resize in a spec, or about to be, fits at once. Then the kubelet's order cannot matter.
    pub fn everything_fits(&self) -> bool {
        let firm = self.claims.values().filter(|claim| claim.kind != ClaimKind::Waiting);
        let claimed: Amounts = firm.map(|claim| claim.extra).sum();
        let refill = self.placeholder().map(|(holding, held)| holding.desired - held);
        let refill = refill.filter(|refill| refill.fits_in(self.unheld())).unwrap_or_default();
        (self.total_held.amounts() + claimed + refill).fits_in(self.node().allocatable)
    }

    /// Whether a patch that takes room is on its way to the API server.
    pub fn has_sent_claim(&self) -> bool {
        self.claims.values().any(|claim| claim.kind == ClaimKind::Sent)
    }

    fn unheld(&self) -> Amounts {
        self.node().allocatable - self.total_held.amounts()
    }

    /// The room that a growth can have: what nobody holds, and the reserve.
    fn free(&self) -> Amounts {
        self.unheld() + self.lendable()
    }

    /// The room that nobody holds or waits for, not even the reserve.
    pub fn spare(&self) -> Amounts {
        let refill = self.placeholder().map(|(holding, held)| holding.full - held).unwrap_or_default();
        self.unheld() - self.vacated() - refill - self.claims.values().map(|claim| claim.extra).sum()
    }

    /// Whether the CPU that Pods hold and wait for is more than the node has. Granted growth is left out, because for
    /// a moment it has two claims.
    pub fn lacks_cpu(&self) -> bool {
        let claimed: Amounts = self.waiting().map(|claim| claim.extra).sum();
        self.total_held.amounts().cpu + claimed.cpu > self.node().allocatable.cpu
    }

    /// The free room that no other Pod has been granted.
    pub fn open_to(&self, uid: &Uid) -> Amounts {
        let others = self.claims.iter().filter(|((other, _), _)| other != uid).map(|(_, claim)| claim);
        let granted = others.filter(|claim| matches!(claim.kind, ClaimKind::Taken | ClaimKind::Sent));
        self.free() - granted.map(|claim| claim.extra).sum()
    }

    pub fn queue_length(&self) -> usize {
        self.waiting().count()
    }

    fn waiting(&self) -> impl Iterator<Item = &Claim> {
        self.claims.values().filter(|claim| matches!(claim.kind, ClaimKind::Waiting | ClaimKind::Deferred))
    }

    /// `None` if the claim can be served, or there is none.
    pub fn standing(&self, uid: &Uid, via: Via, strategy: Strategy) -> Option<Standing> {
        self.standing_in(self.free(), uid, via, strategy)
    }

    /// The same for a request that is to leave the room of a departed Pod to its successor.
    pub fn standing_beside_vacancies(&self, uid: &Uid, strategy: Strategy) -> Option<Standing> {
        let kept = self.vacated();
        // The kubelet would give it that room before the reserve's.
        let free = if kept.is_zero() { self.free() } else { self.unheld() - kept };
        self.standing_in(free, uid, Via::Request, strategy)
    }

    fn standing_in(&self, free: Amounts, uid: &Uid, via: Via, strategy: Strategy) -> Option<Standing> {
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
