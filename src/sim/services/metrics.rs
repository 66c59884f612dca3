//! The way of one Pod's use to an HPA: the kubelet samples it, and the metrics server scrapes the kubelet.

use std::time::Duration;

use crate::model::{Amounts, Bytes, MilliCpu, millis};

pub const SCRAPE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Default, PartialEq)]
struct Totals {
    age: Duration,
    /// Millicores times milliseconds.
    cpu: u64,
    memory: Bytes,
}

#[derive(Default)]
pub struct Metrics {
    real: Totals,
    sampled: Option<Totals>,
    /// The last two samples that the server has, the older first.
    scraped: [Option<Totals>; 2],
}

impl Metrics {
    pub fn run(&mut self, used: Amounts, span: Duration) {
        let cpu = self.real.cpu.saturating_add(used.cpu.0.saturating_mul(millis(span)));
        self.real = Totals { age: self.real.age + span, cpu, memory: used.memory };
    }

    pub fn sample(&mut self) {
        self.sampled = Some(self.real);
    }

    pub fn scrape(&mut self) {
        if self.sampled != self.scraped[1] {
            self.scraped = [self.scraped[1], self.sampled];
        }
    }

    pub fn served(&self) -> Option<Amounts> {
        let [older, newer] = [self.scraped[0]?, self.scraped[1]?];
        let window = millis(newer.age.saturating_sub(older.age)).max(1);
        Some(Amounts { cpu: MilliCpu((newer.cpu - older.cpu).div_ceil(window)), memory: newer.memory })
    }
}
