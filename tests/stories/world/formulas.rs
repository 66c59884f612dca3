//! The kubelet's sums over a Pod, written apart from the agent's so that a mistake there shows.

use crate::model::{Amounts, Bytes, MilliCpu, Pod, Quantities, Resources, Role, Sizes};

/// The entry among a Pod's containers that stands for `spec.resources`.
pub const OWN: &str = "Pod";

/// The limits of a container's cgroup.
pub fn container_limits(sizes: &Sizes, name: &str) -> Quantities {
    sizes.of(name).limits.or(sizes.of(OWN).limits)
}

/// What the containers need together. An init container runs beside only the sidecars that come before it.
fn total(pod: &Pod, sizes: &Sizes, value: fn(Resources) -> Option<u64>) -> u64 {
    if let Some(own) = value(sizes.of(OWN)) {
        return own;
    }
    let of = |name: &str| value(sizes.of(name)).unwrap_or(0);
    let mut most = pod.containers.iter().filter(|c| c.role != Role::Init).map(|c| of(&c.name)).sum::<u64>();
    for (index, init) in pod.containers.iter().enumerate().filter(|(_, c)| c.role == Role::Init) {
        let sidecars = pod.containers[..index].iter().filter(|c| c.role == Role::Sidecar);
        most = most.max(of(&init.name) + sidecars.map(|c| of(&c.name)).sum::<u64>());
    }
    most
}

/// The limits of the Pod's cgroup. One container without a limit leaves the Pod without one.
pub fn pod_limits(pod: &Pod, sizes: &Sizes) -> Quantities {
    let limit = |value: fn(Resources) -> Option<u64>| {
        let all_have_one = pod.containers.iter().all(|c| c.name == OWN || value(sizes.of(&c.name)).is_some());
        (all_have_one || value(sizes.of(OWN)).is_some()).then(|| total(pod, sizes, value))
    };
    Quantities {
        cpu: limit(|size| Some(size.limits.cpu?.0)).map(|cpu| MilliCpu(cpu) + pod.overhead.cpu),
        memory: limit(|size| Some(size.limits.memory?.0)).map(|memory| Bytes(memory) + pod.overhead.memory),
    }
}

/// The room that the Pod takes on its node. A Pod-level request stands for those of the containers.
pub fn room(pod: &Pod, sizes: &Sizes) -> Amounts {
    let cpu = MilliCpu(total(pod, sizes, |size| Some(size.requests.cpu?.0)));
    let memory = Bytes(total(pod, sizes, |size| Some(size.requests.memory?.0)));
    Amounts { cpu, memory } + pod.overhead
}

/// The room that the Pod's spec asks for.
pub fn desired(pod: &Pod) -> Amounts {
    room(pod, &pod.spec())
}
