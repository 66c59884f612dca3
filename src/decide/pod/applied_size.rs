//! Which size of its own the kubelet has applied to a Pod.
//!
//! The status does not say. Its limits are read from the Pod's cgroup, so they show the agent's own writes too. What it
//! does say is when the kubelet has nothing in progress, and which requests it has admitted.

use std::collections::VecDeque;

use crate::model::{Actuation, Pod, Resources};

const MAX_SPECS: usize = 16;

/// The applied size, and then the size in each later spec. Each is with its generation.
#[derive(Debug, Default)]
pub struct AppliedSize(VecDeque<(i64, Resources)>);

impl AppliedSize {
    /// Takes in a new version of the Pod, and sets what its own size is reported as.
    pub fn correct(&mut self, pod: &mut Pod) {
        let is_idle = pod.kubelet.actuation == Actuation::Idle && pod.kubelet_has_seen(pod.generation);
        let refused = pod.refusal().map(|_| pod.generation);
        let Some(own) = pod.containers.last_mut().filter(|last| last.is_pod_level()) else { return };
        if self.0.is_empty() {
            self.0.push_back((0, if pod.generation <= 1 { own.spec } else { own.applied() }));
        }
        if self.0.back().is_some_and(|(generation, _)| *generation != pod.generation) {
            self.0.push_back((pod.generation, own.spec));
        }
        if self.0.len() > MAX_SPECS {
            self.0.remove(1);
        }
        let is_admitted = |(generation, size): &(i64, Resources)| {
            Some(*generation) != refused && own.allocated.is_none_or(|allocated| allocated == size.requests)
        };
        if let Some(latest) = self.0.iter().rposition(is_admitted).filter(|_| is_idle) {
            self.0.drain(..latest);
        }
        own.reported = self.0.front().map(|(_, size)| *size);
    }
}
