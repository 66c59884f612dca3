//! Benchmarks. Each prints its figures beside their baseline, and checks only that what it timed did happen.

mod at_creation;
pub mod bad_weather;
mod boost;
mod bulk;
mod controller;
mod cpu_request;
mod fleet;
mod footprint;
mod growth;
mod pause;
mod reported;
mod rescue;
mod shrink;
mod timing;
mod trim;
mod workloads;

use std::time::Duration;

use crate::harness::prelude::*;

pub fn all() -> Vec<Case> {
    let subjects = [
        (growth::cases(), Install::Shipped),
        (shrink::cases(), Install::Shipped),
        (fleet::cases(), Install::Stopped),
        (rescue::cases(), Install::Service),
        (footprint::cases(), Install::Service),
        (pause::cases(), Install::Service),
        (bad_weather::cases(), Install::Shipped),
        (cpu_request::cases(), Install::Shipped),
        (boost::cases(), Install::Shipped),
        (trim::cases(), Install::Shipped),
        (at_creation::cases(), Install::Stopped),
        (controller::cases(), Install::Stopped),
        (workloads::cases(), Install::Stopped),
    ];
    let staged = |(cases, install): (Vec<Case>, Install)| cases.into_iter().map(move |case| case.with(install).alone());
    subjects.into_iter().flat_map(staged).collect()
}

pub fn figure(text: &str) {
    eprintln!("  => {text}");
}

pub fn percentile(times: &[Duration], percent: usize) -> Duration {
    let mut times = times.to_vec();
    times.sort();
    times[(times.len() * percent).div_ceil(100) - 1]
}

fn bare_watch() -> Result<String> {
    Ok(agent::binary()?.trim_end_matches("resize-agent").to_owned() + "examples/bare_watch")
}
