//! The older sizes that the kubelet may still write.
//!
//! The kubelet applies the specs that it has seen one after another. Each update of a container sends the memory limit
//! of that spec, even if only the CPU changes, so it can put a limit back under a heap that has outgrown it.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::{Actuation, Bytes, Pod, Sizes, Time};

/// A kubelet that has not applied a spec in this time is taken to be stopped. One that starts again applies only the
/// latest spec.
const PATIENCE: Duration = Duration::from_secs(10);

/// A spec that the kubelet has not reported as applied.
#[derive(Debug)]
struct Unapplied {
    generation: i64,
    sizes: Sizes,
    since: Time,
}

/// One Pod's unapplied specs, oldest first.
#[derive(Debug, Default)]
pub struct Replay(VecDeque<Unapplied>);

impl Replay {
    pub fn update(&mut self, pod: &Pod, now: Time) {
        let has_refused = pod.refusal().is_some() && pod.kubelet.actuation == Actuation::Idle;
        if pod.kubelet_agrees() || has_refused {
            return self.0.clear();
        }
        if self.0.back().is_none_or(|latest| latest.generation != pod.generation) {
            self.0.push_back(Unapplied { generation: pod.generation, sizes: pod.spec(), since: now });
        }
        let applied = pod.applied();
        let is_applied = |spec: &Unapplied| spec.sizes == applied && pod.kubelet_has_seen(spec.generation);
        let done = self.0.iter().rposition(is_applied).map_or(0, |index| index + 1);
        self.0.drain(..done);
        // The oldest stays, because it shows for how long the kubelet has been silent.
        if self.is_kubelet_stopped(now) {
            self.0.truncate(1);
        }
    }

    fn is_kubelet_stopped(&self, now: Time) -> bool {
        self.0.front().is_some_and(|oldest| now.since(oldest.since) >= PATIENCE)
    }

    /// The lowest memory limit that the kubelet may be about to write for the container.
    pub fn lowest_limit(&self, container: &str, now: Time) -> Option<Bytes> {
        let limits = self.0.iter().filter_map(|spec| spec.sizes.of(container).limits.memory);
        limits.min().filter(|_| !self.is_kubelet_stopped(now))
    }
}
