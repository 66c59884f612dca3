//! The node's forecast. The peak of a sum is lower than the sum of the peaks, so the right-sized containers that can
//! be moved request together only the highest hour of their summed need. If that does not fit the node, one Pod leaves.

mod demand;
mod load;
mod mover;
pub mod shares;
pub mod stake;

use std::collections::{BTreeMap, BTreeSet};

pub use self::demand::Resident;
use self::load::Load;
use self::mover::{Census, Mover};
use self::shares::{Member, Pool, sum};
use crate::features::right_size::report::Shortage;
use crate::model::{Amounts, Bytes, MilliCpu, Sizes, Time, Uid, Unit};
use crate::node::room::ledger::Ledger;
use crate::node::step::SWEEP;
use crate::node::usage::profile::NOISE;

/// Looks at all of a node's Pods together, once after each sweep.
#[derive(Debug, Default)]
pub struct Planner {
    due: Time,
    /// Some Pods have yet to take their shares, and other Pods may wait for the room that they give up.
    awaits_shares: bool,
    mover: Mover,
}

impl Planner {
    /// A sweep takes no time worth waiting for, but on a busy node some Pod is always due.
    pub fn is_due(&self, is_any_pod_due: bool, now: Time) -> bool {
        if is_any_pod_due { now >= self.due + SWEEP / 2 } else { now >= self.due || self.awaits_shares }
    }

    /// Returns the Pods for which it has news.
    pub fn plan(&mut self, mut residents: Vec<Resident>, ledger: &mut Ledger, now: Time) -> Vec<Uid> {
        let is_sweep = now >= self.due;
        self.due = now.next_tick(SWEEP);
        self.awaits_shares = false;
        if residents.iter().all(|resident| resident.stake.containers.is_empty()) {
            return Vec::new();
        }
        for Resident { pod, stake, .. } in &mut residents {
            self.awaits_shares |= stake.awaits_shares(pod, now);
        }
        if self.awaits_shares && !is_sweep {
            return Vec::new();
        }
        // The same Pods are to give the same plan.
        residents.sort_by_key(|resident| &resident.pod.id.uid);
        self.share_out(&mut residents, ledger, now);
        self.find_shortages(&mut residents, ledger, now);
        ledger.set_moving(self.mover.pod().cloned());
        residents.iter().filter(|resident| resident.stake.has_news()).map(|it| it.pod.id.uid.clone()).collect()
    }

    fn share_out(&mut self, residents: &mut [Resident], ledger: &Ledger, now: Time) {
        let free = free(residents, ledger) - ledger.vacated();
        let mut shares = BTreeMap::new();
        add_shares::<MilliCpu>(&mut shares, residents, free, ledger, now);
        add_shares::<Bytes>(&mut shares, residents, free, ledger, now);
        self.awaits_shares |= !shares.is_empty();
        for (index, shares) in shares {
            residents[index].stake.set_shares(shares, now);
        }
    }

    fn find_shortages(&mut self, residents: &mut [Resident], ledger: &Ledger, now: Time) {
        // The reserve's placeholder counts at its request, and gives that up to a growth.
        let node = ledger.node().allocatable + ledger.lendable();
        let on_every_node = residents.iter().filter(|resident| resident.pod.is_owned_by("DaemonSet"));
        // The need of a program that takes all that it finds is a little under the whole.
        let largest = (node - on_every_node.map(Resident::room).sum()).scaled(19, 20);
        let loads: Vec<_> = residents.iter().map(|resident| Load::of(resident, largest, now)).collect();
        let total: Load = loads.iter().copied().sum();
        self.mover.step(&Census { residents, loads: &loads, total, node, largest, free: free(residents, ledger), now });
        for resident in residents {
            let spare = node - total.kept;
            let starved = starved::<MilliCpu>(resident, spare, now).chain(starved::<Bytes>(resident, spare, now));
            let (starved, move_request) = (starved.collect(), self.mover.request_for(&resident.pod.id.uid));
            resident.stake.set_shortage(Shortage { starved, move_request });
        }
    }
}

fn free(residents: &[Resident], ledger: &Ledger) -> Amounts {
    ledger.node().allocatable - residents.iter().map(Resident::room).sum()
}

/// Adds the requests that are to change, by the index of their Pod.
fn add_shares<U: Unit>(
    shares: &mut BTreeMap<usize, Sizes>,
    residents: &[Resident],
    free: Amounts,
    ledger: &Ledger,
    now: Time,
) {
    let all = residents.iter().enumerate().flat_map(|(index, it)| it.demands::<U>(now).map(move |each| (index, each)));
    let (sharing, others): (Vec<_>, Vec<_>) = all.partition(|(_, demand)| demand.sized.shares_forecast);
    if sharing.is_empty() {
        return;
    }
    let (indices, demands): (Vec<_>, Vec<_>) = sharing.into_iter().unzip();
    let members = indices.iter().zip(&demands).map(|(index, demand)| {
        if residents[*index].stake.takes_shares(demand.request < demand.least_now(), now) {
            Member::of(demand)
        } else {
            Member::fixed(demand.request)
        }
    });
    let node = ledger.node().allocatable;
    let in_proportion =
        [U::part(node).share(free.cpu.0, node.cpu.0), U::part(node).share(free.memory.0, node.memory.0)];
    let pool = Pool {
        plenty: U::part(free) - in_proportion[0].min(in_proportion[1]),
        members: members.collect(),
        forecast: shares::forecast(&demands, now),
        node: U::part(node),
        free: U::part(free),
        coming: U::part(residents.iter().map(Resident::yielded).sum()),
        reserve: U::part(ledger.lendable()),
        owed: sum(others.iter().map(|(_, demand)| demand.due() - demand.request)),
    };
    for ((index, demand), request) in indices.into_iter().zip(&demands).zip(pool.requests()) {
        if request != demand.request {
            let size = shares.entry(index).or_default().entry(demand.sized.name.clone()).or_default();
            *U::slot(&mut size.requests) = Some(request);
        }
    }
}

/// The Pod's containers that lack more than is `spare`. One that is starved stays so until its request covers its need.
fn starved<U: Unit>(resident: &Resident, spare: Amounts, now: Time) -> impl Iterator<Item = (String, &'static str)> {
    let known: &BTreeSet<_> = &resident.stake.shortage().starved;
    resident.demands::<U>(now).filter_map(move |demand| {
        let lack = demand.need() - demand.request;
        let entry = (lack > U::default()).then(|| (demand.sized.name.clone(), U::NAME))?;
        (lack > U::part(spare.max(NOISE)) || known.contains(&entry)).then_some(entry)
    })
}
