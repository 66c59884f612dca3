//! Which Pods share a history, and which of the Pods that are gone belong to it. Prometheus knows only their names.

use std::collections::HashMap;

use crate::cluster::PodDetails;
use crate::plugin::report::workloads::{Name, Workload};

/// The API server cuts a `generateName` to this length, and adds five characters.
const LONGEST_BASE: usize = 58;
const ENDING: usize = 5;

/// The Pods of a workload, or one member of a StatefulSet.
pub struct Lane<'a> {
    pub name: &'a Name,
    pub member: Option<&'a String>,
    pub pods: &'a [PodDetails],
}

pub fn of(workloads: &[Workload]) -> Vec<Lane<'_>> {
    let mut lanes = Vec::new();
    for Workload { name, details } in workloads {
        if name.workload.kind == "StatefulSet" {
            lanes.extend(details.chunks(1).map(|pods| Lane { name, member: Some(&pods[0].pod.id.name), pods }));
        } else {
            lanes.push(Lane { name, member: None, pods: details });
        }
    }
    lanes
}

/// The lanes of one namespace, by their index in it.
pub struct Directory<'a> {
    by_pod: HashMap<&'a str, usize>,
    /// Their Pods' names have a hash or a number between the workload's name and the ending.
    with_hash: HashMap<&'a str, usize>,
    without_hash: HashMap<&'a str, usize>,
}

impl<'a> Directory<'a> {
    pub fn new(lanes: &[Lane<'a>]) -> Self {
        let mut directory = Self { by_pod: HashMap::new(), with_hash: HashMap::new(), without_hash: HashMap::new() };
        for (index, Lane { name, pods, .. }) in lanes.iter().enumerate() {
            directory.by_pod.extend(pods.iter().map(|details| (details.pod.id.name.as_str(), index)));
            match name.workload.kind.as_str() {
                "Pod" | "StatefulSet" => None,
                "Deployment" | "Rollout" | "CronJob" => directory.with_hash.insert(&name.workload.name, index),
                _ => directory.without_hash.insert(&name.workload.name, index),
            };
        }
        directory
    }

    pub fn lane_of(&self, pod: &str) -> Option<usize> {
        let base = pod.get(..pod.len().saturating_sub(ENDING))?;
        let whole = || {
            let owner = base.strip_suffix('-')?;
            let above = || self.with_hash.get(owner.rsplit_once('-').filter(|(_, hash)| is_hash(hash))?.0);
            self.without_hash.get(owner).or_else(above).copied()
        };
        self.by_pod.get(pod).copied().or_else(whole).or_else(|| self.only_one_cut_to(base))
    }

    fn only_one_cut_to(&self, base: &str) -> Option<usize> {
        if base.len() != LONGEST_BASE {
            return None;
        }
        let has_cut_hash =
            |name: &str| base.strip_prefix(name).and_then(|rest| rest.strip_prefix('-')).is_some_and(is_hash);
        let hashed = self.with_hash.iter().filter(|(name, _)| name.starts_with(base) || has_cut_hash(name));
        let mut found = hashed.chain(self.without_hash.iter().filter(|(name, _)| name.starts_with(base)));
        found.next().filter(|_| found.next().is_none()).map(|(_, index)| *index)
    }
}

/// Kubernetes leaves the vowels out of a hash, so the Pods of `web-worker` are not taken for those of `web`.
fn is_hash(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() && !"aeiou".contains(c))
}
