//! The model as the engine's backend.

use std::collections::BTreeMap;

use super::World;
use crate::engine::Backend;
use crate::model::{
    Abilities, Bytes, Call, CpuTotals, Lru, NodeMemory, OomCounts, Pod, ReadPlan, Reading, Scope, Snapshot, Usage,
    Write, WriteError,
};
use crate::node::step::Plan;

impl World {
    /// It is empty if a lagging watch has yet to show that the Pod is gone, and its cgroups with it.
    fn snapshot(&mut self, pod: &Pod, mut read: impl FnMut(&mut super::Cgroup) -> Reading) -> Result<Snapshot, String> {
        assert!(self.batches.iter().all(|batch| batch.uid != pod.id.uid), "{} is read during a write", pod.id);
        self.faults.reads.clone().map_or(Ok(()), Err)?;
        let Some(pod) = self.pods.get_mut(&pod.id.name) else { return Ok(Snapshot::default()) };
        let has_systemd = !self.faults.no_systemd;
        Ok(Snapshot {
            cgroups: pod.cgroups.iter_mut().map(|(scope, cgroup)| (scope.clone(), read(cgroup))).collect(),
            abilities: Abilities {
                writes_ahead: has_systemd,
                sets_temporary: has_systemd,
                may_call_systemd: !pod.is_being_set_up,
            },
            ..Snapshot::default()
        })
    }

    /// The node has its allocatable memory and an eviction threshold of 100Mi, and runs nothing but its Pods.
    pub fn node_memory(&self) -> NodeMemory {
        let total = self.node.allocatable.memory + Bytes::mib(100);
        let wholes = self.pods.values().filter_map(|pod| pod.cgroups.get(&Scope::Pod));
        let pods_use = wholes.fold(Bytes::ZERO, |sum, whole| sum + whole.heap);
        NodeMemory { total, available: total - pods_use, pods_limit: Some(total), pods_use }
    }
}

impl Backend for World {
    fn read_limits(&mut self, pod: &Pod) -> Option<Snapshot> {
        let limits = |cgroup: &mut super::Cgroup| Reading {
            usage: Usage::default(),
            stall: None,
            cpu_time: CpuTotals::default(),
            ..cgroup.read()
        };
        Some(Snapshot { limits_only: true, ..self.snapshot(pod, limits).ok()? })
    }

    fn grow(&mut self, pod: &Pod, writes: &[(Scope, Write)]) -> Result<(), WriteError> {
        writes.iter().try_for_each(|(scope, write)| self.write(&pod.id.uid, scope, *write))
    }

    fn memory_totals(&mut self, pod: &Pod) -> Option<BTreeMap<String, Bytes>> {
        let cgroups = self.snapshot(pod, |cgroup| cgroup.read()).ok()?.cgroups;
        Some(cgroups.into_iter().map(|(scope, reading)| (scope.name().to_owned(), reading.usage.current)).collect())
    }

    fn sample(&mut self, pod: &Pod) -> Vec<(String, Usage)> {
        let resets_peak = self.kernel.resets_peak;
        let cgroups = self.snapshot(pod, |cgroup| cgroup.sample(resets_peak)).unwrap_or_default().cgroups;
        cgroups.into_iter().map(|(scope, reading)| (scope.name().to_owned(), reading.usage)).collect()
    }

    fn read(&mut self, pod: &Pod, plan: ReadPlan) -> Result<Snapshot, String> {
        let resets_peak = self.kernel.resets_peak;
        let mut snapshot = self.snapshot(pod, |cgroup| cgroup.sample(resets_peak))?;
        snapshot.node_memory = plan.node_memory.then(|| self.node_memory());
        if let Some(pod) = self.pods.get_mut(&pod.id.name) {
            pod.steps += 1;
            let (at_limit, at_own_limit) = (pod.kills.into(), pod.kills_by_pod_limit.into());
            let counts = OomCounts { at_limit, at_own_limit, kills: at_limit + u64::from(pod.kills_by_node) };
            snapshot.ooms.extend(plan.ooms.then_some((Scope::Pod, counts)));
        }
        Ok(snapshot)
    }

    fn carry_out(&mut self, known: &Pod, plan: Plan) {
        let is_patching = matches!(plan.call, Some((_, Call::Resize(_))));
        assert!(!is_patching || plan.publication.is_none(), "a status races a patch, which a quota then counts twice");
        if let Some(pod) = self.pods.get_mut(&known.id.name) {
            for (scope, cgroup) in &mut pod.cgroups {
                cgroup.frozen = plan.frozen.contains(scope);
            }
            pod.api_writes += u32::try_from(plan.events.len()).unwrap();
            pod.events.extend(plan.events);
            pod.orders.extend(plan.orders.into_iter().map(|(_, order)| order));
            if let Some(patches) = plan.sent_patches {
                pod.sent_patches = patches;
            }
        }
        if !plan.writes.is_empty() {
            self.begin_writing(&known.id.uid, plan.writes);
        }
        if let Some((_, call)) = plan.call {
            self.send(known, &call);
        }
        if let Some(publication) = plan.publication {
            self.send_publication(&known.id.uid, publication);
        }
    }

    fn cpu_totals(&mut self, pod: &Pod) -> BTreeMap<String, CpuTotals> {
        let cgroups = self.pods.get(&pod.id.name).into_iter().flat_map(|pod| &pod.cgroups);
        let totals = |totals: CpuTotals| CpuTotals { waited: totals.waited + totals.throttled, ..totals };
        cgroups.map(|(scope, cgroup)| (scope.name().to_owned(), totals(cgroup.cpu_time))).collect()
    }

    fn lru(&self) -> Lru {
        self.kernel.lru
    }
}
