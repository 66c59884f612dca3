//! Lets the clock jump over the ticks in which nothing would happen but that programs use CPU.

use super::kernel::{Cgroup, Heap};
use super::pod::SimPod;
use super::{TICK, World};
use crate::engine::Engine;
use crate::model::{Bytes, Limit, MilliCpu, Scope, Time, millis};

impl World {
    /// To be called right after a tick. It stops short of `end`, and of the agent's next turn.
    pub(super) fn skip_calm_ticks(&mut self, end: Time) {
        let is_under_way = !self.news.is_empty()
            || !self.lagging.is_empty()
            || !self.batches.is_empty()
            || !self.late_calls.is_empty()
            || !self.replies.is_empty();
        if is_under_way || !self.pods.values().all(SimPod::is_calm) {
            return;
        }
        let next = self.engine.as_ref().and_then(Engine::due_at).map_or(end, |due| due.min(end));
        let ticks = millis(next.since(self.now)).saturating_sub(1) / TICK;
        self.now = Time(self.now.0 + ticks * TICK);
        for pod in self.pods.values_mut() {
            pod.use_cpu_for(ticks);
        }
    }
}

impl SimPod {
    fn is_calm(&self) -> bool {
        let is_kubelet_idle = self.inbox.is_empty() && self.sync_at.is_none() && self.report_at.is_none();
        let has_its_heap = |(name, heap): (&String, &Heap)| {
            let present = self.cgroups.get(&Scope::Container(name.clone())).map(|cgroup| cgroup.heap);
            match *heap {
                Heap::Steady(level) | Heap::Climb { to: level, .. } => present == Some(Bytes::mib(level)),
                _ => false,
            }
        };
        !self.dirty
            && is_kubelet_idle
            && self.reread.is_none()
            && self.heaps.iter().all(has_its_heap)
            && self.cgroups.values().all(Cgroup::is_calm)
    }
}

impl Cgroup {
    fn is_calm(&self) -> bool {
        let is_under_high = self.high.is_none_or(|high| self.tripwire && self.current() < high);
        is_under_high
            && Limit::At(self.current()) <= self.max
            && self.dirty == Bytes::ZERO
            && !self.frozen
            && !self.is_rewritten
    }
}

#[test]
fn a_world_that_jumps_ends_as_one_that_ticks() {
    let [jumping, ticking] = [World::run, |w: &mut World, seconds| {
        let end = w.now + std::time::Duration::from_secs_f64(seconds);
        w.run_until(seconds, |w| w.now >= end);
    }]
    .map(|run| {
        let mut w = World::new("shrink: {history: 1m}");
        let pod = w.add("p", "cpu=100m/200m memory=64Mi/256Mi").annotate_sizes("max", "cpu=/1 memory=/1Gi");
        pod.heap(Heap::Climb { to: 400, per_second: 50 }).cgroup("app").cpu_demand = MilliCpu(300);
        run(&mut w, 60.0);
        w.p().heap(Heap::Steady(20)).cgroup("app").cpu_demand = MilliCpu(10);
        run(&mut w, 400.0);
        w.p().rests_at("cpu=/200m memory=/256Mi");
        let pod = &w.pods["p"];
        (w.now, pod.verdicts.clone(), pod.steps, pod.app().cpu_time, pod.api.clone())
    });
    assert_eq!(jumping, ticking);
}
