//! The words of a command line or a script, and the amounts in them.

use crate::model::Bytes;

pub const KIB: Bytes = Bytes(1 << 10);
pub const GIB: Bytes = Bytes(1 << 30);

/// `=` separates too, so that `--name=value`, `--name value` and `name = 'value'` all give the same two words.
pub fn split(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "=\"'`;,&|()\\".contains(c)).filter(|word| !word.is_empty())
}

/// Each word with the one after it.
pub fn pairs<'a>(words: &[&'a str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    words.iter().copied().zip(words.iter().copied().skip(1))
}

/// Whether the word is the program's name, or a path to it.
pub fn is_program(word: &str, program: &str) -> bool {
    word.rsplit('/').next() == Some(program)
}

/// A number such as `75` or `0.25`, as a numerator and a denominator.
pub fn fraction(text: &str) -> Option<(u64, u64)> {
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    let denominator = 10_u64.checked_pow(decimals.len().try_into().ok()?)?;
    Some((format!("{whole}{decimals}").parse().ok()?, denominator))
}

/// Reads `512m`, `2GB`, `900MiB` or `1Gi`. A bare number counts in `bare`. Zero means "no limit" to these programs.
pub fn amount(text: &str, bare: Bytes) -> Option<Bytes> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let (numerator, denominator) = fraction(number)?;
    let unit = match unit.to_ascii_lowercase().as_str() {
        "" => bare,
        "b" => Bytes(1),
        "k" | "kb" | "ki" | "kib" => KIB,
        "m" | "mb" | "mi" | "mib" => Bytes::MIB,
        "g" | "gb" | "gi" | "gib" => GIB,
        "t" | "tb" | "ti" | "tib" => Bytes(1 << 40),
        _ => return None,
    };
    Some(unit.scaled(numerator, denominator)).filter(|bytes| *bytes > Bytes::ZERO)
}

/// Whether a flag or a variable is this setting, in any case, with `-` or `_`, and after any prefix such as `REDIS_`.
pub fn names(word: &str, setting: &str) -> bool {
    // In YAML a colon follows the name.
    let word = word.trim_end_matches(':');
    let ending = word.len().checked_sub(setting.len()).and_then(|start| word.as_bytes().get(start..));
    let plain = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    ending.is_some_and(|ending| ending.iter().copied().map(plain).eq(setting.bytes().map(plain)))
}
