//! Slab that the kernel calls reclaimable, of which some is and some is not.

use crate::world::prelude::*;

fn with_slab(heap: Heap, slab: u64, is_pinned: bool) -> World {
    let mut w = World::new("");
    let cgroup = w.add("p", "memory=64Mi/512Mi").heap(heap).cache(slab).cgroup("app");
    *(if is_pinned { &mut cgroup.pinned_slab } else { &mut cgroup.free_slab }) = Bytes::mib(slab);
    w
}

#[test]
fn a_peak_fits_beside_slab_only_if_a_trial_frees_it() {
    for (is_pinned, outcome, limit) in [(false, Completed, "memory=/256Mi"), (true, MemoryInUse, "memory=/512Mi")] {
        let mut w = with_slab(Heap::Blip { low: 20, high: 200, period: 12 }, 100, is_pinned);
        w.run(60.0);
        w.p().request("memory=/256Mi").annotate("timeout", "60s");
        w.run(90.0);
        w.p().says(outcome, &[]);
        w.p().rests_at(limit);
    }
}

#[test]
fn a_container_full_of_slab_is_rescued_only_if_it_is_pinned() {
    for (is_pinned, limit) in [(false, "memory=/512Mi"), (true, "memory=/1Gi")] {
        let mut w = with_slab(Heap::Steady(20), 460, is_pinned);
        w.p().annotate_sizes("max", "memory=/1Gi");
        w.run(20.0);
        w.p().rests_at(limit);
    }
}

#[test]
fn a_heap_that_climbs_beside_pinned_slab_is_rescued() {
    for (per_second, no_systemd) in [1, 10, 100].into_iter().flat_map(|speed| [(speed, false), (speed, true)]) {
        let mut w = with_slab(Heap::Steady(330), 100, true);
        w.faults.no_systemd = no_systemd;
        w.p().annotate_sizes("max", "memory=/1Gi");
        w.run(5.0);
        w.p().heap(Heap::Climb { to: 440, per_second });
        w.run(120.0);
        assert!(w.p().kills == 0 && w.p().app().max > mib(600), "{per_second} MiB/s, no systemd: {no_systemd}");
    }
}

#[test]
fn the_guards_floor_counts_slab() {
    let mut w = with_slab(Heap::Steady(20), 100, true);
    w.p().annotate("guard", "true");
    w.run(5.0);
    assert!(w.p().api.annotations.floors["app"] > Bytes::mib(120));
}
