//! Replays a directory of traces with `kubectl resize replay` under `horizon: 1h`, beside a model of VPA's recommender.
//!
//! The targets are at most 0.4 of VPA's memory slack with 0.1% of samples over the request, 0.65 of its CPU slack with
//! 1.2% over, and 12 resizes a day.
//!
//! usage: `cargo test --release --test traces -- DIRECTORY`

#![allow(clippy::cast_precision_loss, reason = "the counts are small, and the figures are floats")]

mod nodes;
mod trace;
mod vpa;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::trace::{DAY, Pair, Trace};

/// Both sizers are still learning then.
const UNSCORED_DAYS: f64 = 2.0;

fn main() -> Result<()> {
    let directory = std::env::args().nth(1).context("give the directory of the traces")?;
    let mut files: Vec<PathBuf> = std::fs::read_dir(directory)?.flatten().map(|file| file.path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "csv"));
    files.sort();
    ensure!(files.len() > 1, "it needs at least two CSV files");
    let ours = files.iter().map(|path| Trace::replay(path)).collect::<Result<Vec<_>>>()?;
    let theirs: Vec<_> = ours.iter().map(vpa::replay).collect();

    println!("| Jobs | Sizer | Memory slack | Over | CPU slack | Over | Resizes a day | The most of any job |");
    println!("|---|---|---|---|---|---|---|---|");
    for (half, first) in [("tuned on", 0), ("held out", 1)] {
        for (sizer, traces) in [("VPA's model", &theirs), ("The agent", &ours)] {
            let scores: Vec<_> = traces.iter().skip(first).step_by(2).map(Score::of).collect();
            let mean = |figure: fn(&Score) -> f64| scores.iter().map(figure).sum::<f64>() / scores.len() as f64;
            println!(
                "| {} {half} | {sizer} | {:.1}% | {:.3}% | {:.1}% | {:.2}% | {:.1} | {:.1} |",
                scores.len(),
                mean(|score| score.slack.memory),
                mean(|score| score.over.memory),
                mean(|score| score.slack.cpu),
                mean(|score| score.over.cpu),
                mean(|score| score.daily_resizes),
                scores.iter().map(|score| score.daily_resizes).fold(0.0, f64::max),
            );
        }
    }
    println!("\n| Reserve | Growths | That had to wait |\n|---|---|---|");
    for share in [0.0, 0.02, 0.05, 0.1] {
        let nodes::Waits { growths, waited } = nodes::simulate(&ours, share, UNSCORED_DAYS * DAY);
        println!("| {:.0}% | {growths} | {:.1}% |", share * 100.0, 100.0 * f64::from(waited) / f64::from(growths));
    }
    Ok(())
}

/// One job's figures. Slack and samples over the request are in percent.
struct Score {
    slack: Pair,
    over: Pair,
    daily_resizes: f64,
}

impl Score {
    fn of(trace: &Trace) -> Self {
        let rows: Vec<_> = trace.0.iter().filter(|row| row.seconds >= UNSCORED_DAYS * DAY).collect();
        let slack = |part: fn(Pair) -> f64| {
            let unused: f64 = rows.iter().map(|row| (part(row.request) - part(row.used)).max(0.0)).sum();
            100.0 * unused / rows.iter().map(|row| part(row.request)).sum::<f64>()
        };
        let over = |part: fn(Pair) -> f64| {
            100.0 * rows.iter().filter(|row| part(row.used) > part(row.request)).count() as f64 / rows.len() as f64
        };
        let resizes = rows.windows(2).filter(|pair| pair[0].request != pair[1].request).count();
        let span = rows.last().zip(rows.first()).map_or(0.0, |(last, first)| last.seconds - first.seconds);
        Self { slack: Pair::from_fn(slack), over: Pair::from_fn(over), daily_resizes: resizes as f64 * DAY / span }
    }
}
