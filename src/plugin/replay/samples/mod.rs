//! Reads a container's use from files, as spreadsheets, dashboards and Prometheus export it.

mod amounts;
mod columns;
mod dialect;
mod names;
mod number;
mod series;
mod sheet;
mod times;

use self::amounts::Measure;
use self::columns::Layout;
pub use self::dialect::Dialect;
use self::number::DecimalMark;
use self::series::Series;
pub use self::series::{join, usual_step};
use self::sheet::Sheet;
use crate::sim::Sample;

/// What a row stands for where a file has a column for each Pod.
#[derive(Clone, Copy)]
pub enum Replicas {
    Busiest,
    Sum,
}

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
