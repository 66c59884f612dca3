//! What the Pods on a node need of one resource: now, at their peaks, and hour by hour.

use std::time::Duration;

use super::stake::{SizedContainer, Stake};
use crate::model::{Amounts, Bytes, Hour, Pod, Time, Unit};
use crate::node::usage::history::Histories;
use crate::node::usage::profile::{DAY, Profile};
use crate::node::usage::profiles::Profiles;
use crate::node::usage::series::{ONE, Ratio};

/// A memory request is raised when the working set comes this near.
const ALARM: Ratio = 1010;
/// Where the node has room, a memory request stays this far above the peak of the last `RECENT`. A shorter time saves
/// nodes and costs resizes, because the request then has to follow the working set.
const MARGIN: Ratio = 1030;
const RECENT: Duration = Duration::from_hours(20);

/// A Pod on the node.
pub struct Resident<'a> {
    pub pod: &'a Pod,
    pub histories: &'a Histories,
    pub profiles: &'a Profiles,
    pub stake: &'a mut Stake,
}

impl Resident<'_> {
    /// The room that it holds, has asked for, or is about to ask for.
    pub(super) fn room(&self) -> Amounts {
        if self.pod.phase.has_ended() {
            return Amounts::default();
        }
        self.pod.room_counted().max(self.pod.room_desired()).max(self.room_with_shares().unwrap_or_default())
    }

    /// The memory that its programs hold now, whether the agent sizes them or not.
    pub(super) fn heap(&self) -> Bytes {
        let running = self.pod.real_containers().filter(|container| container.running.is_some());
        let samples = running.filter_map(|container| self.histories.memory(&container.name));
        samples.fold(Bytes::ZERO, |sum, memory| sum + memory.usage().heap)
    }

    /// What it is about to give up of its room.
    pub(super) fn yielded(&self) -> Amounts {
        self.room_with_shares().map(|then| self.room() - then).unwrap_or_default()
    }

    fn room_with_shares(&self) -> Option<Amounts> {
        let shares = Some(self.stake.shares()).filter(|shares| !shares.is_empty())?;
        Some(self.pod.room_for(&self.pod.spec().with(shares)))
    }

    /// One for each container in which the agent sizes this resource.
    pub(super) fn demands<U: Unit>(&self, now: Time) -> impl Iterator<Item = Demand<'_, U>> {
        self.stake.containers.iter().filter(|_| self.pod.phase.is_live()).filter_map(move |sized| {
            let profile = self.profiles.get(&sized.name)?;
            let most = U::part(sized.most);
            let share = U::of(self.stake.shares().of(&sized.name).requests);
            Some(Demand {
                sized,
                profile,
                request: share.or(U::of(self.pod.container(&sized.name)?.spec.requests))?,
                least: U::of(sized.least)?,
                most,
                chosen: U::part(sized.chosen),
                used: U::part(profile.need(sized.chosen.memory)).min(most),
                came_in: Hour::of(self.pod.kubelet.admitted_at.unwrap_or_default()),
                now,
            })
        })
    }
}

/// One right-sized container's.
#[derive(Clone, Copy)]
pub struct Demand<'a, U> {
    pub sized: &'a SizedContainer,
    profile: &'a Profile,
    /// With the share that it is about to take.
    pub request: U,
    pub least: U,
    pub most: U,
    pub chosen: U,
    pub used: U,
    /// The hours before this one are its workload's.
    came_in: Hour,
    now: Time,
}

impl<U: Unit> Demand<'_, U> {
    fn is_memory() -> bool {
        U::NAME == Bytes::NAME
    }

    pub fn horizon(&self) -> Duration {
        self.sized.block.horizon().unwrap_or_default()
    }

    pub fn with_headroom(&self, amount: U) -> U {
        amount.share(ONE + self.sized.block.headroom.of::<U>(), ONE).min(self.most)
    }

    /// Under an HPA a need calls for a larger request, and the forecast keeps room for that. No Pod is moved for it.
    pub fn calls_for(&self, need: U) -> U {
        self.sized.under_hpa.request_for(need).min(self.most)
    }

    /// Page cache that fills the chosen request is no reason to pass it.
    fn with_margin(&self, amount: U, margin: Ratio) -> U {
        let request = amount.share(margin, ONE).min(self.most);
        if amount <= self.chosen { request.min(self.chosen) } else { request }
    }

    /// What its request has to cover now. CPU above a request costs a container nothing until it waits. A program may
    /// want all the CPU that there is, so it takes no more from its neighbours than its user chose.
    pub fn need(&self) -> U {
        if Self::is_memory() {
            self.used
        } else if self.profile.waits_for_cpu() {
            self.used.min(self.chosen)
        } else {
            U::default()
        }
    }

    /// Whether it waits for more CPU than its user chose.
    pub fn is_greedy(&self) -> bool {
        !Self::is_memory() && self.profile.waits_for_cpu() && self.used > self.chosen
    }

    /// A request under this is raised at once.
    pub fn least_now(&self) -> U {
        self.with_margin(self.need(), ALARM).max(self.least)
    }

    /// The request that it keeps while the node has room. One that keeps rising gets more with each step.
    pub fn floor(&self) -> U {
        let peak = self.profile.hours.peak(self.horizon().min(RECENT), self.now);
        let recent = if Self::is_memory() { U::part(peak) } else { U::default() };
        let climb = self.profile.steering.headroom::<U>(self.profile.watched());
        self.with_margin(recent, MARGIN).max(self.with_margin(self.need(), MARGIN + climb)).max(self.least_now())
    }

    /// What it has called for in each hour of the last `span`. An hour that it has no figure for counts as the highest at
    /// that time of day, or else as its peak.
    pub fn hourly(&self, span: Duration) -> impl Iterator<Item = U> {
        let mut of_day = [None; Hour::IN_A_DAY];
        for (hour, peak) in self.profile.hours.recent(self.horizon(), self.now) {
            of_day[hour.of_day()] = of_day[hour.of_day()].max(Some(U::part(peak)));
        }
        let (peak, oldest) = (self.peak(), Hour::of(self.now - self.horizon()));
        Hour::within(span, self.now).map(move |hour| {
            let known = self.profile.hours.at(hour).filter(|_| hour >= oldest).map(U::part);
            known.or(of_day[hour.of_day()]).map_or(peak, |need| self.calls_for(need))
        })
    }

    pub fn peak(&self) -> U {
        self.calls_for(U::part(self.profile.hours.peak(self.horizon(), self.now)).max(self.used))
    }

    /// Another node's word counts only up to the chosen request, so that a wrong one takes nothing from other Pods.
    fn trusted(&self, hour: Hour, peak: Amounts) -> U {
        U::part(peak).min(if hour < self.came_in { self.chosen } else { self.most })
    }

    /// What the others make room for, if it shares no forecast.
    pub fn due(&self) -> U {
        let peak = if self.horizon().is_zero() { U::default() } else { self.peak() };
        peak.min(self.chosen).max(self.need()).max(self.least)
    }

    /// What it has needed in the hour of `time` on each day within the horizon. A single burst is no reason for a move.
    pub fn daily_need_at(&self, time: Time) -> U {
        let days = (1..).map(|day| DAY * day).take_while(|ago| *ago <= self.horizon());
        let hours = days.map(|ago| Hour::of(time - ago));
        let needs = hours.filter_map(|hour| Some(self.trusted(hour, self.profile.hours.at(hour)?)));
        let (days, least) = needs.fold((0, self.most), |(days, least), need| (days + 1, least.min(need)));
        if days >= 2 { least } else { U::default() }
    }
}
