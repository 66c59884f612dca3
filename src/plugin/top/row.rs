//! The figures of `top`, for one Pod or summed over several. These are also the `-o json` form.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

use crate::cluster::PodDetails;
use crate::model::{Amounts, Bytes, ContainerUsage, POD_LEVEL, Pod, Sizes, Time, UsageReport, Vpa};
use crate::node::intent::boosts::Boosts;
use crate::node::step::settings::Settings;
use crate::plugin::heaps::Heaps;
use crate::plugin::hpa::UnderHpa;

/// To rank waste, a core counts as much as this much memory, as on a general-purpose node.
const CORE: Bytes = Bytes::mib(4096);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Grouping {
    #[value(alias = "pods", alias = "po")]
    Pod,
    #[value(alias = "workloads")]
    Workload,
    #[value(alias = "namespaces", alias = "ns")]
    Namespace,
    #[value(alias = "nodes", alias = "no")]
    Node,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Name {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(flatten)]
    pub name: Name,
    pub pods: usize,
    /// Those that have been watched for less than their policy's `learn`.
    pub learning: usize,
    /// Each of these three is the room that the scheduler counts, which an init container can decide.
    pub chosen: Amounts,
    pub request: Amounts,
    pub advice: Amounts,
    /// What the VPAs recommend. `None` unless each container has a recommendation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vpa_target: Option<Amounts>,
    #[serde(rename = "use")]
    pub used: Amounts,
    pub peak: Amounts,
    /// What is requested and not used.
    pub slack: Amounts,
    pub kills: u32,
    pub restarts: u32,
    /// The resources of which a container needs more than it requests, on a node that has no room.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub starved: BTreeSet<String>,
    /// A runtime has lately reached its own cap.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub heap_exhausted: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leaking: bool,
    /// The highest of any container.
    pub throttled_percent: u64,
    /// The shortest of any container.
    #[serde(with = "humantime_serde")]
    pub watched: Duration,
    /// The time of the oldest figures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Time>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<Row>,
    /// A workload shows the notes of the Pod whose heaps need the most.
    #[serde(skip)]
    pub heap_need: Bytes,
}

impl Row {
    pub fn of_pod(
        name: Name,
        PodDetails { pod, health, .. }: &PodDetails,
        report: &UsageReport,
        vpa: Option<&Vpa>,
        by: Grouping,
    ) -> Self {
        let (chosen, present) = chosen_and_present(pod);
        let advice = report.containers.iter().map(|(name, usage)| (name.clone(), usage.advice)).collect();
        let heaps = Heaps::of(pod);
        let of_container = |(name, usage): (&String, &ContainerUsage)| {
            let request = present.of(name).requests.amounts();
            let own = health.containers.iter().filter(|container| container.name == *name || name == POD_LEVEL);
            Self {
                name: Name { namespace: None, name: Some(name.clone()) },
                pods: 1,
                learning: usize::from(!usage.learned),
                chosen: chosen.of(name).requests.amounts(),
                request,
                advice: usage.advice.requests.amounts(),
                vpa_target: vpa.and_then(|vpa| Some(vpa.recommendations.get(name)?.target.amounts())),
                used: usage.used,
                peak: usage.peak,
                slack: request - usage.used,
                kills: usage.kills,
                restarts: own.fold(0, |sum, container| container.restarts.saturating_add(sum)),
                starved: usage.starved.iter().cloned().collect(),
                heap_exhausted: heaps.is_exhausted(name),
                leaking: heaps.is_leaking(name),
                throttled_percent: usage.throttled_percent,
                watched: usage.watched,
                as_of: Some(report.at),
                notes: [usage.notes.clone(), heaps.notes(name)].concat(),
                ..Self::default()
            }
        };
        let mut containers: Vec<_> = report.containers.iter().map(of_container).collect();
        let sum = total(&containers);
        let needs: Vec<_> = heaps.by_need().filter(|_| by == Grouping::Workload).collect();
        let mut notes = match by {
            Grouping::Pod | Grouping::Workload => {
                UnderHpa { pod, settings: &Settings::read(pod), report, chosen: &chosen }.waste()
            }
            Grouping::Namespace | Grouping::Node => Vec::new(),
        };
        // The table shows a Pod by its containers.
        if let Some(first) = containers.first_mut() {
            first.notes.extend(notes.clone());
        }
        notes.extend(needs.iter().map(|(name, _, clauses)| format!("{name}: {}", clauses.join("; "))));
        let request = pod.room_for(&present);
        // Nothing is known about the use of a container that gets no advice.
        let is_measured =
            |name: &str| report.containers.contains_key(name) || report.containers.contains_key(POD_LEVEL);
        let unmeasured = pod.containers.iter().filter(|each| each.running.is_some() && !is_measured(&each.name));
        let unmeasured: Amounts = unmeasured.map(|container| present.of(&container.name).requests.amounts()).sum();
        Self {
            name,
            pods: 1,
            learning: sum.learning.min(1),
            chosen: pod.room_for(&chosen),
            request,
            advice: pod.room_for(&present.with(&advice)),
            slack: request - sum.used - unmeasured - pod.overhead,
            notes,
            heap_need: needs.iter().map(|(_, need, _)| *need).max().unwrap_or_default(),
            containers: if by == Grouping::Pod { containers } else { Vec::new() },
            ..sum
        }
    }

