//! Gives the history to the WorkloadSizes. The controller takes it from an annotation into their status.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

use super::lanes::Lane;
use super::past::Past;
use crate::model::{HandedHours, HandedSeries, Hours, text};
use crate::plugin::report::terms::Terms;
use crate::plugin::report::workloads::Name;

/// An object's annotations may have 256 KiB. The further members get what holds for all.
const MOST_SERIES_OF_MEMBERS: usize = 64;

/// Returns what it has done, in sentences.
pub async fn run(
    Terms { cluster, namespace, .. }: Terms<'_>,
    lanes: &[Lane<'_>],
    pasts: &[Past],
) -> anyhow::Result<Vec<String>> {
    let objects = cluster.workload_sizes(namespace).await?;
    ensure!(
        !objects.is_empty(),
        "--hand-over needs WorkloadSizes, and there are none; install, and apply a policy first"
    );
    let objects: BTreeMap<_, _> = objects
        .iter()
        .map(|it| (Name { namespace: it.namespace.clone(), workload: it.spec.workload.clone() }, it))
        .collect();
    let all: Vec<_> = lanes.iter().zip(pasts).collect();
    let (mut handed, mut lacking) = (0, Vec::new());
    for workload in all.chunk_by(|(one, _), (next, _)| one.name == next.name) {
        let (name, series) = (workload[0].0.name, series(workload));
        match objects.get(name) {
            _ if series.is_empty() => {}
            None => lacking.push(name),
            Some(object) => {
                let written = cluster.hand_hours(object, Some(&HandedHours::new(series))).await;
                written.with_context(|| format!("cannot hand the history to {name}"))?;
                handed += 1;
            }
        }
    }
    let mut notes = vec![format!("Workloads whose history is handed over: {handed}.")];
    if !lacking.is_empty() {
        let names = text::plain(&text::list(&lacking), 1000);
        notes.push(format!("Workloads that have no WorkloadSize to take it: {} ({names}).", lacking.len()));
    }
    Ok(notes)
}

fn series(workload: &[(&Lane, &Past)]) -> Vec<HandedSeries> {
    let (mut of_all, mut of_members) = (BTreeMap::<_, Hours>::new(), Vec::new());
    for (lane, past) in workload {
        for (container, hours) in past.hours().filter(|(_, hours)| !hours.is_empty()) {
            of_all.entry(container).or_default().extend(hours.iter());
            if lane.member.is_some() && of_members.len() < MOST_SERIES_OF_MEMBERS {
                of_members.push(HandedSeries { container: container.clone(), pod: lane.member.cloned(), hours });
            }
        }
    }
    let of_all =
        of_all.into_iter().map(|(container, hours)| HandedSeries { container: container.clone(), pod: None, hours });
    of_all.chain(of_members).collect()
}
