//! Colour, paragraphs and machine-readable output. All that is shown is made plain text first.

use std::io::Write;
use std::time::{Duration, SystemTime};

use console::{Style, Term};
use serde::Serialize;

use crate::model::{Bytes, Condition, MilliCpu, Time, Unit, text};

// The values of `--output`.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
}

// The same for `replay`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ReplayFormat {
    Csv,
}

pub fn say(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

pub fn complain(error: &anyhow::Error) {
    eprintln!("error: {}", text::plain(&format!("{error:#}"), 2000));
}

/// Prints `value` if the format is one for machines, and says whether it did.
pub fn for_machines(format: Option<Format>, value: &impl Serialize) -> anyhow::Result<bool> {
    match format {
        Some(Format::Json) => say(&serde_json::to_string_pretty(value)?)?,
        Some(Format::Yaml) => say(&format!("---\n{}", serde_saphyr::to_string(value)?.trim_end()))?,
        Some(Format::Wide) | None => return Ok(false),
    }
    Ok(true)
}

/// There is no colour in a pipe, or with `NO_COLOR`.
pub fn paint(text: &str, condition: Option<Condition>) -> String {
    let style = match condition {
        Some(Condition::Completed) => Style::new().green(),
        Some(Condition::Failed) => Style::new().red(),
        Some(Condition::Pending) => Style::new().yellow(),
        Some(Condition::InProgress) => Style::new().cyan(),
        None => Style::new(),
    };
    style.apply_to(text::plain(text, 1000)).to_string()
}

pub fn width() -> Option<usize> {
    Term::stdout().size_checked().map(|(_, columns)| usize::from(columns).clamp(20, 100))
}

/// Indented, and on a terminal wrapped between words.
pub fn paragraph(words: &str) -> String {
    let mut lines = vec![String::from(" ")];
    for word in text::plain(words, 2000).split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() == 1 || width().is_none_or(|width| line.len() + word.len() < width) => {
                line.extend([" ", word]);
            }
            _ => lines.push(format!("  {word}")),
        }
    }
    lines.join("\n")
}

/// The same, without the indent.
pub fn wrapped(words: &str) -> String {
    paragraph(words).lines().map(str::trim_start).collect::<Vec<_>>().join("\n")
}

/// As kubectl shows it: `45s`, `12m`, `3h`, `20d`.
pub fn age(since: Option<Time>) -> String {
    since.map_or("-".into(), |since| lasted(Time::from(SystemTime::now()).since(since)))
}

pub fn lasted(age: Duration) -> String {
    let units = [(Duration::from_hours(24), 'd'), (Duration::from_hours(1), 'h'), (Duration::from_mins(1), 'm')];
    let (unit, letter) = units.into_iter().find(|(unit, _)| age >= *unit * 2).unwrap_or((Duration::from_secs(1), 's'));
    format!("{}{letter}", age.as_secs() / unit.as_secs())
}

/// For a file of numbers: `0.250`.
pub fn in_cores(MilliCpu(count): MilliCpu) -> String {
    format!("{}.{:03}", count / 1000, count % 1000)
}

/// An amount as a report shows it, in at most six characters unless it is absurd.
pub trait Rounded: Unit {
    fn from_count(count: u64) -> Self;
    fn rounded(self) -> String;

    fn percent_of(self, whole: Self) -> Option<u64> {
        (u128::from(self.count()) * 100).checked_div(whole.count().into())?.try_into().ok()
    }
}

/// With one decimal under 100.
fn in_units(count: u64, unit: u64, suffix: &str) -> String {
    match (u128::from(count) * 10 + u128::from(unit) / 2) / u128::from(unit) {
        tenths @ ..1000 => format!("{}.{}{suffix}", tenths / 10, tenths % 10),
        tenths => format!("{}{suffix}", (tenths + 5) / 10),
    }
}

impl Rounded for MilliCpu {
    fn from_count(count: u64) -> Self {
        Self(count)
    }

    fn rounded(self) -> String {
        if self.0 < 10_000 { self.to_string() } else { in_units(self.0, 1000, "") }
    }
}

impl Rounded for Bytes {
    fn from_count(count: u64) -> Self {
        Self(count)
    }

    fn rounded(self) -> String {
        match self.0.div_ceil(Self::MIB.0) {
            ..10_000 => self.approx().to_string(),
            10_000..10_000_000 => in_units(self.0, 1 << 30, "Gi"),
            _ => in_units(self.0, 1 << 40, "Ti"),
        }
    }
}
