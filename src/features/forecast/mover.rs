//! Chooses the one Pod that is to leave a node which has too little room. The controller evicts it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::demand::Resident;
use super::load::Load;
use super::shares::sum;
use crate::model::{Amounts, Bytes, MilliCpu, MoveRequest, Phase, Quantities, Time, Uid, Unit};

/// A lack that is over sooner is not worth an eviction, unless the node is really running out of memory.
const LASTING: Duration = Duration::from_secs(15);
/// A Pod that is still there after this long was refused, or the controller is down. Another is asked for then.
const ANSWER_WITHIN: Duration = Duration::from_secs(15);
const PASSED_OVER_FOR: Duration = Duration::from_mins(2);
/// The controller takes no further Pod from a node at once.
const AFTER_A_MOVE: Duration = Duration::from_secs(45);
/// A move should leave this many thousandths of the node to spare, or a need that is still rising would take the next.
const SPARE: u64 = 30;

/// A node's Pods, with what each takes.
pub struct Census<'a, 'b> {
    pub residents: &'a [Resident<'b>],
    pub loads: &'a [Load],
    pub total: Load,
    /// What the Pods can have of the node, and what one Pod could have of an empty one.
    pub node: Amounts,
    pub largest: Amounts,
    /// What no Pod holds.
    pub free: Amounts,
    pub now: Time,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Fitting,
    Lacking {
        since: Time,
    },
    Asking(Uid, Box<MoveRequest>),
    /// The Pod is being deleted, or has gone.
    Moved(Uid, Time),
}

#[derive(Debug, Default)]
pub struct Mover {
    state: State,
    /// Until when each Pod that was asked for in vain is left alone.
    passed_over: HashMap<Uid, Time>,
}

impl Mover {
    /// The Pod that is asked for, or that was moved last.
    pub fn pod(&self) -> Option<&Uid> {
        match &self.state {
            State::Asking(uid, _) | State::Moved(uid, _) => Some(uid),
            State::Fitting | State::Lacking { .. } => None,
        }
    }

    pub fn request_for(&self, pod: &Uid) -> Option<Box<MoveRequest>> {
        match &self.state {
            State::Asking(uid, request) if uid == pod => Some(request.clone()),
            _ => None,
        }
    }

    pub fn step(&mut self, census: &Census) {
        let now = census.now;
        self.passed_over.retain(|_, until| now < *until);
        let is_lacking = !census.lacking(Load::default(), Amounts::default()).is_zero();
        let phase = |uid: &Uid| census.residents.iter().find(|it| it.pod.id.uid == *uid).map(|it| it.pod.phase);
        self.state = match std::mem::take(&mut self.state) {
            State::Asking(uid, _) if !phase(&uid).is_some_and(Phase::is_live) => State::Moved(uid, now),
            State::Moved(uid, at) if now < at + AFTER_A_MOVE || (phase(&uid).is_some() && !is_lacking) => {
                State::Moved(uid, at)
            }
            _ if !is_lacking => State::Fitting,
            State::Fitting | State::Moved(..) if census.is_running_out() => {
                self.ask(census).unwrap_or(State::Lacking { since: now })
            }
            State::Fitting | State::Moved(..) => State::Lacking { since: now },
            State::Lacking { since } if now < since + LASTING && !census.is_running_out() => State::Lacking { since },
            State::Lacking { since } => self.ask(census).unwrap_or(State::Lacking { since }),
            State::Asking(uid, request) if now < request.at + ANSWER_WITHIN => State::Asking(uid, request),
            State::Asking(uid, request) => {
                self.passed_over.insert(uid, now + PASSED_OVER_FOR);
                self.ask(census).unwrap_or(State::Lacking { since: request.at })
            }
        };
    }

