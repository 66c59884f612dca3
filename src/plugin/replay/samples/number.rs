//! Numbers as any locale writes them.

use anyhow::bail;
use clap::ValueEnum;

use crate::model::text;

// The values of `--decimal`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// The digits with their separators, and the rest.
fn split(cell: &str) -> (&str, &str) {
    let is_of_number = |c: char| c.is_ascii_digit() || c.is_whitespace() || "+-.,'’".contains(c);
    let (number, rest) = cell.split_at(cell.find(|c| !is_of_number(c)).unwrap_or(cell.len()));
    (number.trim(), rest)
}

impl DecimalMark {
    fn character(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    /// That of the first cell that leaves no doubt.
    pub fn shown_by<'a>(mut cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        cells.find_map(|cell| Self::of(split(cell).0))
    }

    /// `None` for `12`, and for `1,024`.
    fn of(number: &str) -> Option<Self> {
        let (before, after) = number.rsplit_once(['.', ','])?;
        let last = if number[before.len()..].starts_with('.') { Self::Point } else { Self::Comma };
        if before.contains(last.character()) {
            return (after.len() == 3).then_some(last.other());
        }
        let may_be_grouped = after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0');
        (!may_be_grouped).then_some(last)
    }
}

/// Turns `1.024,5 MiB` into `1024.5` and `MiB`. An exponent stays with the number. `usual` is the file's mark.
pub fn plain(cell: &str, usual: Option<DecimalMark>) -> anyhow::Result<(String, &str)> {
    let (number, rest) = split(cell);
    let exponent = rest.strip_prefix(['e', 'E']).filter(|digits| digits.parse::<i16>().is_ok()).map(|_| rest);
    let unit = if exponent.is_some() { "" } else { rest };
    let mark = match DecimalMark::of(number).or(usual) {
        Some(mark) => mark,
        None if !number.contains(',') => DecimalMark::Point,
        None if unit.is_empty() => DecimalMark::Comma,
        None => bail!(
            "\"{}\" has a separator of thousands or a decimal comma; say which with --decimal point or comma",
            text::plain(cell, 64)
        ),
    };
    let kept = number.chars().filter(|c| c.is_ascii_digit() || ['+', '-', mark.character()].contains(c));
    Ok((kept.collect::<String>().replace(',', ".") + exponent.unwrap_or_default(), unit))
}
