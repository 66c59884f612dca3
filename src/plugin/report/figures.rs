//! What a report holds, whether it is measured or replayed. This is also its `-o json` form.

use std::collections::BTreeMap;
use std::ops::{Add, Sub};

use serde::Serialize;

use super::load::Load;
use super::prices::Prices;
use super::terms::Terms;
use super::workloads::Name;
use crate::model::{Hour, Time};

/// One figure for each way to size the same Pods.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sizings<T> {
    /// At the sizes that their users chose.
    pub chosen: T,
    /// As they are now or, in a replay, under the policy.
    pub requested: T,
    /// Only in a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vpa: Option<T>,
    /// With all advice applied. Only where it is measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advised: Option<T>,
}

impl<T: Copy> Sizings<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Sizings<U> {
        let Self { chosen, requested, vpa, advised } = self;
        Sizings {
            chosen: change(chosen),
            requested: change(requested),
            vpa: vpa.map(&change),
            advised: advised.map(change),
        }
    }
}

impl<T: Add<Output = T>> Add for Sizings<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let both = |one: Option<T>, other| one.into_iter().chain(other).reduce(T::add);
        Self {
            chosen: self.chosen + other.chosen,
            requested: self.requested + other.requested,
            vpa: both(self.vpa, other.vpa),
            advised: both(self.advised, other.advised),
        }
    }
}

/// The sizings, and what the product gains.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Saving<T> {
    #[serde(flatten)]
    pub sizings: Sizings<T>,
    pub saved: T,
}

impl<T: Copy + Sub<Output = T>> From<Sizings<T>> for Saving<T> {
    fn from(sizings: Sizings<T>) -> Self {
        Self { sizings, saved: sizings.chosen - sizings.requested }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Incidents {
    pub rescues: u64,
    /// The rescues after which the heap passed its old limit.
    pub prevented: u64,
    pub kills: u64,
    pub moves: u64,
}

impl Add for Incidents {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rescues: self.rescues + other.rescues,
            prevented: self.prevented + other.prevented,
            kills: self.kills + other.kills,
            moves: self.moves + other.moves,
        }
    }
}

/// One hour of a chart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hourly {
    /// The highest. `None` if nothing was measured.
    pub used: Option<Load>,
    pub sizings: Sizings<Load>,
}

/// The sums over some Pods.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub pods: usize,
    pub sizings: Sizings<Load>,
    pub used: Load,
    /// A replay has none.
    pub incidents: Option<Incidents>,
    pub hours: BTreeMap<Hour, Hourly>,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.pods += other.pods;
        self.sizings = self.sizings + other.sizings;
        self.used = self.used + other.used;
        self.incidents = self.incidents.into_iter().chain(other.incidents).reduce(Add::add);
        for (hour, Hourly { used, sizings }) in &other.hours {
            let sum = self.hours.entry(*hour).or_default();
            *sum = Hourly { used: sum.used.into_iter().chain(*used).reduce(Add::add), sizings: sum.sizings + *sizings };
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub pods: usize,
    #[serde(flatten)]
    pub requests: Saving<Load>,
    pub used: Load,
    /// What is requested today, and not used.
    pub waste: Load,
    pub per_month: Saving<f64>,
    #[serde(flatten)]
    pub incidents: Option<Incidents>,
    #[serde(skip)]
    pub hours: BTreeMap<Hour, Hourly>,
}

impl Figures {
    fn new(Tally { pods, sizings, used, incidents, hours }: Tally, basis: Basis, prices: Prices) -> Self {
        let unused = if basis == Basis::Measured { sizings.requested } else { sizings.chosen } - used;
        let waste = Load { millicores: unused.millicores.max(0), bytes: unused.bytes.max(0) };
        let per_month = sizings.map(|load| prices.per_month(load)).into();
        Self { pods, requests: sizings.into(), used, waste, per_month, incidents, hours }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Basis {
    Measured,
    Replayed,
}

#[derive(Debug, Serialize)]
pub struct Item {
    #[serde(flatten)]
    pub name: Name,
    #[serde(flatten)]
    pub figures: Figures,
}

/// A workload that is in no figure but the count of nodes, or that is suspended.
#[derive(Debug, Serialize)]
pub struct Remark {
    #[serde(flatten)]
    pub name: Name,
    pub cause: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Nodes {
    /// How many the cluster has.
    pub present: usize,
    #[serde(flatten)]
    pub needed: Saving<f64>,
    pub per_month: Saving<f64>,
}

/// What a sizer costs the Pods in a replay.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Strain {
    /// The shares of the Pods' time on a node that has less than its Pods use.
    pub out_of_cpu: f64,
    pub out_of_memory: f64,
    pub moves_per_pod_day: f64,
    pub resizes_per_pod_day: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub basis: Basis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub from: Time,
    pub to: Time,
    pub prices: Prices,
    pub total: Figures,
    /// `None` for a user who may not list them.
    pub nodes: Option<Nodes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strain: Option<Sizings<Strain>>,
    /// The largest waste first.
    pub workloads: Vec<Item>,
    pub without_history: Vec<Remark>,
    pub suspended: Vec<Remark>,
    pub notes: Vec<String>,
}

impl Report {
    pub(super) fn new(Terms { namespace, from, to, prices, .. }: Terms, basis: Basis, all: Vec<(Name, Tally)>) -> Self {
        let mut total = Tally::default();
        for (_, tally) in &all {
            total.add(tally);
        }
        let item = |(name, tally)| Item { name, figures: Figures::new(tally, basis, prices) };
        let mut workloads: Vec<_> = all.into_iter().map(item).collect();
        workloads.sort_by(|one, other| {
            prices.per_month(other.figures.waste).total_cmp(&prices.per_month(one.figures.waste))
        });
        Self {
            basis,
            namespace: namespace.map(Into::into),
            from,
            to,
            prices,
            total: Figures::new(total, basis, prices),
            nodes: None,
            strain: None,
            workloads,
            without_history: Vec::new(),
            suspended: Vec::new(),
            notes: Vec::new(),
        }
    }
}
