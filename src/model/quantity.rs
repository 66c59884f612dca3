//! Kubernetes quantities, in exact integer arithmetic. Like the API server, it rounds up.

use serde::{Deserialize, Deserializer, de};

use super::{Bytes, MilliCpu, text};

/// Longer text is refused unread.
const MAX_LEN: usize = 64;
/// The API server's own cap.
const MAX_VALUE: u64 = i64::MAX.unsigned_abs();

/// Why a text is not taken as a quantity.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("\"{0}\" is not a quantity; write one such as 500m, 2, 256Mi or 1.5Gi")]
    Malformed(String),
    #[error("\"{0}\" is not a quantity; did you mean {1}?")]
    Misspelt(String, String),
    #[error("\"{0}\" is negative")]
    Negative(String),
    #[error("\"{0}\" is too large, or has too many digits")]
    OutOfRange(String),
    #[error("memory \"{0}\" is less than 1Mi; did you mean {1}?")]
    TinyMemory(String, String),
    #[error("cpu \"{0}\" has a unit of memory; did you mean {1}m?")]
    HugeCpu(String, String),
}

fn split(quantity: &str) -> (&str, &str) {
    quantity.split_at(quantity.find(|c: char| !c.is_ascii_digit() && !"+-.".contains(c)).unwrap_or(quantity.len()))
}

/// The suffix's powers of two and of ten.
fn powers(suffix: &str) -> Option<(u32, i32)> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().zip(1..).find(|(name, _)| **name == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().zip(-3..).find(|(name, _)| **name == suffix);
    match (binary, decimal) {
        (Some((_, rank)), _) => Some((10 * rank, 0)),
        (_, Some((_, rank))) => Some((0, 3 * rank)),
        _ => Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into())),
    }
}

/// The value times `10^scale`.
fn parse(quantity: &str, scale: i32) -> Result<u64, Error> {
    let shown = || text::plain(quantity, MAX_LEN);
    if quantity.len() > MAX_LEN {
        return Err(Error::OutOfRange(shown()));
    }
    let (number, suffix) = split(quantity);
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return Err(Error::Malformed(shown()));
    }
    let (twos, tens) = powers(suffix).ok_or_else(|| match respelt(suffix) {
        Some(suffix) => Error::Misspelt(shown(), format!("{number}{suffix}")),
        None => Error::Malformed(shown()),
    })?;
    if digits().all(|digit| digit == b'0') {
        return Ok(0);
    }
    if number.starts_with('-') {
        return Err(Error::Negative(shown()));
    }
    let exact = || {
        let fraction = fraction.trim_end_matches('0');
        let value = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << twos)?;
        let tens = tens + scale - i32::try_from(fraction.len()).ok()?;
        let power = 10_u128.checked_pow(tens.unsigned_abs());
        let value = if tens >= 0 { value.checked_mul(power?)? } else { power.map_or(1, |power| value.div_ceil(power)) };
        u64::try_from(value).ok().filter(|value| *value <= MAX_VALUE)
    };
    exact().ok_or_else(|| Error::OutOfRange(shown()))
}

/// `Gi` for `GB`, `gi`, ` GiB` and the like.
fn respelt(suffix: &str) -> Option<&'static str> {
    let lower = suffix.trim().to_ascii_lowercase();
    if suffix.trim() == "m" {
        return Some("m");
    }
    let letter = lower.trim_end_matches('b').trim_end_matches('i');
    ["Ki", "Mi", "Gi", "Ti"].into_iter().find(|unit| unit[..1].eq_ignore_ascii_case(letter))
}

/// What the API server stored is never refused for its size: a Pod with an absurd value must still be counted.
fn saturating(parsed: Result<u64, Error>) -> Result<u64, Error> {
    match parsed {
        Err(Error::OutOfRange(_)) => Ok(MAX_VALUE),
        Err(Error::Negative(_)) => Ok(0),
        other => other,
    }
}

pub fn stored_memory(quantity: &str) -> Result<Bytes, Error> {
    saturating(parse(quantity, 0)).map(Bytes)
}

/// The API server stores a quantity in thousandths.
pub fn has_fraction(quantity: &str) -> bool {
    parse(quantity, 3).is_ok_and(|thousandths| !thousandths.is_multiple_of(1000))
}

pub fn stored_cpu(quantity: &str) -> Result<MilliCpu, Error> {
    saturating(parse(quantity, 3)).map(MilliCpu)
}

/// Reads a decimal number that has no sign, exponent or unit.
pub fn thousandths(number: &str) -> Option<u64> {
    let is_plain = number.chars().all(|c| c.is_ascii_digit() || c == '.');
    saturating(parse(number, 3)).ok().filter(|_| is_plain)
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        stored_memory(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for MilliCpu {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        stored_cpu(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// Memory as a person typed it. `512m` is valid, and half a byte, so it is questioned.
pub fn memory(quantity: &str) -> Result<Bytes, Error> {
    let quantity = quantity.trim();
    let bytes = Bytes(parse(quantity, 0)?);
    if bytes > Bytes::ZERO && bytes < Bytes::MIB {
        let (number, _) = split(quantity);
        let unit = if parse(number, 0)? < 32 { "Gi" } else { "Mi" };
        return Err(Error::TinyMemory(quantity.into(), format!("{number}{unit}")));
    }
    Ok(bytes)
}

/// CPU as a person typed it. `500M` is valid, and half a billion CPUs, so it is questioned.
pub fn cpu(quantity: &str) -> Result<MilliCpu, Error> {
    let quantity = quantity.trim();
    let cpu = MilliCpu(parse(quantity, 3)?);
    match split(quantity) {
        (number, "M" | "Mi" | "G" | "Gi") => Err(Error::HugeCpu(quantity.into(), number.into())),
        _ => Ok(cpu),
    }
}
