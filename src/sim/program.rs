//! A container's program, and what the kernel shows of it. All of its memory is heap, and it has no limits.

use std::time::Duration;

use crate::model::{Amounts, Bytes, CpuTotals, Reading, Usage};

#[derive(Debug, Default)]
pub struct Program {
    used: Amounts,
    cpu: CpuTotals,
    peak: Bytes,
    faulted: Bytes,
}

impl Program {
    /// One beat. It gets all that it wants, also on a node that has less.
    pub fn run(&mut self, used: Amounts, beat: Duration) {
        self.cpu.used += beat.saturating_mul(used.cpu.0.try_into().unwrap_or(u32::MAX)) / 1000;
        self.faulted = self.faulted + (used.memory - self.used.memory);
        self.peak = self.peak.max(used.memory);
        self.used = used;
    }

    pub fn used(&self) -> Amounts {
        self.used
    }

    pub fn reading(&self) -> Reading {
        let heap = self.used.memory;
        let usage = Usage {
            current: heap,
            unreclaimable: heap,
            heap,
            peak: Some(self.peak),
            recent_peak: Some(heap),
            faulted: self.faulted,
            ..Usage::default()
        };
        Reading { usage, cpu_time: self.cpu, ..Reading::default() }
    }
}
