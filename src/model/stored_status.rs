//! The `resize-agent/status` annotation in a form that outlives an upgrade and a rollback.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::start::Start;
use super::{BoostRecord, Reason, Sizes, Source, Status, Time};

/// The released [`Status`], whose shape is public and fixed, and the fields that were added beside it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct StoredStatus {
    #[serde(flatten)]
    pub status: Status,
    #[serde(flatten)]
    pub additions: StatusAdditions,
}

/// The fields that the first release does not have. It skips them, where an unknown `source` or `outcome` would make
/// it drop the whole status, and the baseline with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StatusAdditions {
    /// The own name of a source that has no variant in `Source`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requester: Option<String>,
    /// The baseline to return to if the agent takes back a user's growth that finds no room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_baseline: Option<Sizes>,
    /// The risks of a request that waits for its confirmation. Unlike an empty list, `None` says nothing about them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risks: Option<Vec<String>>,
    /// Those of them for which the request will be refused, unless its user accepts them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deadly_risks: Vec<String>,
    /// By container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub starts: BTreeMap<String, Start>,
    /// An earlier spec that took effect, although this resize overtook it before it was complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_force: Option<Sizes>,
    /// By container: the boosts that are in the spec, or about to be.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub boosts: BTreeMap<String, BoostRecord>,
}

impl StoredStatus {
    /// `None` if the text is unreadable, or of a later version. Names that only a later release knows are replaced.
    pub fn parse(text: &str) -> Option<Self> {
        let mut stored: Value = serde_json::from_str(text).ok()?;
        let source = stored.get_mut("source")?;
        if Source::deserialize(&*source).is_err() {
            // It is not the user, so its resize must leave the baseline alone.
            *source = json!(Source::GiveBack);
        }
        let is_failed_request = stored["source"] == json!(Source::Request) && stored["request"]["failed"] == true;
        let outcome = stored.get_mut("outcome")?;
        if Reason::deserialize(&*outcome).is_err() {
            // Unless it is known to have failed, it counts as unfinished, so that the agent finds out how it stands.
            *outcome = json!(if is_failed_request { Reason::Cancelled } else { Reason::WaitingForKubelet });
        }
        let status = Status::deserialize(&stored).ok().filter(|status| status.version == Status::VERSION)?;
        Some(Self { status, additions: StatusAdditions::deserialize(&stored).unwrap_or_default() })
    }

    /// The time of the resize, if it is one that a suspension would have prevented and may have reached the spec.
    pub fn changed_at_will(&self) -> Option<Time> {
        let Status { source, outcome, since, previous, target, .. } = &self.status;
        let is_at_will = match source {
            Source::Rescue => target.changes_from(previous).values().all(|change| change.limits.memory.is_none()),
            // A boost, a start, right-sizing and a learned size are stored so.
            Source::GiveBack => self.additions.requester.is_some(),
            _ => false,
        };
        let has_waited_only = matches!(outcome, Reason::Deferred | Reason::QuotaExceeded | Reason::Rejected);
        (is_at_will && !has_waited_only).then_some(*since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELEASED: &str = include_str!("../../tests/fixtures/status-v1.json");
    const WITH_ADDITIONS: &str = include_str!("../../tests/fixtures/status-v1-additions.json");
    const WITH_BOOSTS: &str = include_str!("../../tests/fixtures/status-v1-boosts.json");

    #[test]
    fn a_stored_status_is_written_back_as_it_was() {
        for text in [RELEASED, WITH_ADDITIONS, WITH_BOOSTS] {
            assert_eq!(json!(StoredStatus::parse(text).unwrap()), serde_json::from_str::<Value>(text).unwrap());
        }
    }

    #[test]
    fn a_released_agent_reads_the_status_of_a_new_source() {
        let stored = StoredStatus::parse(WITH_ADDITIONS).unwrap();
        assert_eq!(stored.additions.requester.as_deref(), Some("YetToCome"));
        assert_eq!(serde_json::from_str::<Status>(&json!(stored).to_string()).unwrap(), stored.status);
    }
}
