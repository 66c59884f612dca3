//! Shares out a node's forecast for one resource, with as few resizes as will keep the requests' sum near it. The
//! constants here and in `demand.rs` were chosen with the benchmark `tests/nodes`.

use std::cmp::Reverse;

use super::demand::Demand;
use crate::model::{Hour, Time, Unit};
use crate::node::usage::profile::NOISE;
use crate::node::usage::series::{ONE, Ratio};

/// The requests may add up to this much of the node less than the forecast.
const TOLERATED_LACK: Ratio = 10;
/// They are lowered once they are this much above it, and that is a part of the node or of their own sum.
const TOLERATED_EXCESS: Ratio = 40;
const LEAST_EXCESS_OF_NODE: Ratio = 20;
const LEAST_EXCESS_OF_SUM: Ratio = 250;
/// This much of what the node has plenty of is tolerated too, because lowering that lets no further Pod in.
const PLENTY: Ratio = 500;
/// Where room is needed, one member gives much instead of many a little. It keeps this much of its share's unused part.
const KEPT_WHEN_FULL: Ratio = 250;
/// Unless the room is needed, a request is not changed by less.
const LEAST_CHANGE: Ratio = 50;

/// A container that shares the forecast. Each of its three levels is at least the one before.
#[derive(Clone, Copy, Debug)]
pub struct Member<U> {
    pub request: U,
    /// It gets this whatever the others want.
    pub least: U,
    /// It gets this if the node has room for everybody's.
    pub floor: U,
    /// With its own peak it has no use for more.
    pub peak: U,
}

impl<U: Unit> Member<U> {
    pub fn of(demand: &Demand<U>) -> Self {
        let floor = demand.floor();
        let peak = demand.with_headroom(demand.peak()).max(floor);
        Self { request: demand.request, least: demand.least_now(), floor, peak }
    }

    /// One whose request cannot change now.
    pub fn fixed(request: U) -> Self {
        Self { request, least: request, floor: request, peak: request }
    }
}

/// The highest hour of the containers' summed need, or their present need if that is higher. It has the most headroom
/// that any of their policies asks for.
pub fn forecast<U: Unit>(demands: &[Demand<U>], now: Time) -> U {
    let span = demands.iter().map(Demand::horizon).max().unwrap_or_default();
    let mut sums = vec![U::default(); Hour::within(span, now).count()];
    for demand in demands {
        sums.iter_mut().zip(demand.hourly(span)).for_each(|(sum, need)| *sum = *sum + need);
    }
    let highest = sums.into_iter().fold(sum(demands.iter().map(|demand| demand.calls_for(demand.used))), U::max);
    let headroom = demands.iter().map(|demand| demand.sized.block.headroom.of::<U>()).max().unwrap_or_default();
    highest.share(ONE + headroom, ONE)
}

pub fn sum<U: Unit>(amounts: impl IntoIterator<Item = U>) -> U {
    amounts.into_iter().fold(U::default(), U::add)
}

pub struct Pool<U> {
    pub members: Vec<Member<U>>,
    pub forecast: U,
    /// What the node has allocatable, and what nobody holds of that.
    pub node: U,
    pub free: U,
    /// How much more of it is free than, in proportion, of the node's other resource.
    pub plenty: U,
    /// What Pods are giving up now.
    pub coming: U,
    /// What the reserve can give up, which only a present need may take.
    pub reserve: U,
    /// What the containers that share no forecast lack of their own peaks, up to their baselines.
    pub owed: U,
}

impl<U: Unit> Pool<U> {
    fn total(&self, level: fn(&Member<U>) -> U) -> U {
        sum(self.members.iter().map(level))
    }

    /// Each member's next request. A growth that has to wait for another member's shrink is left for the next time.
    pub fn requests(&self) -> Vec<U> {
        let held = self.total(|member| member.request) + self.coming;
        let borrowed = self.reserve.min(self.total(|member| member.least) + self.owed - (held + self.free));
        let room = held + self.free + borrowed - self.owed;
        let target = self.forecast.max(self.total(|member| member.floor)).min(room);
        let shares = self.shares(target);
        let after_alarms = |(member, share): (&Member<U>, &U)| if member.is_short() { *share } else { member.request };
        let mut next: Vec<_> = self.members.iter().zip(&shares).map(after_alarms).collect();
        self.raise(&mut next, &shares, target);
        self.lower(&mut next, &shares, target, room);
        self.keep_within(&mut next, self.free + borrowed - self.owed);
        next
    }