    /// The smallest Pod whose going mends the lack. If it takes several, the one that mends most goes first.
    fn ask(&self, census: &Census) -> Option<State> {
        let lacking = census.lacking(Load::default(), Amounts::default());
        let is_open = |resident: &Resident| !self.passed_over.contains_key(&resident.pod.id.uid);
        let each = census.residents.iter().zip(census.loads);
        let mut candidates: Vec<_> =
            each.filter_map(|(it, load)| Some((it, *load, census.request(it, lacking)?))).collect();
        // A node that is running out does not wait for a refused Pod to be open again before it begins with the others.
        let is_urgent = census.is_running_out();
        let all = candidates.iter().filter(|(it, ..)| is_urgent || is_open(it)).map(|(_, load, _)| *load).sum();
        candidates.retain(|(it, ..)| is_open(it));
        if !census.lacking(all, Amounts::default()).is_zero() {
            return None;
        }
        let spare = census.node.share(SPARE, 1000);
        let cost = |(resident, load, request): &(&Resident, Load, MoveRequest)| {
            // The controller refuses such a Pod unless it finds that new Pods are sized at creation.
            let may_come_back = resident.stake.template.is_some_and(|template| template.fits_in(request.room));
            let left = census.lacking(*load, Amounts::default()).part_of(census.node);
            let is_tight = !census.lacking(*load, spare).min(lacking).is_zero();
            let size = load.used.max(resident.room()).part_of(census.node);
            // It would take the CPU that any other leaves, and the node would be as full as before.
            let is_greedy =
                lacking.cpu > MilliCpu::ZERO && resident.demands::<MilliCpu>(census.now).any(|it| it.is_greedy());
            (
                left,
                !is_greedy,
                resident.pod.priority,
                may_come_back,
                is_tight,
                size,
                Reverse(resident.pod.kubelet.admitted_at),
            )
        };
        let (resident, _, request) = candidates.into_iter().min_by_key(cost)?;
        Some(State::Asking(resident.pod.id.uid.clone(), Box::new(request)))
    }
}

impl Census<'_, '_> {
    /// Whether the kubelet is about to evict a Pod of its own choice.
    fn is_running_out(&self) -> bool {
        sum(self.residents.iter().map(Resident::heap)) >= self.node.memory.share(1000 - SPARE, 1000)
    }

    /// What the node lacks once `gone` has left. A resource of which the agent has lowered no request is not its affair.
    fn lacking(&self, gone: Load, spare: Amounts) -> Amounts {
        fn if_lowered<U: Unit>(census: &Census, lacking: U) -> U {
            let mut demands = census.residents.iter().flat_map(|resident| resident.demands::<U>(census.now));
            let counts = lacking > U::default() && demands.any(|demand| demand.request < demand.chosen);
            if counts { lacking } else { U::default() }
        }
        let Amounts { cpu, memory } = self.total.lacking_without(gone, self.node - spare);
        Amounts { cpu: if_lowered(self, cpu), memory: if_lowered(self, memory) }
    }

    /// `None` if the Pod cannot be moved, or its replacement would come back or fit no such node.
    fn request(&self, resident: &Resident, lacking: Amounts) -> Option<MoveRequest> {
        let pod = resident.pod;
        if !resident.stake.is_movable || pod.phase != Phase::Running {
            return None;
        }
        let room = resident.room() + self.free;
        let mut needs = BTreeMap::new();
        self.add_needs::<MilliCpu>(resident, lacking, &mut needs);
        self.add_needs::<Bytes>(resident, lacking, &mut needs);
        let size = pod.room(|each| needs.get(&each.name).copied().unwrap_or_default().or(each.spec.requests).amounts());
        let request = MoveRequest { at: self.now, lacking, room: room - pod.overhead, needs };
        (!size.fits_in(room) && size.fits_in(self.largest)).then_some(request)
    }

    /// The replacement covers its own peak. Of what the node lacks, it asks for more than the Pod leaves behind.
    fn add_needs<U: Unit>(&self, resident: &Resident, lacking: Amounts, needs: &mut BTreeMap<String, Quantities>) {
        let mut extra = if U::part(lacking) > U::default() { U::part(self.free) + U::GRAIN } else { U::default() };
        for demand in resident.demands::<U>(self.now) {
            let need = U::part(demand.sized.advice).max(demand.request + extra).share(1, 1).min(demand.most);
            extra = extra - (need - demand.request);
            *U::slot(needs.entry(demand.sized.name.clone()).or_default()) = Some(need.max(demand.request));
        }
    }
}
