//! A model of a cluster, on which every node's engine and the controller's governor run as they do in the programs.

mod api;
mod clock;
mod cluster;
mod controller;
mod node;
mod player;
mod program;
mod scheduler;
mod score;
pub mod services;
mod trace;
pub mod vpa;
mod workload;

use std::time::Duration;

pub use self::cluster::{Setup, Sizer};
pub use self::player::{Fixed, Player, Traits};
pub use self::score::Score;
pub use self::trace::{Sample, Trace};
pub use self::workload::{Replacement, Row};

use self::clock::{BEAT, Clock};
use self::cluster::{BETWEEN_DRAINS, Cluster};
use self::workload::Workload;

/// The mean time between two rollouts of a workload.
const BETWEEN_ROLLOUTS: Duration = Duration::from_hours(3 * 24);
/// Every sizer is still learning then.
const UNSCORED: Duration = Duration::from_hours(3 * 24);

#[derive(Debug)]
pub struct Outcome {
    pub score: Score,
    /// The time at the start that the score leaves out.
    pub unscored: Duration,
    /// How many nodes there were at each beat.
    pub nodes: Vec<usize>,
    /// For each scored beat, with the emptiest node counted only as far as it is filled, so that clusters can be added up.
    pub filled_nodes: Vec<f64>,
    /// One for each sample, in the order of time.
    pub rows: Vec<Row>,
}

/// Plays each trace as a Deployment of one Pod, which runs from the trace's first sample to its last.
pub fn run(traces: &[Trace], setup: Setup) -> Outcome {
    let mut rows = Vec::new();
    let players: Vec<_> = traces.iter().map(Player::of).collect();
    let outcome = play(&players, Trace::span(traces).unwrap_or_default(), setup, |row| rows.push(row));
    Outcome { rows, ..outcome }
}

/// The time at the start of a replay that is not scored.
pub fn unscored(span: Duration) -> Duration {
    UNSCORED.min(span / 2)
}

/// Plays the time from `first` to `last`. The rows go to `on_row`, and are not kept.
pub fn play(
    players: &[Player],
    (first, last): (Duration, Duration),
    setup: Setup,
    mut on_row: impl FnMut(Row),
) -> Outcome {
    let unscored = unscored(last.saturating_sub(first));
    let mut outcome =
        Outcome { score: Score::new(BEAT), unscored, nodes: Vec::new(), filled_nodes: Vec::new(), rows: Vec::new() };
    let mut random = fastrand::Rng::with_seed(setup.seed);
    let mut cluster = Cluster::new(setup, players.len());
    let mut workloads: Vec<_> =
        players.iter().enumerate().map(|(index, player)| Workload::new(index, player, setup.sizer)).collect();

    for beat in first.as_secs() / BEAT.as_secs()..=last.as_secs() / BEAT.as_secs() {
        let at = Duration::from_secs(beat * BEAT.as_secs());
        let before = cluster.writes();
        cluster.begin_beat(Clock::at(at, first, BEAT));
        for workload in &mut workloads {
            let has_rollout = random.u64(..BETWEEN_ROLLOUTS.as_secs()) < BEAT.as_secs();
            workload.change(&mut cluster, at, has_rollout);
        }
        if at.as_secs().is_multiple_of(BETWEEN_DRAINS.as_secs()) {
            for index in cluster.begin_drain() {
                workloads[index].replace(&mut cluster, Replacement::Consolidated);
            }
        }
        let moves = replace_pods(&mut workloads, &mut cluster, at);

        for workload in &mut workloads {
            workload.play(&mut cluster, at, &mut on_row);
        }
        outcome.nodes.push(cluster.nodes().count());
        if at + BEAT > first + outcome.unscored {
            outcome.filled_nodes.push(cluster.filled_nodes());
            outcome.score.add_beat(cluster.nodes(), moves, cluster.writes().since(before));
        }
    }
    outcome
}

/// Lets the Pods that are to go end, and creates those that are missing. Returns how many were moved.
fn replace_pods(workloads: &mut [Workload], cluster: &mut Cluster, at: Duration) -> u64 {
    cluster.settle();
    for index in cluster.take_moved() {
        workloads[index].replace(cluster, Replacement::Moved);
    }
    for workload in &mut *workloads {
        workload.remove_leaving_pod(cluster);
    }
    let mut missing: Vec<_> = workloads.iter_mut().filter(|workload| workload.lacks_pod(at)).collect();
    // A drain is planned in the same order.
    missing.sort_by_key(|workload| std::cmp::Reverse(cluster.share_of_node(workload.last_request())));
    let mut moves = 0;
    for workload in missing {
        moves += u64::from(workload.is_moving());
        workload.create_pod(cluster, at);
    }
    cluster.remove_empty_nodes();
    cluster.settle();
    moves
}
