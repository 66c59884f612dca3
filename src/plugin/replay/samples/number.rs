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

/// A cell's digits with their separators, and what follows them.
pub struct Number<'a> {
    digits: &'a str,
    exponent: &'a str,
    pub unit: &'a str,
}

/// Whether a container's use can be thousands of a unit, as of MiB and not of GiB.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    Small,
    Large,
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
        cells.find_map(|cell| Self::of(Number::of(cell).digits))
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

impl<'a> Number<'a> {
    pub fn of(cell: &'a str) -> Self {
        let is_of_number = |c: char| c.is_ascii_digit() || c.is_whitespace() || "+-.,'’".contains(c);
        let (digits, rest) = cell.split_at(cell.find(|c| !is_of_number(c)).unwrap_or(cell.len()));
        let is_exponent = rest.strip_prefix(['e', 'E']).is_some_and(|digits| digits.parse::<i16>().is_ok());
        let (exponent, unit) = if is_exponent { (rest, "") } else { ("", rest) };
        Self { digits: digits.trim(), exponent, unit }
    }

    /// `None` if it is no number. `usual` is the file's decimal mark.
    pub fn value(&self, usual: Option<DecimalMark>, scale: Scale) -> anyhow::Result<Option<f64>> {
        let mark = match (DecimalMark::of(self.digits), usual, scale) {
            (None, _, Scale::Large) if !self.digits.contains(',') => DecimalMark::Point,
            (Some(mark), ..) | (None, Some(mark), _) => mark,
            (None, None, Scale::Small) if self.digits.contains(['.', ',']) && self.exponent.is_empty() => bail!(
                "\"{}\" has a separator of thousands or a decimal mark; give the decimal mark with --decimal point or \
                 --decimal comma",
                text::plain(self.digits, 64)
            ),
            (None, None, _) if self.digits.contains(',') => DecimalMark::Comma,
            (None, None, _) => DecimalMark::Point,
        };
        let (whole, fraction) = self.digits.split_once(mark.character()).unwrap_or((self.digits, "0"));
        let groups: Vec<_> = whole.split(|c: char| !c.is_ascii_digit() && !"+-".contains(c)).collect();
        let is_number = !self.digits.is_empty() && groups[1..].iter().all(|group| group.len() == 3);
        Ok(format!("{}.{fraction}{}", groups.concat(), self.exponent).parse().ok().filter(|_| is_number))
    }
}
