//! Memory shrinks that are already in the spec.

use std::time::Duration;

use crate::model::Actuation;
use crate::node::actuator::fence::FENCE_LIMIT;
use crate::world::prelude::*;

const BIG: &str = "cpu=100m/1 memory=128Mi/1Gi";

pub fn cached() -> World {
    World::with(BIG, Heap::Steady(60), 600)
}

/// The same with a heap of over half of 256Mi, so that its history cannot stand in for the hold of a request.
pub fn needing_a_hold() -> World {
    World::with(BIG, Heap::Steady(140), 600)
}

#[test]
fn page_cache_is_stepped_down_until_the_kubelet_agrees() {
    for reread in [None, Some(Bytes::mib(600))] {
        let mut w = cached();
        w.p().reread = reread;
        w.patch("p", "memory=/256Mi");
        w.run(8.0);
        w.p().says(Completed, &["1Gi -> 256Mi"]);
        w.p().rests_at("memory=/256Mi");
        assert!(w.p().app().maxima.len() > 3, "{:?}", w.p().app().maxima);
        assert_eq!(w.p().api.kubelet.actuation, Actuation::Idle);
    }
}

#[test]
fn steps_are_smaller_under_pressure() {
    let steps = [None, Some(Bytes::mib(600))].map(|reread| {
        let mut w = cached();
        w.p().reread = reread;
        w.patch("p", "memory=/256Mi");
        w.run(8.0);
        w.p().app().maxima.len()
    });
    assert!(steps[1] > steps[0], "{steps:?}");
}

#[test]
fn cpu_growth_in_the_same_patch_comes_first() {
    let mut w = cached();
    w.patch("p", "cpu=/2 memory=/256Mi");
    w.tick();
    assert_eq!((w.p().app().cpu, w.p().app().max), (Limit::At(MilliCpu(2000)), mib(1024)));
}

#[test]
fn memory_that_moves_between_containers_is_freed_first() {
    let mut w = World::with("app: memory=/1Gi; other: memory=/256Mi", Heap::Steady(60), 600);
    w.patch("p", "app: memory=/256Mi; other: memory=/1Gi");
    w.run_until(10.0, |w| w.p().cgroup("other").max == mib(1024));
    assert_eq!(w.p().app().max, mib(256));
    w.run(5.0);
    w.p().rests_at("app: memory=/256Mi; other: memory=/1Gi");
}

#[test]
fn adding_a_limit_is_a_shrink() {
    let mut w = World::with("memory=64Mi/", Heap::Steady(20), 300);
    w.patch("p", "memory=/128Mi");
    w.run(8.0);
    w.p().rests_at("memory=/128Mi");
    assert!(w.p().app().maxima.len() > 2);
}

#[test]
fn memory_in_use_is_not_touched_and_the_shrink_ends_once_its_peak_has_left_the_history() {
    let mut w = World::new("shrink: {history: 3m}");
    w.add("p", BIG).cache(300);
    w.run(310.0);
    w.p().heap(Heap::Steady(400));
    w.run(20.0);
    w.patch("p", "memory=/256Mi");
    w.run(20.0);
    w.p().heap(Heap::Steady(60));
    w.run(120.0);
    w.p().says(WaitingForMemory, &["400Mi", "256Mi", "kubectl resize cancel"]);
    assert_eq!(w.p().cgroup_writes, 0);
    w.run(100.0);
    w.p().rests_at("memory=/256Mi");
    w.p().says(Completed, &[]);
}

#[test]
fn at_the_timeout_the_failure_says_that_the_shrink_stays_armed() {
    let mut w = World::with(BIG, Heap::Steady(400), 0);
    w.p().annotate("timeout", "20s");
    w.patch("p", "memory=/256Mi");
    w.run(21.0);
    w.p().says(MemoryInUse, &["400Mi", "stays in the spec", "kubectl resize cancel p -n default"]);
    assert_eq!(w.p().api.status().unwrap().previous.of("app").limits.memory, Some(Bytes::mib(1024)));
    w.p().heap(Heap::Steady(60));
    w.run(20.0);
    w.p().says(Completed, &[]);
}

#[test]
fn a_young_container_is_watched_first() {
    let mut w = World::new("");
    w.add("p", BIG).cache(600);
    w.tick();
    w.patch("p", "memory=/256Mi");
    w.run(29.0);
    assert_eq!((w.p().reason(), w.p().cgroup_writes), (Some(Observing), 0));
    w.run(8.0);
    w.p().says(Completed, &[]);
}

#[test]
fn a_lifetime_peak_under_the_target_needs_no_watching() {
    let mut w = World::with(BIG, Heap::Steady(60), 0);
    w.faults.kubelet_down = true;
    w.start_agent();
    w.tick();
    w.patch("p", "memory=/256Mi");
    w.run(0.3);
    assert_eq!(w.p().app().max, mib(256));
}

#[test]
fn a_fence_falls_even_if_the_kubelet_never_agrees() {
    let mut w = cached();
    w.faults.kubelet_down = true;
    w.patch("p", "memory=/256Mi");
    w.run(200.0);
    let app = w.p().app();
    assert!(app.longest_fence > Duration::from_secs(5) && app.longest_fence <= FENCE_LIMIT, "{:?}", app.longest_fence);
    assert_eq!((app.high, app.max), (None, mib(256)));
    assert!(w.p().api_writes < 12, "nudges are few");
    w.run(120.0);
    w.p().says(TimedOut, &["kubelet"]);
}

#[test]
fn new_growth_interrupts_a_shrink_at_once() {
    let mut w = cached();
    w.patch("p", "memory=/256Mi");
    w.run_until(5.0, |w| w.p().app().high.is_some());
    w.patch("p", "memory=/2Gi");
    w.run(0.15);
    assert!(w.p().app().high.is_none() && w.p().app().max >= mib(1024));
    w.run(5.0);
    w.p().rests_at("memory=/2Gi");
}

#[test]
fn a_heap_that_rises_before_the_kubelet_agrees_gets_its_limit_back() {
    let mut w = cached();
    w.faults.kubelet_down = true;
    w.patch("p", "memory=/256Mi");
    w.run_until(5.0, |w| w.p().whole().max == mib(256));
    w.p().heap(Heap::Steady(500));
    w.run(2.0);
    assert_eq!((w.p().app().max, w.p().whole().max, w.p().app().high, w.p().kills), (mib(1024), mib(1024), None, 0));
}

#[test]
fn cache_that_will_not_go_is_not_throttled_for_long() {
    let mut w = cached();
    w.p().cgroup("app").stuck = Bytes::mib(400);
    w.patch("p", "memory=/256Mi");
    w.run(310.0);
    w.p().says(TimedOut, &[]);
    assert!(w.p().app().longest_fence < Duration::from_secs(2));
    assert_eq!((w.p().app().max, w.p().app().high, w.p().kills), (mib(1024), None, 0));
}
