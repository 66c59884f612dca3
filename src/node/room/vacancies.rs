//! The room that Pods have just left. Their successors may need it, and a DaemonSet's has no other node to go to.

use std::time::Duration;

use crate::model::{Amounts, Owner, Pod, SUCCESSOR_COMES_WITHIN, Time};

/// A Pod that was waiting for room is bound by then. The kubelet fails it if that room is taken on its way to the node.
const FOR_A_PENDING_POD: Duration = Duration::from_secs(5);

#[derive(Debug)]
struct Vacancy {
    namespace: String,
    owner: Option<Owner>,
    room: Amounts,
    until: Time,
}

#[derive(Debug, Default)]
pub struct Vacancies(Vec<Vacancy>);

impl Vacancies {
    pub fn open(&mut self, pod: &Pod, room: Amounts, now: Time) {
        let owner = pod.owner.clone().filter(|owner| owner.kind != "Job");
        let until = now + if owner.is_some() { SUCCESSOR_COMES_WITHIN } else { FOR_A_PENDING_POD };
        if !room.is_zero() {
            self.0.push(Vacancy { namespace: pod.id.namespace.clone(), owner, room, until });
        }
    }

    /// A Pod has come to the node.
    pub fn fill(&mut self, pod: &Pod) {
        let is_its = |vacancy: &Vacancy| {
            vacancy.namespace == pod.id.namespace && pod.owner.is_some() && pod.owner == vacancy.owner
        };
        if let Some(index) = self.0.iter().position(is_its) {
            self.0.remove(index);
        }
    }

    /// Returns whether any room has become free.
    pub fn expire(&mut self, now: Time) -> bool {
        self.0.extract_if(.., |vacancy| now >= vacancy.until).count() > 0
    }

    pub fn room(&self) -> Amounts {
        self.0.iter().map(|vacancy| vacancy.room).sum()
    }
}
