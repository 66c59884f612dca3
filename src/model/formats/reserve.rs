//! The `resize-agent/reserve` annotation, which makes a Pod the placeholder for a share of its node.

use crate::model::{Amounts, Bytes, MilliCpu, text};

/// In percent of what the node has allocatable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReserveShare {
    Always {
        cpu: u64,
        memory: u64,
    },
    /// Only memory, and only as much as the node's Guaranteed Pods count on.
    UpTo(u64),
}

impl ReserveShare {
    const MOST: u64 = 50;

    /// Reads `up to 10%`, `10%`, or `cpu=5%,memory=10%`.
    pub fn parse(input: &str) -> Result<Self, String> {
        let percent = |word: &str| word.trim().strip_suffix('%')?.trim_end().parse().ok().filter(|n| *n <= Self::MOST);
        let read = || {
            if let Some(most) = input.trim_start().to_lowercase().strip_prefix("up to") {
                return percent(most).map(Self::UpTo);
            }
            let named = || {
                input.split(',').try_fold((0, 0), |(cpu, memory), pair| match pair.split_once('=')? {
                    (name, value) if name.trim() == "cpu" => Some((percent(value)?, memory)),
                    (name, value) if name.trim() == "memory" => Some((cpu, percent(value)?)),
                    _ => None,
                })
            };
            let (cpu, memory) = percent(input).map(|both| (both, both)).or_else(named)?;
            Some(Self::Always { cpu, memory })
        };
        read().ok_or_else(|| {
            let (shown, most) = (text::plain(input, 64), Self::MOST);
            format!(
                "\"{shown}\" is not a share; write one such as up to 10%, 10% or cpu=5%,memory=10%, of at most {most}%"
            )
        })
    }

    /// `relied_on` is the memory that the node's Guaranteed Pods count on.
    pub fn of(self, allocatable: Amounts, relied_on: Bytes) -> Amounts {
        let of_memory = |percent| Bytes(allocatable.memory.0 / 100 * percent).rounded_down(Bytes::MIB);
        match self {
            Self::Always { cpu, memory } => {
                Amounts { cpu: MilliCpu(allocatable.cpu.0 / 100 * cpu), memory: of_memory(memory) }
            }
            Self::UpTo(most) => Amounts { cpu: MilliCpu::ZERO, memory: of_memory(most).min(relied_on) },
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
            assert_eq!(ReserveShare::parse(typed), Ok(ReserveShare::Always { cpu, memory }));
        }
        for typed in ["up to 10%", " Up to  10 %\n"] {
            assert_eq!(ReserveShare::parse(typed), Ok(ReserveShare::UpTo(10)));
        }
        for typed in ["", "up to", "up to 51%", "up to cpu=5%", "10", "51%", "-1%", "2.5%", "gpu=1%", "cpu=1", "1Gi"] {
            assert!(ReserveShare::parse(typed).unwrap_err().contains("not a share"), "{typed}");
        }
    }
}
