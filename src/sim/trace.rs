//! One container's past use.

use std::time::Duration;

use super::clock::DAY;
use crate::model::{Amounts, Bytes, MilliCpu, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub at: Duration,
    /// `None` in a row that lacks a value.
    pub used: Option<Amounts>,
}

/// Its samples are in the order of time.
#[derive(Clone, Debug)]
pub struct Trace(pub Vec<Sample>);

impl Trace {
    /// The times of the first and of the last sample in any of them.
    pub fn span<'a>(traces: impl IntoIterator<Item = &'a Self>) -> Option<(Duration, Duration)> {
        let spans = traces.into_iter().filter_map(|trace| Some((trace.0.first()?.at, trace.0.last()?.at)));
        spans.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)))
    }

    /// What a user would request who has watched it for a day: half as much again as that day's peak.
    pub fn template(&self) -> Amounts {
        let day_ends_at = self.known().next().map(|(at, _)| at + DAY).unwrap_or_default();
        let first_day = self.known().take_while(|(at, _)| *at < day_ends_at);
        let least = Amounts { cpu: MilliCpu::GRAIN, memory: Bytes::GRAIN };
        let peak = first_day.map(|(_, used)| used).fold(least, Amounts::max);
        peak.share(3, 2)
    }

    /// Whether its peak is at most 0.6 of such a node. The template of a larger one may fit no node.
    pub fn suits(&self, node: Amounts) -> bool {
        let most = node.scaled(3, 5);
        self.known().all(|(_, used)| used.fits_in(most)) && self.template().fits_in(node)
    }

    fn known(&self) -> impl Iterator<Item = (Duration, Amounts)> {
        self.0.iter().filter_map(|sample| Some((sample.at, sample.used?)))
    }
}
