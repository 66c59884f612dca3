//! Where the limits in the kernel should be.

use std::collections::BTreeMap;

use crate::model::{Bytes, Container, Limit, MilliCpu, Observation, Pod, Quantities, Scope, Term, Unit, Write};

/// A limit is raised if under `least`, lowered if over `most`, and otherwise left to the kubelet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Band<U> {
    pub least: Option<U>,
    pub most: Option<U>,
}

impl<U: Unit> Band<U> {
    pub fn exactly(limits: Quantities) -> Self {
        Self { least: U::of(limits), most: U::of(limits) }
    }

    /// Never under both the spec and what the kubelet applied; any higher value is left alone.
    pub fn hands_off(container: &Container) -> Self {
        let (spec, applied) = (U::of(container.spec.limits), U::of(container.applied().limits));
        Self { least: spec.zip(applied).map(|(spec, applied)| spec.min(applied)), most: None }
    }

    fn of_pod(pod: &Pod, band: impl Fn(&Container) -> Self) -> Self {
        Self { least: pod.limit(|container| band(container).least), most: pod.limit(|container| band(container).most) }
    }
}

#[derive(Debug)]
pub struct Goal {
    bands: BTreeMap<Scope, (Band<MilliCpu>, Band<Bytes>)>,
    /// Of a lowered memory limit.
    pub term: Term,
    /// Whether to give a CPU quota to a cgroup that has none. In a Pod the kubelet may have left it out on purpose.
    adds_quota: bool,
}

impl Goal {
    pub fn for_pod(
        pod: &Pod,
        term: Term,
        cpu: impl Fn(&Container) -> Band<MilliCpu>,
        memory: impl Fn(&Container) -> Band<Bytes>,
    ) -> Self {
        let containers = pod.containers.iter().map(|c| (Scope::Container(c.name.clone()), (cpu(c), memory(c))));
        let whole = (Scope::Pod, (Band::of_pod(pod, &cpu), Band::of_pod(pod, &memory)));
        Self { bands: containers.chain([whole]).collect(), term, adds_quota: false }
    }

    /// Exactly these limits.
    pub fn at(pod: &Pod, limits: fn(&Container) -> Quantities) -> Self {
        Self::for_pod(pod, Term::Lasting, |c| Band::exactly(limits(c)), |c| Band::exactly(limits(c)))
    }

    /// For one cgroup outside any Pod.
    pub fn for_cgroup(scope: Scope, limits: Quantities, term: Term) -> Self {
        Self { bands: [(scope, (Band::exactly(limits), Band::exactly(limits)))].into(), term, adds_quota: true }
    }

    pub(super) fn memory_target(&self, scope: &Scope) -> Option<Bytes> {
        self.bands.get(scope)?.1.most
    }

    /// The cgroups whose memory limit is too high, with their targets.
    pub(super) fn to_shrink(&self, seen: &Observation) -> BTreeMap<Scope, Bytes> {
        let targets = seen.iter().filter_map(|(scope, reading)| Some((scope, reading, self.memory_target(scope)?)));
        let over = targets.filter(|(_, reading, target)| reading.memory_max > Limit::At(*target));
        over.map(|(scope, _, target)| (scope.clone(), target)).collect()
    }

    /// The writes that are safe at any time. A Pod grows before its containers, and shrinks after them.
    pub(super) fn quick_writes(&self, seen: &Observation) -> Vec<(Scope, Write)> {
        let (mut memory_up, mut cpu_up, mut cpu_down) = (Vec::new(), Vec::new(), Vec::new());
        for (scope, reading) in seen {
            let Some((cpu, memory)) = self.bands.get(scope) else { continue };
            let short =
                |least: &Bytes| reading.memory_max.finite().is_some_and(|max| max < *least && !max.stands_for(*least));
            if let Some(least) = memory.least.filter(short) {
                memory_up.push((scope.clone(), Write::RaiseMemory(Limit::At(least))));
            }
            let excess = |most: &MilliCpu| match reading.cpu_max {
                Limit::At(max) => max > reading.management.least_cpu.max(*most) && !max.stands_for(*most),
                Limit::Unlimited => self.adds_quota,
            };
            if let Some(least) = cpu.least.filter(|least| reading.cpu_max < Limit::At(*least)) {
                cpu_up.push((scope.clone(), Write::Cpu(least)));
            } else if let Some(most) = cpu.most.filter(excess) {
                cpu_down.push((scope.clone(), Write::Cpu(most)));
            }
        }
        memory_up.into_iter().chain(cpu_up).chain(cpu_down.into_iter().rev()).collect()
    }

    pub(super) fn is_met(&self, seen: &Observation) -> bool {
        self.quick_writes(seen).is_empty() && self.to_shrink(seen).is_empty()
    }
}

/// Each limit in the kernel that is not the spec's.
pub fn drift(pod: &Pod, seen: &Observation) -> Vec<String> {
    let goal = Goal::at(pod, |container| container.spec.limits);
    let lowerings =
        goal.to_shrink(seen).into_iter().map(|(scope, target)| (scope, Write::RaiseMemory(Limit::At(target))));
    let describe = |(scope, write): (Scope, Write)| match (seen.get(&scope)?, write) {
        (reading, Write::Cpu(wanted)) => Some(format!("cpu.max of {scope} is {}, not {wanted}", reading.cpu_max)),
        (reading, Write::RaiseMemory(wanted)) => {
            Some(format!("memory.max of {scope} is {}, not {wanted}", reading.memory_max))
        }
        _ => None,
    };
    goal.quick_writes(seen).into_iter().chain(lowerings).filter_map(describe).collect()
}
