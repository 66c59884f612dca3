//! Whether a spec that the kubelet has not reported is in the kernel all the same.

use std::cmp::Ordering;

use crate::model::{Bytes, Container, Limit, MilliCpu, Pod, Readings, Sizes};

/// Whether `sizes` has other limits than the kubelet reports, and the kernel has reached all of those.
pub fn is_in_kernel(sizes: &Sizes, pod: &Pod, cgroups: &Readings) -> bool {
    let limits = |container: &Container| {
        let reading = cgroups.get(&container.scope())?;
        let reported = container.applied().limits;
        let wanted = sizes.of(&container.name).limits;
        Some([
            has_reached(reported.cpu, wanted.cpu, reading.cpu_max, MilliCpu::stands_for),
            has_reached(reported.memory, wanted.memory, reading.memory_max, Bytes::stands_for),
        ])
    };
    let changed: Vec<bool> = pod.containers.iter().filter_map(limits).flatten().flatten().collect();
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
