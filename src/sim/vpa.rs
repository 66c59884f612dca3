//! A model of VPA's recommender and updater with their default settings, but for the reaction to an OOM kill.

#![expect(
    clippy::cast_precision_loss,
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "VPA computes in floats, and a cast from one saturates"
)]

use std::time::Duration;

use super::clock::DAY;
use crate::model::{Amounts, Bytes, MilliCpu};

const BUCKETS: usize = 176;
const BUCKET_GROWTH: f64 = 1.05;
const SAFETY_MARGIN: f64 = 1.15;
const FIRST_BUCKET: Amounts = Amounts { cpu: MilliCpu(10), memory: Bytes(10_000_000) };
const LEAST: Amounts = Amounts { cpu: MilliCpu(25), memory: Bytes::mib(250) };
/// A Pod that has kept its size for this long is updated for a difference of a tenth.
const STALE_AFTER: Duration = Duration::from_hours(12);

/// A sample's weight doubles with each day, which halves that of all before it.
struct Histogram {
    ends: Vec<f64>,
    weights: Vec<f64>,
}

impl Histogram {
    fn new(first: u64) -> Self {
        let first = first as f64;
        let ends = std::iter::successors(Some(first), |end| Some(end * BUCKET_GROWTH + first));
        Self { ends: ends.take(BUCKETS).collect(), weights: vec![0.0; BUCKETS] }
    }

    /// A `count` of -1 takes a sample out again.
    fn add(&mut self, value: u64, day: f64, count: f64) {
        let bucket = self.ends.partition_point(|end| *end <= value as f64).min(BUCKETS - 1);
        self.weights[bucket] += count * day.exp2();
    }

    fn percentile(&self, share: f64) -> f64 {
        let mut left = share * self.weights.iter().sum::<f64>();
        let reached = self.weights.iter().position(|weight| {
            left -= weight;
            left <= 0.0
        });
        self.ends[reached.unwrap_or(BUCKETS - 1)]
    }
}

#[derive(Clone, Copy)]
struct Recommendation {
    lower: Amounts,
    target: Amounts,
    upper: Amounts,
}

/// For one workload of one Pod.
pub struct Recommender {
    cpu: Histogram,
    memory: Histogram,
    first_seen: Option<Duration>,
    /// Memory has one sample for each day, which is its peak. These are the present day's end, in days, and its peak.
    day: (f64, Bytes),
    recommendation: Option<Recommendation>,
    /// When the Pod got its size.
    sized_at: Duration,
}

impl Default for Recommender {
    fn default() -> Self {
        Self {
            cpu: Histogram::new(FIRST_BUCKET.cpu.0),
            memory: Histogram::new(FIRST_BUCKET.memory.0),
            first_seen: None,
            day: (0.0, Bytes::ZERO),
            recommendation: None,
            sized_at: Duration::ZERO,
        }
    }
}

impl Recommender {
    pub fn see(&mut self, used: Amounts, at: Duration) {
        let days = at.saturating_sub(*self.first_seen.get_or_insert(at)).div_duration_f64(DAY);
        self.cpu.add(used.cpu.0, days, 1.0);
        let (ends_at, peak) = &mut self.day;
        if days >= *ends_at {
            (*ends_at, *peak) = (days.floor() + 1.0, Bytes::ZERO);
        } else {
            self.memory.add(peak.0, *ends_at, -1.0);
        }
        *peak = used.memory.max(*peak);
        self.memory.add(peak.0, *ends_at, 1.0);

        let days = days.max(1e-9);
        self.recommendation = Some(Recommendation {
            lower: self.estimate(0.5, (1.0 + 0.001 / days).powi(-2)),
            target: self.estimate(0.9, 1.0),
            upper: self.estimate(0.95, 1.0 + 1.0 / days),
        });
    }

    fn estimate(&self, share: f64, factor: f64) -> Amounts {
        let of = |histogram: &Histogram| (histogram.percentile(share) * SAFETY_MARGIN * factor).ceil() as u64;
        Amounts { cpu: MilliCpu(of(&self.cpu)), memory: Bytes(of(&self.memory)) }.max(LEAST)
    }

    /// The request of a new Pod. `None` until there is a recommendation.
    pub fn admit(&mut self, at: Duration) -> Option<Amounts> {
        self.sized_at = at;
        self.recommendation.map(|recommendation| recommendation.target)
    }

    /// The new request, if the updater acts on a Pod that has this one. `hold` leaves what VPA does not control.
    pub fn update(&mut self, request: Amounts, at: Duration, hold: impl Fn(Amounts) -> Amounts) -> Option<Amounts> {
        let Recommendation { lower, target, upper } = self.recommendation?;
        let [lower, target, upper] = [lower, target, upper].map(&hold);
        let relative = |target: u64, request: u64| target.abs_diff(request) as f64 / request.max(1) as f64;
        let difference = relative(target.cpu.0, request.cpu.0) + relative(target.memory.0, request.memory.0);
        let is_stale = at.saturating_sub(self.sized_at) >= STALE_AFTER && difference >= 0.1;
        let is_within_bounds = lower.fits_in(request) && request.fits_in(upper);
        if is_within_bounds && !is_stale { None } else { self.admit(at).map(hold) }
    }
}
