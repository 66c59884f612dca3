//! Sizes that the kubelet has applied, and reports otherwise.
//!
//! A Pod's status has the runtime's account of each container. With `cpuCFSQuota: false` or cri-dockerd that keeps an
//! old value for ever, and with a short CFS period it is rounded. Waiting for it to match the spec would never end.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Actuation, Container, Pod, Quantities, Resources, Time};
use crate::node::step::Plan;

/// A kubelet that has claimed to be done for this long has nothing more to report.
const SETTLED: Duration = Duration::from_secs(5);

/// What is known of the wrong values in one Pod's status.
#[derive(Debug, Default)]
pub struct Misreports {
    /// By container: what the kubelet reported last.
    reported: BTreeMap<String, Resources>,
    /// By container: a report that was found to be wrong, and what it stood for.
    meanings: BTreeMap<String, (Resources, Resources)>,
    /// The generation that the kubelet claims to be done with though its report differs, and since when.
    claimed: Option<(i64, Time)>,
}

impl Misreports {
    /// Replaces the values in a new version of the Pod that are known to be wrong.
    pub fn correct(&mut self, pod: &mut Pod, now: Time) {
        self.reported.clear();
        for container in &mut pod.containers {
            let Some(reported) = container.reported else { continue };
            if let Some((wrong, meant)) = self.meanings.get_mut(&container.name) {
                meant.requests = translate(reported.requests, wrong.requests, meant.requests);
                meant.limits = translate(reported.limits, wrong.limits, meant.limits);
                *wrong = reported;
                container.reported = Some(*meant);
            }
            if container.reported != Some(container.spec) {
                self.reported.insert(container.name.clone(), reported);
            }
        }
        // A Pod that was never resized has its spec.
        if pod.generation == 1 {
            self.accept_spec(pod);
        }
        let earlier = self.claimed.filter(|(generation, _)| *generation == pod.generation);
        self.claimed = claims_to_be_done(pod).then(|| earlier.unwrap_or((pod.generation, now)));
    }

    /// Takes the spec for applied, once the kubelet has claimed that for long enough.
    pub fn learn(&mut self, pod: &mut Pod, now: Time, out: &mut Plan) {
        let Some((_, since)) = self.claimed else { return };
        if now < since + SETTLED {
            return out.wake_by(since + SETTLED);
        }
        self.claimed = None;
        self.accept_spec(pod);
    }

    fn accept_spec(&mut self, pod: &mut Pod) {
        for container in &mut pod.containers {
            if let Some(reported) = self.reported.remove(&container.name) {
                self.meanings.insert(container.name.clone(), (reported, container.spec));
                container.reported = Some(container.spec);
            }
        }
    }
}

/// Each value that is still the wrong one stands for what it stood for before.
fn translate(reported: Quantities, wrong: Quantities, meant: Quantities) -> Quantities {
    Quantities {
        cpu: if reported.cpu == wrong.cpu { meant.cpu } else { reported.cpu },
        memory: if reported.memory == wrong.memory { meant.memory } else { reported.memory },
    }
}

/// Whether the kubelet has admitted the spec and has nothing in progress, though its report differs.
fn claims_to_be_done(pod: &Pod) -> bool {
    // Before 1.34 a kubelet that is down looks the same, and to be wrong about memory could kill.
    let same_memory = |container: &Container| container.applied().limits.memory == container.spec.limits.memory;
    let is_credible = pod.kubelet.observed_generation.is_some() || pod.containers.iter().all(same_memory);
    let is_idle = pod.kubelet.actuation == Actuation::Idle && pod.kubelet.refusal.is_none();
    pod.is_resizing() && pod.is_admitted() && is_idle && is_credible
}
