//! The config file. `docs/reference.md` describes each key.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use super::{text, yaml};

/// The config file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "section")]
    pub namespaces: Namespaces,
    #[serde(deserialize_with = "section")]
    pub shrink: ShrinkConfig,
    #[serde(deserialize_with = "section")]
    pub queue: QueueConfig,
    #[serde(deserialize_with = "section")]
    pub preemption: PreemptionConfig,
    #[serde(deserialize_with = "section")]
    pub kueue: KueueConfig,
    #[serde(deserialize_with = "section")]
    pub rescue: RescueConfig,
    #[serde(deserialize_with = "section")]
    pub vpa: VpaConfig,
}

impl Config {
    pub fn parse(input: &str) -> Result<Self, String> {
        let config = yaml::parse::<Option<Self>>(input)?.unwrap_or_default();
        if config.shrink.hold > ShrinkConfig::MAX_HOLD {
            return Err("shrink.hold is over 10s, and a fence may stand for only 15s in all".into());
        }
        if config.shrink.history < config.shrink.observe {
            return Err("shrink.history is shorter than shrink.observe".into());
        }
        Ok(config)
    }
}

/// The namespaces whose Pods the agent serves.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Namespaces {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

impl Namespaces {
    pub fn covers(&self, namespace: &str) -> bool {
        let names = |list: &[String]| list.iter().any(|name| name == namespace);
        (self.include.is_empty() || names(&self.include)) && !names(&self.exclude)
    }
}

impl Default for Namespaces {
    fn default() -> Self {
        Self { include: Vec::new(), exclude: vec!["kube-system".into()] }
    }
}

/// The `shrink` section: how long each part of a memory shrink may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ShrinkConfig {
    #[serde(deserialize_with = "duration")]
    pub observe: Duration,
    #[serde(deserialize_with = "duration")]
    pub history: Duration,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub hold: Duration,
}

impl ShrinkConfig {
    const MAX_HOLD: Duration = Duration::from_secs(10);
}

impl Default for ShrinkConfig {
    fn default() -> Self {
        Self {
            observe: Duration::from_secs(30),
            history: Duration::from_hours(1),
            timeout: Duration::from_mins(5),
            hold: Duration::from_secs(5),
        }
    }
}

/// The `queue` section: how growth waits for room on the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueConfig {
    pub strategy: Strategy,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
}

impl Default for QueueConfig {
    fn default() -> Self {
        Self { strategy: Strategy::default(), timeout: Duration::from_hours(1) }
    }
}

/// Whether growth that fits may pass growth that does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Strategy {
    #[default]
    #[serde(rename = "BestEffortFIFO")]
    BestEffortFifo,
    #[serde(rename = "StrictFIFO")]
    StrictFifo,
}

/// The `preemption` section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PreemptionConfig {
    pub mode: PreemptionMode,
}

/// The most that may be done to Pods of lower priority to make room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
pub enum PreemptionMode {
    #[default]
    Never,
    Shrink,
    Evict,
}

/// The `kueue` section: whether growth is charged to Kueue's quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KueueConfig {
    pub charge: bool,
}

/// The `rescue` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RescueConfig {
    pub tripwire: bool,
}

impl Default for RescueConfig {
    fn default() -> Self {
        Self { tripwire: true }
    }
}

/// The `vpa` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VpaConfig {
    #[serde(deserialize_with = "duration")]
    pub cooldown: Duration,
}

impl Default for VpaConfig {
    fn default() -> Self {
        Self { cooldown: Duration::from_mins(2) }
    }
}

/// Reads `30s`, `5m` or `1h30m`, wherever a person gives a duration.
pub fn parse_duration(input: &str) -> Result<Duration, String> {
    humantime::parse_duration(input.trim())
        .map_err(|_| format!("\"{}\" is not a duration; write one such as 30s, 5m or 1h", text::plain(input, 32)))
}

/// A section whose keys are all commented out is null.
fn section<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}
