//! The column of times. Its spelling is settled for the whole column, because one date seldom shows it.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use super::dialect::{DateOrder, Dialect};
use super::names::words;
use super::number::{DecimalMark, Number, Scale};
use super::series::usual_step;
use super::sheet::{Column, Sheet};
use crate::model::text;

/// No time in seconds is so late, so such a number is in milliseconds or in a smaller unit.
const LAST_SECOND: f64 = 1e11;
/// A spreadsheet's count of days in 1970, and in 2119.
const SERIALS: std::ops::Range<f64> = 25_569.0..80_000.0;
const DATES: [&str; 12] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y",
    "%b %d %Y", "%B %d %Y", "%Y %b %d",
];
const DAY_FIRST: [&str; 4] = ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"];
const MONTH_FIRST: [&str; 4] = ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"];
const CLOCKS: [&str; 7] = ["%H:%M:%S%.f", "%H:%M", "%H.%M.%S", "%H.%M", "%I:%M:%S%.f %p", "%I:%M %p", ""];
const OFFSETS: [&str; 3] = ["", "%z", "%:z"];
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// A row of the sheet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Row {
    pub index: usize,
    pub at: Duration,
}

/// What a cell says.
#[derive(Clone, Copy)]
enum Moment {
    Exact(Duration),
    /// On a clock whose zone the cell does not name.
    Local(DateTime),
}

/// The rows in the order of time. Those of a file whose newest row is its first are turned round.
pub fn read(sheet: &Sheet, column: &Column, dialect: &Dialect, mark: Option<DecimalMark>) -> anyhow::Result<Vec<Row>> {
    let zone = dialect.time_zone.clone().unwrap_or(TimeZone::UTC);
    let rows = |order| {
        let mut reader = Reader { order, mark, unit: unit_in_header(&column.name), format: String::new() };
        let moments = column.cells().enumerate().map(|(index, cell)| sheet.at_row(index, reader.moment(cell)));
        in_order(sheet, column, &moments.collect::<anyhow::Result<Vec<_>>>()?, &zone)
    };
    if let Some(order) = dialect.dates.or_else(|| has_serials(column, mark).then_some(DateOrder::Serial)) {
        return rows(order);
    }
    let leads_with_day_or_month = column.cell(0).find(['/', '-']).is_some_and(|digits| digits <= 2);
    if !leads_with_day_or_month {
        return rows(DateOrder::Mdy);
    }
    // In the wrong order, a month passes at each midnight.
    let span = |rows: &[Row]| rows.first().zip(rows.last()).map(|(first, last)| last.at.abs_diff(first.at));
    let is_far_shorter = |one: &[Row], other: &[Row]| span(one).map(|span| span * 5) < span(other);
    match (rows(DateOrder::Dmy), rows(DateOrder::Mdy)) {
        (Ok(one), Ok(other)) if one == other || is_far_shorter(&one, &other) => Ok(one),
        (Ok(one), Ok(other)) if is_far_shorter(&other, &one) => Ok(other),
        (Ok(_), Ok(_)) => bail!(
            "{}: \"{}\" may have its day or its month first; add --dates dmy or --dates mdy",
            sheet.place(0),
            text::plain(column.cell(0), 64)
        ),
        (Ok(rows), Err(_)) | (Err(_), Ok(rows)) => Ok(rows),
        (Err(one), Err(other)) if one.to_string() == other.to_string() => Err(one),
        (Err(one), Err(other)) => bail!("with the day first, {one:#}. With the month first, {other:#}"),
    }
}

fn as_number(cell: &str, mark: Option<DecimalMark>) -> Option<f64> {
    let number = Number::of(cell);
    number.value(mark, Scale::Large).ok()?.filter(|_| ["", "s"].contains(&number.unit))
}

/// In seconds, as in `Time (min)`.
fn unit_in_header(name: &str) -> Option<f64> {
    match words(name).last()?.as_str() {
        "ms" | "milliseconds" => Some(1e-3),
        "min" | "minutes" => Some(60.0),
        "h" | "hours" => Some(3600.0),
        _ => None,
    }
}

/// As seconds, these rows would be less than a second apart.
fn has_serials(column: &Column, mark: Option<DecimalMark>) -> bool {
    let [first, second] = [0, 1].map(|row| as_number(column.cell(row), mark).filter(|days| SERIALS.contains(days)));
    first.zip(second).is_some_and(|(first, second)| (second - first).abs() < 1.0)
}

struct Reader {
    order: DateOrder,
    mark: Option<DecimalMark>,
    unit: Option<f64>,
    /// The one that has fitted last.
    format: String,
}

