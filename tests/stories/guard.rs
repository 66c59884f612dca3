//! The floors of guarded Pods.

use crate::world::prelude::*;

fn floor(w: &mut World) -> Option<u64> {
    w.p().api.annotations.floors.get("app").map(|floor| floor.0 >> 20)
}

#[test]
fn a_floor_rises_at_once_and_is_rewritten_rarely() {
    for heap in [Heap::Swing(30, 230), Heap::Spike(30, 230)] {
        let mut w = World::with("memory=/768Mi", Heap::Steady(30), 300);
        w.p().annotate("guard", "true");
        w.run(1.0);
        assert!(matches!(floor(&mut w), Some(31..64)), "page cache does not count");
        w.p().heap(heap);
        w.run(61.0);
        assert!(matches!(floor(&mut w), Some(231..300)));
        w.run(1800.0);
        assert!(w.p().api_writes <= 5, "{}", w.p().api_writes);
    }
}

#[test]
fn a_floor_covers_a_heap_that_swings_in_step_with_the_samples() {
    for (period, offset) in [200, 250, 300].into_iter().flat_map(|period| (0..5).map(move |offset| (period, offset))) {
        let mut w = World::with("memory=/768Mi", Heap::Pulse { low: 30, high: 230, period }, 0);
        w.p().cgroup("app").peak = None;
        w.start_agent();
        w.run(1.0 + f64::from(offset) * 0.05);
        w.p().annotate("guard", "true");
        w.run(15.0);
        assert!(matches!(floor(&mut w), Some(231..300)), "period {period}, offset {offset}");
    }
}

#[test]
fn a_floor_outlives_a_restart_and_falls_only_after_a_whole_quiet_history() {
    let mut w = World::new("shrink: {history: 10m}");
    w.add("p", "memory=/768Mi").heap(Heap::Steady(230)).annotate("guard", "true");
    w.run(30.0);
    let high = floor(&mut w);
    w.p().heap(Heap::Steady(30)).cgroup("app").peak = None;
    w.start_agent();
    w.run(590.0);
    assert_eq!(floor(&mut w), high);
    w.run(20.0);
    assert!(matches!(floor(&mut w), Some(31..64)));
}

#[test]
fn an_oom_kill_lifts_the_floor_above_the_limit_that_it_happened_under() {
    let mut w = World::with("memory=/256Mi", Heap::Steady(30), 0);
    w.p().annotate("guard", "true").heap(Heap::Steady(400));
    w.run(3.0);
    assert!(w.p().kills == 1 && floor(&mut w) > Some(256));
}

#[test]
fn removing_the_guard_removes_the_floors() {
    let mut w = World::with("memory=/256Mi", Heap::Steady(30), 0);
    w.p().annotate("guard", "true");
    w.run_until(1.0, |w| floor(w).is_some());
    w.p().remove("guard");
    w.run_until(2.0, |w| floor(w).is_none());
}
