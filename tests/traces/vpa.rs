//! A model of VPA's recommender and updater with their default settings, but for the reaction to an OOM kill.

use crate::trace::{DAY, Pair, Row, Trace};

const BUCKETS: usize = 176;
const BUCKET_GROWTH: f64 = 1.05;
const SAFETY_MARGIN: f64 = 1.15;
const FIRST_BUCKET: Pair = Pair { cpu: 0.01, memory: 1e7 };
const LEAST: Pair = Pair { cpu: 0.025, memory: 250.0 * 1024.0 * 1024.0 };

/// A sample's weight doubles with each day, which halves that of all before it.
struct Histogram {
    ends: Vec<f64>,
    weights: Vec<f64>,
}

impl Histogram {
    fn new(first: f64) -> Self {
        let ends = std::iter::successors(Some(first), |end| Some(end * BUCKET_GROWTH + first));
        Self { ends: ends.take(BUCKETS).collect(), weights: vec![0.0; BUCKETS] }
    }

    /// A `count` of -1 takes a sample out again.
    fn add(&mut self, value: f64, seconds: f64, count: f64) {
        let bucket = self.ends.partition_point(|end| *end <= value).min(BUCKETS - 1);
        self.weights[bucket] += count * (seconds / DAY).exp2();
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

pub fn replay(trace: &Trace) -> Trace {
    let (mut cpu, mut memory) = (Histogram::new(FIRST_BUCKET.cpu), Histogram::new(FIRST_BUCKET.memory));
    let mut request = trace.0[0].request;
    let mut resized_at = 0.0;
    // Memory has one sample for each day: its peak.
    let (mut day_ends_at, mut peak) = (0.0, 0.0);
    let mut rows = Vec::new();
    for &Row { seconds, used, .. } in &trace.0 {
        rows.push(Row { seconds, used, request });
        cpu.add(used.cpu, seconds, 1.0);
        if seconds >= day_ends_at {
            (day_ends_at, peak) = (((seconds / DAY).floor() + 1.0) * DAY, 0.0);
        } else {
            memory.add(peak, day_ends_at, -1.0);
        }
        peak = used.memory.max(peak);
        memory.add(peak, day_ends_at, 1.0);

        let estimate = |share: f64, factor: f64| {
            let raw = Pair { cpu: cpu.percentile(share), memory: memory.percentile(share) };
            Pair::from_fn(|part| (part(raw) * SAFETY_MARGIN * factor).max(part(LEAST)))
        };
        let days = (seconds / DAY).max(1e-9);
        let (lower, upper) = (estimate(0.5, (1.0 + 0.001 / days).powi(-2)), estimate(0.95, 1.0 + 1.0 / days));
        let target = estimate(0.9, 1.0);
        let difference = Pair::from_fn(|part| (part(target) - part(request)).abs() / part(request));
        let is_stale = seconds - resized_at >= DAY / 2.0 && difference.cpu + difference.memory >= 0.1;
        if !lower.fits_in(request) || !request.fits_in(upper) || is_stale {
            (request, resized_at) = (target, seconds);
        }
    }
    Trace(rows)
}
