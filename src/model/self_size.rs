//! Programs that size their heap once, at start, and will grow into that size whatever the limit has become.

use super::{Bytes, text};

/// A heap size that a program was given at its start, and that does not follow its limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SelfSize {
    pub bytes: Bytes,
    /// As it stands in the spec, such as `-Xmx2g`.
    pub setting: String,
}

impl SelfSize {
    /// The largest setting in a container's command, arguments and `NAME=value` variables.
    pub fn find<'a>(texts: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut largest = None::<Self>;
        let mut previous = "";
        for word in texts.flat_map(|text| text.split([' ', '\t', '\n', '"', '\'', ';'])).filter(|word| !word.is_empty())
        {
            let joined;
            let setting = if previous.ends_with("--max-old-space-size") {
                joined = format!("--max-old-space-size={word}");
                &joined
            } else {
                word
            };
            if let Some(found) =
                Self::read(setting).filter(|found| largest.as_ref().is_none_or(|l| found.bytes > l.bytes))
            {
                largest = Some(found);
            }
            previous = word;
        }
        largest
    }

    fn read(word: &str) -> Option<Self> {
        // Each flag, and the power of 1024 of a bare number.
        let flags = [
            ("-Xmx", 0),
            ("-XX:MaxHeapSize=", 0),
            ("GOMEMLIMIT=", 0),
            ("--max-old-space-size=", 2),
            ("--max_old_space_size=", 2),
        ];
        flags.into_iter().find_map(|(flag, bare)| {
            let setting = &word[word.find(flag)?..];
            let value = &setting[flag.len()..];
            let (number, unit) = value.split_at(value.find(|c: char| !c.is_ascii_digit()).unwrap_or(value.len()));
            let unit = unit.to_ascii_lowercase();
            let power = match unit.strip_suffix("ib").unwrap_or(&unit) {
                "" => bare,
                unit => ["b", "k", "m", "g", "t"].iter().position(|name| *name == unit)?,
            };
            let bytes = Bytes(number.parse().ok()?).scaled(1 << (10 * power), 1);
            Some(Self { bytes, setting: text::plain(setting, 64) })
        })
    }
}
