//! How much CPU a container has used lately, and whether it is being throttled.

use std::time::Duration;

use super::peaks::Peaks;
use crate::model::{CpuTotals, MilliCpu, Time};

/// Use is averaged over at least this long.
const SPAN: Duration = Duration::from_secs(3);
/// Fewer periods in a span are a program that mostly sleeps.
const BUSY_PERIODS: u64 = 10;

/// One container's CPU use, from the totals in `cpu.stat`.
#[derive(Debug, Default)]
pub struct CpuHistory {
    span_began: Option<(Time, CpuTotals)>,
    /// The latest average, and the peaks of all.
    latest: Option<MilliCpu>,
    used: Peaks<MilliCpu>,
    throttled_since: Option<Time>,
}

impl CpuHistory {
    pub fn record(&mut self, total: CpuTotals, now: Time) {
        let (then, before) = *self.span_began.get_or_insert((now, total));
        let elapsed = now.since(then);
        if elapsed < SPAN {
            return;
        }
        self.span_began = Some((now, total));
        let used = total.used.saturating_sub(before.used).as_micros() / elapsed.as_millis();
        let used = MilliCpu(used.try_into().unwrap_or(u64::MAX));
        self.latest = Some(used);
        self.used.record(now, used);
        let periods = total.periods.saturating_sub(before.periods);
        let throttled = total.throttled_periods.saturating_sub(before.throttled_periods);
        let starved = periods >= BUSY_PERIODS && throttled >= periods / 4;
        self.throttled_since = starved.then(|| self.throttled_since.unwrap_or(then));
    }

    /// Whether the next totals would begin or end a span.
    pub fn is_due(&self, now: Time) -> bool {
        self.span_began.is_none_or(|(then, _)| now.since(then) >= SPAN)
    }

    /// Throttling under an earlier limit says nothing about the new one.
    pub fn limit_changed(&mut self) {
        self.span_began = None;
        self.throttled_since = None;
    }

    pub fn throttled_for(&self, now: Time) -> Duration {
        now.since(self.throttled_since.unwrap_or(now))
    }

    pub fn is_known(&self) -> bool {
        self.latest.is_some()
    }

    pub fn peak(&self, window: Duration, now: Time) -> MilliCpu {
        self.used.since(now - window).max(self.latest.unwrap_or_default())
    }
}
