//! The replay of one file: the agent's sizer over one container's past use.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;

use super::plot;
use super::samples::usual_step;
use crate::features::right_size::replay::Replay;
use crate::model::policy::RightSizeBlock;
use crate::model::{Amounts, Bytes, MilliCpu, Quantities, Resources, Time};
use crate::plugin::output::{ReplayFormat, Rounded, in_cores, lasted, say, width};
use crate::plugin::table::{Cell, Table};
use crate::sim::{Sample, Trace};

/// Rows that are further apart have a gap between them, unless that is the file's usual step.
const LONGEST_STEP: Duration = Duration::from_hours(1);
const LONGEST_USUAL_STEP: Duration = Duration::from_hours(24);
/// The work grows with the time that is replayed.
const LONGEST_SPAN: Duration = Duration::from_hours(10 * 365 * 24);

/// One row of the file, and the size that the container had then.
struct Step {
    sample: Sample,
    size: Resources,
}

pub fn run(
    file: &Path,
    Trace(samples): Trace,
    chosen: Resources,
    block: RightSizeBlock,
    format: Option<ReplayFormat>,
) -> anyhow::Result<()> {
    let mut replay = Replay::new(block, chosen);
    let usual_step = usual_step(samples.iter().map(|sample| sample.at)).min(LONGEST_USUAL_STEP);
    let mut last_seen = None;
    let mut steps = Vec::new();
    for sample in samples {
        steps.push(Step { sample, size: replay.size() });
        if let Some(used) = sample.used {
            let elapsed = sample.at.saturating_sub(last_seen.replace(sample.at).unwrap_or(sample.at));
            let elapsed = if elapsed > LONGEST_STEP.max(usual_step * 2) { usual_step } else { elapsed };
            replay.see(used, elapsed, Time::default() + sample.at);
            ensure!(replay.watched() <= LONGEST_SPAN, "{} covers more than ten years", file.display());
        }
    }
    match format {
        Some(ReplayFormat::Csv) => print_csv(&steps),
        None => print_summary(&steps, chosen, replay.watched(), block.learn()),
    }
}

fn print_csv(steps: &[Step]) -> anyhow::Result<()> {
    let cores = |cpu: Option<MilliCpu>| cpu.map(in_cores).unwrap_or_default();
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