    /// They add up to `target`. Every member is equally far on its way from one of its levels to the next.
    fn shares(&self, target: U) -> Vec<U> {
        let has_floors = target >= self.total(|member| member.floor);
        let ends = |it: &Member<U>| if has_floors { (it.floor, it.peak) } else { (it.least, it.floor) };
        let (lows, highs): (Vec<_>, Vec<_>) = self.members.iter().map(ends).unzip();
        let (low, high) = (sum(lows.iter().copied()), sum(highs.iter().copied()));
        let share = |(from, to): (U, U)| to - (to - from).in_ratio(high - target.max(low), high - low).min(to - from);
        lows.into_iter().zip(highs).map(share).collect()
    }

    fn raise(&self, next: &mut [U], shares: &[U], target: U) {
        let tolerated = self.node.share(TOLERATED_LACK, ONE).min(target.share(TOLERATED_EXCESS, ONE));
        let mut lack = target - sum(next.iter().copied());
        for index in by_gap(shares, next) {
            let raised = shares[index].min((next[index] + lack).share(1, 1));
            if lack > tolerated && is_worth_a_resize(next[index], raised) {
                lack = lack - (raised - next[index]);
                next[index] = raised;
            }
        }
    }

    fn lower(&self, next: &mut [U], shares: &[U], target: U, room: U) {
        let mut total = sum(next.iter().copied());
        let least_excess = self.node.share(LEAST_EXCESS_OF_NODE, ONE).min(total.share(LEAST_EXCESS_OF_SUM, ONE));
        let tolerated = target.share(TOLERATED_EXCESS, ONE).max(least_excess).max(self.plenty.share(PLENTY, ONE));
        let under_share = |(member, share): (&Member<U>, &U)| {
            (member.least + (*share - member.least).share(KEPT_WHEN_FULL, ONE)).min(*share)
        };
        let lowest =
            if total > room { self.members.iter().zip(shares).map(under_share).collect() } else { shares.to_vec() };
        for index in by_gap(next, &lowest) {
            let lowered = lowest[index].max((next[index] - (total - target) - U::GRAIN).share(1, 1));
            if total > room || (total > target + tolerated && is_worth_a_resize(lowered, next[index])) {
                total = total - (next[index] - lowered);
                next[index] = lowered;
            }
        }
    }

    /// Those that are short get the free room first. They take a part of their share only if no more is coming.
    fn keep_within(&self, next: &mut [U], mut free: U) {
        let is_room_coming =
            self.coming > U::default() || self.members.iter().zip(&*next).any(|(member, next)| *next < member.request);
        let mut in_order: Vec<_> = self.members.iter().zip(next).collect();
        in_order.sort_by_key(|(member, _)| !member.is_short());
        for (member, next) in in_order {
            if *next - member.request > free {
                let takes_part = member.is_short() && !is_room_coming && free >= U::part(NOISE);
                *next = member.request + if takes_part { (free - U::GRAIN).share(1, 1) } else { U::default() };
            }
            free = free - (*next - member.request);
        }
    }
}

impl<U: Unit> Member<U> {
    fn is_short(&self) -> bool {
        self.request < self.least
    }
}

fn is_worth_a_resize<U: Unit>(low: U, high: U) -> bool {
    high - low >= U::part(NOISE).max(high.share(LEAST_CHANGE, ONE))
}

/// The indices at which `high` is above `low`, the widest gap first.
fn by_gap<U: Unit>(high: &[U], low: &[U]) -> Vec<usize> {
    let mut indices: Vec<_> = (0..high.len()).filter(|index| high[*index] > low[*index]).collect();
    indices.sort_by_key(|index| Reverse(high[*index] - low[*index]));
    indices
}
