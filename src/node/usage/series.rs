//! One resource's need over time, and the margin that its own surprises call for.
//!
//! Time is cut into *slots*. The *level* is the highest need in the last hour's slots. A slot that is above the level
//! before it is a *surprise*.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const SLOT: Duration = Duration::from_mins(5);
/// The number of slots that make the level.
const WINDOW: usize = 12;
/// Only the largest surprises can set a margin.
const MOST_SURPRISES: usize = 48;
const SLOTS_IN_A_DAY: u64 = 288;

/// A multiplier, in thousandths.
pub type Ratio = u64;
pub const ONE: Ratio = 1000;
/// A larger surprise is better met by a resize than by a margin.
const LARGEST_MARGIN: Ratio = 2 * ONE;
/// The margin of a container that has had little time to surprise. It fades over the first days.
const FIRST_MARGIN: Ratio = 250;

/// How one resource trades unused room against too little. `docs/performance.md` says how these were chosen.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Being short for one percent of the time is as bad as leaving so many percent unused.
    pub cost_of_shortage: u64,
    /// It is added to any margin.
    pub padding: Ratio,
    pub days_remembered: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Surprise {
    slot: u32,
    ratio: u32,
}

/// The closed slots of one resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Series {
    /// How many there have been.
    slots: u32,
    recent: VecDeque<u64>,
    /// The largest first.
    surprises: Vec<Surprise>,
}

impl Series {
    /// `noise` is an amount so small that any multiple of it is no surprise.
    pub fn push(&mut self, need: u64, noise: u64, tuning: Tuning) {
        let ratio = need.saturating_mul(ONE) / self.level().max(noise).max(1);
        if self.recent.len() >= WINDOW && ratio > ONE {
            let surprise = Surprise { slot: self.slots, ratio: ratio.try_into().unwrap_or(u32::MAX) };
            self.surprises.insert(self.surprises.partition_point(|other| other.ratio > surprise.ratio), surprise);
        }
        let age = |surprise: &Surprise| u64::from(self.slots.saturating_sub(surprise.slot));
        self.surprises.retain(|surprise| age(surprise) < tuning.days_remembered * SLOTS_IN_A_DAY);
        self.surprises.truncate(MOST_SURPRISES);
        self.slots = self.slots.saturating_add(1);
        self.recent.drain(..self.recent.len().saturating_sub(WINDOW - 1));
        self.recent.push_back(need);
    }

    pub fn latest(&self) -> Option<u64> {
        self.recent.back().copied()
    }

    pub fn level(&self) -> u64 {
        self.recent.iter().copied().max().unwrap_or_default()
    }

    /// The multiple of the level that would have cost least so far, counting both the room that it leaves unused and
    /// the surprises that exceed it.
    pub fn margin(&self, tuning: Tuning) -> Ratio {
        const WHOLE: u64 = 1_000_000;
        let slots = u64::from(self.slots).max(1);
        let remembered = slots.min(tuning.days_remembered * SLOTS_IN_A_DAY);
        let cost = |(exceeded, margin): &(u64, Ratio)| {
            let unused = WHOLE - WHOLE * ONE / margin;
            unused + WHOLE * tuning.cost_of_shortage * exceeded / remembered
        };
        let surprises = self.surprises.iter().map(|surprise| ONE.max(surprise.ratio.into()));
        let none = (self.surprises.len() < MOST_SURPRISES).then_some(ONE);
        let best = (0..).zip(surprises.chain(none)).min_by_key(cost).map_or(ONE, |(_, margin)| margin);
        let for_youth = ONE + (ONE * WINDOW as u64 / slots).min(FIRST_MARGIN);
        (best.min(LARGEST_MARGIN) + tuning.padding).max(for_youth)
    }
}
