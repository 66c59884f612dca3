//! Benchmarks. Each prints its figures beside their baseline, and checks only that what it timed did happen.

mod footprint;
mod latency;
mod rescue;

use std::time::Duration;

use crate::harness::prelude::*;

pub fn all() -> Vec<Case> {
    let cases = [latency::cases, rescue::cases, footprint::cases].into_iter().flat_map(|cases| cases());
    cases.map(|case| case.with(Install::Service).alone()).collect()
}

pub fn figure(text: &str) {
    eprintln!("  => {text}");
}

fn percentile(times: &[Duration], percent: usize) -> Duration {
    let mut times = times.to_vec();
    times.sort();
    times[(times.len() * percent).div_ceil(100) - 1]
}

fn bare_watch() -> Result<String> {
    Ok(agent::binary()?.trim_end_matches("resize-agent").to_owned() + "examples/bare_watch")
}
