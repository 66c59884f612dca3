//! Reads a container's use from files, as spreadsheets, dashboards and Prometheus export it.

mod amounts;
mod columns;
mod number;
mod sheet;
mod times;

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use jiff::tz::TimeZone;

use self::amounts::{CpuUnit, Measure, MemoryUnit};
use self::columns::Layout;
use self::number::DecimalMark;
use self::sheet::Sheet;
use self::times::DateOrder;
use crate::model::{Amounts, Bytes, MilliCpu};
use crate::sim::Sample;

// The flags that settle what a file leaves open.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "What a file leaves open")]
pub struct Dialect {
    /// The order in a date such as 1/2/2026, or serial for a spreadsheet's count of days
    #[arg(long, ignore_case = true)]
    dates: Option<DateOrder>,
    /// The zone of times that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "NAME", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
    /// The unit of a CPU figure that has none
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    cpu_unit: Option<CpuUnit>,
    /// The unit of a memory figure that has none
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    memory_unit: Option<MemoryUnit>,
    /// The decimal mark in a number such as 1,024
    #[arg(long, value_name = "MARK", ignore_case = true)]
    decimal: Option<DecimalMark>,
}

/// What a row stands for where a file has a column for each Pod.
#[derive(Clone, Copy)]
pub enum Replicas {
    Busiest,
    Sum,
}

/// One resource's use, in the order of time.
pub struct Series<U>(Vec<(Duration, Option<U>)>);

/// A file that has both resources.
pub fn parse(input: &str, dialect: &Dialect) -> anyhow::Result<Vec<Sample>> {
    let sheet = Sheet::parse(input)?;
    let Layout { time, cpu, memory } = Layout::of(&sheet)?;
    let mark = dialect.decimal.or_else(|| DecimalMark::shown_by(cpu.cells().chain(memory.cells())));
    let rows = times::read(&sheet, &time, dialect, mark)?;
    let cpu = amounts::read(&sheet, cpu, &rows, dialect, mark)?;
    join(&cpu, &amounts::read(&sheet, memory, &rows, dialect, mark)?)
}

/// A file that has one.
pub fn parse_one<U: Measure>(input: &str, dialect: &Dialect, replicas: Replicas) -> anyhow::Result<Series<U>> {
    let sheet = Sheet::parse(input)?;
    let (time, pods) = columns::of_one::<U>(&sheet)?;
    let mark = dialect.decimal.or_else(|| DecimalMark::shown_by(pods.iter().flat_map(|column| column.cells())));
    let rows = times::read(&sheet, &time, dialect, mark)?;
    let mut merged: Vec<_> = rows.iter().map(|row| (row.at, None::<U>)).collect();
    for column in pods {
        let Series(one) = amounts::read::<U>(&sheet, column, &rows, dialect, mark)?;
        for ((_, all), (_, used)) in merged.iter_mut().zip(one) {
            *all = all.iter().copied().chain(used).reduce(|one, other| match replicas {
                Replicas::Busiest => one.max(other),
                Replicas::Sum => one + other,
            });
        }
    }
    Ok(Series(merged))
}

/// Two exports may differ in their step, and by some seconds, so the finer one gives the times.
pub fn join(cpu: &Series<MilliCpu>, memory: &Series<Bytes>) -> anyhow::Result<Vec<Sample>> {
    let times: Vec<_> = if memory.0.len() > cpu.0.len() { memory.times().collect() } else { cpu.times().collect() };
    let both = times.iter().zip(cpu.nearest(&times).zip(memory.nearest(&times)));
    let sample = |(at, (cpu, memory)): (&Duration, (Option<_>, _))| Sample {
        at: *at,
        used: cpu.zip(memory).map(|(cpu, memory)| Amounts { cpu, memory }),
    };
    let samples: Vec<_> = both.map(sample).collect();
    ensure!(samples.iter().any(|sample| sample.used.is_some()), "there is no row with both cpu and memory");
    Ok(samples)
}

impl<U: Copy> Series<U> {
    fn times(&self) -> impl Iterator<Item = Duration> {
        self.0.iter().map(|(at, _)| *at)
    }

    /// For each time, the value that is at most half a step away.
    fn nearest(&self, times: &[Duration]) -> impl Iterator<Item = Option<U>> {
        let reach = usual_step(self.times()) / 2;
        times.iter().map(move |wanted| {
            let next = self.0.partition_point(|(at, _)| at < wanted);
            let around = self.0[next.saturating_sub(1)..].iter().take(2);
            let (at, used) = around.min_by_key(|(at, _)| at.abs_diff(*wanted))?;
            used.filter(|_| at.abs_diff(*wanted) <= reach)
        })
    }
}

/// The median time from one row to the next.
pub fn usual_step(times: impl Iterator<Item = Duration>) -> Duration {
    let times: Vec<_> = times.collect();
    let mut steps: Vec<_> = times.windows(2).map(|pair| pair[1].abs_diff(pair[0])).collect();
    steps.sort_unstable();
    steps.get(steps.len() / 2).copied().unwrap_or_default()
}

/// Gives an error the place of its row.
fn at_row<T>(sheet: &Sheet, index: usize, result: anyhow::Result<T>) -> anyhow::Result<T> {
    result.with_context(|| sheet.place(index))
}
