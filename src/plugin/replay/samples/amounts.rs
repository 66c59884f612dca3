//! A column of CPU or of memory, and its unit.

use anyhow::{Context, bail, ensure};

use super::dialect::{CpuUnit, Dialect};
use super::names::words;
use super::number::{DecimalMark, Number, Scale};
use super::series::Series;
use super::sheet::{Column, Sheet};
use super::times::Row;
use crate::model::{Bytes, MilliCpu, quantity, text};
use crate::plugin::output::Rounded;

/// What exports write where there was no sample.
const NO_VALUE: [&str; 9] = ["", "-", "nan", "null", "n/a", "#n/a", "na", "undefined", "no data"];
/// Few containers use more, and a figure in another unit mostly is more.
const MOST_CORES: f64 = 128.0;
/// A column that never falls is a counter from here on.
const MOST_CORES_OF_A_RAMP: f64 = 16.0;
const MOST_BYTES: f64 = 1e14;
const MIB: f64 = 1_048_576.0;

/// A resource, as files give it. Its figures are in cores or in bytes.
pub trait Measure: Rounded {
    /// The words by which a header names it.
    const NAMES: &[&str];
    /// How many of the type's own units a core or a byte has.
    const COUNT_OF_ONE: f64;
    /// From this factor on, a unit is large.
    const LARGE: f64;

    fn factor(unit: &str, dialect: &Dialect) -> anyhow::Result<f64>;
    /// The unit that a flag gives to bare numbers.
    fn stated_unit(dialect: &Dialect) -> Option<&'static str>;
    /// Where no flag gives the unit: the index of a value that is absurd, and why. With `is_bare`, nothing names a unit.
    fn doubt(name: &str, values: &[Option<f64>], is_bare: bool) -> Option<(usize, String)>;
    /// Turns what is no use into gaps, or into use.
    fn mend(values: &mut [Option<f64>], rows: &[Row], dialect: &Dialect);
}

pub fn read<U: Measure>(
    sheet: &Sheet,
    column: &Column,
    rows: &[Row],
    dialect: &Dialect,
    mark: Option<DecimalMark>,
) -> anyhow::Result<Series<U>> {
    let usual = U::stated_unit(dialect).map(String::from).or_else(|| unit_in_header::<U>(&column.name, dialect));
    let mut is_bare = usual.as_deref().is_none_or(|unit| ["cores", "bytes"].contains(&unit));
    let mut one = |cell: &str| {
        if NO_VALUE.iter().any(|word| cell.eq_ignore_ascii_case(word)) {
            return Ok(None);
        }
        let (number, shown) = (Number::of(cell), || text::plain(cell, 64));
        let malformed = || quantity::Error::Malformed(shown());
        ensure!(!cell.starts_with(char::is_alphabetic), malformed());
        is_bare &= number.unit.is_empty();
        let unit = usual.as_deref().filter(|_| number.unit.is_empty()).unwrap_or(number.unit);
        let factor = U::factor(unit, dialect).with_context(|| format!("\"{}\"", shown()))?;
        let scale = if factor < U::LARGE { Scale::Small } else { Scale::Large };
        let value = number.value(mark, scale)?.ok_or_else(malformed)? * factor;
        ensure!(value >= 0.0, quantity::Error::Negative(shown()));
        ensure!(value <= MOST_BYTES, quantity::Error::OutOfRange(shown()));
        Ok(Some(value))
    };
    let values = rows.iter().map(|row| sheet.at_row(row.index, one(column.cell(row.index)).context(U::NAME)));
    let mut values = values.collect::<anyhow::Result<Vec<_>>>()?;
    if let Some((index, cause)) = U::doubt(&column.name, &values, is_bare).filter(|_| U::stated_unit(dialect).is_none())
    {
        let row = rows[index].index;
        bail!("{}: {}: \"{}\" {cause}", sheet.place(row), U::NAME, text::plain(column.cell(row), 64));
    }
    U::mend(&mut values, rows, dialect);
    Ok(Series(rows.iter().zip(values).map(|(row, value)| (row.at, value.map(counted))).collect()))
}

/// Rounds up, as the API server does, but not for the error of a float.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn counted<U: Measure>(value: f64) -> U {
    U::from_count((value * U::COUNT_OF_ONE * (1.0 - 1e-14)).ceil() as u64)
}

/// As in `Memory (MiB)` or `cpu_millicores`. A Pod's name gives none.
fn unit_in_header<U: Measure>(name: &str, dialect: &Dialect) -> Option<String> {
    let outside_of_pod_names = name.split(' ').filter(|part| part.matches('-').count() < 2);
    let words: Vec<_> = outside_of_pod_names.flat_map(words).collect();
    let is_unit = |word: &&String| *word == "%" || *word == "percent" || U::factor(word, dialect).is_ok();
    let is_legend = name.contains(['(', '[']) || words.iter().any(|word| U::NAMES.contains(&word.as_str()));
    words.iter().rfind(is_unit).filter(|_| is_legend).cloned()
}

fn peak(values: &[Option<f64>]) -> Option<(usize, f64)> {
    let known = values.iter().enumerate().filter_map(|(index, value)| Some((index, (*value)?)));
    known.max_by(|one, other| one.1.total_cmp(&other.1))
}

