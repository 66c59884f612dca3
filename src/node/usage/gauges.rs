//! The use of a Pod's containers as an HPA will see it: CPU as a mean over some seconds, and memory as the working set.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::meter::rate;
use super::peaks::Peaks;
use crate::model::{Amounts, Bytes, MilliCpu, Time, Unit};

/// The kubelet's samples are at least ten seconds apart. A mean over this time is ahead of any that an HPA sees.
const MEAN: Duration = Duration::from_secs(6);
/// A shorter span would show every burst.
const SHORTEST_SPAN: Duration = Duration::from_secs(1);

/// One container's.
#[derive(Debug, Default)]
pub struct Gauge {
    /// Its CPU time so far, at each look within `MEAN` and at the last one before.
    totals: VecDeque<(Time, Duration)>,
    now: Amounts,
    latest_cpu: MilliCpu,
    cpu_peaks: Peaks<MilliCpu>,
    memory_peaks: Peaks<Bytes>,
}

impl Gauge {
    /// `cpu_time` is `None` while an HPA would leave the container's CPU out.
    pub fn record(&mut self, cpu_time: Option<Duration>, working_set: Bytes, now: Time) {
        self.now.memory = working_set;
        self.memory_peaks.record(now, working_set);
        // A total that has fallen is that of a new run.
        if self.totals.back().is_some_and(|(_, last)| cpu_time < Some(*last)) {
            (self.totals, self.now.cpu, self.latest_cpu) = Default::default();
        }
        if let Some(total) = cpu_time {
            self.record_cpu(total, now);
        }
    }

    fn record_cpu(&mut self, total: Duration, now: Time) {
        if self.totals.back().is_some_and(|(at, _)| now.since(*at) < SHORTEST_SPAN) {
            return;
        }
        while self.totals.get(1).is_some_and(|(at, _)| now.since(*at) >= MEAN) {
            self.totals.pop_front();
        }
        let since = |(at, before): &(Time, Duration)| rate(total.saturating_sub(*before), now.since(*at));
        self.now.cpu = self.totals.front().map(since).unwrap_or_default();
        self.latest_cpu = self.totals.back().map(since).unwrap_or_default();
        self.cpu_peaks.record(now, self.now.cpu);
        self.totals.push_back((now, total));
    }

    pub fn now<U: Unit>(&self) -> U {
        U::part(self.now)
    }

    /// What it comes to if the container goes on as in the last moment.
    pub fn ahead<U: Unit>(&self) -> U {
        U::part(Amounts { cpu: self.now.cpu.max(self.latest_cpu), ..self.now })
    }

    pub fn peak_since<U: Unit>(&self, from: Time) -> U {
        U::part(Amounts { cpu: self.cpu_peaks.since(from), memory: self.memory_peaks.since(from) })
    }
}

/// Empty unless a request of the Pod follows an HPA. They are boxed, because the map makes room for eleven at a time.
#[derive(Debug, Default)]
pub struct Gauges {
    pub containers: BTreeMap<String, Box<Gauge>>,
    /// By resource: since when its workload has been seen at `minReplicas`, with no Pod near the target.
    pub at_minimum_since: BTreeMap<&'static str, Time>,
}
