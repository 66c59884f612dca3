//! The `resize-agent/status` annotation, in a form that outlives an upgrade and a rollback.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use strum::{Display, EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::model::{Bytes, MilliCpu, Reason, Resources, Sizes, Time, text};

/// Who asked for a resize. Users see these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, IntoStaticStr)]
pub enum Source {
    /// Someone changed the Pod's spec.
    Spec,
    Rescue,
    /// A container's start gets more CPU, or gives it back.
    Boost,
    /// A right-sized container that restarts gets the CPU that a start needs, or gives it back.
    Start,
    /// A user set the request annotation.
    Request,
    /// A victim gives room to a Pod of higher priority, or quota back to Kueue.
    Preemption,
    /// The Pod gets the size that a user has kept for its workload.
    Kept,
    /// The Pod follows a VPA's recommendation.
    Follower,
    /// A new Pod gets the size that was learned from its workload's earlier Pods.
    Learned,
    /// A value returns to its baseline, because it is no longer the agent's to change.
    PutBack,
    /// A request that right-sizing has lowered rises before an HPA would act on it.
    #[strum(serialize = "HPA")]
    Hpa,
    /// Its requests follow its use.
    RightSize,
    GiveBack,
    /// A victim gets its room back.
    Restore,
}

impl Source {
    pub fn is_user(self) -> bool {
        matches!(self, Self::Spec | Self::Request)
    }

    /// Version 1 of the format has seven sources. Each other one is stored as the one whose rules are closest.
    fn stored_as(self) -> Self {
        match self {
            Self::Boost | Self::Start | Self::Learned | Self::RightSize => Self::GiveBack,
            Self::Kept => Self::Follower,
            Self::PutBack | Self::Hpa => Self::Restore,
            other => other,
        }
    }
}

/// A source under the two keys of the format. It may be one that only a later release knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredSource {
    #[serde(deserialize_with = "or_default")]
    source: String,
    /// Its own name, if it is stored as another.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    requester: Option<String>,
}

impl From<Source> for StoredSource {
    fn from(source: Source) -> Self {
        let stored_as = source.stored_as();
        Self { source: stored_as.to_string(), requester: (stored_as != source).then(|| source.to_string()) }
    }
}

impl StoredSource {
    /// An unknown source is not the user, so its resize must leave the baseline alone.
    pub fn known(&self) -> Source {
        let find = |name: &str| {
            let is_named = |source: Source, name: &str| <&str>::from(source) == name;
            Source::iter().find(|source| is_named(*source, name) && is_named(source.stored_as(), &self.source))
        };
        self.requester.as_deref().and_then(find).or_else(|| find(&self.source)).unwrap_or(Source::GiveBack)
    }
}

impl fmt::Display for StoredSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.requester {
            Some(name) => f.write_str(&text::plain(name, 64)),
            None => self.known().fmt(f),
        }
    }
}

/// `docs/formats.md` gives the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: u32,
    pub uid: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(flatten)]
    pub source: StoredSource,
    /// The latest reason, whether the resize has ended or not.
    pub outcome: Reason,
    pub generation: i64,
    pub since: Time,
    pub previous: Sizes,
    pub target: Sizes,
    pub baseline: Sizes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Ticket>,
    /// The sizes to go back to, because Kueue took its quota back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owed: Option<Sizes>,
    /// By container, as of this report.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub memory: BTreeMap<String, Footprint>,
    /// Changes only to make the kubelet look again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nudge: Option<u32>,
    /// The baseline to return to if the agent takes back a user's growth that finds no room.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub previous_baseline: Option<Sizes>,
    /// The risks of a request that waits for its confirmation. Unlike an empty list, `None` says nothing about them.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub risks: Option<Vec<String>>,
    /// Those of them for which the request will be refused, unless its user accepts them.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub deadly_risks: Vec<String>,
    /// By container.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub starts: BTreeMap<String, Start>,
    /// An earlier spec that took effect, although this resize overtook it before it was complete.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub in_force: Option<Sizes>,
    /// By container: the boosts that are in the spec, or about to be.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub boosts: BTreeMap<String, BoostRecord>,
}

/// A field that cannot be read must not cost the baseline.
fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(deserializer)?).unwrap_or_default())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    pub heap: Bytes,
    pub cache: Bytes,
}

/// What is known about the request annotation that is on the Pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub digest: String,
    /// Its age in the queue.
    pub since: Time,
    pub failed: bool,
}

