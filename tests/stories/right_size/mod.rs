//! Right-sizing: the advice, what `Apply` makes of it, and the reserve.

mod advice;
mod apply;
mod forecast;
mod guaranteed;
mod harm;
mod horizon;
mod hpa;
mod mixed;
mod moves;
mod nominees;
mod pause;
mod rescues;
mod reserve;
mod starts;

use crate::model::{Amounts, ContainerUsage, UsageReport, annotations};
use crate::world::pod::SimPod;
use crate::world::prelude::*;

const APPLY: &str = "rightSize: {'*': {mode: Apply, learn: 1m}}";
const FOLLOWING: &str = "rightSize: {'*': {mode: Apply, learn: 1m, horizon: 1h}}";
const BURSTABLE: &str = "cpu=1/2 memory=768Mi/1Gi";
const GUARANTEED: &str = "cpu=1/1 memory=768Mi/768Mi";
const OPTED_IN: &str =
    "rightSize: {'*': {mode: Apply, learn: 1m, guaranteed: true}}\nrescue: {'*': {max: {memory: 1x}}}";

/// A node whose Pod `p` uses 100m and 100Mi, and has just been created.
fn governed(size: &str, policy: &str) -> World {
    let mut w = World::new("");
    w.add("p", size).govern(policy).heap(Heap::Steady(100)).cgroup("app").cpu_demand = MilliCpu(100);
    w
}

/// The same, two minutes later.
fn sized(size: &str, policy: &str) -> World {
    let mut w = governed(size, policy);
    w.run(120.0);
    w
}

impl World {
    pub fn add_reserve(&mut self, share: &str) -> &mut SimPod {
        let placeholder = self.add("reserve", "cpu=1m/ memory=4Mi/").heap(Heap::Steady(1)).annotate("reserve", share);
        placeholder.api.id.namespace = "resize-agent".into();
        placeholder
    }

    /// As the scheduler would: a Pod takes all the room that no spec asks for and no Pod holds.
    fn fill(&mut self) {
        let taken: Amounts = self.pods.values().map(|pod| pod.holds().max(pod.api.room_desired())).sum();
        let left = self.node.allocatable - taken;
        self.add(&format!("filler-{}", self.pods.len()), &format!("cpu={}/ memory={}/", left.cpu, left.memory));
    }
}

impl SimPod {
    fn usage(&self) -> ContainerUsage {
        UsageReport::parse(&self.annotations[annotations::USAGE], &self.api.id.uid).unwrap().containers["app"].clone()
    }

    /// In millicores and MiB.
    fn requests(&self) -> (u64, u64) {
        let Amounts { cpu, memory } = self.api.spec().of("app").requests.amounts();
        (cpu.0, memory.0 >> 20)
    }

    #[track_caller]
    fn said_once(&self, reason: &str, words: &str) {
        let events = self.events(reason);
        assert!(matches!(events[..], [event] if event.contains(words)), "{events:?}");
    }
}