impl Measure for MilliCpu {
    const NAMES: &[&str] = &["cpu"];
    const COUNT_OF_ONE: f64 = 1e3;
    const LARGE: f64 = 1e-2;

    fn factor(unit: &str, dialect: &Dialect) -> anyhow::Result<f64> {
        ensure!(unit != "M", "it has a unit of memory");
        Ok(match unit.to_lowercase().as_str() {
            "" | "core" | "cores" | "vcpu" => 1.0,
            "m" | "mcpu" | "mcores" | "millicores" => 1e-3,
            "u" => 1e-6,
            "n" | "nanocores" => 1e-9,
            "%" | "percent" if dialect.cpu_unit == Some(CpuUnit::Percent) => 1e-2,
            "%" | "percent" => {
                bail!("a share may be of a core, a request or a node; for one core, add --cpu-unit percent")
            }
            _ => bail!("it has no unit of CPU; write cores, such as 0.25, or millicores, such as 250m"),
        })
    }

    fn stated_unit(dialect: &Dialect) -> Option<&'static str> {
        dialect.cpu_unit.map(|unit| match unit {
            CpuUnit::Cores | CpuUnit::Counter => "cores",
            CpuUnit::Millicores => "m",
            CpuUnit::Nanocores => "n",
            CpuUnit::Percent => "%",
        })
    }

    fn doubt(name: &str, values: &[Option<f64>], is_bare: bool) -> Option<(usize, String)> {
        let (index, peak) = peak(values).filter(|_| is_bare)?;
        let known: Vec<_> = values.iter().flatten().collect();
        let rises = known.windows(2).filter(|pair| pair[1] > pair[0]).count();
        let keeps_rising = peak > MOST_CORES_OF_A_RAMP && rises >= 5 && rises * 10 >= (known.len() - 1) * 9;
        let (likely, flag) = if keeps_rising || name.ends_with("_seconds_total") {
            ("is likely a counter of CPU seconds", "counter")
        } else if peak > MOST_CORES * 1e3 {
            ("is likely in nanocores", "nanocores")
        } else if peak > MOST_CORES {
            ("is likely in millicores", "millicores")
        } else {
            return None;
        };
        Some((
            index,
            format!("would be that many cores. The column {likely}; add --cpu-unit {flag}, or --cpu-unit cores"),
        ))
    }

    fn mend(values: &mut [Option<f64>], rows: &[Row], dialect: &Dialect) {
        if dialect.cpu_unit != Some(CpuUnit::Counter) {
            return;
        }
        let mut last = None;
        for (value, row) in values.iter_mut().zip(rows) {
            let Some(total) = *value else { continue };
            let rate = last.replace((total, row.at)).map(|(old, at)| (total - old) / row.at.abs_diff(at).as_secs_f64());
            // A counter falls at a restart.
            *value = rate.filter(|rate| *rate >= 0.0).map(|rate| (rate * 1e6).round() / 1e6);
        }
    }
}

impl Measure for Bytes {
    const NAMES: &[&str] = &["memory", "mem", "ram"];
    const COUNT_OF_ONE: f64 = 1.0;
    const LARGE: f64 = 1e9;

    fn factor(unit: &str, _: &Dialect) -> anyhow::Result<f64> {
        let lower = unit.to_lowercase();
        Ok(match lower.strip_suffix('b').unwrap_or(&lower) {
            // Kubernetes prints 1.2Gi in thousandths of a byte.
            _ if unit == "m" => 1e-3,
            "" | "bytes" => 1.0,
            "k" => 1e3,
            // Grafana's unit `short` writes Mil and Bil.
            "m" | "mil" => 1e6,
            "g" | "bil" => 1e9,
            "t" => 1e12,
            "ki" => 1024.0,
            "mi" => MIB,
            "gi" => MIB * 1024.0,
            "ti" => MIB * MIB,
            _ => bail!("it has no unit of memory; write bytes, or a unit such as MiB or MB"),
        })
    }

    fn stated_unit(dialect: &Dialect) -> Option<&'static str> {
        dialect.memory_unit.map(Into::into)
    }

    /// A container may use next to nothing at times. A file that is full of such rows has another unit than bytes.
    fn doubt(_: &str, values: &[Option<f64>], _: bool) -> Option<(usize, String)> {
        let is_tiny = |value: &Option<f64>| value.is_some_and(|bytes| bytes > 0.0 && bytes < MIB);
        let index = values.iter().position(is_tiny)?;
        let likely = match peak(values)?.1 {
            ..32.0 => "GiB",
            32.0..32_768.0 => "MiB",
            _ => "KiB",
        };
        let is_usual = values.iter().filter(|value| is_tiny(value)).count() * 10 > values.iter().flatten().count();
        is_usual.then(|| (index, format!("is less than 1Mi; if the column is in {likely}, add --memory-unit {likely}")))
    }

    /// No running container has no memory, so a 0 stands for a missing sample.
    fn mend(values: &mut [Option<f64>], _: &[Row], _: &Dialect) {
        for value in values {
            *value = value.filter(|bytes| *bytes > 0.0).map(|bytes| bytes.max(MIB));
        }
    }
}
