//! The `resize-agent/template` annotation: the size that each container had at admission, before any change of ours.
//!
//! It has one line of JSON for each container, because an admission policy can append text and cannot encode JSON.

use serde::{Deserialize, Serialize};

use crate::model::{Resources, Sizes};

/// One line. `docs/formats.md` gives the format. A later release may add fields to this version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TemplateRecord {
    pub version: u32,
    pub container: String,
    pub template: Resources,
    /// Only the agent adds it, and the agent writes a line for every container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// It is an init container, and no sidecar.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub init: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given: Option<Given>,
    /// The last kept size that the container has had. It is applied once, so that a later resize stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<KeptSize>,
}

/// What the admission policy gave a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Given {
    pub size: Resources,
    /// The same without anything learned, which is the container's baseline.
    pub chosen: Resources,
}

/// The values that a user has kept. Those that are left out stay the template's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptSize {
    #[serde(flatten)]
    pub size: Resources,
    /// It tells two keeps of the same size apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_at: Option<String>,
    /// Values that the template must have. Without any, it is for the template that the newest Pod shows.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub for_template: Resources,
}

impl KeptSize {
    pub fn over(&self, other: Resources) -> Resources {
        self.size.or(other)
    }

    pub fn is_for(&self, template: Resources) -> bool {
        self.for_template.or(template) == template
    }
}

impl TemplateRecord {
    pub const VERSION: u32 = 1;

    pub fn new(container: &str, template: Resources) -> Self {
        Self { version: Self::VERSION, container: container.into(), template, ..Self::default() }
    }

    /// Skips a line that is unreadable or of a later version. Of two for one container, the later counts.
    pub fn parse_all(text: &str) -> Vec<Self> {
        let mut records = Vec::<Self>::new();
        for record in text.lines().filter_map(|line| serde_json::from_str::<Self>(line).ok()) {
            if record.version == Self::VERSION {
                records.retain(|earlier| earlier.container != record.container);
                records.push(record);
            }
        }
        records
    }

    pub fn to_line(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }

    pub fn templates(records: &[Self]) -> Sizes {
        records.iter().map(|record| (record.container.clone(), record.template)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../../tests/fixtures/template-v1.jsonl");

    #[test]
    fn a_stored_annotation_is_written_back_as_it_was() {
        assert_eq!(TemplateRecord::parse_all(STORED).iter().map(TemplateRecord::to_line).collect::<String>(), STORED);
    }

    #[test]
    fn a_bad_line_costs_only_itself_and_a_repeated_one_counts_once() {
        let text = format!("{{\n{}{STORED}{STORED}", STORED.replace(r#""version":1"#, r#""version":2"#));
        assert_eq!(TemplateRecord::parse_all(&text), TemplateRecord::parse_all(STORED));
    }
}
