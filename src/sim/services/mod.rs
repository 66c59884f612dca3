//! Traces as services under HPAs. The clock goes by seconds here, because an agent races the HPA for a rising load.

mod comparison;
mod deployment;
mod hpa;
mod metrics;

use std::time::Duration;

pub use self::comparison::Comparison;
pub use self::deployment::{Moment, Service};
pub use self::hpa::HpaRules;

use self::deployment::Deployment;
use super::clock::Clock;
use super::cluster::{BETWEEN_DRAINS, Cluster, Setup};
use super::score::Score;
use super::trace::Trace;

const BEAT: Duration = Duration::from_secs(1);

pub struct Outcome {
    pub score: Score,
    /// By service.
    pub moments: Vec<Vec<Moment>>,
}

/// There are no rollouts. The score leaves out the time before `scored_from`.
pub fn run(services: &[Service], setup: Setup, scored_from: Duration) -> Outcome {
    let (first, last) = Trace::span(services.iter().map(|service| service.trace)).unwrap_or_default();
    let mut random = fastrand::Rng::with_seed(setup.seed);
    let mut cluster = Cluster::new(setup, services.len());
    let mut deployments: Vec<_> =
        services.iter().enumerate().map(|(index, service)| Deployment::new(index, *service, &mut random)).collect();
    let mut score = Score::new(BEAT);

    for at in (first.as_secs()..=last.as_secs()).map(Duration::from_secs) {
        let before = cluster.writes();
        cluster.begin_beat(Clock::at(at, first, BEAT));
        for deployment in &mut deployments {
            deployment.scale(&mut cluster, at);
        }
        let drained =
            if at.as_secs().is_multiple_of(BETWEEN_DRAINS.as_secs()) { cluster.begin_drain() } else { Vec::new() };
        for index in &drained {
            deployments[*index].evict_from_cordoned_node(&mut cluster);
        }
        cluster.settle();
        let moved = [drained, cluster.take_moved()].concat();
        for index in &moved {
            deployments[*index].replace_evicted_pods(&mut cluster);
        }
        cluster.remove_empty_nodes();
        for deployment in &mut deployments {
            deployment.play(&mut cluster, at, BEAT);
        }
        if at >= scored_from {
            score.add_beat(cluster.nodes(), moved.len() as u64, cluster.writes().since(before));
        }
    }
    Outcome { score, moments: deployments.into_iter().map(|deployment| deployment.moments).collect() }
}
