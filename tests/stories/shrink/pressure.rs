//! Shrinks of a program that stalls, or whose page cache is dirty.

use std::time::Duration;

use super::in_spec::cached;
use crate::world::prelude::*;

#[test]
fn a_program_that_stalls_is_shrunk_in_smaller_steps() {
    let [calm, stalling] = [5, 50].map(|percent| {
        let mut w = cached();
        w.p().cgroup("app").stall = Some(Duration::ZERO);
        w.p().cgroup("app").stall_under_fence = percent;
        w.p().request("memory=/256Mi");
        let mut fences = Vec::new();
        w.run_until(20.0, |w| {
            fences.extend(w.p().app().high);
            w.p().reason() == Some(Completed)
        });
        w.p().rests_at("memory=/256Mi");
        fences.dedup();
        fences.len()
    });
    assert!(stalling > calm * 3 / 2, "{stalling} steps against {calm}");
}

#[test]
fn a_shrink_waits_until_dirty_pages_are_written_back() {
    let mut w = cached();
    w.p().cgroup("app").dirty = Bytes::mib(400);
    w.p().request("memory=/256Mi");
    w.run(60.0);
    w.p().says(WaitingForMemory, &[]);
    assert_eq!(w.p().cgroup_writes, 0);
    w.p().cgroup("app").writeback = Bytes::mib(100);
    w.run(60.0);
    w.p().says(Completed, &[]);
    w.p().rests_at("memory=/256Mi");
}

#[test]
fn dirty_pages_are_no_reason_for_a_rescue() {
    let mut w = World::with("memory=64Mi/256Mi", Heap::Steady(20), 230);
    w.p().cgroup("app").dirty = Bytes::mib(230);
    w.p().annotate_sizes("max", "memory=/1Gi");
    w.run(30.0);
    w.p().rests_at("memory=/256Mi");
    w.p().cgroup("app").dirty = Bytes::ZERO;
    w.p().heap(Heap::Steady(235));
    w.run_until(5.0, |w| w.p().app().max > mib(256));
}

#[test]
fn a_heap_that_swings_beside_page_cache_does_not_set_and_lift_a_tripwire_each_second() {
    let mut w = World::with("memory=64Mi/462Mi", Heap::Swing(30, 180), 0);
    w.p().reread = Some(Bytes::mib(285));
    w.p().annotate_sizes("max", "memory=/1Gi");
    w.run(120.0);
    assert!((1..=4).contains(&w.p().cgroup_writes), "{} writes", w.p().cgroup_writes);
}