    fn add(&mut self, other: &Self) {
        self.watched = if self.pods == 0 { other.watched } else { self.watched.min(other.watched) };
        let both = self.vpa_target.zip(other.vpa_target).map(|(own, theirs)| own + theirs);
        self.vpa_target = if self.pods == 0 { other.vpa_target } else { both };
        self.as_of = self.as_of.into_iter().chain(other.as_of).min();
        self.pods += other.pods;
        self.learning += other.learning;
        self.chosen = self.chosen + other.chosen;
        self.request = self.request + other.request;
        self.advice = self.advice + other.advice;
        self.used = self.used + other.used;
        self.peak = self.peak + other.peak;
        self.slack = self.slack + other.slack;
        self.kills = self.kills.saturating_add(other.kills);
        self.restarts = self.restarts.saturating_add(other.restarts);
        self.starved.extend(other.starved.iter().cloned());
        self.heap_exhausted |= other.heap_exhausted;
        self.leaking |= other.leaking;
        if other.heap_need > self.heap_need {
            (self.heap_need, self.notes) = (other.heap_need, other.notes.clone());
        }
        self.throttled_percent = self.throttled_percent.max(other.throttled_percent);
    }

    fn waste(&self) -> Bytes {
        self.slack.memory + CORE.scaled(self.slack.cpu.0, 1000)
    }
}

/// The sizes that the Pod's user chose, and those that it has now without any boost.
pub fn chosen_and_present(pod: &Pod) -> (Sizes, Sizes) {
    let (chosen, boosts) = (pod.baseline(), pod.status().map(|status| status.boosts).unwrap_or_default());
    let present = Boosts::new(boosts).without(pod.spec(), &chosen);
    (chosen, present)
}

/// One row for each name: those that are starved, and then the largest waste first.
pub fn grouped(rows: impl Iterator<Item = Row>) -> Vec<Row> {
    let mut groups = BTreeMap::<Name, Row>::new();
    for row in rows {
        groups.entry(row.name.clone()).and_modify(|group| group.add(&row)).or_insert(row);
    }
    let mut rows: Vec<_> = groups.into_values().collect();
    rows.sort_by_key(|row| (row.starved.is_empty(), Reverse(row.waste())));
    rows
}

pub fn total(rows: &[Row]) -> Row {
    let mut sum = Row::default();
    for row in rows {
        sum.add(row);
    }
    Row { notes: Vec::new(), ..sum }
}
