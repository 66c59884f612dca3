//! Whether the Pods on a node fit it, however their requests are shared out.

use std::iter::Sum;
use std::ops::Add;

use super::demand::{Demand, Resident};
use super::shares::sum;
use crate::model::{Amounts, Bytes, Hour, MilliCpu, Time, Unit};

/// The room that some Pods take, counted in several ways. What the agent does not size counts at its request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// The part of their requests that they need now, or that cannot be lowered.
    pub kept: Amounts,
    /// That, and what they need back of the requests that their users chose.
    pub claimed: Amounts,
    pub used: Amounts,
    /// What they need every day in this hour, and in the next.
    pub daily: [Amounts; 2],
}

impl Load {
    /// A need above `largest` would fit no such node, as that of a program which takes every idle CPU. No move would
    /// mend that, so it counts only as its request.
    pub fn of(resident: &Resident, largest: Amounts, now: Time) -> Self {
        if !resident.pod.phase.is_live() {
            return Self::default();
        }
        let (cpu, memory) = (levels::<MilliCpu>(resident, largest, now), levels::<Bytes>(resident, largest, now));
        let [kept, claimed, used, this_hour, next_hour] =
            std::array::from_fn(|index| Amounts { cpu: cpu[index], memory: memory[index] });
        Self { kept, claimed, used, daily: [this_hour, next_hour] }
    }

    fn counts(self) -> [Amounts; 4] {
        [self.claimed, self.used, self.daily[0], self.daily[1]]
    }

    /// What a node of this size lacks, by the strictest count, once the load `gone` has left it.
    pub fn lacking_without(self, gone: Self, node: Amounts) -> Amounts {
        let each = self.counts().into_iter().zip(gone.counts());
        each.map(|(all, gone)| all - gone - node).fold(Amounts::default(), Amounts::max)
    }
}

fn levels<U: Unit>(resident: &Resident, largest: Amounts, now: Time) -> [U; 5] {
    let demands: Vec<_> = resident.demands::<U>(now).collect();
    let not_sized = U::part(resident.room() - resident.yielded()) - sum(demands.iter().map(|demand| demand.request));
    let of_container = |demand: &Demand<U>| {
        // Its neighbours must not leave one by one for a program that takes whatever CPU they leave.
        let most = if U::NAME == MilliCpu::NAME && !resident.stake.is_movable { demand.chosen } else { demand.most };
        let servable =
            |need: U| if need > U::part(largest) { demand.chosen.min(demand.request) } else { need.min(most) };
        let kept = demand.least_now().min(demand.request);
        [
            kept,
            kept.max(demand.need().min(demand.chosen)),
            servable(demand.with_headroom(demand.used)),
            servable(demand.daily_need_at(now)),
            servable(demand.daily_need_at(now + Hour::LENGTH)),
        ]
    };
    let add = |total: [U; 5], own: [U; 5]| std::array::from_fn(|index| total[index] + own[index]);
    demands.iter().map(of_container).fold([not_sized; 5], add)
}

impl Add for Load {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            kept: self.kept + other.kept,
            claimed: self.claimed + other.claimed,
            used: self.used + other.used,
            daily: [self.daily[0] + other.daily[0], self.daily[1] + other.daily[1]],
        }
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Self>>(each: I) -> Self {
        each.fold(Self::default(), Add::add)
    }
}
