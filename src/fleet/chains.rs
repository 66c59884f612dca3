//! The controllers above each Pod's own, as far as they have been looked up.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::policy::workload::WorkloadRef;
use crate::model::policy::{OwnerRef, PodMetadata};
use crate::model::{Owner, Time, Uid};

/// No watch shows a controller's own owner change, which is rare, so a chain is looked up again after this long.
const LIFETIME: Duration = Duration::from_hours(1);

/// By the UID of a Pod's controller: those above it, and until when that is taken to hold.
#[derive(Debug, Default)]
pub struct Chains(HashMap<Uid, (Vec<OwnerRef>, Time)>);

impl Chains {
    pub fn insert(&mut self, owner: &OwnerRef, above: Vec<OwnerRef>, now: Time) {
        // An orphaned ReplicaSet is soon adopted again.
        let is_orphan = owner.owner.kind == "ReplicaSet" && above.is_empty();
        self.0.insert(owner.uid.clone(), (above, if is_orphan { now } else { now + LIFETIME }));
    }

    pub fn forget_through(&mut self, gone: &OwnerRef) {
        self.0.retain(|_, (above, _)| !above.contains(gone));
    }

    pub fn forget_old(&mut self, now: Time) {
        self.0.retain(|_, (_, until)| now < *until);
    }

    /// The Pod's controller, and each one above it. `None` until that is known.
    pub fn of<'a>(&'a self, pod: &'a PodMetadata) -> Option<Vec<&'a Owner>> {
        let owner = pod.owner.as_ref()?;
        let (above, _) = self.0.get(&owner.uid)?;
        Some([owner].into_iter().chain(above).map(|each| &each.owner).collect())
    }

    /// The object whose template the Pod comes from. `None` for a bare Pod, and until a chain that matters is known.
    pub fn workload_of<'a>(&'a self, pod: &'a PodMetadata) -> Option<&'a OwnerRef> {
        let owner = pod.owner.as_ref()?;
        let next = || self.0.get(&owner.uid).map(|(above, _)| above.first());
        let above = match owner.owner.kind.as_str() {
            "ReplicaSet" => next()?,
            "Job" => next()?.filter(|above| WorkloadRef::from(&above.owner).runs_job(&owner.owner.name)),
            _ => None,
        };
        Some(above.unwrap_or(owner))
    }
}
