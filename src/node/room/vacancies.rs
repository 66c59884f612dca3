//! The room that is kept for Pods on their way to the node: the successors of those that have just left, and those that
//! the scheduler has nominated. The kubelet fails a Pod whose room is gone, and a DaemonSet's has no other node to go to.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::{Amounts, Owner, Pod, SUCCESSOR_COMES_WITHIN, Time, Uid};

/// A Pod that was waiting for room is bound by then.
const FOR_A_PENDING_POD: Duration = Duration::from_secs(5);

#[derive(Debug)]
struct Vacancy {
    namespace: String,
    owner: Option<Owner>,
    room: Amounts,
    until: Time,
}

#[derive(Debug)]
struct Nominee {
    room: Amounts,
    /// `None` while it is nominated. A nomination also ends with the binding, which another watch shows.
    until: Option<Time>,
}

#[derive(Debug, Default)]
pub struct Vacancies {
    left: Vec<Vacancy>,
    nominees: HashMap<Uid, Nominee>,
}

impl Vacancies {
    pub fn open(&mut self, pod: &Pod, room: Amounts, now: Time) {
        let owner = pod.owner.clone().filter(|owner| owner.kind != "Job");
        let until = now + if owner.is_some() { SUCCESSOR_COMES_WITHIN } else { FOR_A_PENDING_POD };
        if !room.is_zero() {
            self.left.push(Vacancy { namespace: pod.id.namespace.clone(), owner, room, until });
        }
    }

    pub fn expect(&mut self, pod: &Pod) {
        self.nominees.insert(pod.id.uid.clone(), Nominee { room: pod.room_desired(), until: None });
    }

    pub fn let_lapse(&mut self, is_meant: impl Fn(&Uid) -> bool, now: Time) {
        for (_, nominee) in self.nominees.iter_mut().filter(|(uid, _)| is_meant(uid)) {
            nominee.until.get_or_insert(now + FOR_A_PENDING_POD);
        }
    }

    /// A Pod has come to the node.
    pub fn fill(&mut self, pod: &Pod) {
        self.nominees.remove(&pod.id.uid);
        let is_its = |vacancy: &Vacancy| {
            vacancy.namespace == pod.id.namespace && pod.owner.is_some() && pod.owner == vacancy.owner
        };
        if let Some(index) = self.left.iter().position(is_its) {
            self.left.remove(index);
        }
    }

    /// Returns whether any room has become free.
    pub fn expire(&mut self, now: Time) -> bool {
        let lapsed = self.nominees.extract_if(|_, nominee| nominee.until.is_some_and(|until| now >= until)).count();
        lapsed + self.left.extract_if(.., |vacancy| now >= vacancy.until).count() > 0
    }

    pub fn room(&self) -> Amounts {
        self.left.iter().map(|vacancy| vacancy.room).chain(self.nominees.values().map(|nominee| nominee.room)).sum()
    }
}
