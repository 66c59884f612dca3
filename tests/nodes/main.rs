//! Counts the nodes that a fleet of traces takes under the agent and under a model of VPA, and how often one runs out.
//!
//! The targets are in order of rank: out of memory for at most 0.005% of the time, out of CPU for at most 0.05%, at most
//! 0.85 of VPA's nodes on Google's traces and 0.65 on Bitbrains', no more moves than VPA, and 4 resizes a Pod-day.
//!
//! usage: `cargo test --release --test nodes -- DIRECTORY --nodes LIST [OPTIONS] [BLOCK...]`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use resize_agent::internals::model::{Quantities, resources_map};
use resize_agent::internals::plugin::replay::input;
use resize_agent::internals::plugin::replay::policy_file::PolicyFile;
use resize_agent::internals::plugin::replay::samples::Dialect;
use resize_agent::internals::sim::{self, Sample, Score, Setup, Sizer, Trace};

const DAY: u64 = 86_400;

#[derive(Parser)]
struct Args {
    directory: PathBuf,
    /// The rightSize blocks to try, such as '{move: Never}'
    #[arg(default_value = "{}")]
    blocks: Vec<String>,
    /// What each node has allocatable
    #[arg(long, value_parser = resources_map::parse_list)]
    nodes: Quantities,
    #[arg(long, default_value = "held-out")]
    half: Half,
    /// How often each file is used, each time rotated by another day
    #[arg(long, default_value = "1")]
    copies: u64,
    #[arg(long, default_value = "5")]
    seeds: u32,
    /// New Pods are scheduled at their templates' sizes
    #[arg(long)]
    without_admission_policy: bool,
}

/// Every other file, in the order of their names.
#[derive(Clone, Copy, ValueEnum)]
enum Half {
    TunedOn,
    HeldOut,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let node_size = args.nodes.amounts();
    let files = input::directory(&args.directory, &Dialect::default())?.into_iter().skip(args.half as usize).step_by(2);
    let files: Vec<_> = files.map(|(_, trace)| trace).collect();
    let copies = files.iter().flat_map(|trace| (0..args.copies).map(|days| rotated(trace, days)));
    let traces: Vec<_> = copies.filter(|trace| trace.suits(node_size)).collect();
    let scores = |sizer| -> Vec<_> {
        let sizes_at_creation = !args.without_admission_policy;
        let setup = |seed: u32| Setup { node_size, sizer, seed: seed.into(), sizes_at_creation };
        (1..=args.seeds).map(|seed| sim::run(&traces, setup(seed)).score).collect()
    };

    println!("{} workloads from {} files. The figures are means of {} seeds.\n", traces.len(), files.len(), args.seeds);
    println!(
        "| Sizer | Nodes | Of VPA's | Out of memory | Out of CPU | Moves | Resizes | Above request | Status writes |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let of_vpa = scores(Sizer::Vpa);
    print_row("VPA's model", &of_vpa, &of_vpa);
    for text in &args.blocks {
        let block = PolicyFile::parse(&format!("rightSize: {text}")).with_context(|| text.clone())?.block;
        print_row(text, &scores(Sizer::Agent(block)), &of_vpa);
    }
    Ok(())
}

/// The same hours of the day, beginning this many days later and going on with the first days at the end.
fn rotated(Trace(samples): &Trace, days: u64) -> Trace {
    let span = samples.last().map_or(DAY, |last| (last.at.as_secs() / DAY + 1) * DAY);
    let shifted = |sample: &Sample| {
        let at = (sample.at.as_secs() + span - days * DAY % span) % span;
        Sample { at: Duration::from_secs(at), ..*sample }
    };
    let mut samples: Vec<_> = samples.iter().map(shifted).collect();
    samples.sort_by_key(|sample| sample.at);
    Trace(samples)
}

fn mean(scores: &[Score], figure: fn(&Score) -> f64) -> f64 {
    scores.iter().map(figure).sum::<f64>() / scores.iter().map(|_| 1.0).sum::<f64>()
}

fn print_row(sizer: &str, scores: &[Score], of_vpa: &[Score]) {
    println!(
        "| {sizer} | {:.1} | {:.2} | {:.4}% | {:.4}% | {:.3} | {:.1} | {:.3}% | {:.1} |",
        mean(scores, Score::mean_nodes),
        mean(scores, Score::mean_nodes) / mean(of_vpa, Score::mean_nodes),
        mean(scores, Score::out_of_memory) * 100.0,
        mean(scores, Score::out_of_cpu) * 100.0,
        mean(scores, Score::moves_per_pod_day),
        mean(scores, Score::resizes_per_pod_day),
        mean(scores, Score::above_memory_request) * 100.0,
        mean(scores, Score::status_writes_per_pod_day),
    );
}
