//! What a sizer has cost, and what it has done to the Pods.

use std::time::Duration;

use super::api::Writes;
use super::clock::DAY;
use super::node::Node;

/// Sums over the beats that are scored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Score {
    beat: Duration,
    beats: u64,
    nodes: u64,
    pods: u64,
    /// The Pods on a node whose summed use is above its size.
    out_of_cpu: u64,
    out_of_memory: u64,
    /// The Pods that use more memory than they request.
    above_request: u64,
    moves: u64,
    resizes: u64,
    status_writes: u64,
}

impl Score {
    pub(super) fn new(beat: Duration) -> Self {
        Self { beat, ..Self::default() }
    }

    pub(super) fn add_beat<'a>(&mut self, nodes: impl Iterator<Item = &'a Node>, moves: u64, writes: Writes) {
        self.beats += 1;
        self.moves += moves;
        self.resizes += writes.resizes;
        self.status_writes += writes.statuses;
        for node in nodes {
            let pods = node.pod_count() as u64;
            let lacking = node.used() - node.size();
            self.nodes += 1;
            self.pods += pods;
            self.above_request += node.pods_above_memory_request() as u64;
            self.out_of_cpu += if lacking.cpu.0 > 0 { pods } else { 0 };
            self.out_of_memory += if lacking.memory.0 > 0 { pods } else { 0 };
        }
    }

    /// Takes in the Pods of another cluster, so many times over. Its nodes are left out.
    pub fn add_pods(&mut self, other: &Self, times: u64) {
        self.beat = other.beat;
        self.pods += other.pods * times;
        self.out_of_cpu += other.out_of_cpu * times;
        self.out_of_memory += other.out_of_memory * times;
        self.moves += other.moves * times;
        self.resizes += other.resizes * times;
    }

    pub fn mean_nodes(&self) -> f64 {
        ratio(self.nodes, self.beats)
    }

    /// A share of the Pods' time.
    pub fn out_of_cpu(&self) -> f64 {
        ratio(self.out_of_cpu, self.pods)
    }

    pub fn out_of_memory(&self) -> f64 {
        ratio(self.out_of_memory, self.pods)
    }

    #[cfg(feature = "internals")]
    pub fn above_memory_request(&self) -> f64 {
        ratio(self.above_request, self.pods)
    }

    /// Those to a WorkloadSize's status.
    #[cfg(feature = "internals")]
    pub fn status_writes_per_pod_day(&self) -> f64 {
        self.per_pod_day(self.status_writes)
    }

    /// A move is any replacement of a Pod but a rollout's.
    pub fn moves_per_pod_day(&self) -> f64 {
        self.per_pod_day(self.moves)
    }

    pub fn resizes_per_pod_day(&self) -> f64 {
        self.per_pod_day(self.resizes)
    }

    fn per_pod_day(&self, count: u64) -> f64 {
        if self.pods == 0 { 0.0 } else { ratio(count, self.pods) * DAY.div_duration_f64(self.beat) }
    }
}

#[expect(clippy::cast_precision_loss, reason = "the figures have a few digits")]
pub(super) fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}
