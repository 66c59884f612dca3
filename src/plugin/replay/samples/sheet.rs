//! A file as named columns of text.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, ensure};
use csv::StringRecord;

use super::names::names_time;
use crate::cluster::prometheus;
use crate::model::text;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// A title, notes and Excel's hint about the separator may stand above the header.
const MOST_LINES_ABOVE: usize = 30;
const MOST_CELLS: usize = 32_000_000;

pub struct Column {
    pub name: String,
    cells: StringRecord,
}

impl Column {
    pub fn new(name: &str, cells: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { name: name.trim_matches('"').into(), cells: cells.into_iter().collect() }
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter()
    }

    pub fn cell(&self, row: usize) -> &str {
        self.cells.get(row).unwrap_or_default()
    }
}

pub struct Sheet {
    pub columns: Vec<Column>,
    /// Each row's, unless the file is JSON.
    lines: Vec<u64>,
}

impl Sheet {
    pub fn parse(input: &str) -> anyhow::Result<Self> {
        if input.trim_start().starts_with('{') { Self::from_prometheus(input) } else { Self::from_csv(input) }
    }

    pub fn place(&self, row: usize) -> String {
        self.lines.get(row).map_or_else(|| format!("sample {}", row + 1), |line| format!("line {line}"))
    }

    /// Gives an error the place of its row.
    pub fn at_row<T>(&self, row: usize, result: anyhow::Result<T>) -> anyhow::Result<T> {
        result.with_context(|| self.place(row))
    }

    fn from_csv(input: &str) -> anyhow::Result<Self> {
        let input = input.replace("\r\n", "\n").replace('\r', "\n");
        let filled = || input.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
        let is_header = |line: &str| {
            let names = reader(line, line).into_records().next().and_then(Result::ok).unwrap_or_default();
            names.len() > 1 && names.iter().any(names_time)
        };
        // A title may name the time too, so the last such line above the first figure counts.
        let lines = filled().take(MOST_LINES_ABOVE).skip_while(|(_, line)| !is_header(line));
        let lines =
            lines.take_while(|(_, line)| !line.trim_start_matches('"').starts_with(|c: char| c.is_ascii_digit()));
        let header = lines.filter(|(_, line)| is_header(line)).last();
        let first = || filled().find(|(_, line)| !line.starts_with("sep="));
        let (above, header) = header.or_else(first).context("it is empty")?;
        let table = &input[input.split_inclusive('\n').take(above).map(str::len).sum::<usize>()..];

        let mut records = reader(header, table).into_records();
        let names = records.next().context("it is empty")??;
        let columns = names.iter().map(|name| Column::new(name, [""; 0])).collect();
        let mut sheet = Self { columns, lines: Vec::new() };
        for record in records {
            let record = record?;
            let start = record.position().cloned().unwrap_or_else(csv::Position::new);
            // The reader places a record before the empty lines above it.
            let empty_lines = table.bytes().skip(start.byte().try_into()?).take_while(|byte| *byte == b'\n').count();
            let line = start.line() + (above + empty_lines) as u64;
            if !record.iter().all(str::is_empty) {
                sheet.push(line, &record).with_context(|| format!("line {line}"))?;
            }
        }
        Ok(sheet)
    }

    fn push(&mut self, line: u64, record: &StringRecord) -> anyhow::Result<()> {
        let names = self.columns.len();
        let is_too_long = record.iter().skip(names).any(|cell| !cell.is_empty());
        ensure!(!is_too_long, "it has {} values, and the header has {names} names", record.len());
        within_limit(self.lines.len(), names)?;
        self.lines.push(line);
        for (index, column) in self.columns.iter_mut().enumerate() {
            column.cells.push_field(record.get(index).unwrap_or_default());
        }
        Ok(())
    }

    fn from_prometheus(input: &str) -> anyhow::Result<Self> {
        let all = prometheus::matrix(input.as_bytes())?;
        ensure!(!all.is_empty(), "the query has found no series");
        let containers: BTreeSet<_> = all.iter().map(|series| series.label("container")).collect();
        let names = text::plain(&text::list(containers.iter().map(|name| format!("\"{name}\""))), 200);
        ensure!(containers.len() == 1, "it has the containers {names}; select one in the query");
        let times: BTreeSet<_> = all.iter().flat_map(|series| series.values.iter().map(|point| point.at)).collect();
        within_limit(times.len(), all.len())?;
        let column = |series: &prometheus::Series| {
            let values: HashMap<_, _> = series.values.iter().map(|point| (point.at, point.value)).collect();
            let cell = |at| values.get(at).map(|value| format!("{value:.9}")).unwrap_or_default();
            let is_counter = series.label("__name__").ends_with("_seconds_total");
            Column::new(if is_counter { "cpu_seconds_total" } else { "value" }, times.iter().map(cell))
        };
        let time = Column::new("seconds", times.iter().map(|at| at.as_secs_f64().to_string()));
        Ok(Self { columns: [time].into_iter().chain(all.iter().map(column)).collect(), lines: Vec::new() })
    }
}

fn within_limit(rows: usize, columns: usize) -> anyhow::Result<()> {
    ensure!(rows.saturating_mul(columns) <= MOST_CELLS, "it is over the limit of {MOST_CELLS} cells");
    Ok(())
}

/// The separator is the one that the header has most often outside of quotes.
fn reader<'a>(header: &str, table: &'a str) -> csv::Reader<&'a [u8]> {
    let count = |byte: &u8| header.split('"').step_by(2).flat_map(str::bytes).filter(|other| other == byte).count();
    csv::ReaderBuilder::new()
        .delimiter(SEPARATORS.into_iter().max_by_key(count).unwrap_or(b','))
        .has_headers(false)
        .trim(csv::Trim::All)
        .flexible(true)
        .from_reader(table.as_bytes())
}
