//! When the history stands in for a request's hold.

use crate::world::prelude::*;

/// Whether the spec changes within 3 s of a request for 256Mi, in a Pod that has been watched for so many seconds.
fn skips_hold(config: &str, heap: Heap, watched: f64) -> bool {
    let mut w = World::new(config);
    w.add("p", "memory=64Mi/1Gi").heap(heap).cache(600);
    w.run(watched);
    w.p().request("memory=/256Mi");
    w.run(3.0);
    let has_changed = w.p().api.generation > 1;
    w.run(60.0);
    w.p().rests_at("memory=/256Mi");
    has_changed
}

#[test]
fn a_heap_that_has_stayed_under_half_the_target_needs_no_hold() {
    assert!(skips_hold("", Heap::Steady(60), 60.0));
}

#[test]
fn less_history_less_room_a_possible_peak_and_a_stricter_config_each_keep_it() {
    assert!(!skips_hold("", Heap::Steady(60), 31.0));
    assert!(!skips_hold("", Heap::Steady(140), 60.0));
    assert!(!skips_hold("", Heap::Blip { low: 60, high: 150, period: 17 }, 60.0));
    assert!(!skips_hold("shrink: {hold: 6s}", Heap::Steady(60), 60.0));
    assert!(!skips_hold("shrink: {observe: 5s}", Heap::Steady(60), 60.0));
}

#[test]
fn a_container_that_has_just_restarted_keeps_it() {
    let mut w = World::new("");
    w.add("p", "memory=64Mi/1Gi").heap(Heap::Steady(10));
    w.run(60.0);
    let until = w.now + std::time::Duration::from_secs(40);
    w.p().stop("app", until);
    w.p().request("memory=/256Mi");
    w.run(42.0);
    assert!(w.p().api.containers[0].running.is_some());
    w.p().heap(Heap::Climb { to: 800, per_second: 400 });
    w.run(20.0);
    assert_eq!((w.p().kills, w.p().api.generation), (0, 1));
    w.p().says(MemoryInUse, &[]);
}
