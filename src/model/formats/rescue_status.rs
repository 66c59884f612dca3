//! The `resize-agent/rescue` annotation, in which the agent says how far it can rescue a Pod.

use serde::{Deserialize, Serialize};

use crate::model::Sizes;

/// What the dry runs for a Pod's ceilings have found. `docs/formats.md` gives the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RescueStatus {
    pub version: u32,
    pub uid: String,
    /// The highest limit that a rescue can set, or the highest request where there is no limit.
    pub reach: Sizes,
    /// What keeps a value in `reach` under its ceiling.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limited_by: Vec<String>,
}

impl RescueStatus {
    pub const VERSION: u32 = 1;

    /// `None` if the text is unreadable, of a later version, or copied from another Pod.
    pub fn parse(text: &str, uid: &str) -> Option<Self> {
        super::parse(text, Self::VERSION, uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../../tests/fixtures/rescue-v1.json");

    #[test]
    fn a_stored_annotation_is_written_back_as_it_was() {
        let status = RescueStatus::parse(STORED, "1f0c").unwrap();
        assert_eq!(serde_json::to_string(&status).unwrap(), STORED.trim());
    }

    #[test]
    fn a_copy_and_a_later_version_are_ignored() {
        assert_eq!(RescueStatus::parse(STORED, "another"), None);
        assert_eq!(RescueStatus::parse(&STORED.replace(r#""version":1"#, r#""version":2"#), "1f0c"), None);
    }
}
