//! The real node, as the engine's backend: it reads a Pod's cgroups, and hands each plan on to be carried out.

use std::collections::{BTreeMap, HashMap};

use super::alarms::{Alarm, Alarms};
use super::effects::Effects;
use super::patches::Patches;
use super::processes::Processes;
use crate::cgroup::{self, Layout, NodeMeter, PodCgroups};
use crate::engine::Backend;
use crate::model::{Abilities, Bytes, CpuTotals, Lru, Pod, ReadPlan, Scope, Snapshot, Uid, Usage, Write, WriteError};
use crate::node::step::Plan;

pub struct RealNode {
    pub effects: Effects,
    pub alarms: Alarms,
    pub processes: Processes,
    /// `None` in a dry run.
    patches: Option<Patches>,
    layout: Layout,
    meter: NodeMeter,
    /// A Pod's cgroups are away while a thread writes to them.
    cgroups: HashMap<Uid, PodCgroups>,
}

impl RealNode {
    pub fn new(
        effects: Effects,
        processes: Processes,
        patches: Option<Patches>,
        layout: Layout,
    ) -> std::io::Result<Self> {
        Ok(Self {
            effects,
            alarms: Alarms::new()?,
            processes,
            patches,
            layout,
            meter: NodeMeter::default(),
            cgroups: HashMap::new(),
        })
    }

    /// Takes a Pod's cgroups back from the thread that wrote to them.
    pub fn take_back(&mut self, uid: &Uid, cgroups: PodCgroups) {
        self.cgroups.insert(uid.clone(), cgroups);
    }

    /// The Pod is gone, and its cgroups may still need undoing.
    pub fn forget(&mut self, uid: &Uid) {
        self.alarms.set(uid, Vec::new());
        self.processes.forget(uid);
        if let Some(cgroups) = self.cgroups.remove(uid) {
            self.effects.release(cgroups);
        }
        if let Some(patches) = &self.patches {
            patches.store(uid, &[]);
        }
    }

    /// The Pods for which patches are stored.
    pub fn patched_pods(&self) -> Vec<Uid> {
        self.patches.iter().flat_map(Patches::pods).collect()
    }
}

impl Backend for RealNode {
    fn read_limits(&mut self, pod: &Pod) -> Option<Snapshot> {
        if self.effects.dry_run {
            return None;
        }
        let host = &self.effects.host;
        let cgroups = self.cgroups.entry(pod.id.uid.clone()).or_default();
        cgroups.find(host, &mut self.layout, pod).and_then(|()| cgroups.read_limits(host)).ok()
    }

    fn grow(&mut self, pod: &Pod, writes: &[(Scope, Write)]) -> Result<(), WriteError> {
        let cgroups = self.cgroups.get_mut(&pod.id.uid).ok_or(WriteError::Overtaken)?;
        self.effects.grow(&pod.id, cgroups, writes)
    }

    fn memory_totals(&mut self, pod: &Pod) -> Option<BTreeMap<String, Bytes>> {
        self.cgroups.get_mut(&pod.id.uid)?.memory_totals(&self.effects.host)
    }

    fn sample(&mut self, pod: &Pod) -> Vec<(String, Usage)> {
        let cgroups = self.cgroups.entry(pod.id.uid.clone()).or_default();
        // A cgroup that cannot be opened leaves a gap in the history.
        _ = cgroups.find(&self.effects.host, &mut self.layout, pod);
        cgroups.sample()
    }

    fn read(&mut self, pod: &Pod, plan: ReadPlan) -> Result<Snapshot, String> {
        let host = &self.effects.host;
        let cgroups = self.cgroups.entry(pod.id.uid.clone()).or_default();
        let fences = cgroups.fences();
        let mut found = cgroups.find(host, &mut self.layout, pod);
        let mut alarms = Vec::new();
        // Before the decisions, so that no resize is called complete while its Pod cannot map a huge page.
        if let Some(limits) = plan.hugepages {
            found = found.and_then(|()| self.effects.restore_hugepages(&pod.id, cgroups, limits));
            alarms.extend(cgroups.hugepage_files(limits).into_iter().map(|file| (Alarm::Setting, file)));
        }
        if let Some(boosts) = plan.new_containers {
            found = found.and_then(|()| cgroups.find_unconfirmed(host, pod, boosts));
            alarms.extend(cgroups.pod_path().map(|path| (Alarm::Children, path)));
            if !boosts.is_empty() {
                alarms.extend(cgroups.start_settings().map(|file| (Alarm::Setting, file)));
            }
        }
        let snapshot = found.and_then(|()| cgroups.read(host)).map(|snapshot| Snapshot {
            ooms: if plan.ooms { cgroups.ooms() } else { BTreeMap::new() },
            node_memory: plan.node_memory.then(|| self.meter.read(&self.layout)).flatten(),
            // A dry run starts no minder, and logs what an agent that has one would do.
            abilities: Abilities {
                sets_temporary: snapshot.abilities.sets_temporary || self.effects.dry_run,
                ..snapshot.abilities
            },
            ..snapshot
        });
        self.effects.metrics.move_fences(fences, cgroups.fences());
        alarms.extend(cgroups.alarms().into_iter().map(|file| (Alarm::Tripwire, file)));
        alarms.extend(cgroups.tripwire_settings().map(|file| (Alarm::Setting, file)));
        self.alarms.set(&pod.id.uid, alarms);
        self.processes.follow(pod, cgroups.containers().filter(|_| plan.processes));
        snapshot.map_err(|error| error.to_string())
    }

    fn carry_out(&mut self, pod: &Pod, plan: Plan) {
        let (id, effects) = (&pod.id, &mut self.effects);
        if let Some(cgroups) = self.cgroups.get_mut(&id.uid) {
            effects.keep_frozen(id, cgroups, &plan.frozen);
        }
        if plan.has_writes() {
            effects.write(id, self.cgroups.remove(&id.uid).unwrap_or_default(), plan.writes);
        }
        if let Some((store, patches)) = self.patches.as_ref().zip(plan.sent_patches) {
            store.store(&id.uid, &patches);
        }
        let after_patch = plan.call.map(|(_, call)| effects.call(pod, call)).unwrap_or_default();
        for (container, order) in plan.orders {
            self.processes.order(id, &container, order);
        }
        for transition in &plan.transitions {
            effects.note(id, transition);
        }
        for event in plan.events {
            effects.record(id, event, after_patch.clone());
        }
        if let Some(publication) = plan.publication {
            effects.publish(id, publication, after_patch);
        }
        for mode in plan.preempted {
            effects.metrics.preempted(mode);
        }
    }

    fn cpu_totals(&mut self, pod: &Pod) -> BTreeMap<String, CpuTotals> {
        self.cgroups.get(&pod.id.uid).map(PodCgroups::cpu_totals).unwrap_or_default()
    }

    fn lru(&self) -> Lru {
        cgroup::lru()
    }
}
