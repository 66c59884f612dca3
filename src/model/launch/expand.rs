//! References to variables, as the kubelet and a shell replace them.

use std::collections::BTreeMap;

use super::arithmetic;

/// The most text that references may add in all. Variables that repeat each other would otherwise grow without bound.
const MAX_ADDED: usize = 256 << 10;
/// Each attempt counts as this much text, because one that fails is repeated for every reference around it.
const ATTEMPT: usize = 64;
/// No real reference is longer, which bounds the search for its end and the depth of its nesting.
const MAX_REFERENCE: usize = 200;

/// The variables that are known so far.
#[derive(Default)]
pub struct Variables {
    values: BTreeMap<String, String>,
    added: usize,
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// What is between the bracket that `text` begins with and its partner, and what follows that.
fn bracketed(text: &str, open: char, close: char) -> Option<(&str, &str)> {
    let inner = text.strip_prefix(open)?;
    let mut depth = 0_usize;
    for (index, c) in inner.char_indices().take(MAX_REFERENCE) {
        if c == open {
            depth += 1;
        } else if c == close && depth == 0 {
            return Some((&inner[..index], &inner[index + 1..]));
        } else if c == close {
            depth -= 1;
        }
    }
    None
}

impl Variables {
    pub fn set(&mut self, name: &str, value: String) {
        self.values.insert(name.into(), value);
    }

    /// Replaces `$(A)`, `$A`, `${A}`, `${A:-default}` and `$((A / 2))`. A reference that cannot be resolved stays.
    pub fn expand(&mut self, text: &str) -> String {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, reference)) = rest.split_once('$') {
            expanded.push_str(before);
            // `$$` hides a reference from the kubelet, and leaves it to the shell.
            let reference = reference.trim_start_matches('$');
            if let Some((value, after)) = self.resolve(reference) {
                self.added += value.len();
                expanded.push_str(&value);
                rest = after;
            } else {
                expanded.push('$');
                rest = reference;
            }
        }
        expanded + rest
    }

    /// The same for a text that may be a script, whose assignments count in its later statements.
    pub fn expand_script(&mut self, script: &str) -> String {
        let mut expanded = String::new();
        for statement in script.split_inclusive(['\n', ';', '&']) {
            let statement = self.expand(statement);
            let assignment = statement.trim_start().trim_start_matches("export ").split_once('=');
            if let Some((name, value)) = assignment.filter(|(name, _)| name.chars().all(is_name_part)) {
                self.set(name, value.trim_matches([' ', '\n', ';', '&', '"', '\'']).into());
            }
            expanded.push_str(&statement);
        }
        // A script that writes a config file has its line ends as `\n`.
        expanded.replace("\\n", "\n")
    }

    /// The value of the reference that `text` begins with, and the text after it.
    fn resolve<'a>(&mut self, text: &'a str) -> Option<(String, &'a str)> {
        self.added += ATTEMPT;
        if self.added > MAX_ADDED {
            return None;
        }
        if let Some((inner, after)) = bracketed(text, '(', ')') {
            let value = if inner.starts_with('(') { self.calculate(inner) } else { self.values.get(inner).cloned() };
            return Some((value?, after));
        }
        if let Some((inner, after)) = bracketed(text, '{', '}') {
            return Some((self.value_or_default(inner)?, after));
        }
        let (name, after) = text.split_at(text.find(|c| !is_name_part(c)).unwrap_or(text.len()));
        Some((self.values.get(name)?.clone(), after))
    }

    fn value_or_default(&mut self, reference: &str) -> Option<String> {
        let (name, rest) = reference.split_at(reference.find(|c| !is_name_part(c)).unwrap_or(reference.len()));
        if rest.is_empty() {
            return self.values.get(name).cloned();
        }
        let default = rest.trim_start_matches(':').strip_prefix(['-', '='])?;
        let value = self.values.get(name).filter(|value| !value.is_empty()).cloned();
        Some(value.unwrap_or_else(|| self.expand(default)))
    }

    fn calculate(&mut self, expression: &str) -> Option<String> {
        // Every name in it is a variable, with or without a `$`.
        let expression = self.expand(expression);
        let number_of = |name: &str| self.values.get(name)?.trim().parse().ok();
        let is_short = expression.len() <= MAX_REFERENCE;
        is_short.then(|| arithmetic::evaluate(&expression, &number_of))?.map(|result| result.to_string())
    }
}
