//! The older sizes that the kubelet may still write.
//!
//! The kubelet applies the specs that it has seen one after another. Each update of a container sends the memory limit
//! of that spec, even if only the CPU changes, so it can put a limit back under a heap that has outgrown it. A kubelet
//! that is starting does the same with the spec that it has listed, and shows no sign of life until then.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::{Actuation, Bytes, Pod, Resources, Sizes, Time};

/// The longest that a kubelet is taken to need from reading a spec to writing its limits.
pub const LONGEST_DELAY: Duration = Duration::from_secs(15);

/// A spec that the kubelet has not reported as applied.
#[derive(Debug)]
struct Unapplied {
    generation: i64,
    sizes: Sizes,
    /// When the next spec took its place, or else when it came.
    last_read: Time,
}

/// One Pod's unapplied specs.
#[derive(Debug, Default)]
pub struct Replay {
    /// Oldest first.
    specs: VecDeque<Unapplied>,
    behind_since: Option<Time>,
}

impl Replay {
    pub fn update(&mut self, pod: &Pod, now: Time) {
        let has_refused = pod.refusal().is_some() && pod.kubelet.actuation == Actuation::Idle;
        if pod.kubelet_agrees() {
            *self = Self::default();
            return;
        }
        self.behind_since = (!has_refused).then(|| self.behind_since.unwrap_or(now));
        if self.specs.back().is_none_or(|latest| latest.generation != pod.generation) {
            if let Some(replaced) = self.specs.back_mut() {
                replaced.last_read = now;
            }
            self.specs.push_back(Unapplied { generation: pod.generation, sizes: pod.spec(), last_read: now });
        }
        let applied = pod.applied();
        let is_applied = |spec: &Unapplied| spec.sizes == applied && pod.kubelet_has_seen(spec.generation);
        let done = self.specs.iter().rposition(is_applied).map_or(0, |index| index + 1);
        self.specs.drain(..done);
        self.specs.retain(|spec| spec.generation == pod.generation || now.since(spec.last_read) < LONGEST_DELAY);
        if has_refused {
            // Room may have come just before the next spec did. The kubelet has then admitted a deferred step of a
            // rescue, and its status shows nothing of that until it has written the limit.
            let is_raised = |(name, size): (&String, &Resources)| size.limits.memory > applied.of(name).limits.memory;
            self.specs.retain(|spec| spec.sizes.iter().any(is_raised));
        }
    }

    /// For how long the kubelet has had a spec to apply. `None` if it has none.
    pub fn kubelet_behind_for(&self, now: Time) -> Option<Duration> {
        self.behind_since.map(|since| now.since(since))
    }

    /// The lowest memory limit that the kubelet may be about to write for the container.
    pub fn lowest_limit(&self, container: &str, now: Time) -> Option<Bytes> {
        let recent = self.specs.iter().filter(|spec| now.since(spec.last_read) < LONGEST_DELAY);
        recent.filter_map(|spec| spec.sizes.of(container).limits.memory).min()
    }
}
