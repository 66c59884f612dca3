//! The `resize-agent/harm` annotation, in which the agent says how a Pod has fared since it was resized automatically.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Time;

/// Trouble that begins within this time of an automatic change may be its doing.
pub const SOON_AFTER: Duration = Duration::from_mins(10);
/// A Pod that comes later than this after another has gone is a scale-up, and not its successor.
pub const SUCCESSOR_COMES_WITHIN: Duration = Duration::from_secs(30);
/// Trouble counts for this long, both as harm and as a sign that a workload was failing anyway.
pub const TROUBLE_COUNTS_FOR: Duration = Duration::from_hours(1);
/// One incident may be chance.
pub const INCIDENTS_FOR_HARM: usize = 2;

/// `docs/formats.md` gives the format. A later release may add fields to this version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HarmReport {
    pub version: u32,
    pub uid: String,
    /// The latest trouble that came soon after a size was lowered, in a Pod that had been well.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub incidents: Vec<Incident>,
    /// When the Pod had trouble that no automatic change explains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing_at: Option<Time>,
    /// It is being removed by a drain, a preemption or a taint, which says nothing about its size.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disrupted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    pub at: Time,
    pub symptom: Symptom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Symptom {
    #[strum(to_string = "restarted")]
    Restarted,
    #[strum(to_string = "turned unready")]
    Unready,
    /// Only the controller sees this one.
    #[strum(to_string = "were replaced")]
    Replaced,
}

impl HarmReport {
    pub const VERSION: u32 = 1;

    /// `None` if the text is unreadable, of a later version, or copied from another Pod.
    pub fn parse(text: &str, uid: &str) -> Option<Self> {
        let mut report: Self = super::parse(text, Self::VERSION, uid)?;
        report.forget_surplus();
        Some(report)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn add(&mut self, incident: Incident) {
        self.incidents.push(incident);
        self.forget_surplus();
    }

    fn forget_surplus(&mut self) {
        self.incidents.drain(..self.incidents.len().saturating_sub(INCIDENTS_FOR_HARM));
    }

    pub fn recent(&self, now: Time) -> impl Iterator<Item = Incident> {
        self.incidents.iter().copied().filter(move |incident| now.since(incident.at) < TROUBLE_COUNTS_FOR)
    }

    /// What this Pod alone shows.
    pub fn harm(&self, now: Time) -> Option<Symptom> {
        self.recent(now).nth(INCIDENTS_FOR_HARM - 1).map(|incident| incident.symptom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../../tests/fixtures/harm-v1.json");

    #[test]
    fn a_stored_annotation_is_written_back_as_it_was() {
        assert_eq!(HarmReport::parse(STORED, "1f0c").unwrap().to_text(), STORED.trim());
    }

    #[test]
    fn a_copy_and_a_later_version_are_ignored() {
        assert_eq!(HarmReport::parse(STORED, "another"), None);
        assert_eq!(HarmReport::parse(&STORED.replace(r#""version":1"#, r#""version":2"#), "1f0c"), None);
    }
}
