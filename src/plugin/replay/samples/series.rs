//! One resource over time, and the samples that two of them make.

use std::time::Duration;

use anyhow::ensure;

use crate::model::{Amounts, Bytes, MilliCpu};
use crate::sim::Sample;

/// One resource's use, in the order of time.
pub struct Series<U>(pub(super) Vec<(Duration, Option<U>)>);

/// Two exports may differ in their step, and by some seconds, so the finer one gives the times.
pub fn join(cpu: &Series<MilliCpu>, memory: &Series<Bytes>) -> anyhow::Result<Vec<Sample>> {
    let times: Vec<_> = if memory.0.len() > cpu.0.len() { memory.times().collect() } else { cpu.times().collect() };
    let both = times.iter().zip(cpu.nearest(&times).zip(memory.nearest(&times)));
    let sample = |(at, (cpu, memory)): (&Duration, (Option<_>, _))| Sample {
        at: *at,
        used: cpu.zip(memory).map(|(cpu, memory)| Amounts { cpu, memory }),
    };
    let samples: Vec<_> = both.map(sample).collect();
    ensure!(samples.iter().any(|sample| sample.used.is_some()), "there is no row with both cpu and memory");
    Ok(samples)
}

impl<U: Copy> Series<U> {
    fn times(&self) -> impl Iterator<Item = Duration> {
        self.0.iter().map(|(at, _)| *at)
    }

    /// For each time, the value that is at most half a step away.
    fn nearest(&self, times: &[Duration]) -> impl Iterator<Item = Option<U>> {
        let reach = usual_step(self.times()) / 2;
        times.iter().map(move |wanted| {
            let next = self.0.partition_point(|(at, _)| at < wanted);
            let around = self.0[next.saturating_sub(1)..].iter().take(2);
            let (at, used) = around.min_by_key(|(at, _)| at.abs_diff(*wanted))?;
            used.filter(|_| at.abs_diff(*wanted) <= reach)
        })
    }
}

/// The median time from one row to the next.
pub fn usual_step(times: impl Iterator<Item = Duration>) -> Duration {
    let times: Vec<_> = times.collect();
    let mut steps: Vec<_> = times.windows(2).map(|pair| pair[1].abs_diff(pair[0])).collect();
    steps.sort_unstable();
    steps.get(steps.len() / 2).copied().unwrap_or_default()
}
