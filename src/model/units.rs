//! Units. Arithmetic saturates, so no number from outside can cause a panic.

use std::fmt;

use serde::{Serialize, Serializer};

macro_rules! unit {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl $name {
            pub const ZERO: Self = Self(0);

            /// `self × numerator ÷ denominator`, rounded up.
            pub fn scaled(self, numerator: u64, denominator: u64) -> Self {
                let exact = (u128::from(self.0) * u128::from(numerator)).div_ceil(u128::from(denominator.max(1)));
                Self(u64::try_from(exact).unwrap_or(u64::MAX))
            }

            pub fn rounded_up(self, step: Self) -> Self {
                Self(self.0.div_ceil(step.0).saturating_mul(step.0))
            }

            pub fn rounded_down(self, step: Self) -> Self {
                Self(self.0 - self.0 % step.0)
            }
        }

        impl std::ops::Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl std::ops::Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

unit!(
    /// An amount of memory.
    Bytes
);
unit!(
    /// Thousandths of a CPU.
    MilliCpu
);

impl Bytes {
    pub const MIB: Self = Self::mib(1);
    /// The largest page of the architectures that Kubernetes runs on.
    const PAGE: Self = Self(64 << 10);

    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    /// Rounded up to a whole MiB, for messages and for the limits that the agent chooses.
    pub fn approx(self) -> Self {
        self.rounded_up(Self::MIB)
    }

    /// Whether the kernel, which rounds down to pages, could hold `self` after `written` was written.
    pub fn stands_for(self, written: Self) -> bool {
        self <= written && written - self < Self::PAGE
    }
}

impl MilliCpu {
    /// systemd's step, and the kernel's least quota at the default period.
    pub const STEP: Self = Self(10);

    /// Whether `cpu.max` could hold `self` after the kubelet, a runtime or systemd applied `written`.
    pub fn stands_for(self, written: Self) -> bool {
        (written..=written.rounded_up(Self::STEP)).contains(&self)
    }
}

/// Exact, and a valid Kubernetes quantity.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let binary = [(1 << 40, "Ti"), (1 << 30, "Gi"), (1 << 20, "Mi")];
        let rest = [(1_000_000_000, "G"), (1_000_000, "M"), (1 << 10, "Ki")];
        match binary.into_iter().chain(rest).find(|(size, _)| self.0 > 0 && self.0.is_multiple_of(*size)) {
            Some((size, suffix)) => write!(f, "{}{suffix}", self.0 / size),
            None => write!(f, "{}", self.0),
        }
    }
}

impl fmt::Display for MilliCpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_multiple_of(1000) { write!(f, "{}", self.0 / 1000) } else { write!(f, "{}m", self.0) }
    }
}

/// What a cgroup file holds. `Unlimited` is greater than every value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit<T> {
    At(T),
    #[default]
    Unlimited,
}

impl<T> Limit<T> {
    pub fn finite(self) -> Option<T> {
        match self {
            Self::At(value) => Some(value),
            Self::Unlimited => None,
        }
    }
}

impl<T> From<Option<T>> for Limit<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unlimited, Self::At)
    }
}

impl<T: fmt::Display> fmt::Display for Limit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(value) => value.fmt(f),
            Self::Unlimited => f.write_str("unlimited"),
        }
    }
}
