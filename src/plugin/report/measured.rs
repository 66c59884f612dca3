//! The report on a cluster that has the product: from the Pods' annotations, and from the WorkloadSizes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;

use super::figures::{Basis, Hourly, Incidents, Nodes, Remark, Report, Sizings, Tally};
use super::load::Load;
use super::terms::Terms;
use super::workloads::{self, Name, Workload};
use crate::model::policy::workload::WorkloadStatus;
use crate::model::{Amounts, CallError, ContainerUsage, Hour, Hours, Pod, Time, UsageReport};
use crate::plugin::top::chosen_and_present;

const NO_USAGE: &str = "no policy selects it, or its agent has yet to report";

pub async fn report(terms: Terms<'_>, workloads: &[Workload]) -> anyhow::Result<Report> {
    let Terms { cluster, namespace, from, .. } = terms;
    let objects = cluster.workload_sizes(namespace).await?.into_iter();
    let statuses: BTreeMap<_, _> = objects
        .filter_map(|it| Some((Name { namespace: it.namespace, workload: it.spec.workload }, it.status?)))
        .collect();

    let (mut tallies, mut without_history) = (BTreeMap::new(), Vec::new());
    let mut unmeasured = Sizings::<Load>::default();
    for workload in workloads {
        let status = statuses.get(&workload.name);
        let (mut tally, mut reports) = (Tally::default(), Vec::new());
        for pod in workload.pods() {
            if let Some(report) = pod.usage_report() {
                tally.add(&of_pod(pod, &report, status, terms));
                reports.push(report);
            } else {
                unmeasured = unmeasured + sizings(pod, None);
            }
        }
        let (name, all) = (workload.name.clone(), workload.details.len());
        match all - reports.len() {
            0 => {}
            _ if reports.is_empty() => without_history.push(Remark { name: name.clone(), cause: NO_USAGE.into() }),
            some => without_history
                .push(Remark { name: name.clone(), cause: format!("{some} of its Pods have yet to report") }),
        }
        if !reports.is_empty() {
            tallies.insert(name, Tally { incidents: Some(incidents(status, &reports, from)), ..tally });
        }
    }
    // A workload may have had trouble, and have no Pod now.
    for (name, status) in &statuses {
        let incidents = Some(incidents(Some(status), &[], from)).filter(|found| *found != Incidents::default());
        if incidents.is_some() {
            tallies.entry(name.clone()).or_insert(Tally { incidents, ..Tally::default() });
        }
    }
    ensure!(
        !tallies.is_empty(),
        "no Pod has a usage yet. A Pod gets it about a minute after a policy selects it. With nothing installed, add \
         --prometheus URL"
    );

    let suspension = |(name, status): (&Name, &WorkloadStatus)| {
        Some(Remark { name: name.clone(), cause: status.suspension?.in_force()?.to_string() })
    };
    let report = Report::new(terms, Basis::Measured, tallies.into_iter().collect());
    Ok(Report {
        nodes: nodes(terms, report.total.requests.sizings + unmeasured).await?,
        without_history,
        suspended: statuses.iter().filter_map(suspension).collect(),
        notes: cluster.pauses().await?.sentences(namespace),
        ..report
    })
}

fn sizings(pod: &Pod, report: Option<&UsageReport>) -> Sizings<Load> {
    let advice = report.iter().flat_map(|report| &report.containers).map(|(name, usage)| (name.clone(), usage.advice));
    let advised = pod.room_for(&chosen_and_present(pod).1.with(&advice.collect()));
    Sizings { chosen: workloads::chosen(pod), requested: pod.room_desired(), vpa: None, advised: Some(advised) }
        .map(Load::from)
}

/// Before the Pod's own hours come those of its workload. Its earlier requests are those that its changes lead back to.
fn of_pod(pod: &Pod, report: &UsageReport, status: Option<&WorkloadStatus>, Terms { from, to, .. }: Terms) -> Tally {
    let now = sizings(pod, Some(report));
    let changes = || status.iter().flat_map(|status| &status.history).filter(|change| change.pod == pod.id.name);
    let in_hour = |hour: Hour| {
        let peak = |(name, usage): (&String, &ContainerUsage)| {
            let container = status.and_then(|status| status.containers.iter().find(|each| each.name == *name));
            let of_workload = container.and_then(|container| {
                let member = container.members.iter().find(|member| member.pod == pod.id.name);
                member.map_or(&container.learned, |member| &member.learned).hours.at(hour)
            });
            usage.hours.at(hour).or(of_workload).or((hour == Hour::of(to)).then_some(usage.used))
        };
        let used = report.containers.iter().filter_map(peak).map(Load::from).reduce(|sum, one| sum + one);
        let later = changes().filter(|change| Hour::of(change.at) > hour);
        let undone: Load = later.map(|change| Load::from(change.freed) - change.added.into()).sum();
        (hour, Hourly { used, sizings: Sizings { requested: now.requested + undone, advised: None, ..now } })
    };
    Tally {
        pods: 1,
        sizings: now,
        used: report.containers.values().map(|usage| usage.used).sum::<Amounts>().into(),
        incidents: None,
        hours: Hour::within(to.since(from).min(Hours::LONGEST), to).map(in_hour).collect(),
    }
}

/// A Pod's report may be ahead of its WorkloadSize, and a bare Pod has none. Only the last kill has a time.
fn incidents(status: Option<&WorkloadStatus>, reports: &[UsageReport], from: Time) -> Incidents {
    let kept = || status.iter().flat_map(|status| &status.containers);
    let reported = || reports.iter().flat_map(|report| &report.containers);
    let all = kept().map(|it| (&it.name, &it.rescues)).chain(reported().map(|(name, usage)| (name, &usage.rescues)));
    let (mut rescues, mut unproven) = (BTreeSet::new(), BTreeSet::new());
    for (name, record) in all.flat_map(|(name, records)| records.iter().map(move |record| (name, record))) {
        let key = (name, record.at, record.limit);
        if record.at >= from {
            rescues.insert(key);
            // The Pods' reports come last, and are the newer word.
            _ = if record.prevented { unproven.remove(&key) } else { unproven.insert(key) };
        }
    }
    let lately = |kills: u32, last: Option<Time>| if last >= Some(from) { u64::from(kills) } else { 0 };
    let in_status: u64 = kept().map(|it| lately(it.kills, it.last_kill_at)).sum();
    let moves = status.iter().flat_map(|status| &status.history).filter(|change| change.is_move() && change.at >= from);
    Incidents {
        rescues: rescues.len() as u64,
        prevented: (rescues.len() - unproven.len()) as u64,
        kills: in_status.max(reported().map(|(_, usage)| lately(usage.kills, usage.last_kill_at)).sum()),
        moves: moves.count() as u64,
    }
}

/// How many nodes of the cluster's mean size the requests fill.
async fn nodes(Terms { cluster, prices, .. }: Terms<'_>, all: Sizings<Load>) -> Result<Option<Nodes>, CallError> {
    let sizes = match cluster.node_sizes().await {
        Err(CallError::Unauthorized(_)) => return Ok(None),
        other => other?,
    };
    let mean = Load::from(sizes.values().map(|size| size.room).sum::<Amounts>().scaled(1, sizes.len() as u64));
    let needed = all.map(|load| load.in_nodes(mean));
    let per_month = needed.map(|count| count * prices.per_month(mean)).into();
    Ok((!sizes.is_empty()).then(|| Nodes { present: sizes.len(), needed: needed.into(), per_month }))
}
