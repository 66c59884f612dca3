//! Where the limits in the kernel should be.

use std::collections::BTreeMap;

use crate::model::{Bytes, Container, Limit, MilliCpu, Pod, Quantities, Readings, Scope, Term, Unit, Write};
use crate::node::step::emergency::{self, EmergencyLimits, NO_LIMITS};

/// Writes that are carried out in order, on one thread.
pub type Batch = Vec<(Scope, Write)>;

/// The values that a limit may have. The agent raises one under `least`, lowers one over `most`, and leaves any other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Range<U> {
    pub least: Option<U>,
    pub most: Option<U>,
}

impl<U: Unit> Range<U> {
    pub fn exactly(limits: Quantities) -> Self {
        Self { least: U::of(limits), most: U::of(limits) }
    }

    /// Never under both the spec and what the kubelet applied; any higher value is left alone.
    pub fn left_to_kubelet(container: &Container) -> Self {
        let spec = U::of(container.spec.limits);
        let applied = U::of(container.applied().limits);
        Self { least: spec.zip(applied).map(|(spec, applied)| spec.min(applied)), most: None }
    }

    /// The range of a container's cgroup. An inherited limit is only raised, since the Pod's own holds the container down.
    fn of_container(pod: &Pod, container: &Container, range: impl Fn(&Container) -> Self) -> Self {
        let own = range(container);
        // A request may give it a first limit of its own.
        if own.most.is_some() || !pod.inherits_limit::<U>(container) {
            return own;
        }
        Self { most: None, ..range(pod.limiter::<U>(container)) }
    }

    /// The range of the Pod's own cgroup, given each container's.
    fn of_pod(pod: &Pod, range: impl Fn(&Container) -> Self) -> Self {
        // A request may give it a first limit of its own.
        let unlimited = pod.pod_level().filter(|own| U::of(own.spec.limits).is_none());
        if let Some(first) = unlimited.and_then(|own| range(own).most) {
            return Self { least: None, most: Some(first + U::part(pod.overhead)) };
        }
        let least = pod.limit(|container| range(container).least);
        let most = pod.limit(|container| range(container).most);
        Self { least, most }
    }
}

impl Range<Bytes> {
    /// The same, except that the container's emergency limit is left in place.
    pub fn sparing(self, limits: &EmergencyLimits, container: &Container) -> Self {
        let emergency = emergency::limit_of(limits, container).unwrap_or_default();
        Self { most: self.most.map(|most| most.max(emergency)), ..self }
    }
}

/// The ranges of one cgroup's limits.
#[derive(Debug)]
struct Ranges {
    cpu: Range<MilliCpu>,
    memory: Range<Bytes>,
}

/// The limits that each of a Pod's cgroups should have.
#[derive(Debug)]
pub struct Goal {
    ranges: BTreeMap<Scope, Ranges>,
    term: Term,
    /// Whether to give a CPU quota to a cgroup that has none. In a Pod the kubelet may have left it out on purpose.
    adds_quota: bool,
}

impl Goal {
    pub fn for_pod(
        pod: &Pod,
        term: Term,
        cpu: impl Fn(&Container) -> Range<MilliCpu>,
        memory: impl Fn(&Container) -> Range<Bytes>,
    ) -> Self {
        let mut ranges = BTreeMap::new();
        for container in pod.real_containers() {
            let cpu = Range::of_container(pod, container, &cpu);
            let memory = Range::of_container(pod, container, &memory);
            ranges.insert(container.scope(), Ranges { cpu, memory });
        }
        ranges.insert(Scope::Pod, Ranges { cpu: Range::of_pod(pod, &cpu), memory: Range::of_pod(pod, &memory) });
        Self { ranges, term, adds_quota: false }
    }

