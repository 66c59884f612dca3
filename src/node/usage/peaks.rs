//! The maximum since any moment, in bounded space.

use std::collections::VecDeque;

use crate::model::{Time, Unit};

const MAX_LEN: usize = 32;

/// Each entry is later and lower than the one before.
#[derive(Debug, Default)]
pub struct Peaks<U>(VecDeque<(Time, U)>);

impl<U: Unit> Peaks<U> {
    pub fn record(&mut self, at: Time, value: U) {
        let value = value.share(1, 1);
        if self.since(at) >= value {
            return;
        }
        self.0.retain(|&(time, old)| time > at || old > value);
        self.0.insert(self.0.partition_point(|&(time, _)| time <= at), (at, value));
        if self.0.len() > MAX_LEN {
            // The two closest entries merge into the higher value at the later time, which errs on the safe side.
            let closest = (1..self.0.len()).min_by_key(|&i| self.0[i - 1].1 - self.0[i].1).unwrap_or(1);
            if let Some((time, _)) = self.0.remove(closest) {
                self.0[closest - 1].0 = time;
            }
        }
    }

    pub fn since(&self, from: Time) -> U {
        self.0.iter().find(|(time, _)| *time >= from).map_or(U::default(), |(_, value)| *value)
    }
}
