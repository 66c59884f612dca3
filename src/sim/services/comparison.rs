//! Right-sized services beside their untouched twins.

use std::time::Duration;

use super::deployment::Moment;
use super::hpa::SYNC;
use crate::model::{Amounts, Unit};
use crate::sim::score::ratio;

/// Sums over the syncs of some services.
#[derive(Clone, Copy, Debug, Default)]
pub struct Side {
    replicas: u64,
    requested: Amounts,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison {
    syncs: u64,
    pub sized: Side,
    pub twin: Side,
    /// The syncs after which a service had more replicas than its twin, and fewer.
    more: u64,
    fewer: u64,
    pub most_extra_replicas: u32,
    pub longest_with_fewer: Duration,
}

impl Comparison {
    /// Adds one service, from a time on.
    pub fn add(&mut self, sized: &[Moment], twin: &[Moment], from: Duration) {
        let mut with_fewer = Duration::ZERO;
        for (sized, twin) in sized.iter().zip(twin).filter(|(sized, _)| sized.at >= from) {
            self.syncs += 1;
            for (side, moment) in [(&mut self.sized, sized), (&mut self.twin, twin)] {
                side.replicas += u64::from(moment.replicas);
                side.requested = side.requested + moment.requested;
            }
            self.more += u64::from(sized.replicas > twin.replicas);
            self.fewer += u64::from(sized.replicas < twin.replicas);
            self.most_extra_replicas = self.most_extra_replicas.max(sized.replicas.saturating_sub(twin.replicas));
            with_fewer = if sized.replicas < twin.replicas { with_fewer + SYNC } else { Duration::ZERO };
            self.longest_with_fewer = self.longest_with_fewer.max(with_fewer);
        }
    }

    pub fn mean_replicas(&self, side: Side) -> f64 {
        ratio(side.replicas, self.syncs)
    }

    pub fn mean_requested(&self, side: Side) -> Amounts {
        side.requested.scaled(1, self.syncs)
    }

    /// A share of what the twins have requested.
    pub fn saved<U: Unit>(&self) -> f64 {
        1.0 - ratio(U::part(self.sized.requested).count(), U::part(self.twin.requested).count())
    }

    /// A share of the time.
    pub fn with_more_replicas(&self) -> f64 {
        ratio(self.more, self.syncs)
    }

    pub fn with_fewer_replicas(&self) -> f64 {
        ratio(self.fewer, self.syncs)
    }
}
