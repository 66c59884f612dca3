//! The replay of one file under an HPA: a right-sized service beside an untouched twin, on a node that always has room.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;

use super::plot;
use super::policy_file::WrittenHpa;
use crate::model::policy::{Moves, RightSizeBlock};
use crate::model::{Amounts, Bytes, MilliCpu, Resources, text};
use crate::plugin::output::{ReplayFormat, Rounded, in_cores, lasted, say, width};
use crate::plugin::table::{Cell, Table};
use crate::sim::services::{self, Comparison, HpaRules, Moment, Service};
use crate::sim::{Score, Setup, Sizer, Trace};

/// The work grows with the time that is replayed, which goes by seconds.
const LONGEST_SPAN: Duration = Duration::from_hours(31 * 24);
/// An HPA has no figures before then.
const SHORTEST_SPAN: Duration = Duration::from_mins(1);

pub fn run(
    file: &Path,
    trace: &Trace,
    request: Amounts,
    block: RightSizeBlock,
    WrittenHpa { rules, left_out }: &WrittenHpa,
    format: Option<ReplayFormat>,
) -> anyhow::Result<()> {
    let span = Trace::span([trace]).map(|(first, last)| last.saturating_sub(first)).unwrap_or_default();
    let (shown, least, most) = (file.display(), lasted(SHORTEST_SPAN), lasted(LONGEST_SPAN));
    ensure!(
        (SHORTEST_SPAN..=LONGEST_SPAN).contains(&span),
        "{shown} spans {}, and a replay under an HPA takes from {least} to {most}",
        lasted(span)
    );
    if !left_out.is_empty() {
        eprintln!("Left out of the HPA: {}.", text::list(left_out));
    }
    let peak = trace.0.iter().filter_map(|sample| sample.used).fold(Amounts::default(), Amounts::max);
    let node_size = (peak + request).scaled(2 * u64::from(rules.max_replicas), 1);
    let play = |sizer| {
        let setup = Setup { node_size, sizer, seed: 1, sizes_at_creation: true };
        services::run(&[Service { trace, request, hpa: *rules }], setup, Duration::ZERO)
    };
    let sized = play(Sizer::Agent(RightSizeBlock { moves: Some(Moves::Never), ..block }));
    let [moments, twin] = [sized.moments, play(Sizer::Template).moments].map(|each| each.concat());
    match format {
        Some(ReplayFormat::Csv) => print_csv(&moments, &twin),
        None => print_summary([&moments, &twin], &sized.score, *rules, span),
    }
}

/// A row for each sync of the HPA at which anything has changed.
fn print_csv(sized: &[Moment], twin: &[Moment]) -> anyhow::Result<()> {
    let mut csv = String::from(
        "seconds,cpu,memory,replicas,cpu_request,memory_request,twin_replicas,twin_cpu_request,twin_memory_request",
    );
    let amounts = |Amounts { cpu, memory }| format!("{},{}", in_cores(cpu), memory.0);
    let state = |moment: &Moment| format!("{},{}", moment.replicas, amounts(moment.requested));
    let mut last = String::new();
    for (sized, twin) in sized.iter().zip(twin) {
        let row = format!("{},{},{}", amounts(sized.used), state(sized), state(twin));
        if row != last {
            write!(csv, "\n{},{row}", sized.at.as_secs())?;
            last = row;
        }
    }
    say(&csv)
}

fn print_summary([sized, twin]: [&[Moment]; 2], score: &Score, rules: HpaRules, span: Duration) -> anyhow::Result<()> {
    let mut comparison = Comparison::default();
    comparison.add(sized, twin, Duration::ZERO);
    let HpaRules { min_replicas, max_replicas, .. } = rules;
    let targets = text::list(rules.targets().map(|(resource, target)| format!("{resource} at {target}")));
    say(&format!("{} under an HPA with {min_replicas} to {max_replicas} replicas, and {targets}.\n", lasted(span)))?;
    let row = |(label, side, resizes): (&str, _, f64)| {
        let Amounts { cpu, memory } = comparison.mean_requested(side);
        let replicas = format!("{:.2}", comparison.mean_replicas(side));
        [label.into(), replicas, cpu.rounded(), memory.rounded(), format!("{resizes:.1}")].map(Cell::from).into()
    };
    let rows = [("twin", comparison.twin, 0.0), ("sized", comparison.sized, score.resizes_per_pod_day())];
    Table::new(["", "REPLICAS", "CPU", "MEMORY", "RESIZES"], None).print(rows.map(row))?;
    say("\nCPU and MEMORY are the mean requests of all replicas together.")?;
    say("RESIZES are for each Pod and day. The twin is untouched.")?;
    say(&format!("Right-sizing has saved {:.1}% of the CPU requests.", comparison.saved::<MilliCpu>() * 100.0))?;
    say(&format!(
        "It had more replicas than the twin for {:.2}% of the time, and fewer for {:.2}%.\n",
        comparison.with_more_replicas() * 100.0,
        comparison.with_fewer_replicas() * 100.0
    ))?;

    let room = width().unwrap_or(80);
    let counts = [twin, sized].map(|moments| moments.iter().map(|it| it.replicas as usize).collect::<Vec<_>>());
    say(&plot::draw_counts("replicas", &[("twin".into(), &counts[0]), ("sized".into(), &counts[1])], room))?;
    let seen: Vec<_> = sized.iter().map(|moment| (moment.used, Resources::only_requests(moment.requested))).collect();
    say(&format!("\n{}\n\n{}", plot::draw::<MilliCpu>(&seen, room), plot::draw::<Bytes>(&seen, room)))
}
