//! Tells an OOM kill that the Pod's status does not name from any other `SIGKILL`.
//!
//! containerd looks for an OOM kill in the container's cgroup, which systemd may have removed by then. The status then
//! has the reason `Error` and the exit code 137, as after a failed probe. The Pod's cgroup still counts the kill.

use std::collections::BTreeMap;

use crate::model::{OomCounts, Phase, Pod, Scope};

/// One Pod's runs that have ended by `SIGKILL`, and the kernel's count of OOM kills that they have used up.
#[derive(Debug, Default)]
pub struct Sigkills {
    /// The kills that earlier runs account for. It is unknown at first for a Pod that ran before the agent saw it.
    explained: Option<u64>,
    /// The Pod as it was before its status showed the latest kill, until the counters have been read.
    before: Option<Box<Pod>>,
}

impl Sigkills {
    pub fn new(pod: &Pod) -> Self {
        let is_new = pod.phase == Phase::Pending && pod.containers.iter().all(|each| each.last_kill().is_none());
        Self { explained: is_new.then_some(0), before: None }
    }

    pub fn needs_counts(&self, is_served: bool) -> bool {
        (is_served && self.explained.is_none()) || self.before.is_some()
    }

    /// Takes in a change of the Pod.
    pub fn notice(&mut self, old: Pod, new: &Pod) {
        if killed_since(&old, new) > 0 {
            self.before.get_or_insert_with(|| Box::new(old));
        }
    }

    /// Takes in the kernel's counters. If they show an OOM kill behind the latest end, returns the Pod before that end.
    pub fn confirm(&mut self, pod: &Pod, counts: &BTreeMap<Scope, OomCounts>) -> Option<Box<Pod>> {
        let before = self.before.take();
        let in_pod = counts.get(&Scope::Pod)?.kills;
        // A container that still runs may have lost a single process.
        let in_running = counts.iter().filter(|(scope, _)| **scope != Scope::Pod).map(|(_, counts)| counts.kills);
        let in_ended = in_pod.saturating_sub(in_running.sum());
        let explained = *self.explained.get_or_insert(in_ended);
        if before.is_some() {
            self.explained = Some(in_ended);
        }
        // Of several containers that end together, the kubelet may have killed any.
        before.filter(|before| in_ended > explained && killed_since(before, pod) == 1)
    }
}

fn killed_since(old: &Pod, new: &Pod) -> usize {
    let pairs = old.real_containers().zip(new.real_containers());
    pairs.filter(|(before, after)| after.last_kill() > before.last_kill()).count()
}
