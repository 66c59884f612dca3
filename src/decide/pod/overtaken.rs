//! The specs that were replaced before the kubelet had reported them. One may be in force all the same, and it is
//! then the size that `kubectl resize cancel` returns to.

use std::cmp::Ordering;
use std::collections::VecDeque;

use crate::decide::step::Input;
use crate::model::{Bytes, Container, Limit, MilliCpu, Pod, Sizes};

const MAX_SPECS: usize = 8;

/// The latest comes first.
#[derive(Debug)]
pub struct Overtaken(VecDeque<Sizes>);

impl Overtaken {
    pub fn recover(pod: &Pod) -> Self {
        Self(pod.status().and_then(|status| status.in_force).into_iter().collect())
    }

    /// `old` is the Pod just before its spec changed.
    pub fn replaced(&mut self, old: &Pod) {
        if old.is_resizing() {
            self.0.push_front(old.spec());
            self.0.truncate(MAX_SPECS);
        } else {
            self.0.clear();
        }
    }

    /// The latest of them that the kubelet or the kernel has reached, while the present spec is not applied.
    pub fn in_force(&self, input: &Input) -> Option<&Sizes> {
        let pod = input.pod;
        if self.0.is_empty() || !pod.is_resizing() {
            return None;
        }
        let is_in_force = |sizes: &&Sizes| **sizes == pod.applied() || is_in_kernel(sizes, input);
        self.0.iter().filter(|sizes| **sizes != pod.spec()).find(is_in_force)
    }
}

/// Whether `sizes` has other limits than the kubelet reports, and the kernel has reached all of those.
fn is_in_kernel(sizes: &Sizes, input: &Input) -> bool {
    let limits = |container: &Container| {
        let reading = input.reading(container)?;
        let reported = container.applied().limits;
        let wanted = sizes.of(&container.name).limits;
        Some([
            has_reached(reported.cpu, wanted.cpu, reading.cpu_max, MilliCpu::stands_for),
            has_reached(reported.memory, wanted.memory, reading.memory_max, Bytes::stands_for),
        ])
    };
    let changed: Vec<bool> = input.pod.containers.iter().filter_map(limits).flatten().flatten().collect();
    !changed.is_empty() && !changed.contains(&false)
}

/// Whether a limit has come at least as far from `reported` as `wanted` is. `None` if those two are the same.
fn has_reached<U: Copy + Ord>(
    reported: Option<U>,
    wanted: Option<U>,
    held: Limit<U>,
    stands_for: fn(U, U) -> bool,
) -> Option<bool> {
    let wanted = wanted?;
    let direction = Limit::At(wanted).cmp(&reported.into());
    let is_there = held.finite().is_some_and(|held| stands_for(held, wanted) || held.cmp(&wanted) == direction);
    (direction != Ordering::Equal).then_some(is_there)
}
