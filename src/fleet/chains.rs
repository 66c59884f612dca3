//! The controllers above each Pod's own, as far as they have been looked up.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use crate::model::policy::workload::{WorkloadRef, WorkloadSize};
use crate::model::policy::{OwnerRef, PodMetadata};
use crate::model::{Owner, Time, Uid};

/// No watch shows a controller's own owner change, which is rare, so a chain is looked up again after this long.
const LIFETIME: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub struct Chains {
    /// By the UID of a Pod's controller: those above it, and until when that is taken to hold.
    above: HashMap<Uid, (Vec<OwnerRef>, Time)>,
    /// By namespace: the operators' objects that have Pods of their own. A Job of theirs has another template.
    with_own_pods: HashMap<String, BTreeSet<WorkloadRef>>,
}

impl Chains {
    pub fn insert(&mut self, owner: &OwnerRef, above: Vec<OwnerRef>, now: Time) {
        // An orphaned ReplicaSet is soon adopted again.
        let is_orphan = owner.owner.kind == "ReplicaSet" && above.is_empty();
        self.above.insert(owner.uid.clone(), (above, if is_orphan { now } else { now + LIFETIME }));
    }

    pub fn forget_through(&mut self, gone: &OwnerRef) {
        self.above.retain(|_, (above, _)| !above.contains(gone));
    }

    pub fn forget_old(&mut self, now: Time) {
        self.above.retain(|_, (_, until)| now < *until);
    }

    /// Returns whether that may change the workload of a Job's Pod.
    pub fn find_own_pods<'a>(
        &mut self,
        namespace: &str,
        pods: &[&PodMetadata],
        objects: impl Iterator<Item = &'a WorkloadSize>,
    ) -> bool {
        let running = pods.iter().filter(|pod| !pod.is_owned_by("Job")).filter_map(|pod| self.workload_of(pod));
        let running = running.map(|workload| &workload.owner).filter(|owner| WorkloadRef::may_run_jobs(&owner.kind));
        let known = objects.filter(|object| object.has_had_own_pods()).map(|object| &object.spec.workload);
        let known = known.filter(|workload| WorkloadRef::may_run_jobs(&workload.kind));
        let found: BTreeSet<_> = running.map(WorkloadRef::from).chain(known.cloned()).collect();
        let has_changed = found != self.with_own_pods.remove(namespace).unwrap_or_default();
        if !found.is_empty() {
            self.with_own_pods.insert(namespace.into(), found);
        }
        has_changed
    }

    /// The Pod's controller, and each one above it. `None` until that is known.
    pub fn of<'a>(&'a self, pod: &'a PodMetadata) -> Option<Vec<&'a Owner>> {
        let owner = pod.owner.as_ref()?;
        let (above, _) = self.above.get(&owner.uid)?;
        Some([owner].into_iter().chain(above).map(|each| &each.owner).collect())
    }

    /// The object whose template the Pod comes from. `None` for a bare Pod, and until a chain that matters is known.
    pub fn workload_of<'a>(&'a self, pod: &'a PodMetadata) -> Option<&'a OwnerRef> {
        let owner = pod.owner.as_ref()?;
        let next = || self.above.get(&owner.uid).map(|(above, _)| above.first());
        let is_its_run = |above: &&OwnerRef| {
            let workload = WorkloadRef::from(&above.owner);
            let has_own_pods = self.with_own_pods.get(&pod.id.namespace).is_some_and(|all| all.contains(&workload));
            workload.runs_job(&owner.owner.name) && !has_own_pods
        };
        let above = match owner.owner.kind.as_str() {
            "ReplicaSet" => next()?,
            "Job" => next()?.filter(is_its_run),
            _ => None,
        };
        Some(above.unwrap_or(owner))
    }
}
