//! The room that Pods have just left. Their successors may need it, and a DaemonSet's has no other node to go to.

use std::time::Duration;

use crate::model::{Amounts, Owner, Pod, Time};

/// A successor that is coming has been bound by then.
const KEPT_FOR: Duration = Duration::from_secs(30);

#[derive(Debug)]
struct Vacancy {
    namespace: String,
    owner: Owner,
    room: Amounts,
    since: Time,
}

#[derive(Debug, Default)]
pub struct Vacancies(Vec<Vacancy>);

impl Vacancies {
    /// A Job's Pod is expected to end.
    pub fn open(&mut self, pod: &Pod, room: Amounts, now: Time) {
        if let Some(owner) = pod.owner.clone().filter(|owner| owner.kind != "Job" && !room.is_zero()) {
            self.0.push(Vacancy { namespace: pod.id.namespace.clone(), owner, room, since: now });
        }
    }

    /// A Pod has come to the node.
    pub fn fill(&mut self, pod: &Pod) {
        let is_its =
            |vacancy: &Vacancy| vacancy.namespace == pod.id.namespace && pod.owner.as_ref() == Some(&vacancy.owner);
        if let Some(index) = self.0.iter().position(is_its) {
            self.0.remove(index);
        }
    }

    /// Returns whether any room has become free.
    pub fn expire(&mut self, now: Time) -> bool {
        self.0.extract_if(.., |vacancy| now.since(vacancy.since) >= KEPT_FOR).count() > 0
    }

    pub fn room(&self) -> Amounts {
        self.0.iter().map(|vacancy| vacancy.room).sum()
    }
}
