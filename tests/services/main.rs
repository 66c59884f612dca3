//! Plays traces as services under HPAs, right-sized and as untouched twins, on nodes that are packed and drained.
//!
//! The aim is other replicas than the twin's for under 1% of the time.
//!
//! usage: `cargo test --release --test services -- DIRECTORY --nodes LIST [OPTIONS] [BLOCK...]`

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use resize_agent::internals::model::policy::Utilization;
use resize_agent::internals::model::{MilliCpu, Quantities, resources_map};
use resize_agent::internals::plugin::replay::input;
use resize_agent::internals::plugin::replay::policy_file::PolicyFile;
use resize_agent::internals::plugin::replay::samples::Dialect;
use resize_agent::internals::sim::services::{self, Comparison, HpaRules, Service};
use resize_agent::internals::sim::{Setup, Sizer, Trace};

const UNSCORED: Duration = Duration::from_hours(3 * 24);

#[derive(Parser)]
struct Args {
    directory: PathBuf,
    /// The rightSize blocks to try, such as '{horizon: 1h}'
    #[arg(default_value = "{}")]
    blocks: Vec<String>,
    /// What each node has allocatable
    #[arg(long, value_parser = resources_map::parse_list)]
    nodes: Quantities,
    /// The first day's peak and half as much again is what so many replicas request. minReplicas is 3
    #[arg(long, default_value = "3")]
    sized_for: u64,
    /// The target for CPU, in percent
    #[arg(long, default_value = "70")]
    target: NonZeroU32,
    /// Takes the other half of the files, which was used while the code was written
    #[arg(long)]
    tuned_on: bool,
    #[arg(long, default_value = "1")]
    seed: u64,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let node_size = args.nodes.amounts();
    let files =
        input::directory(&args.directory, &Dialect::default())?.into_iter().skip((!args.tuned_on).into()).step_by(2);
    let traces: Vec<_> = files.map(|(_, trace)| trace).collect();
    let hpa = HpaRules { min_replicas: 3, max_replicas: 20, cpu: Some(Utilization(args.target)), memory: None };
    let service = |trace| {
        let whole = Trace::template(trace);
        let mut request = whole.share(1, 3);
        request.cpu = whole.share(1, args.sized_for).cpu;
        Service { trace, request, hpa }
    };
    let services: Vec<_> = traces.iter().map(service).filter(|it| it.request.fits_in(node_size.scaled(3, 5))).collect();
    let from = Trace::span(&traces).context("the files have no rows")?.0 + UNSCORED;
    let play =
        |sizer| services::run(&services, Setup { node_size, sizer, seed: args.seed, sizes_at_creation: true }, from);

    let twins = play(Sizer::Template);
    println!("{} services. Untouched, they take {:.1} nodes.\n", services.len(), twins.score.mean_nodes());
    println!(
        "| Block | Replicas, and the twins' | CPU saved | Nodes | More replicas | At most | Fewer | At most for | Resizes | Moves | Out of CPU |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|---|");
    for text in &args.blocks {
        let block = PolicyFile::parse(&format!("rightSize: {text}")).with_context(|| text.clone())?.block;
        let sized = play(Sizer::Agent(block));
        let mut all = Comparison::default();
        sized.moments.iter().zip(&twins.moments).for_each(|(sized, twin)| all.add(sized, twin, from));
        println!(
            "| {text} | {:.2}, {:.2} | {:.1}% | {:.1} | {:.3}% | {} | {:.3}% | {:?} | {:.1} | {:.3} | {:.4}% |",
            all.mean_replicas(all.sized),
            all.mean_replicas(all.twin),
            all.saved::<MilliCpu>() * 100.0,
            sized.score.mean_nodes(),
            all.with_more_replicas() * 100.0,
            all.most_extra_replicas,
            all.with_fewer_replicas() * 100.0,
            all.longest_with_fewer,
            sized.score.resizes_per_pod_day(),
            sized.score.moves_per_pod_day(),
            sized.score.out_of_cpu() * 100.0,
        );
    }
    Ok(())
}
