//! Annotations that were meant for the agent and have no effect, because of their name or a flag's value.

use std::collections::BTreeMap;

use super::annotations::{
    ACCEPT_RISK, GATES, GUARD, HARM, IGNORE, MAX, MIN, PARTIAL, POLICY, REQUEST, REQUEST_ID, RESCUE, RESERVE, RESET,
    RUNTIME, STATUS, TEMPLATE, TIMEOUT, USAGE, VPA,
};
use super::text;

const PREFIX: &str = "resize-agent";
const SET_BY_USERS: [&str; 11] =
    [REQUEST, REQUEST_ID, ACCEPT_RISK, GATES, PARTIAL, TIMEOUT, MAX, MIN, VPA, GUARD, IGNORE];
const WRITTEN_BY_US: [&str; 9] = [STATUS, HARM, RESCUE, POLICY, USAGE, RUNTIME, TEMPLATE, RESERVE, RESET];
const FLAGS: [&str; 3] = [PARTIAL, GUARD, IGNORE];
/// Each mistake is an event, and a Pod can have thousands of annotations.
const MAX_MISTAKES: usize = 8;
/// A prefix that is this many edits from ours is a slip of the hand.
const SLIP: usize = 2;

/// A key that is ignored, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AnnotationMistake {
    pub key: String,
    pub cause: String,
}

impl AnnotationMistake {
    pub fn find(annotations: &BTreeMap<String, String>, labels: &BTreeMap<String, String>) -> Vec<Self> {
        let wrong = annotations.iter().filter_map(|(key, value)| Some((key, cause(key, value)?)));
        let misplaced =
            labels.keys().filter(|key| SET_BY_USERS.contains(&key.as_str()) && !annotations.contains_key(*key));
        let misplaced = misplaced.map(|key| (key, "it is a label here, and must be an annotation".to_owned()));
        let mistakes = wrong.chain(misplaced).take(MAX_MISTAKES);
        mistakes.map(|(key, cause)| Self { key: text::plain(key, 100), cause }).collect()
    }
}

fn cause(key: &str, value: &str) -> Option<String> {
    if FLAGS.contains(&key) {
        let is_valid = ["true", "false"].iter().any(|valid| value.trim().eq_ignore_ascii_case(valid));
        return (!is_valid)
            .then(|| format!("its value is \"{}\", and must be \"true\" or \"false\"", text::plain(value, 64)));
    }
    if SET_BY_USERS.contains(&key) || WRITTEN_BY_US.contains(&key) {
        return None;
    }
    let name = meant_name(key)?.to_ascii_lowercase();
    let likeness = |known: &str| strsim::jaro_winkler(&name, known.rsplit('/').next().unwrap_or(known));
    let nearest = SET_BY_USERS.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    Some(format!("the agent has no such annotation; the nearest is {nearest}"))
}

/// The part after the prefix, if the prefix is ours or a near miss, such as `resize-agent.io/` or `resizeagent/`.
fn meant_name(key: &str) -> Option<&str> {
    let Some((prefix, name)) = key.split_once('/') else {
        return key.strip_prefix(PREFIX)?.strip_prefix(['.', '-', '_']);
    };
    let first_label = prefix.split('.').next().unwrap_or(prefix);
    let is_near = |text: &str| text.len().abs_diff(PREFIX.len()) <= SLIP && strsim::osa_distance(text, PREFIX) <= SLIP;
    (is_near(prefix) || is_near(first_label)).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(key: &str, value: &str) -> BTreeMap<String, String> {
        [(key.into(), value.into())].into()
    }

    #[test]
    fn a_mistake_names_its_cause_and_the_nearest_name() {
        for (key, value, words) in [
            ("resize-agent/gaurd", "true", "nearest is resize-agent/guard"),
            ("resize-agent/Guard", "true", "nearest is resize-agent/guard"),
            ("resize-agent/maximum", "", "nearest is resize-agent/max"),
            ("resize-agent/requestid", "", "nearest is resize-agent/request-id"),
            ("resize-agent/gate", "", "nearest is resize-agent/gates"),
            ("resize-agent.io/max", "", "nearest is resize-agent/max"),
            ("resizeagent/min", "", "nearest is resize-agent/min"),
            ("resize-agent.guard", "true", "nearest is resize-agent/guard"),
            ("resize-agent/guard", "yes", "\"yes\", and must be \"true\" or \"false\""),
            ("resize-agent/ignore", "\u{1b}[2J", "\\u{1b}[2J"),
        ] {
            let found = AnnotationMistake::find(&one(key, value), &BTreeMap::new());
            assert!(
                matches!(&found[..], [mistake] if mistake.key == key && mistake.cause.contains(words)),
                "{found:?}"
            );
        }
        let found = AnnotationMistake::find(&BTreeMap::new(), &one(GUARD, "true"));
        assert!(matches!(&found[..], [mistake] if mistake.cause.contains("label")));
    }

    #[test]
    fn known_and_foreign_annotations_are_no_mistakes() {
        let keys = [GUARD, PARTIAL, MAX, STATUS, "resize-agent/rescue", "floor.resize-agent/app", "example.com/max"];
        for key in keys {
            assert_eq!(AnnotationMistake::find(&one(key, " False"), &BTreeMap::new()), [], "{key}");
        }
    }

    #[test]
    fn many_mistakes_are_not_as_many_events() {
        let many = (0..1000).map(|index| (format!("resize-agent/x{index}"), String::new())).collect();
        assert_eq!(AnnotationMistake::find(&many, &BTreeMap::new()).len(), MAX_MISTAKES);
    }
}
