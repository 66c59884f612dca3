//! Whole clusters on `sim/`: many nodes' engines, and the controller.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::policy::RightSizeBlock;
use crate::model::{Amounts, Bytes, MilliCpu};
use crate::plugin::replay::policy_file::PolicyFile;
use crate::sim::{self, Outcome, Replacement, Row, Sample, Setup, Sizer, Trace};

const NODE: Amounts = Amounts { cpu: MilliCpu(4000), memory: Bytes::mib(4096) };
const ROWS_AN_HOUR: u64 = 12;

/// `used` gives the millicores and the MiB at each hour.
fn trace(hours: std::ops::Range<u64>, used: impl Fn(u64) -> (u64, u64)) -> Trace {
    let sample = |row| {
        let (cpu, memory) = used(row / ROWS_AN_HOUR);
        Sample {
            at: Duration::from_mins(row * 5),
            used: Some(Amounts { cpu: MilliCpu(cpu), memory: Bytes::mib(memory) }),
        }
    };
    Trace((hours.start * ROWS_AN_HOUR..hours.end * ROWS_AN_HOUR).map(sample).collect())
}

/// Its template takes most of a node, for its second hour. Otherwise it uses a tenth of one.
fn oversized(hours: u64) -> Trace {
    trace(0..hours, |hour| if hour == 1 { (2000, 2000) } else { (400, 400) })
}

fn agent() -> Sizer {
    Sizer::Agent(RightSizeBlock::default())
}

fn under(keys: &str) -> Sizer {
    Sizer::Agent(PolicyFile::parse(&format!("rightSize: {{{keys}}}")).unwrap().block)
}

fn run(traces: &[Trace], sizer: Sizer, seed: u64) -> Outcome {
    run_with(traces, Setup { node_size: NODE, sizer, seed, sizes_at_creation: true })
}

fn run_with(traces: &[Trace], setup: Setup) -> Outcome {
    let outcome = sim::run(traces, setup);
    assert_eq!(outcome.rows.len(), traces.iter().map(|trace| trace.0.len()).sum::<usize>());
    let mut requested = BTreeMap::<_, Amounts>::new();
    for row in &outcome.rows {
        let sum = requested.entry((row.at, row.node)).or_default();
        *sum = *sum + row.request;
        assert!(sum.fits_in(NODE), "{} has granted {sum} at {:?}", row.node, row.at);
    }
    outcome
}

fn rows_with(outcome: &Outcome, replacement: Replacement) -> impl Iterator<Item = &Row> {
    outcome.rows.iter().filter(move |row| row.replacement == Some(replacement))
}

#[test]
fn the_agents_free_nodes_that_the_templates_keep() {
    let traces = vec![oversized(24); 4];
    let [untouched, sized] = [Sizer::Template, under("horizon: 2h")].map(|sizer| run(&traces, sizer, 1));
    assert!(untouched.nodes.iter().all(|nodes| *nodes == 4));
    assert!(untouched.rows.iter().all(|row| row.request == traces[0].template()));
    assert_eq!((sized.nodes[0], sized.nodes.last()), (4, Some(&1)));
    assert!(rows_with(&sized, Replacement::Consolidated).count() > 0);
    assert!(sized.score.mean_nodes() < 2.0 && sized.score.out_of_memory() == 0.0, "{:?}", sized.score);
}

#[test]
fn workloads_that_peak_at_different_hours_share_a_node_and_those_that_peak_together_do_not() {
    let nodes_for = |hours_apart: u64, sizer| {
        let peaking_at = |peak| trace(0..60, move |hour| (if hour % 24 == peak { 1500 } else { 400 }, 300));
        let outcome = run(&[0, 1, 2, 3].map(|index| peaking_at(3 + index * hours_apart)), sizer, 1);
        assert!(outcome.score.out_of_cpu() == 0.0, "{:?}", outcome.score);
        outcome.nodes.last().copied()
    };
    let [moving, staying] = ["learn: 25h", "learn: 25h, move: Never"].map(under);
    assert_eq!([nodes_for(5, moving), nodes_for(5, staying), nodes_for(0, moving)], [1, 2, 2].map(Some));
}

