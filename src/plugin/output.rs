//! Tables, colour and machine-readable output. Every cell and paragraph is made plain text first.

use std::io::Write;
use std::time::{Duration, SystemTime};

use console::{Alignment, Style, Term, measure_text_width, pad_str, strip_ansi_codes};
use serde::Serialize;

use crate::model::{Condition, Time, text};

// The values of `--output`.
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

/// The text of one cell of a table.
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
    header: Vec<String>,
    widths: Vec<usize>,
    begun: bool,
}

impl Table {
    pub fn new<'a>(header: impl IntoIterator<Item = &'a str>) -> Self {
        let header: Vec<String> = header.into_iter().map(String::from).collect();
        Self { widths: header.iter().map(String::len).collect(), header, begun: false }
    }

    pub fn print(&mut self, rows: impl IntoIterator<Item = Vec<Cell>>) -> anyhow::Result<()> {
        let rows: Vec<Vec<String>> =
            rows.into_iter().map(|row| row.into_iter().map(|Cell(text)| text).collect()).collect();
        for row in &rows {
            for (width, text) in self.widths.iter_mut().zip(row) {
                *width = measure_text_width(text).max(*width);
            }
        }
        // The last column may run on, but a terminal that breaks the others makes a table unreadable.
        let needed: usize = self.widths.iter().map(|width| width + 2).sum::<usize>()
            - self.widths.last().map_or(0, |last| last.saturating_sub(8));
        if Term::stdout().size_checked().is_some_and(|(_, columns)| usize::from(columns) + 2 < needed) {
            return rows.iter().try_for_each(|row| say(&self.labelled(row)));
        }
        let header = (!std::mem::replace(&mut self.begun, true)).then_some(&self.header);
        header.into_iter().chain(&rows).try_for_each(|row| {
            let cells = row.iter().zip(&self.widths).map(|(text, width)| pad_str(text, *width, Alignment::Left, None));
            say(cells.collect::<Vec<_>>().join("  ").trim_end())
        })
    }

    /// A row as `name=value` words, with all lines but the first indented.
    fn labelled(&self, row: &[String]) -> String {
        let words = self
            .header
            .iter()
            .zip(row)
            .map(|(name, text)| format!("{}={}", name.to_lowercase(), strip_ansi_codes(text)));
        paragraph(&words.collect::<Vec<_>>().join(" ")).trim_start().to_owned()
    }
}
