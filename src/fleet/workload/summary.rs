//! A WorkloadSize in the few words that `kubectl get` has room for.

use crate::model::policy::workload::{Summary, WorkloadStatus};
use crate::model::{Amounts, Bytes, MilliCpu, Resources, Unit};

pub fn of(status: &WorkloadStatus) -> Summary {
    let (template, new_pod) = (status.total(&status.templates()), status.total(&status.new_pod()));
    let containers = || status.containers.iter();
    let shown = |sum: Amounts| if sum.is_zero() { "-".into() } else { format!("{}, {}", sum.cpu, sum.memory.approx()) };
    Summary {
        cpu: change::<MilliCpu>(template, new_pod),
        memory: change::<Bytes>(template, new_pod),
        advice: shown(containers().map(|container| container.learned.advice.amounts()).sum()),
        peak: shown(containers().map(|container| container.peak).sum()),
        kills: containers().fold(0, |sum, container| sum.saturating_add(container.kills)),
    }
}

fn change<U: Unit>(old: Resources, new: Resources) -> String {
    let (old, new) = (old.shown::<U>(), new.shown::<U>());
    if old == new { old } else { format!("{old} -> {new}") }
}
