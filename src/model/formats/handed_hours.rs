//! The `resize-agent/hours` annotation of a WorkloadSize, in which a user hands the controller past use.

use serde::{Deserialize, Serialize};

use crate::model::Hours;

/// `docs/formats.md` gives the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandedHours {
    version: u32,
    pub series: Vec<HandedSeries>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandedSeries {
    pub container: String,
    /// The member of a StatefulSet that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    pub hours: Hours,
}

impl HandedHours {
    const VERSION: u32 = 1;

    pub fn new(series: Vec<HandedSeries>) -> Self {
        Self { version: Self::VERSION, series }
    }

    /// `None` if the text is unreadable, or of a later version.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|read: &Self| read.version == Self::VERSION)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_annotation_is_written_back_as_it_was_and_a_later_version_is_ignored() {
        let stored = include_str!("../../../tests/fixtures/handed-hours-v1.json");
        assert_eq!(HandedHours::parse(stored).unwrap().to_text(), stored.trim());
        assert_eq!(HandedHours::parse(&stored.replace(r#""version":1"#, r#""version":2"#)), None);
    }
}