impl Status {
    pub const VERSION: u32 = 1;

    /// `None` if the text is unreadable, of a later version, or copied from another Pod. An outcome that only a later
    /// release knows is replaced.
    pub fn parse(text: &str, uid: &str) -> Option<Self> {
        let mut stored: Value = super::parse(text, Self::VERSION, uid)?;
        let is_failed_request = stored["source"] == "Request" && stored["request"]["failed"] == true;
        let outcome = stored.get_mut("outcome")?;
        if Reason::deserialize(&*outcome).is_err() {
            // Unless it is known to have failed, it counts as unfinished, so that the agent finds out how it stands.
            *outcome = json!(if is_failed_request { Reason::Cancelled } else { Reason::WaitingForKubelet });
        }
        Self::deserialize(stored).ok()
    }

    pub fn to_text(&self) -> String {
        json!(self).to_string()
    }

    /// The time of the resize, if it is one that a suspension would have prevented and may have reached the spec.
    pub fn changed_at_will(&self) -> Option<Time> {
        let Self { source, outcome, since, previous, target, .. } = self;
        let is_at_will = match source.known().stored_as() {
            Source::Rescue => target.changes_from(previous).values().all(|change| change.limits.memory.is_none()),
            // A boost, a start, right-sizing and a learned size are stored so.
            Source::GiveBack => source.requester.is_some(),
            _ => false,
        };
        let has_waited_only = matches!(outcome, Reason::Deferred | Reason::QuotaExceeded | Reason::Rejected);
        (is_at_will && !has_waited_only).then_some(*since)
    }
}

/// One container's boost. The status annotation has it before the spec does, so the way back outlives the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoostRecord {
    /// The CPU limit before the boost.
    pub before: MilliCpu,
    /// The boost is in force for as long as the spec has this CPU limit.
    pub limit: MilliCpu,
}

/// How a container started: the size that its program saw, and the memory that it needed to get going.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    /// The beginning of the ID of the latest run.
    pub run: String,
    /// The size that this run started with.
    pub size: Resources,
    /// The highest unreclaimable memory during the start-up of any run.
    pub peak: Bytes,
    /// The part of it that is known not to be dirty pages. It is less only for a start-up that version 0.1.0 saw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lasting: Option<Bytes>,
    /// The agent was not there. It took the peak from `memory.peak`, which does not say when it was.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = include_str!("../../../tests/fixtures/status-v1.json");
    const WITH_ADDITIONS: &str = include_str!("../../../tests/fixtures/status-v1-additions.json");
    const WITH_BOOSTS: &str = include_str!("../../../tests/fixtures/status-v1-boosts.json");
    const WITH_LASTING: &str = include_str!("../../../tests/fixtures/status-v1-lasting.json");

    fn parse(stored: &Value) -> Status {
        Status::parse(&stored.to_string(), stored["uid"].as_str().unwrap()).unwrap()
    }

    #[test]
    fn a_stored_status_is_written_back_as_it_was() {
        for text in [FIRST, WITH_ADDITIONS, WITH_BOOSTS, WITH_LASTING] {
            let stored: Value = serde_json::from_str(text).unwrap();
            assert_eq!(parse(&stored).to_text(), stored.to_string());
        }
    }

    #[test]
    fn every_source_is_stored_under_one_of_the_first_seven_names_and_read_back_as_itself() {
        let first = ["Spec", "Rescue", "Request", "Preemption", "Follower", "GiveBack", "Restore"];
        for source in Source::iter() {
            let stored = StoredSource::from(source);
            assert!(first.contains(&stored.source.as_str()), "{stored:?}");
            assert_eq!((stored.known(), stored.to_string()), (source, source.to_string()));
        }
    }

    #[test]
    fn a_source_of_a_later_release_keeps_its_name_and_has_the_rules_of_the_one_beside_it() {
        for (source, known) in [("Follower", Source::Follower), ("Unheard", Source::GiveBack)] {
            let stored = StoredSource { source: source.into(), requester: Some("YetToCome".into()) };
            assert_eq!((stored.known(), stored.to_string()), (known, "YetToCome".into()));
        }
    }

    #[test]
    fn a_lesser_field_that_cannot_be_read_costs_only_itself() {
        let mut stored: Value = serde_json::from_str(WITH_BOOSTS).unwrap();
        let whole = parse(&stored);
        stored["boosts"] = json!(["of", "another", "shape"]);
        assert_eq!(parse(&stored), Status { boosts: BTreeMap::new(), ..whole });
    }
}
