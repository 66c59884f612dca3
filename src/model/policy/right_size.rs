//! The `rightSize` block of a policy. The doc comments of fields are what `kubectl explain` prints.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::headroom::Headroom;
use super::schema;
use crate::model::resources::Unit;
use crate::model::size_rules::SizeList;
use crate::model::{Hour, Hours, Size, text};

/// Finds the requests that fit a container's use. Without this block, or with an empty one, the agent gives advice and
/// changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RightSizeBlock {
    /// Recommend, which is the default, publishes advice for `kubectl resize top`. Apply also resizes the container in
    /// place. Never does neither.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::mode")]
    pub mode: Option<Mode>,
    /// The resources to size. The default is both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::resources")]
    pub resources: Option<Selection>,
    /// The lowest requests. The default is 10m and 32Mi, or the container's own request if that is lower.
    #[serde(default, skip_serializing_if = "SizeList::is_empty")]
    #[schemars(schema_with = "schema::floors")]
    pub min: SizeList,
    /// The highest requests, and the highest limits to make room for them. A factor is of the container's own limit, or
    /// of its request if it has no limit. The default is twice its limit, or its rescue's ceiling if that is higher.
    #[serde(default, skip_serializing_if = "SizeList::is_empty")]
    #[schemars(schema_with = "schema::ceilings")]
    pub max: SizeList,
    /// How long a container is watched before a request is first lowered, from 10s to 168h. The default is 2h.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "humantime_serde")]
    #[schemars(schema_with = "schema::learn")]
    pub learn: Option<Duration>,
    /// Whether the memory of a Guaranteed Pod, and so its limit, may be lowered. That also takes a memory ceiling for
    /// rescue, and the node's reserve. The default is false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guaranteed: Option<bool>,
    /// How far back a peak counts, from 1h to 7d. The default is 3d. With 1h the requests follow the use closely, and
    /// keep no room for a daily peak.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "humantime_serde")]
    #[schemars(schema_with = "schema::horizon")]
    pub horizon: Option<Duration>,
    /// What is added to the forecast. The default is 2% of CPU and 3% of memory.
    #[serde(default, skip_serializing_if = "Headroom::is_empty")]
    #[schemars(schema_with = "schema::headroom")]
    pub headroom: Headroom,
    /// WhenNeeded, which is the default, lets the controller evict the Pod from a node that has too little room. With
    /// Never it stays, and its requests cover its own peak.
    #[serde(default, rename = "move", skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::moves")]
    pub moves: Option<Moves>,
    /// Whether a request that an HPA divides by may be lowered while the workload is at minReplicas. With false it stays
    /// at its baseline. The default is true.
    #[serde(default, rename = "underHPA", skip_serializing_if = "Option::is_none")]
    pub under_hpa: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moves {
    WhenNeeded,
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Mode {
    #[default]
    Recommend,
    Apply,
    Never,
}

/// Which of the two resources are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Resource>", into = "Vec<Resource>")]
pub struct Selection {
    cpu: bool,
    memory: bool,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Resource {
    Cpu,
    Memory,
}

impl From<Vec<Resource>> for Selection {
    fn from(names: Vec<Resource>) -> Self {
        Self { cpu: names.contains(&Resource::Cpu), memory: names.contains(&Resource::Memory) }
    }
}

impl From<Selection> for Vec<Resource> {
    fn from(Selection { cpu, memory }: Selection) -> Self {
        cpu.then_some(Resource::Cpu).into_iter().chain(memory.then_some(Resource::Memory)).collect()
    }
}

impl RightSizeBlock {
    const KEYS: [&str; 10] =
        ["mode", "resources", "min", "max", "learn", "guaranteed", "horizon", "headroom", "move", "underHPA"];
    const DEFAULT_HORIZON: Duration = Duration::from_hours(3 * 24);

    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or_default()
    }

    pub fn learn(&self) -> Duration {
        self.learn.unwrap_or(Duration::from_hours(2))
    }

    /// `None` if only the last hour counts.
    pub fn horizon(&self) -> Option<Duration> {
        Some(self.horizon.unwrap_or(Self::DEFAULT_HORIZON).min(Hours::LONGEST)).filter(|span| *span > Hour::LENGTH)
    }

    pub fn may_lower_guaranteed(&self) -> bool {
        self.guaranteed == Some(true)
    }

    pub fn may_lower_under_hpa(&self) -> bool {
        self.under_hpa != Some(false)
    }

    pub fn covers<U: Unit>(&self) -> bool {
        self.resources.is_none_or(|named| if U::NAME == "cpu" { named.cpu } else { named.memory })
    }

    /// Only quantities can contradict each other, because a factor in `min` is at most 1x and one in `max` at least.
    pub fn mistake(&self) -> Option<String> {
        fn crossed<U: Unit>(min: Option<Size<U>>, max: Option<Size<U>>) -> Option<String> {
            let (Size::Exactly(min), Size::Exactly(max)) = min.zip(max)? else { return None };
            (min > max).then(|| format!("rightSize.min.{0}, {min}, is above rightSize.max.{0}, {max}", U::NAME))
        }
        let is_out_of_range = self.horizon.is_some_and(|span| !(Hour::LENGTH..=Hours::LONGEST).contains(&span));
        crossed(self.min.cpu, self.max.cpu)
            .or_else(|| crossed(self.min.memory, self.max.memory))
            .or_else(|| is_out_of_range.then(|| "rightSize.horizon must be from 1h to 7d".into()))
    }

    /// A block that has a mistake only gives advice.
    pub fn usable(self) -> Self {
        if self.mistake().is_none() {
            self
        } else {
            Self { mode: self.mode.filter(|mode| *mode != Mode::Apply), ..self }
        }
    }

    /// Reads the block from a policy, or from its `spec`. No API server has checked that.
    pub fn from_policy(policy: &Value) -> Result<Self, String> {
        let Some(block) = policy.get("spec").unwrap_or(policy).get("rightSize") else {
            return Err("it has no spec.rightSize".into());
        };
        let both: &[_] = &["cpu", "memory"];
        let known = [("", &Self::KEYS[..]), ("/min", both), ("/max", both), ("/headroom", both)];
        for (path, keys) in known {
            let mut written = block.pointer(path).and_then(Value::as_object).into_iter().flat_map(|map| map.keys());
            if let Some(key) = written.find(|key| !keys.contains(&key.as_str())) {
                let (path, key) = (path.replace('/', "."), text::plain(key, 64));
                return Err(format!("rightSize{path} has no key \"{key}\"; it has {}", text::list(keys)));
            }
        }
        let read = Option::<Self>::deserialize(block).map_err(|error| format!("rightSize: {error}"));
        let block = read.map(Option::unwrap_or_default).map_err(|cause| text::plain(&cause, 300))?;
        block.mistake().map_or(Ok(block), Err)
    }
}
