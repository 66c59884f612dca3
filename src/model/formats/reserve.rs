//! The `resize-agent/reserve` annotation, which makes a Pod the placeholder for a share of its node.

use crate::model::{Amounts, Bytes, MilliCpu, text};

/// Percent of the node's allocatable CPU and memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReserveShare {
    cpu: u64,
    memory: u64,
}

impl ReserveShare {
    const MOST: u64 = 50;

    /// Reads `10%`, or `cpu=5%,memory=10%`.
    pub fn parse(input: &str) -> Result<Self, String> {
        let percent = |word: &str| word.trim().strip_suffix('%')?.trim_end().parse().ok().filter(|n| *n <= Self::MOST);
        let read = || {
            if let Some(both) = percent(input) {
                return Some(Self { cpu: both, memory: both });
            }
            input.split(',').try_fold(Self::default(), |share, pair| match pair.split_once('=')? {
                (name, value) if name.trim() == "cpu" => Some(Self { cpu: percent(value)?, ..share }),
                (name, value) if name.trim() == "memory" => Some(Self { memory: percent(value)?, ..share }),
                _ => None,
            })
        };
        read().ok_or_else(|| {
            let (shown, most) = (text::plain(input, 64), Self::MOST);
            format!("\"{shown}\" is not a share; write one such as 10% or cpu=5%,memory=10%, up to {most}%")
        })
    }

    pub fn of(self, allocatable: Amounts) -> Amounts {
        Amounts {
            cpu: MilliCpu(allocatable.cpu.0 / 100 * self.cpu),
            memory: Bytes(allocatable.memory.0 / 100 * self.memory).rounded_down(Bytes::MIB),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_for_both_resources_or_for_those_named() {
        for (typed, cpu, memory) in
            [("10%", 10, 10), (" 5 %\n", 5, 5), ("cpu=5%, memory = 10%", 5, 10), ("memory=8%", 0, 8)]
        {
            assert_eq!(ReserveShare::parse(typed), Ok(ReserveShare { cpu, memory }));
        }
        for typed in ["", "10", "51%", "-1%", "2.5%", "gpu=1%", "cpu=1", "1Gi"] {
            assert!(ReserveShare::parse(typed).unwrap_err().contains("not a share"), "{typed}");
        }
    }
}
