//! Runtimes: what their heaps need, when they run out, and when they are asked to give memory back.

mod exhaustion;
mod leaks;
mod oom_scores;
mod sizing;
mod trims;

use std::time::Duration;

use crate::model::runtime::{
    Collector, Counters, Invocation, JvmOptions, Observation, ProcessId, Runtime, RuntimeKind, RuntimeNews,
};
use crate::model::{ContainerRuntime, Time};
use crate::world::pod::SimPod;
use crate::world::prelude::*;

/// A JVM with G1 that has these options, and has found this cap in MiB.
fn jvm(options: &str, cap: u64) -> Runtime {
    let options = JvmOptions::from_list(options);
    let counters = Counters {
        collector: Collector::G1,
        release: 17,
        can_attach: true,
        cap: Bytes::mib(cap),
        committed: Bytes::mib(cap),
        retained: Bytes::mib(20),
        ..Counters::default()
    };
    Runtime {
        process: ProcessId::default(),
        kind: RuntimeKind::Jvm,
        cap: Some(options.cap()),
        least_heap: options.least_heap(),
        counters: Some(counters),
    }
}

/// A runtime with no counters, which has this one variable.
fn other(kind: RuntimeKind, variable: &str) -> Runtime {
    let mut invocation = Invocation::default();
    invocation.add_variable(variable);
    let cap = if kind == RuntimeKind::Go { invocation.go_cap() } else { Some(invocation.node_js_cap()) };
    Runtime { kind, cap, counters: None, ..jvm("", 0) }
}

fn counters(jvm: &mut Runtime) -> &mut Counters {
    jvm.counters.as_mut().unwrap()
}

/// The JVM collects its old objects, and this many MiB are left.
fn collect(jvm: &mut Runtime, live: u64) {
    let counters = counters(jvm);
    counters.old_collections += 1;
    counters.retained = Bytes::mib(live);
    counters.old_percent = counters.retained.scaled(100, counters.cap.0).0;
}

/// The same for want of room, with next to nothing freed.
fn strain(jvm: &mut Runtime, now: Time) {
    let cap = counters(jvm).cap.0 >> 20;
    collect(jvm, cap - 2);
    counters(jvm).strained_at = Some(now);
}

impl World {
    fn run_id(&mut self) -> String {
        self.p().api.containers[0].running.as_ref().unwrap().id.clone()
    }

    fn see_in(&mut self, run: String, runtime: &Runtime) {
        let seen = Observation { run, runtime: Some(runtime.clone()), ..Observation::default() };
        self.hear("app", RuntimeNews::Seen(Box::new(seen)));
    }

    fn see(&mut self, runtime: &Runtime) {
        let run = self.run_id();
        self.see_in(run, runtime);
    }

    fn see_nothing(&mut self) {
        let seen = Observation { run: self.run_id(), ..Observation::default() };
        self.hear("app", RuntimeNews::Seen(Box::new(seen)));
    }

    /// Lets this many seconds pass, with a look at the runtime in each sweep.
    fn watch(&mut self, runtime: &Runtime, seconds: u32) {
        for _ in 0..seconds / 10 {
            self.see(runtime);
            self.run(10.0);
        }
    }

    /// `app` ends with this code, and starts again after ten seconds.
    fn exit(&mut self, code: i32) {
        let until = self.now + Duration::from_secs(10);
        self.p().stop("app", until).past_runs.as_mut().unwrap().last_exit_code = Some(code);
    }
}

impl SimPod {
    fn runtime(&self) -> ContainerRuntime {
        *self.api.runtimes().remove("app").expect("nothing is published")
    }
}

/// A node whose Pod `p` has this policy, and has run for a second.
fn governed(config: &str, size: &str, policy: &str) -> World {
    let mut w = World::new(config);
    w.add("p", size).govern(policy).heap(Heap::Steady(100));
    w.run(1.0);
    w
}
