//! Text from outside, made safe to show.

/// One line of at most `max` characters and an ellipsis, with nothing that a terminal would act on.
pub fn plain(text: &str, max: usize) -> String {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut line = String::new();
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == max => return line + "...",
            '\n' | '\t' => line.push(' '),
            _ if acts(c) => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
    line
}

/// `a, b, c`.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
