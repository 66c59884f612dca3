//! Tables, colour and machine-readable output. Every cell and paragraph is made plain text first.

use std::io::Write;
use std::time::{Duration, SystemTime};

use console::{Style, Term, measure_text_width};
use serde::Serialize;

use crate::model::{Condition, Time, text};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
}

pub fn say(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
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

/// As kubectl shows it: `45s`, `12m`, `3h`, `20d`.
pub fn age(since: Option<Time>) -> String {
    let Some(since) = since else { return "-".into() };
    let age = Time::from(SystemTime::now()).since(since);
    let units = [(Duration::from_hours(24), 'd'), (Duration::from_hours(1), 'h'), (Duration::from_mins(1), 'm')];
    let (unit, letter) = units.into_iter().find(|(unit, _)| age >= *unit * 2).unwrap_or((Duration::from_secs(1), 's'));
    format!("{}{letter}", age.as_secs() / unit.as_secs())
}

pub struct Cell(String);

impl Cell {
    pub fn painted(text: &str, condition: Option<Condition>) -> Self {
        Self(paint(text, condition))
    }
}

impl<T: std::fmt::Display> From<T> for Cell {
    fn from(value: T) -> Self {
        Self::painted(&value.to_string(), None)
    }
}

/// Its columns keep their widths from one `print` to the next, as in `kubectl get --watch`.
pub struct Table {
    header: Option<Vec<Cell>>,
    widths: Vec<usize>,
}

impl Table {
    pub fn new<'a>(header: impl IntoIterator<Item = &'a str>) -> Self {
        let header: Vec<Cell> = header.into_iter().map(Cell::from).collect();
        Self { widths: vec![0; header.len()], header: Some(header) }
    }

    pub fn print(&mut self, rows: impl IntoIterator<Item = Vec<Cell>>) -> anyhow::Result<()> {
        let rows: Vec<_> = self.header.take().into_iter().chain(rows).collect();
        for row in &rows {
            for (width, Cell(text)) in self.widths.iter_mut().zip(row) {
                *width = measure_text_width(text).max(*width);
            }
        }
        rows.iter().try_for_each(|row| {
            let cells = row
                .iter()
                .zip(&self.widths)
                .map(|(Cell(text), width)| console::pad_str(text, *width, console::Alignment::Left, None));
            say(cells.collect::<Vec<_>>().join("  ").trim_end())
        })
    }
}
