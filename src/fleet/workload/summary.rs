//! A WorkloadSize in the few words that `kubectl get` has room for.

use crate::model::policy::workload::{Summary, WorkloadStatus};
use crate::model::{Amounts, Bytes, MilliCpu, Resources, Sizes, Unit};

pub fn of(status: &WorkloadStatus) -> Summary {
    let (template, new_pod) = (total(status, &status.templates()), total(status, &status.new_pod()));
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

/// The sum over the containers that run beside each other. It has no limit unless each of them has one.
pub fn total(status: &WorkloadStatus, sizes: &Sizes) -> Resources {
    fn add<U: Unit>(sum: &mut Resources, each: &[Resources]) {
        let request = each.iter().filter_map(|size| U::of(size.requests)).reduce(U::add);
        let limit = each.iter().try_fold(U::default(), |sum, size| Some(sum + U::of(size.limits)?));
        sum.set(request, limit.filter(|_| !each.is_empty()));
    }
    let running = status.containers.iter().filter(|container| !container.init);
    let each: Vec<_> = running.map(|container| sizes.of(&container.name)).collect();
    let mut sum = Resources::default();
    add::<MilliCpu>(&mut sum, &each);
    add::<Bytes>(&mut sum, &each);
    sum
}

fn change<U: Unit>(old: Resources, new: Resources) -> String {
    let (old, new) = (old.shown::<U>(), new.shown::<U>());
    if old == new { old } else { format!("{old} -> {new}") }
}