    /// Exactly these limits, or the emergency limits where those are higher.
    pub fn at(pod: &Pod, limits: fn(&Container) -> Quantities, emergency: &EmergencyLimits) -> Self {
        let cpu = |container: &Container| Range::exactly(limits(container));
        let memory = |container: &Container| Range::exactly(limits(container)).sparing(emergency, container);
        Self::for_pod(pod, Term::Lasting, cpu, memory)
    }

    /// For one cgroup outside any Pod.
    pub fn for_cgroup(scope: Scope, limits: Quantities, term: Term) -> Self {
        let ranges = Ranges { cpu: Range::exactly(limits), memory: Range::exactly(limits) };
        Self { ranges: [(scope, ranges)].into(), term, adds_quota: true }
    }

    /// `Lasting` if a lower memory limit is in the spec, and so may go into `memory.max`.
    pub fn term(&self) -> Term {
        self.term
    }

    pub fn memory_target(&self, scope: &Scope) -> Option<Bytes> {
        self.ranges.get(scope)?.memory.most
    }

    /// The cgroups whose memory limit is too high, with their targets.
    pub fn to_shrink(&self, cgroups: &Readings) -> BTreeMap<Scope, Bytes> {
        let mut too_high = BTreeMap::new();
        for (scope, reading) in cgroups {
            if let Some(target) = self.memory_target(scope)
                && reading.memory_max > Limit::At(target)
            {
                too_high.insert(scope.clone(), target);
            }
        }
        too_high
    }

    /// The writes that are safe at any time: more memory, and any change of CPU. The Pod's cgroup grows before its
    /// containers, and shrinks after them.
    pub fn immediate_writes(&self, cgroups: &Readings) -> Batch {
        let mut memory_up = Vec::new();
        let mut cpu_up = Vec::new();
        let mut cpu_down = Vec::new();
        for (scope, reading) in cgroups {
            let Some(Ranges { cpu, memory }) = self.ranges.get(scope) else { continue };
            if let Some((least, max)) = memory.least.zip(reading.memory_max.finite())
                && max < least
                && !max.stands_for(least)
            {
                memory_up.push((scope.clone(), Write::RaiseMemory(Limit::At(least))));
            }
            let is_exceeded = |most: &MilliCpu| match reading.cpu_max {
                Limit::At(max) => max > reading.management.least_cpu.max(*most) && !max.stands_for(*most),
                Limit::Unlimited => self.adds_quota,
            };
            if let Some(least) = cpu.least.filter(|least| reading.cpu_max < Limit::At(*least)) {
                cpu_up.push((scope.clone(), Write::Cpu(least)));
            } else if let Some(most) = cpu.most.filter(is_exceeded) {
                cpu_down.push((scope.clone(), Write::Cpu(most)));
            }
        }
        memory_up.into_iter().chain(cpu_up).chain(cpu_down.into_iter().rev()).collect()
    }

    pub fn is_met(&self, cgroups: &Readings) -> bool {
        self.immediate_writes(cgroups).is_empty() && self.to_shrink(cgroups).is_empty()
    }
}

/// Describes each limit in the kernel that is not the spec's.
pub fn drift(pod: &Pod, cgroups: &Readings) -> Vec<String> {
    let goal = Goal::at(pod, |container| container.spec.limits, &NO_LIMITS);
    let wrong_memory = |scope: &Scope, wanted: Limit<Bytes>| {
        Some(format!("memory.max of {scope} is {}, not {wanted}", cgroups.get(scope)?.memory_max))
    };
    let describe = |(scope, write): (Scope, Write)| match write {
        Write::Cpu(wanted) => Some(format!("cpu.max of {scope} is {}, not {wanted}", cgroups.get(&scope)?.cpu_max)),
        Write::RaiseMemory(wanted) => wrong_memory(&scope, wanted),
        _ => None,
    };
    let mut differences: Vec<_> = goal.immediate_writes(cgroups).into_iter().filter_map(describe).collect();
    for (scope, target) in goal.to_shrink(cgroups) {
        differences.extend(wrong_memory(&scope, Limit::At(target)));
    }
    differences
}
