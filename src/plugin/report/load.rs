//! CPU and memory with a sign.

use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::Serialize;

use crate::model::Amounts;

/// Unlike `Amounts` it may be negative, as a saving is where Pods needed more than they had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Load {
    pub millicores: i64,
    pub bytes: i64,
}

impl From<Amounts> for Load {
    fn from(Amounts { cpu, memory }: Amounts) -> Self {
        let signed = |count: u64| count.try_into().unwrap_or(i64::MAX);
        Self { millicores: signed(cpu.0), bytes: signed(memory.0) }
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            millicores: self.millicores.saturating_add(other.millicores),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            millicores: self.millicores.saturating_sub(other.millicores),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), Add::add)
    }
}

#[expect(clippy::cast_precision_loss, reason = "the figures have a few digits")]
impl Load {
    pub fn cores(self) -> f64 {
        self.millicores as f64 / 1000.0
    }

    pub fn gibibytes(self) -> f64 {
        self.bytes as f64 / f64::from(1 << 30)
    }

    /// How many such nodes it fills, by the resource that runs out first.
    pub fn in_nodes(self, node: Self) -> f64 {
        (self.millicores as f64 / node.millicores.max(1) as f64).max(self.bytes as f64 / node.bytes.max(1) as f64)
    }
}
