//! The words in the name of a column.

/// The manual's name comes first.
pub const TIME: [&str; 7] = ["seconds", "time", "timestamp", "datetime", "date time", "time stamp", "date"];

pub fn words(name: &str) -> Vec<String> {
    let name = name.replace('%', " % ");
    let words = name.split(|c: char| !c.is_alphanumeric() && c != '%').filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// Without a unit or a zone in brackets.
pub fn bare(name: &str) -> String {
    words(name.split(['(', '[']).next().unwrap_or_default()).join(" ")
}

pub fn names_time(name: &str) -> bool {
    TIME.contains(&bare(name).as_str())
}
