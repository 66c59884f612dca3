//! Nodes that the scheduler keeps full, on which the traces' jobs follow their advice as far as there is room.

use crate::trace::{DAY, Pair, Trace};

const JOBS_ON_A_NODE: usize = 7;
/// The jobs take half of a node at first. Other Pods, each a fiftieth of it, are always waiting for the rest.
const NODE_TO_JOBS: f64 = 2.0;
const FILLER: f64 = 0.02;
const LONGEST_FILLER_LIFE: f64 = DAY / 2.0;

#[derive(Default)]
pub struct Waits {
    pub growths: u32,
    /// Those that did not get all their room at once.
    pub waited: u32,
}

/// `reserve` is a share of the node. The rows before `from` are skipped.
pub fn simulate(traces: &[Trace], reserve: f64, from: f64) -> Waits {
    let mut random = fastrand::Rng::with_seed(2026);
    let mut waits = Waits::default();
    for jobs in traces.chunks(JOBS_ON_A_NODE) {
        let first = jobs[0].0.partition_point(|row| row.seconds < from);
        let end = jobs.iter().map(|job| job.0.len()).min().unwrap_or_default();
        let mut held: Vec<_> = jobs.iter().map(|job| job.0[first].request).collect();
        let sum = |held: &[Pair]| Pair::from_fn(|part| held.iter().copied().map(part).sum());
        let node = Pair::from_fn(|part| part(sum(&held)) * NODE_TO_JOBS);
        let free = |held: &[Pair], taken: f64| Pair::from_fn(|part| part(node) * (1.0 - taken) - part(sum(held)));
        // When each filler ends.
        let mut fillers = Vec::<f64>::new();
        for index in first + 1..end {
            let now = jobs[0].0[index].seconds;
            // A waiting growth is no match for the scheduler, which sees free room first.
            fillers.retain(|ends_at| *ends_at > now);
            while Pair::default().fits_in(free(&held, reserve + FILLER * (fillers.len() + 1) as f64)) {
                fillers.push(now + random.f64() * LONGEST_FILLER_LIFE);
            }
            for (job, trace) in jobs.iter().enumerate() {
                let (wanted, before) = (trace.0[index].request, trace.0[index - 1].request);
                let room = free(&held, FILLER * fillers.len() as f64);
                let granted = Pair::from_fn(|part| part(wanted).min(part(held[job]) + part(room).max(0.0)));
                held[job] = granted;
                if !wanted.fits_in(before) {
                    waits.growths += 1;
                    waits.waited += u32::from(granted != wanted);
                }
            }
        }
    }
    waits
}
