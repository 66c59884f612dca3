//! The `oom_score_adj` that goes with a container's memory request. The kubelet sets it only when the container starts.

use crate::model::runtime::OomScore;
use crate::model::{Bytes, Container, Node, Pod, Qos, Role};

/// `system-node-critical`, whose Pods the kubelet scores as it does Guaranteed ones.
const NODE_CRITICAL: i32 = 2_000_001_000;

/// By the kubelet's formula. `None` if no resize can have changed it.
pub fn wanted(pod: &Pod, container: &Container, node: Node) -> Option<OomScore> {
    let is_resized = pod.annotations.status.is_some() && pod.priority != NODE_CRITICAL;
    let sizes = is_resized.then(|| pod.applied()).filter(|sizes| Qos::of(sizes) == Qos::Burstable)?;
    let request = |container: &Container| sizes.of(&container.name).requests.amounts().memory;
    // What the Pod requests beyond its containers is shared out among them.
    let unassigned = pod.pod_level().map_or(Bytes::ZERO, |own| request(own) - pod.least_pod_level::<Bytes>(&sizes).0);
    let share = Bytes(unassigned.0.checked_div(pod.real_containers().count() as u64)?);
    // A sidecar is killed no sooner than the containers that it serves.
    let served = pod.real_containers().filter(|other| other.role == Role::Main && container.role == Role::Sidecar);
    let counted = request(container).max(served.map(request).min().unwrap_or_default()) + share;
    let permille = (u128::from(counted.0) * 1000).checked_div(node.memory_capacity.0.into())?;
    let score = OomScore(1000 - i16::try_from(permille.min(1000)).ok()?);
    Some(score.clamp(*OomScore::BURSTABLE.start(), *OomScore::BURSTABLE.end()))
}
