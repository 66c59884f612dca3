//! The long history of each of a Pod's containers that is under a policy.

use std::collections::BTreeMap;
use std::time::Duration;

use super::history::History;
use super::kills::Kill;
use super::meter::{Meter, Stage};
use super::profile::Profile;
use super::steering::Author;
use crate::model::{Bytes, Container, CpuTotals, Pod, Time, UsageReport};

/// The least time between two measurements, which is just under that between two sweeps.
const GAP: Duration = Duration::from_secs(9);

/// By container name. They are boxed, because the map makes room for eleven at a time.
#[derive(Debug, Default)]
pub struct Profiles {
    containers: BTreeMap<String, Box<(Profile, Meter)>>,
    measured_at: Time,
}

impl Profiles {
    /// From an earlier run's files and, for a container that has none, its last report.
    pub fn recover(pod: &Pod, mut stored: BTreeMap<String, Profile>, report: Option<&UsageReport>) -> Self {
        let recover = |Container { name, .. }: &Container| {
            let reported = || report?.containers.get(name).map(Profile::from_report);
            Some((name.clone(), Box::new((stored.remove(name).or_else(reported)?, Meter::default()))))
        };
        Self { containers: pod.containers.iter().filter_map(recover).collect(), measured_at: Time::default() }
    }

    pub fn get(&self, container: &str) -> Option<&Profile> {
        self.containers.get(container).map(|entry| &entry.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Profile)> {
        self.containers.iter().map(|(name, entry)| (name, &entry.0))
    }

    pub fn measured_at(&self) -> Time {
        self.measured_at
    }

    pub fn are_due(&self, now: Time) -> bool {
        now.since(self.measured_at) >= GAP
    }

    /// To be called after the container's memory has been sampled.
    pub fn measure(
        &mut self,
        name: &str,
        history: &History,
        cpu: CpuTotals,
        stage: Stage,
        start_peak: Bytes,
        now: Time,
    ) {
        self.measured_at = now;
        let (profile, meter) = &mut **self.containers.entry(name.into()).or_default();
        profile.start_peak = profile.start_peak.max(start_peak);
        if let Some(measurement) = meter.read(history, cpu, stage, now) {
            profile.record(measurement);
        }
    }

    pub fn record_kill(&mut self, container: &Container, kill: Kill) {
        let (profile, _) = &mut **self.containers.entry(container.name.clone()).or_default();
        // After a restart the agent hears again of the kill that a container is still down from.
        let is_known = |(at, _): (Time, Bytes)| container.last_oom_kill.is_some_and(|killed_at| killed_at <= at);
        if container.running.is_some() || !profile.last_kill.is_some_and(is_known) {
            profile.kills = profile.kills.saturating_add(1);
            profile.last_kill = Some((kill.at, kill.limit.unwrap_or_default()));
        }
    }

    /// `author` made the Pod's latest change.
    pub fn notice_spec(&mut self, pod: &Pod, author: Author) {
        for container in &pod.containers {
            if let Some((profile, _)) = self.containers.get_mut(&container.name).map(Box::as_mut) {
                let now = profile.watched();
                profile.steering.notice(container.spec, author, now);
            }
        }
    }
}