impl Reader {
    fn moment(&mut self, cell: &str) -> anyhow::Result<Moment> {
        let read = match as_number(cell, self.mark) {
            Some(days) if self.order == DateOrder::Serial => {
                let seconds = Duration::try_from_secs_f64(((days - SERIALS.start) * 86_400.0).round()).ok();
                let time = seconds.and_then(|seconds| Timestamp::UNIX_EPOCH.checked_add(seconds).ok());
                time.map(|time| Moment::Local(TimeZone::UTC.to_datetime(time)))
            }
            Some(number) => {
                let number = number * self.unit.unwrap_or(1.0);
                let seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| number / unit).find(|it| *it < LAST_SECOND);
                seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).map(Moment::Exact)
            }
            None => cell.parse().ok().and_then(exact).or_else(|| cell.parse().ok().map(Moment::Local)),
        };
        read.or_else(|| self.spelt(cell)).with_context(|| {
            let shown = text::plain(cell, 64);
            format!("\"{shown}\" is not a time; write seconds, or a timestamp such as 2026-01-31T12:00:00Z")
        })
    }

    fn spelt(&mut self, cell: &str) -> Option<Moment> {
        let is_filler =
            |word: &&str| word.is_empty() || *word == "at" || WEEKDAYS.iter().any(|day| word.starts_with(day));
        let words = cell.split('(').next()?.split(|c: char| c.is_whitespace() || c == ',' || c == '@');
        let text = words.filter(|word| !is_filler(word)).collect::<Vec<_>>().join(" ");
        let names_utc = text.contains("UTC") || text.contains("GMT");
        let text = text.replace("UTC", "").replace("GMT", "");
        let with = |format: &str| {
            let parts = strtime::parse(format, text.trim()).ok()?;
            let time = parts.to_datetime().ok().filter(|time| time.year() >= 1970)?;
            match parts.offset().or(names_utc.then_some(jiff::tz::Offset::UTC)) {
                Some(offset) => exact(offset.to_timestamp(time).ok()?),
                None => Some(Moment::Local(time)),
            }
        };
        with(&self.format).or_else(|| {
            let dates = DATES.iter().chain(if self.order == DateOrder::Dmy { &DAY_FIRST } else { &MONTH_FIRST });
            let formats = dates.flat_map(|date| CLOCKS.map(|clock| OFFSETS.map(|end| format!("{date} {clock} {end}"))));
            let (moment, format) = formats.flatten().find_map(|format| Some((with(format.trim())?, format)))?;
            self.format = format.trim().into();
            Some(moment)
        })
    }
}

fn since_epoch(time: Timestamp) -> Option<Duration> {
    Duration::try_from(time.as_duration()).ok()
}

fn exact(time: Timestamp) -> Option<Moment> {
    since_epoch(time).map(Moment::Exact)
}

impl Moment {
    /// An hour that the clocks repeat is the first one, unless that has passed.
    fn resolve(self, zone: &TimeZone, last: Option<Duration>) -> Option<Duration> {
        let time = match self {
            Self::Exact(at) => return Some(at),
            Self::Local(time) => zone.to_ambiguous_timestamp(time),
        };
        let first = since_epoch(time.compatible().ok()?);
        if first > last { first } else { since_epoch(time.later().ok()?) }
    }
}

fn in_order(sheet: &Sheet, column: &Column, moments: &[Moment], zone: &TimeZone) -> anyhow::Result<Vec<Row>> {
    let [first, last] = [moments.first(), moments.last()].map(|moment| moment?.resolve(zone, None));
    let mut indexes: Vec<_> = (0..moments.len()).collect();
    if first > last {
        indexes.reverse();
    }
    let mut rows = Vec::<Row>::new();
    for index in indexes {
        let before = rows.last().map(|row| row.at);
        let shown = || text::plain(column.cell(index), 64);
        let next = || {
            let at = moments[index].resolve(zone, before).with_context(|| format!("\"{}\" is before 1970", shown()))?;
            let back = before.and_then(|before| before.checked_sub(at));
            let cause = || why_not_later(column.cell(index), moments[index], back.unwrap_or_default());
            ensure!(back.is_none(), "its time, \"{}\", is not after that of the row before; {}", shown(), cause());
            Ok(Row { index, at })
        };
        rows.push(sheet.at_row(index, next())?);
    }
    ensure!(
        rows.len() < 2 || usual_step(rows.iter().map(|row| row.at)) >= Duration::from_secs(1),
        "its rows would be less than a second apart, so \"{}\" is likely no count of seconds; write seconds, or a \
         timestamp such as 2026-01-31T12:00:00Z",
        text::plain(column.cell(0), 64)
    );
    Ok(rows)
}

fn why_not_later(cell: &str, moment: Moment, back: Duration) -> &'static str {
    match moment {
        Moment::Local(time)
            if back.is_zero() && time.second() == 0 && !(time.minute() == 0 && (1..=3).contains(&time.hour())) =>
        {
            "give one container's rows. If a spreadsheet has dropped the seconds, have it show them and save it again"
        }
        Moment::Local(time) if (1..=3).contains(&time.hour()) && back < Duration::from_hours(1) => {
            "the clocks may have gone back an hour, so add --time-zone with the export's zone, such as Europe/Berlin"
        }
        _ if cell.contains("E+") => "a spreadsheet has rounded it, so format the column as a number and save it again",
        _ => "give one container's rows, in the order of time",
    }
}
