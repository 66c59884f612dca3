//! The usage of each of a Pod's containers.

use std::collections::BTreeMap;
use std::time::Duration;

use super::cpu::CpuHistory;
use super::memory::{Cache, MemoryHistory};
use super::starts::StartHistory;
use super::thrashing::Thrashing;
use crate::model::{Bytes, Container, CpuTotals, Pod, Reading, Start, Time, Usage};

/// What one container has used lately, and in its start.
#[derive(Debug)]
pub struct History {
    memory: MemoryHistory,
    cpu: CpuHistory,
    thrashing: Thrashing,
    start: StartHistory,
}

impl History {
    fn new(sample: Usage, now: Time) -> Self {
        Self {
            memory: MemoryHistory::new(sample, now),
            cpu: CpuHistory::default(),
            thrashing: Thrashing::default(),
            start: StartHistory::default(),
        }
    }

    pub fn memory(&self) -> &MemoryHistory {
        &self.memory
    }

    pub fn cpu(&self) -> &CpuHistory {
        &self.cpu
    }

    pub fn start(&self) -> Option<&Start> {
        self.start.get()
    }

    pub fn thrashing(&self) -> &Thrashing {
        &self.thrashing
    }
}

/// The histories by container name. A container has one from its first sample on. They are boxed, because the
/// map makes room for eleven at a time.
#[derive(Debug, Default)]
pub struct Histories(BTreeMap<String, Box<History>>);

impl Histories {
    pub fn get(&self, container: &str) -> Option<&History> {
        self.0.get(container).map(Box::as_ref)
    }

    pub fn memory(&self, container: &str) -> Option<&MemoryHistory> {
        self.get(container).map(History::memory)
    }

    pub fn start(&self, container: &str) -> Option<&Start> {
        self.get(container).and_then(History::start)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &History)> {
        self.0.iter().map(|(name, history)| (name, &**history))
    }

    /// The first sample of a container also takes in what the kernel and the Pod's status say about its past.
    pub fn record_memory(&mut self, container: &Container, sample: Usage, cache: Cache, observe: Duration, now: Time) {
        let started = container.running.as_ref().map(|instance| instance.started.min(now));
        if !self.0.contains_key(&container.name) {
            let mut history = History::new(sample, now);
            let limit = container.applied().limits.memory;
            history.memory.look_back(limit.into(), started.unwrap_or(now));
            if let Some((killed_at, limit)) = container.last_oom_kill.zip(limit) {
                history.memory.reached(limit, killed_at.min(now));
            }
            self.0.insert(container.name.clone(), Box::new(history));
        }
        let Some(history) = self.0.get_mut(&container.name) else { return };
        history.thrashing.sampled(sample.refaults);
        history.memory.set_started(started);
        history.memory.record(sample, cache, observe, now);
    }

    /// For each container whose `memory.current`, in `totals`, shows that a sample would bring no news.
    pub fn record_stillness(&mut self, totals: &BTreeMap<String, Bytes>, observe: Duration, now: Time) {
        for (name, history) in &mut self.0 {
            if totals.get(name).is_some_and(|total| history.memory.is_still(*total)) {
                history.memory.record_stillness(observe, now);
            }
        }
    }

    pub fn record_cpu(&mut self, container: &str, totals: CpuTotals, now: Time) {
        if let Some(history) = self.0.get_mut(container) {
            history.cpu.record(totals, now);
        }
    }

    /// To be called after each sample. `chosen_limit` is the memory limit of the container's baseline.
    pub fn record_start(&mut self, pod: &Pod, container: &Container, chosen_limit: Option<Bytes>, now: Time) {
        if let Some(History { start, memory, .. }) = self.0.get_mut(&container.name).map(Box::as_mut) {
            start.record(pod, container, chosen_limit, memory, now);
        }
    }

    /// For a cgroup outside any Pod, whose past is not known.
    pub fn record_standalone(&mut self, name: String, sample: Usage, cache: Cache, observe: Duration, now: Time) {
        let history = self.0.entry(name).or_insert_with(|| Box::new(History::new(sample, now)));
        history.memory.record(sample, cache, observe, now);
    }

    /// Takes in what only a whole reading has: CPU time and memory stalls.
    pub fn record_reading(&mut self, container: &str, reading: &Reading, cache: Cache, now: Time) {
        let Some(history) = self.0.get_mut(container) else { return };
        history.cpu.record(reading.cpu_time, now);
        match cache {
            Cache::Undisturbed => history.thrashing.record(reading, now),
            Cache::BeingReclaimed => history.thrashing.skip_span(),
        }
    }

    /// An OOM kill shows that the container reached the limit that it had `before`.
    pub fn record_oom_kill(&mut self, before: &Container, at: Time) {
        if let Some(history) = self.0.get_mut(&before.name)
            && let Some(limit) = before.applied().limits.memory
        {
            history.memory.reached(limit, at);
        }
    }

    /// What a container uses under a boost says nothing about the CPU that it needs.
    pub fn skip_cpu(&mut self, container: &str) {
        if let Some(history) = self.0.get_mut(container) {
            history.cpu.limit_changed();
        }
    }

    pub fn limits_changed(&mut self) {
        for history in self.0.values_mut() {
            history.cpu.limit_changed();
        }
    }
}
