//! `kubectl resize replay`: the agent's sizer over a file of past use. It needs no cluster.

mod plot;
pub mod samples;

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::{Args, ValueEnum};

use self::samples::Sample;
use super::output::{Rounded, lasted, say, width};
use super::table::{Cell, Table};
use crate::features::right_size::replay::Replay;
use crate::model::policy::{Mode, RightSizeBlock};
use crate::model::{Amounts, Bytes, MilliCpu, Quantities, Resources, resources_map};

const MAX_BYTES: u64 = 64 << 20;
/// Rows that are further apart have a gap between them, unless that is the file's usual step.
const LONGEST_STEP: Duration = Duration::from_hours(1);
const LONGEST_USUAL_STEP: Duration = Duration::from_hours(24);
/// The work grows with the time that is replayed.
const LONGEST_SPAN: Duration = Duration::from_hours(10 * 365 * 24);

// The arguments of `replay`.
#[derive(Args)]
pub struct ReplayArgs {
    /// One container's use, with the columns seconds, cpu and memory; - is standard input
    #[arg(value_name = "FILE.csv")]
    file: PathBuf,
    /// The requests that it starts with, such as cpu=1,memory=2Gi
    #[arg(long, value_name = "LIST", value_parser = resources_map::parse_list)]
    requests: Quantities,
    /// Its limits [default: none]
    #[arg(long, value_name = "LIST", value_parser = resources_map::parse_list)]
    limits: Option<Quantities>,
    /// A policy whose rightSize block is to be tried, as if its mode were Apply
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// csv prints each row with the sizes in force before it was seen
    #[arg(short, long)]
    output: Option<ReplayFormat>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ReplayFormat {
    Csv,
}

/// One row of the file, and the size that the container had then.
struct Step {
    sample: Sample,
    size: Resources,
}

pub fn run(args: &ReplayArgs) -> anyhow::Result<()> {
    let chosen = args.size()?;
    let in_file = |path: &Path| format!("cannot read {}", path.display());
    let block = match &args.policy {
        Some(path) => read(path).and_then(|text| block_in(&text)).with_context(|| in_file(path))?,
        None => RightSizeBlock::default(),
    };
    let samples = read(&args.file).and_then(|text| samples::parse(&text)).with_context(|| in_file(&args.file))?;

    let mut replay = Replay::new(block, chosen);
    let usual_step = usual_step(&samples);
    let mut last_seen = None;
    let mut steps = Vec::new();
    for sample in samples {
        steps.push(Step { sample, size: replay.size() });
        if let Some(used) = sample.used {
            let elapsed = sample.at.saturating_sub(last_seen.replace(sample.at).unwrap_or(sample.at));
            replay.see(used, if elapsed > LONGEST_STEP.max(usual_step * 2) { usual_step } else { elapsed });
            ensure!(replay.watched() <= LONGEST_SPAN, "{} covers more than ten years", args.file.display());
        }
    }
    match args.output {
        Some(ReplayFormat::Csv) => print_csv(&steps),
        None => print_summary(&steps, chosen, replay.watched(), block.learn()),
    }
}

fn usual_step(samples: &[Sample]) -> Duration {
    let mut steps: Vec<_> = samples.windows(2).map(|pair| pair[1].at.saturating_sub(pair[0].at)).collect();
    steps.sort_unstable();
    steps.get(steps.len() / 2).copied().unwrap_or_default().min(LONGEST_USUAL_STEP)
}

impl ReplayArgs {
    /// As in a Pod, a request that is left out is the limit.
    fn size(&self) -> anyhow::Result<Resources> {
        let limits = self.limits.unwrap_or_default();
        let requests = self.requests.or(limits);
        ensure!(requests.cpu.is_some() && requests.memory.is_some(), "--requests needs both cpu and memory");
        ensure!(requests.amounts().fits_in(limits.or(requests).amounts()), "a request is above its limit");
        Ok(Resources { requests, limits })
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    let source: Box<dyn Read> = if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn block_in(policy: &str) -> anyhow::Result<RightSizeBlock> {
    let block = RightSizeBlock::from_policy_file(policy).map_err(|cause| anyhow!(cause))?;
    ensure!(block.mode() != Mode::Never, "its rightSize.mode is Never, so there is nothing to try");
    Ok(block)
}

fn print_csv(steps: &[Step]) -> anyhow::Result<()> {
    let cores =
        |cpu: Option<MilliCpu>| cpu.map(|MilliCpu(n)| format!("{}.{:03}", n / 1000, n % 1000)).unwrap_or_default();
    let bytes = |memory: Option<Bytes>| memory.map(|Bytes(n)| n.to_string()).unwrap_or_default();
    let mut text = String::from("seconds,cpu,memory,cpu_request,memory_request,cpu_limit,memory_limit");
    for Step { sample, size } in steps {
        write!(text, "\n{}", sample.at.as_secs_f64())?;
        let used = Quantities { cpu: sample.used.map(|used| used.cpu), memory: sample.used.map(|used| used.memory) };
        for Quantities { cpu, memory } in [used, size.requests, size.limits] {
            write!(text, ",{},{}", cores(cpu), bytes(memory))?;
        }
    }
    say(&text)
}

fn print_summary(steps: &[Step], chosen: Resources, watched: Duration, learn: Duration) -> anyhow::Result<()> {
    let span = steps
        .first()
        .zip(steps.last())
        .map_or(Duration::ZERO, |(first, last)| last.sample.at.saturating_sub(first.sample.at));
    let resizes = steps.windows(2).filter(|pair| pair[0].size != pair[1].size).count();
    let seen: Vec<_> = steps.iter().filter_map(|step| Some((step.sample.used?, step.size))).collect();
    let daily = (resizes as u64 * 864_000).checked_div(span.as_secs()).filter(|_| span >= Duration::from_hours(24));
    let daily = daily.map(|tenths| format!(", or {}.{} a day", tenths / 10, tenths % 10)).unwrap_or_default();
    say(&format!("{} samples over {}. Resizes: {resizes}{daily}.", seen.len(), lasted(span)))?;
    if seen.len() < steps.len() {
        say(&format!("Rows that lack a value, and count as gaps: {}.", steps.len() - seen.len()))?;
    }
    if watched < span * 9 / 10 {
        say(&format!("Without the gaps between them, the rows cover {}.", lasted(watched)))?;
    }
    if watched < learn {
        say(&format!(
            "Nothing is lowered in the first {}, and the file is shorter.",
            humantime::format_duration(learn)
        ))?;
    }
    let unchanged: Vec<_> = seen.iter().map(|(used, _)| (*used, chosen)).collect();
    say("")?;
    Table::new(["", "", "MEAN REQUEST", "SLACK", "OVER REQUEST", "OVER LIMIT"], None).print([
        score::<MilliCpu>("as given", &unchanged),
        score::<MilliCpu>("right-sized", &seen),
        score::<Bytes>("as given", &unchanged),
        score::<Bytes>("right-sized", &seen),
    ])?;
    let room = width().unwrap_or(80);
    say(&format!("\n{}\n\n{}", plot::draw::<MilliCpu>(&seen, room), plot::draw::<Bytes>(&seen, room)))
}

/// Slack is the share of the request that is unused. The other two are shares of the samples.
fn score<U: Rounded>(label: &str, seen: &[(Amounts, Resources)]) -> Vec<Cell> {
    let percent = |part: u128, whole: u128| {
        let hundredths = (part * 10_000).div_ceil(whole.max(1));
        format!("{}.{:02}%", hundredths / 100, hundredths % 100)
    };
    let count = seen.len() as u128;
    let request = |size: &Resources| U::part(size.requests.amounts());
    let requested: u128 = seen.iter().map(|(_, size)| u128::from(request(size).count())).sum();
    let unused = seen.iter().map(|(used, size)| u128::from((request(size) - U::part(*used)).count())).sum();
    let over = |side: fn(&Resources) -> Quantities| {
        let is_over =
            |(used, size): &&(Amounts, Resources)| U::of(side(size)).is_some_and(|most| U::part(*used) > most);
        percent(seen.iter().filter(is_over).count() as u128, count)
    };
    let has_limit = seen.iter().any(|(_, size)| U::of(size.limits).is_some());
    let mean = U::from_count((requested / count.max(1)).try_into().unwrap_or(u64::MAX));
    let over_limit = if has_limit { over(|size| size.limits) } else { "-".into() };
    let cells = [mean.rounded(), percent(unused, requested), over(|size| size.requests), over_limit];
    [U::NAME.into(), label.into()].into_iter().chain(cells.map(Cell::from)).collect()
}
