//! Sizes that may depend on a container's own: a quantity, or a factor such as `4x`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Bytes, MilliCpu, Quantities, Resources, Unit, quantity, text};

/// In place of a container's name, it stands for each container that has no entry of its own.
pub const EVERY_CONTAINER: &str = "*";

/// A multiplier, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Factor(u64);

impl Factor {
    const ONE: u64 = 1000;
    const LARGEST: u64 = 1000 * Self::ONE;

    /// `None` if the text does not end as a factor does.
    fn parse(input: &str) -> Option<Result<Self, String>> {
        let number = input.strip_suffix(['x', 'X', '×'])?.trim_end();
        let factor = quantity::thousandths(number).filter(|count| (1..=Self::LARGEST).contains(count)).map(Self);
        Some(factor.ok_or_else(|| {
            format!("\"{}\" is not a factor; write one such as 4x or 0.25x, up to 1000x", text::plain(input, 64))
        }))
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimal = format!("{}.{:03}", self.0 / Self::ONE, self.0 % Self::ONE);
        write!(f, "{}x", decimal.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// A unit that people type.
pub trait Typed: Unit {
    fn typed(input: &str) -> Result<Self, quantity::Error>;
}

impl Typed for MilliCpu {
    fn typed(input: &str) -> Result<Self, quantity::Error> {
        quantity::cpu(input)
    }
}

impl Typed for Bytes {
    fn typed(input: &str) -> Result<Self, quantity::Error> {
        quantity::memory(input)
    }
}

/// An amount of one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size<U> {
    Exactly(U),
    Times(Factor),
}

impl<U: Typed> Size<U> {
    pub const SAME: Self = Self::Times(Factor(Factor::ONE));

    pub fn parse(input: &str) -> Result<Self, String> {
        if let Some(factor) = Factor::parse(input.trim()) {
            return factor.map(Self::Times);
        }
        match U::typed(input).map_err(|error| error.to_string())? {
            zero if zero == U::default() => {
                Err(format!("{} is 0, which would remove it; that cannot be done in a running Pod", U::NAME))
            }
            amount => Ok(Self::Exactly(amount)),
        }
    }

    /// The amount for a container whose own is `base`.
    pub fn of(self, base: U) -> U {
        match self {
            Self::Exactly(amount) => amount,
            // Rounding to the grain would make it more than the base.
            Self::Times(Factor(Factor::ONE)) => base,
            Self::Times(Factor(thousandths)) => base.share(thousandths, Factor::ONE),
        }
    }

    fn exactly(self) -> Result<U, String> {
        match self {
            Self::Exactly(amount) => Ok(amount),
            Self::Times(factor) => Err(format!("{factor} is a factor, and {} needs a quantity here", U::NAME)),
        }
    }
}

impl<U: fmt::Display> fmt::Display for Size<U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(amount) => amount.fmt(f),
            Self::Times(factor) => factor.fmt(f),
        }
    }
}

impl<U: fmt::Display> Serialize for Size<U> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de, U: Typed> Deserialize<'de> for Size<U> {
    /// In a custom resource a quantity may be a bare number.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        Self::parse(&value.as_str().map_or_else(|| value.to_string(), String::from)).map_err(de::Error::custom)
    }
}

/// A size for either resource, or for both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SizeList {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Size<MilliCpu>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size<Bytes>>,
}

impl SizeList {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Fails on a factor.
    pub fn quantities(self) -> Result<Quantities, String> {
        Ok(Quantities {
            cpu: self.cpu.map(Size::exactly).transpose()?,
            memory: self.memory.map(Size::exactly).transpose()?,
        })
    }

    /// A factor of a missing value still gives an amount, so that the caller can say why it has no effect.
    fn of(self, base: Quantities) -> Quantities {
        Quantities {
            cpu: self.cpu.map(|size| size.of(base.cpu.unwrap_or(MilliCpu::GRAIN))),
            memory: self.memory.map(|size| size.of(base.memory.unwrap_or(Bytes::GRAIN))),
        }
    }
}

impl fmt::Display for SizeList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpu = self.cpu.map(|size| format!("cpu {size}"));
        let memory = self.memory.map(|size| format!("memory {size}"));
        f.write_str(&text::list(cpu.into_iter().chain(memory)))
    }
}

/// One container's entry in a resources map that may have factors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SizeRule {
    pub requests: SizeList,
    pub limits: SizeList,
}

impl SizeRule {
    /// The amounts for a container whose user chose the size `baseline`.
    pub fn of(self, baseline: Resources) -> Resources {
        Resources {
            requests: self.requests.of(baseline.requests.or(baseline.limits)),
            limits: self.limits.of(baseline.limits.or(baseline.requests)),
        }
    }
}

/// By container name, or [`EVERY_CONTAINER`].
pub type SizeRules = BTreeMap<String, SizeRule>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_is_read_as_people_type_it_and_written_in_one_way() {
        for (typed, written, of_100m) in [
            ("4x", "4x", 400),
            (" 4 X ", "4x", 400),
            ("10×", "10x", 1000),
            (".25x", "0.25x", 25),
            ("1.50x", "1.5x", 150),
        ] {
            let size = Size::<MilliCpu>::parse(typed).unwrap();
            assert_eq!((size.to_string(), size.of(MilliCpu(100))), (written.into(), MilliCpu(of_100m)));
        }
    }

    #[test]
    fn a_bad_factor_is_named_as_one() {
        for typed in ["x", "0x", "-2x", "1001x", "2mx", "1e3x", "1,5x", "max", "99999999999999999999999x"] {
            assert!(Size::<Bytes>::parse(typed).unwrap_err().contains("not a factor"), "{typed}");
        }
    }

    #[test]
    fn once_the_size_is_the_size_whatever_its_unit() {
        assert_eq!(Size::parse("1x").unwrap().of(Bytes(100_000_000)), Bytes(100_000_000));
        assert_eq!(Size::parse("2x").unwrap().of(Bytes(100_000_000)), Bytes::mib(191));
    }
}
