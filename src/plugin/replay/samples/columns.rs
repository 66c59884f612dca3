//! Which column holds what, by the names in the header.

use anyhow::{bail, ensure};

use super::amounts::Measure;
use super::names::{TIME, bare, names_time, words};
use super::sheet::{Column, Sheet};
use crate::model::{Bytes, MilliCpu, text};

/// A dashboard draws these beside the use.
const NOT_USE: [&str; 8] = ["request", "requests", "limit", "limits", "quota", "capacity", "throttled", "throttling"];
/// Beside the columns of the Pods.
const NO_POD: [&str; 6] = ["", "index", "row", "no", "total", "sum"];
/// Of several kinds of memory, this is the one that counts.
const WORKING_SET: [&str; 2] = ["wss", "working"];

/// The columns of a file that has both resources.
pub struct Layout<'a> {
    pub time: Column,
    pub cpu: &'a Column,
    pub memory: &'a Column,
}

impl<'a> Layout<'a> {
    pub fn of(sheet: &'a Sheet) -> anyhow::Result<Self> {
        Ok(Self { time: time(sheet)?, cpu: only::<MilliCpu>(sheet)?, memory: only::<Bytes>(sheet)? })
    }
}

/// The time, and the columns of a file that has one resource: those that name it, or else one for each Pod.
pub fn of_one<U: Measure>(sheet: &Sheet) -> anyhow::Result<(Column, Vec<&Column>)> {
    let mut found = legends(named::<U>(sheet));
    if found.is_empty() {
        let others = legends([named::<MilliCpu>(sheet), named::<Bytes>(sheet)].concat());
        ensure!(others.is_empty(), "its header names the other resource, and not {}", U::NAME);
        let is_pod = |name: &str| !names_time(name) && !NO_POD.contains(&bare(name).as_str());
        found = sheet.columns.iter().filter(|column| is_pod(&column.name) && is_use(column)).collect();
    }
    Ok((time(sheet)?, found))
}

/// Without the names of Pods, in which `cpu` or `memory` says nothing.
fn legends(mut columns: Vec<&Column>) -> Vec<&Column> {
    columns.retain(|column| column.name.contains(' ') || column.name.matches('-').count() < 2);
    columns
}

fn has_word(column: &Column, wanted: &[&str]) -> bool {
    words(&column.name).iter().any(|word| wanted.contains(&word.as_str()))
}

/// A Pod's name has no space, and such a word in the middle of it says nothing.
fn is_use(column: &Column) -> bool {
    let is_in_a_pods_name = |(_, ending): (&str, &str)| !column.name.contains(' ') && !NOT_USE.contains(&ending);
    !has_word(column, &NOT_USE) || column.name.rsplit_once('-').is_some_and(is_in_a_pods_name)
}

/// A spreadsheet may have the date and the time of day in two columns.
fn time(sheet: &Sheet) -> anyhow::Result<Column> {
    let all = sheet.columns.iter().filter(|column| names_time(&column.name));
    let (dates, mut times): (Vec<_>, Vec<_>) = all.partition(|column| bare(&column.name) == "date");
    prefer(&mut times, |column| TIME[..3].contains(&column.name.to_lowercase().as_str()));
    let is_clock = |column: &Column| column.cell(0).split_once(':').is_some_and(|(hour, _)| hour.len() <= 2);
    match (&dates[..], &times[..]) {
        ([date], [clock]) if is_clock(clock) => {
            Ok(Column::new(&date.name, date.cells().zip(clock.cells()).map(|(date, clock)| format!("{date} {clock}"))))
        }
        ([only], []) | (_, [only]) => Ok(Column::new(&only.name, only.cells())),
        ([], []) => Err(lacks(sheet, TIME[0])),
        _ => bail!("it has two columns for {}", TIME[0]),
    }
}

/// Those with the very name, or else with a legend such as `Memory Usage (WSS)`.
fn named<U: Measure>(sheet: &Sheet) -> Vec<&Column> {
    let mut found: Vec<_> =
        sheet.columns.iter().filter(|column| has_word(column, U::NAMES) && is_use(column)).collect();
    prefer(&mut found, |column| U::NAMES.iter().take(2).any(|name| column.name.eq_ignore_ascii_case(name)));
    prefer(&mut found, |column| has_word(column, &WORKING_SET));
    found
}

/// Keeps those that pass the test, if any does.
fn prefer(columns: &mut Vec<&Column>, test: impl Fn(&Column) -> bool) {
    if columns.iter().any(|column| test(column)) {
        columns.retain(|column| test(column));
    }
}

fn only<U: Measure>(sheet: &Sheet) -> anyhow::Result<&Column> {
    match named::<U>(sheet)[..] {
        [column] => Ok(column),
        [] => bail!("{}. If it has one resource, give the files of CPU and of memory together", lacks(sheet, U::NAME)),
        [one, other, ..] => {
            let names = text::plain(&format!("\"{}\" and \"{}\"", one.name, other.name), 200);
            bail!("it has two columns for {}, {names}; remove one", U::NAME)
        }
    }
}

fn lacks(sheet: &Sheet, name: &str) -> anyhow::Error {
    let names = text::plain(&text::list(sheet.columns.iter().map(|column| &column.name)), 200);
    anyhow::anyhow!("it has no column \"{name}\"; its header must name seconds, cpu and memory, and names {names}")
}