#[test]
fn a_pod_is_moved_from_a_node_that_its_pods_outgrow() {
    let traces = vec![trace(0..12, |hour| (100, if (2..9).contains(&hour) { 700 } else { 1500 })); 4];
    let [moved, kept] = ["horizon: 2h", "horizon: 2h, move: Never"].map(|keys| run(&traces, under(keys), 1));
    assert_eq!((moved.nodes[8 * 60], moved.nodes.last()), (1, Some(&2)));
    assert_eq!([&moved, &kept].map(|outcome| rows_with(outcome, Replacement::Moved).count()), [2, 0]);
    assert!(moved.score.out_of_memory() < kept.score.out_of_memory() / 10.0, "{:?} {:?}", moved.score, kept.score);
}

#[test]
fn replacements_at_the_templates_size_get_no_node_drained_again_and_again() {
    let traces = vec![oversized(48); 3];
    let setup = Setup { node_size: NODE, sizer: under("horizon: 1h"), seed: 1, sizes_at_creation: false };
    let wide = trace(0..48, |_| (1000, 1000));
    let drains = rows_with(&run_with(&[traces, vec![wide]].concat(), setup), Replacement::Consolidated).count();
    // The autoscaler looks 192 times.
    assert!((1..=16).contains(&drains), "{drains}");
}

#[test]
fn a_new_pod_starts_with_what_the_controller_has_learned() {
    let traces = [trace(0..6 * 24, |_| (400, 400))];
    let outcome = run(&traces, agent(), 1);
    let later: Vec<_> = rows_with(&outcome, Replacement::Rollout).filter(|row| row.at.as_secs() > 4 * 3600).collect();
    assert!(!later.is_empty());
    for row in later {
        assert!((Bytes::mib(400)..traces[0].template().memory).contains(&row.request.memory), "{row:?}");
    }
}

#[test]
fn a_seed_gives_every_sizer_the_same_rollouts_and_one_sizer_the_same_run() {
    let traces = vec![oversized(12); 4];
    let rollouts = |outcome: &Outcome| {
        rows_with(outcome, Replacement::Rollout).map(|row| (row.at, row.workload)).collect::<Vec<_>>()
    };
    assert_eq!(run(&traces, agent(), 1).rows, run(&traces, agent(), 1).rows);
    let traces = vec![oversized(4 * 24); 4];
    let untouched = rollouts(&run(&traces, Sizer::Template, 1));
    assert_eq!(untouched, rollouts(&run(&traces, Sizer::Vpa, 1)));
    assert_ne!(untouched, rollouts(&run(&traces, Sizer::Template, 2)));
}

#[test]
fn a_node_is_out_for_as_long_as_its_pods_use_more_than_it_has() {
    // The last two days are scored, and for six of their hours the two Pods use 4,800m.
    let traces = vec![trace(0..96, |hour| (if (60..66).contains(&hour) { 2400 } else { 1000 }, 500)); 2];
    let score = run(&traces, Sizer::Template, 1).score;
    assert!((score.out_of_cpu() - 6.0 / 48.0).abs() < 0.001, "{score:?}");
    assert_eq!(
        [score.mean_nodes(), score.out_of_memory(), score.resizes_per_pod_day()].map(f64::to_bits),
        [1.0, 0.0, 0.0].map(f64::to_bits)
    );
}

#[test]
fn vpa_evicts_a_pod_whose_growth_does_not_fit() {
    let traces = vec![trace(0..48, |hour| (100, if hour < 25 { 1000 } else { 2000 })); 2];
    let outcome = run(&traces, Sizer::Vpa, 1);
    assert_eq!((outcome.nodes[0], outcome.nodes.last()), (1, Some(&2)));
    let moved: Vec<_> = rows_with(&outcome, Replacement::Moved).collect();
    assert!(matches!(moved[..], [row] if row.request.memory > Bytes::mib(2000)), "{moved:?}");
}

#[test]
fn a_workload_has_a_pod_from_its_first_row_to_its_last() {
    let large = |hours| trace(hours, |_| (2000, 2000));
    let outcome = run(&[large(0..2), large(1..3)], agent(), 1);
    assert_eq!([30, 90, 150].map(|minute| outcome.nodes[minute]), [1, 2, 1]);
}
