//! The long history of each of a Pod's containers that is under a policy.

use std::collections::BTreeMap;
use std::time::Duration;

use super::history::History;
use super::kills::Kill;
use super::meter::{Meter, Moment, StartMeter};
use super::profile::Profile;
use super::steering::Author;
use crate::model::{Bytes, Container, CpuTotals, Hours, Pod, RescueRecord, Time, UsageReport};

/// The least time between two measurements, which is just under that between two sweeps.
const GAP: Duration = Duration::from_secs(9);
/// A Job may be over within seconds, so its first moments are measured more often.
const GAP_IN_A_NEW_JOB: Duration = Duration::from_secs(2);
const NEW_JOB: Duration = Duration::from_secs(30);

/// By container name. They are boxed, because the map makes room for eleven at a time.
#[derive(Debug, Default)]
pub struct Profiles {
    containers: BTreeMap<String, Box<(Profile, Meter, StartMeter)>>,
    measured_at: Time,
    /// When a rescue was last noted, or found to have prevented a kill.
    noted_at: Time,
    /// The Pod's `resize-agent/reset`.
    reset: Option<Time>,
}

impl Profiles {
    /// From an earlier run's files and, for a container that has none, its last report.
    pub fn recover(pod: &Pod, mut stored: BTreeMap<String, Profile>, report: Option<&UsageReport>) -> Self {
        let recover = |Container { name, .. }: &Container| {
            let reported = || report?.containers.get(name).map(Profile::from_report);
            Some((
                name.clone(),
                Box::new((stored.remove(name).or_else(reported)?, Meter::default(), StartMeter::default())),
            ))
        };
        let mut profiles = Self { containers: pod.containers.iter().filter_map(recover).collect(), ..Self::default() };
        profiles.follow_reset(pod);
        profiles
    }

    /// Drops what was learned before the Pod's last reset.
    pub fn follow_reset(&mut self, pod: &Pod) {
        self.reset = pod.annotations.reset;
        self.containers.retain(|_, entry| entry.0.reset == self.reset);
    }

    fn entry(&mut self, container: &str) -> &mut (Profile, Meter, StartMeter) {
        let blank = || Box::new((Profile::after(self.reset), Meter::default(), StartMeter::default()));
        self.containers.entry(container.into()).or_insert_with(blank)
    }

    pub fn get(&self, container: &str) -> Option<&Profile> {
        self.containers.get(container).map(|entry| &entry.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Profile)> {
        self.containers.iter().map(|(name, entry)| (name, &entry.0))
    }

    pub fn changed_at(&self) -> Time {
        self.measured_at.max(self.noted_at)
    }

    pub fn are_due(&self, pod: &Pod, now: Time) -> bool {
        now >= self.due_early(pod, now).unwrap_or(self.measured_at + GAP)
    }

    /// The time of the next measurement, if that cannot wait for the sweep.
    pub fn due_early(&self, pod: &Pod, now: Time) -> Option<Time> {
        let is_new = |container: &Container| container.running.as_ref().is_some_and(|it| now < it.started + NEW_JOB);
        (pod.is_owned_by("Job") && pod.containers.iter().any(is_new)).then(|| self.measured_at + GAP_IN_A_NEW_JOB)
    }

    /// Takes in what earlier Pods of the workload have needed, unless the Pod has been reset.
    pub fn inherit(&mut self, container: &str, hours: &Hours, now: Time) {
        if let Some((profile, ..)) =
            self.containers.get_mut(container).map(Box::as_mut).filter(|_| self.reset.is_none())
        {
            profile.hours.extend(hours.recent(Hours::LONGEST, now));
        }
    }

    /// Whether a container is starting, so that each step is worth a look at its CPU.
    pub fn has_start(&self, pod: &Pod) -> bool {
        let is_open =
            |container: &Container| Some(self.containers.get(&container.name)?.2.is_open(container.running.as_ref()?));
        pod.containers.iter().any(|container| is_open(container) == Some(true))
    }

    pub fn measure_start(&mut self, container: &Container, cpu: CpuTotals, is_starting: bool, now: Time) {
        if let Some(((profile, _, meter), run)) =
            self.containers.get_mut(&container.name).map(Box::as_mut).zip(container.running.as_ref())
        {
            profile.start_cpu = profile.start_cpu.max(meter.read(run, cpu, is_starting, now));
        }
    }

    /// To be called after the container's memory has been sampled.
    pub fn measure(&mut self, name: &str, history: &History, moment: Moment, start_peak: Bytes) {
        self.measured_at = moment.at;
        let (profile, meter, _) = self.entry(name);
        profile.start_peak = profile.start_peak.max(start_peak);
        if let Some(measurement) = meter.read(history, moment) {
            profile.record(measurement);
        }
    }

    pub fn record_kill(&mut self, container: &Container, kill: Kill) {
        let (profile, ..) = self.entry(&container.name);
        // After a restart the agent hears again of the kill that a container is still down from.
        let is_known = |(at, _): (Time, Bytes)| container.last_kill().is_some_and(|killed_at| killed_at <= at);
        if container.running.is_some() || !profile.last_kill.is_some_and(is_known) {
            profile.kills = profile.kills.saturating_add(1);
            profile.last_kill = Some((kill.at, kill.limit.unwrap_or_default()));
        }
        if let Some(rescue) = profile.rescues.last_mut().filter(|rescue| kill.limit > Some(rescue.limit)) {
            rescue.prevented = false;
        }
    }

    /// A rescue has raised the container's memory `limit`. One that is still raised has only had a further step.
    pub fn record_rescue(&mut self, container: &str, limit: Bytes, was_raised: bool, now: Time) {
        self.noted_at = now;
        let rescues = &mut self.entry(container).0.rescues;
        if !was_raised || rescues.is_empty() {
            rescues.drain(..rescues.len().saturating_sub(RescueRecord::MOST - 1));
            rescues.push(RescueRecord { at: now, limit, prevented: false });
        }
    }

    /// Returns whether this heap shows that the last rescue has prevented a kill.
    pub fn notice_heap(&mut self, container: &str, heap: Bytes, now: Time) -> bool {
        let last = self.containers.get_mut(container).and_then(|entry| entry.0.rescues.last_mut());
        let Some(rescue) = last.filter(|rescue| !rescue.prevented && heap > rescue.limit) else { return false };
        (rescue.prevented, self.noted_at) = (true, now);
        true
    }

    pub fn notice_new_terms(&mut self) {
        self.containers.values_mut().for_each(|entry| entry.0.steering.has_new_terms = true);
    }

    /// `author` made the Pod's latest change.
    pub fn notice_spec(&mut self, pod: &Pod, author: Author) {
        for container in &pod.containers {
            if let Some((profile, ..)) = self.containers.get_mut(&container.name).map(Box::as_mut) {
                let now = profile.watched();
                profile.steering.notice(container.spec, author, now);
            }
        }
    }
}
