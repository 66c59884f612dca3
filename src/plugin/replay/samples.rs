//! Reads a container's use from CSV, as spreadsheets and dashboards export it.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::model::{Amounts, Bytes, quantity, text};
use crate::sim::Sample;

/// The names by which each column is known, the manual's first.
const COLUMNS: [&[&str]; 3] = [&["seconds", "time", "timestamp"], &["cpu"], &["memory", "mem"]];
const SEPARATORS: [u8; 4] = *b",;\t|";
/// What exports write where there was no sample.
const NO_VALUE: [&str; 7] = ["", "-", "nan", "null", "n/a", "na", "undefined"];
/// No time in seconds is so late, so such a number is in milliseconds or in a smaller unit.
const LAST_SECOND: f64 = 1e11;

pub fn parse(input: &str) -> anyhow::Result<Vec<Sample>> {
    // Excel's hint about the separator comes before the header.
    let skipped = input.split_inclusive('\n').take_while(|line| line.trim().is_empty() || line.starts_with("sep="));
    let (skipped_lines, skipped_bytes) = skipped.fold((0, 0), |(lines, bytes), line| (lines + 1, bytes + line.len()));
    let input = &input[skipped_bytes..];
    let header = input.lines().next().context("it is empty")?;
    let separator = SEPARATORS.into_iter().max_by_key(|byte| header.bytes().filter(|other| other == byte).count());
    let separator = separator.unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .trim(csv::Trim::All)
        .flexible(true)
        .from_reader(input.as_bytes());
    let names = reader.headers()?.clone();
    let [time, cpu, memory] = COLUMNS.map(|known| column(&names, known));
    let columns = [time?, cpu?, memory?];

    let mut samples = Vec::<Sample>::new();
    let mut tiny = Vec::new();
    for record in reader.records() {
        let record = record?;
        if record.iter().all(str::is_empty) {
            continue;
        }
        let read = || {
            let is_too_long = record.iter().skip(names.len()).any(|cell| !cell.is_empty());
            ensure!(!is_too_long, "it has {} values, and the header has {} names", record.len(), names.len());
            let (sample, doubt) = sample(columns.map(|index| record.get(index).unwrap_or_default()))?;
            let is_later = samples.last().is_none_or(|last| sample.at > last.at);
            let shown = || text::plain(record.get(columns[0]).unwrap_or_default(), 64);
            ensure!(
                is_later,
                "its time, \"{}\", is not after that of the row before; give one container's rows, oldest first, with \
                 no separator of thousands",
                shown()
            );
            Ok((sample, doubt))
        };
        let line = record.position().map_or(0, csv::Position::line) + skipped_lines;
        let (sample, doubt) = read().with_context(|| format!("line {line}"))?;
        samples.push(sample);
        tiny.extend(doubt.map(|doubt| (line, doubt)));
    }
    // A container may use next to nothing at times. A file that is full of such rows has another unit than bytes.
    if let Some((line, doubt)) = tiny.first().filter(|_| tiny.len() * 10 > samples.len()) {
        bail!("line {line}: memory: {doubt}");
    }
    ensure!(samples.iter().any(|sample| sample.used.is_some()), "it has no row with both cpu and memory");
    Ok(samples)
}

fn column(names: &csv::StringRecord, known: &[&str]) -> anyhow::Result<usize> {
    let mut found = (0..names.len()).filter(|index| known.contains(&&*names[*index].trim_matches('"').to_lowercase()));
    match (found.next(), found.next()) {
        (Some(index), None) => Ok(index),
        (Some(_), Some(_)) => bail!("it has two columns for {}", known[0]),
        (None, _) => bail!(
            "it has no column \"{}\"; its first line must name seconds, cpu and memory, and names {}",
            known[0],
            text::plain(&text::list(names), 200)
        ),
    }
}

/// The error beside the sample says that its memory is so small that it may lack a unit.
fn sample(cells: [&str; 3]) -> anyhow::Result<(Sample, Option<quantity::Error>)> {
    let at = time(cells[0])?;
    let [_, cpu, memory] = cells.map(|cell| (!NO_VALUE.contains(&&*cell.to_lowercase())).then_some(cell));
    let cpu =
        cpu.map(|cell| Ok::<_, anyhow::Error>(quantity::cpu(&plain_number(cell)?)?)).transpose().context("cpu")?;
    let memory = memory.map(plain_number).transpose().context("memory")?;
    let (memory, doubt) = match memory.as_deref().map(quantity::memory).transpose() {
        Err(doubt @ quantity::Error::TinyMemory(..)) => (Some(Bytes::MIB), Some(doubt)),
        other => (other.context("memory")?, None),
    };
    Ok((Sample { at, used: cpu.zip(memory).map(|(cpu, memory)| Amounts { cpu, memory }) }, doubt))
}

/// Turns `0,25` into `0.25`, and `926 MiB` into `926Mi`.
fn plain_number(cell: &str) -> anyhow::Result<String> {
    let is_grouped = cell.split_once(',').is_some_and(|(whole, rest)| {
        let digits = rest.chars().take_while(char::is_ascii_digit).count();
        rest.contains(',') || cell.contains('.') || (digits == 3 && whole != "0" && rest.len() > digits)
    });
    ensure!(!is_grouped, "\"{}\" has a separator of thousands; write it without", text::plain(cell, 64));
    Ok(cell.replace(',', ".").replace(' ', "").replace("iB", "i"))
}

/// A time with no zone is taken to be in UTC.
fn time(cell: &str) -> anyhow::Result<Duration> {
    let since_epoch = |time: Timestamp| Duration::try_from(time.as_duration()).ok();
    let read = if let Ok(number) = cell.strip_suffix('s').unwrap_or(cell).replace(',', ".").parse::<f64>() {
        let seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| number / unit).find(|seconds| *seconds < LAST_SECOND);
        seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
    } else {
        let zoneless = || cell.parse::<DateTime>().and_then(|time| TimeZone::UTC.to_timestamp(time));
        cell.parse().or_else(|_| zoneless()).ok().and_then(since_epoch)
    };
    read.with_context(|| {
        format!(
            "\"{}\" is not a time; write seconds, or a timestamp such as 2026-01-31T12:00:00Z",
            text::plain(cell, 64)
        )
    })
}
