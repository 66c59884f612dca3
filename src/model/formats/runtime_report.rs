//! The `resize-agent/runtime` annotation, in which the agent says how the heaps of a Pod's programs fare.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::runtime::{Collector, HeapCap, RuntimeKind};
use crate::model::{Bytes, MemorySetting, TROUBLE_COUNTS_FOR, Time};

/// `docs/formats.md` gives the format. A later release may add fields to this version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuntimeReport {
    pub version: u32,
    pub uid: String,
    pub at: Time,
    pub containers: Runtimes,
}

/// By container.
pub type Runtimes = BTreeMap<String, Box<ContainerRuntime>>;

/// What is known of one container's heap. It outlives a restart of the container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerRuntime {
    /// How the ID begins of the container that was looked at last.
    pub run: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<RuntimeKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cap: Option<HeapCap>,
    /// `None` unless it is a JVM that has counters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap: Option<HeapFigures>,
    /// The most live heap that the last week has shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub need: Option<Mark>,
    /// The last new high of a JVM's memory, as the kernel counts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub high: Option<Mark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exhaustion: Option<Exhaustion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leak: Option<Leak>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trim: Option<TrimRecord>,
    /// Why it is not trimmed, though its policy asks for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub untrimmed: Option<String>,
    /// The other memory settings of its processes.
    #[serde(skip)]
    pub settings: Vec<MemorySetting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeapFigures {
    pub collector: Collector,
    pub committed: Bytes,
    pub live: Bytes,
    /// Old objects have not been collected lately, so `live` may be mostly garbage.
    pub may_be_garbage: bool,
    /// The share of the last minutes that went to pauses for collections.
    pub collecting_permille: u64,
}

/// A level, and when it was reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub bytes: Bytes,
    pub at: Time,
}

/// A runtime has reached its own cap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exhaustion {
    pub at: Time,
    pub cap: HeapCap,
    pub state: ExhaustionState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExhaustionState {
    AtCap,
    Died,
    Recovered,
}

/// A heap that has only risen for hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Leak {
    pub from: Mark,
    pub to: Mark,
    pub ceiling: Bytes,
    /// When it reaches the ceiling, at that pace.
    pub full_at: Time,
}

/// The trims of one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrimRecord {
    pub count: u32,
    /// The rest is about the last one.
    pub at: Time,
    pub before: Bytes,
    pub after: Bytes,
    #[serde(with = "humantime_serde")]
    pub longest_pause: Duration,
    /// `collecting_permille` just before it.
    pub was_collecting_permille: u64,
    /// The time in collection rose after it.
    pub has_backfired: bool,
}

impl ContainerRuntime {
    /// The exhaustion that still counts as trouble.
    pub fn trouble(&self, now: Time) -> Option<&Exhaustion> {
        let counts = |it: &&Exhaustion| it.state == ExhaustionState::AtCap || now.since(it.at) < TROUBLE_COUNTS_FOR;
        self.exhaustion.as_ref().filter(counts)
    }
}

impl RuntimeReport {
    pub const VERSION: u32 = 1;

    /// `None` if the text is unreadable, of a later version, or copied from another Pod.
    pub fn parse(text: &str, uid: &str) -> Option<Self> {
        super::parse(text, Self::VERSION, uid)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../../tests/fixtures/runtime-v1.json");

    #[test]
    fn a_stored_annotation_is_written_back_as_it_was() {
        assert_eq!(RuntimeReport::parse(STORED, "1f0c").unwrap().to_text(), STORED.trim());
    }

    #[test]
    fn a_copy_and_a_later_version_are_ignored() {
        assert_eq!(RuntimeReport::parse(STORED, "another"), None);
        assert_eq!(RuntimeReport::parse(&STORED.replace(r#""version":1"#, r#""version":2"#), "1f0c"), None);
    }
}
