//! What a policy adds to a forecast.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::model::{MilliCpu, Unit, quantity, text};

/// A share of up to the whole, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percent(u64);

impl Percent {
    const WHOLE: u64 = 1000;

    fn parse(input: &str) -> Option<Self> {
        let number = input.trim().strip_suffix('%')?.trim_end();
        Some(Self(quantity::thousandths(number)?.div_ceil(100))).filter(|percent| percent.0 <= Self::WHOLE)
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 10, self.0 % 10) {
            (whole, 0) => write!(f, "{whole}%"),
            (whole, tenths) => write!(f, "{whole}.{tenths}%"),
        }
    }
}

impl Serialize for Percent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(deserializer)?;
        written.as_str().and_then(Self::parse).ok_or_else(|| {
            let shown = text::plain(&written.to_string(), 64);
            de::Error::custom(format!("{shown} is not a percentage; write one such as 3%, up to 100%"))
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, expecting = "a percentage for each resource, such as cpu: 2% and memory: 3%")]
pub struct Headroom {
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<Percent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<Percent>,
}

impl Headroom {
    const DEFAULT_CPU: Percent = Percent(20);
    const DEFAULT_MEMORY: Percent = Percent(30);

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// In thousandths.
    pub fn of<U: Unit>(self) -> u64 {
        let is_cpu = U::NAME == MilliCpu::NAME;
        if is_cpu { self.cpu.unwrap_or(Self::DEFAULT_CPU).0 } else { self.memory.unwrap_or(Self::DEFAULT_MEMORY).0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_read_as_people_type_it() {
        for (typed, shown) in [("0%", "0%"), (" 3 % ", "3%"), ("2.5%", "2.5%"), ("100%", "100%")] {
            assert_eq!(Percent::parse(typed).map(|percent| percent.to_string()).as_deref(), Some(shown));
        }
        for typed in ["", "%", "3", "-1%", "101%", "1e1%", "3m%", "1.1x"] {
            assert_eq!(Percent::parse(typed), None, "{typed}");
        }
    }
}
