//! The CPU that a container needs while it starts.

use std::time::Duration;

use super::meter;
use crate::model::{CpuTotals, Instance, MilliCpu, Time};

/// The kubelet gives the time of a start in whole seconds, and a shorter span would show every burst.
const SHORTEST_SPAN: Duration = Duration::from_secs(1);
/// The first span is counted a second short, which would inflate a brief one.
const FIRST_SPAN: Duration = Duration::from_secs(4);
/// The first totals of a run that is older, and ready, are mostly not about its start.
const MISSED: Duration = Duration::from_secs(15);

/// Follows the present run of one container.
#[derive(Debug, Default)]
pub struct StartMeter {
    run: String,
    /// The last totals and their time. `None` once the start is over.
    last: Option<(CpuTotals, Time)>,
    has_measured: bool,
}

impl StartMeter {
    pub fn is_open(&self, run: &Instance) -> bool {
        self.run != run.id || self.last.is_some()
    }

    /// The need since the last call, if that time was part of a start.
    pub fn read(&mut self, run: &Instance, cpu: CpuTotals, is_starting: bool, now: Time) -> Option<MilliCpu> {
        if self.run != run.id {
            let is_seen = is_starting || now.since(run.started) < MISSED;
            let began = (CpuTotals::default(), run.started.min(now) + SHORTEST_SPAN);
            *self = Self { run: run.id.clone(), last: is_seen.then_some(began), has_measured: false };
        }
        let span = if !self.has_measured && is_starting { FIRST_SPAN } else { SHORTEST_SPAN };
        let (before, then) = self.last.filter(|(_, then)| now.since(*then) >= span)?;
        self.last = is_starting.then_some((cpu, now));
        self.has_measured = true;
        meter::cpu_need(before, cpu, now.since(then))
    }
}
