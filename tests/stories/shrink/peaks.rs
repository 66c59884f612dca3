//! Peaks that no sample sees.

use crate::world::prelude::*;

#[derive(Clone, Copy, Debug)]
enum Cache {
    None,
    /// It once filled the limit, so `memory.peak` never rises again.
    Old,
    /// It fills the limit again at once after each peak.
    Hot,
}

fn watched_for(seconds: f64, heap: Heap, cache: Cache, resets_peak: bool) -> World {
    let mut w = World::new("");
    if !resets_peak {
        w.kernel.resets_peak = false;
    }
    let pod = w.add("p", "memory=128Mi/512Mi").heap(heap);
    match cache {
        Cache::None => {}
        Cache::Old => _ = pod.cache(600),
        Cache::Hot => pod.reread = Some(Bytes::mib(600)),
    }
    w.run(seconds);
    w
}

fn kernels_and_caches() -> impl Iterator<Item = (bool, Cache)> {
    [true, false].into_iter().flat_map(|resets| [Cache::None, Cache::Old, Cache::Hot].map(|cache| (resets, cache)))
}

#[test]
fn every_peak_inside_the_window_refuses_a_shrink_however_brief() {
    for (resets_peak, cache) in kernels_and_caches() {
        for (period, offset) in [2, 12, 25, 29].into_iter().flat_map(|period| [0, 4, 13, 21].map(|at| (period, at))) {
            let heap = Heap::Blip { low: 30, high: 230, period };
            let mut w = watched_for(60.0 + f64::from(offset), heap, cache, resets_peak);
            w.p().request("memory=/192Mi").annotate("timeout", "70s");
            w.run(75.0);
            let case = format!("resets {resets_peak}, {cache:?}, every {period} s, at {offset} s");
            assert_eq!((w.p().reason(), w.p().cgroup_writes, w.p().kills), (Some(MemoryInUse), 0, 0), "{case}");
        }
    }
}

#[test]
fn a_steady_heap_that_the_sweep_has_seen_needs_no_wait() {
    for (resets_peak, cache) in kernels_and_caches() {
        let mut w = watched_for(60.0, Heap::Steady(30), cache, resets_peak);
        w.p().request("memory=/192Mi");
        w.run(12.0);
        assert!(!w.p().reasons().contains(&Observing), "resets {resets_peak}, {cache:?}");
        w.p().rests_at("memory=/192Mi");
    }
}

#[test]
fn small_peaks_that_add_up_between_sweeps_are_settled_by_fast_samples() {
    for (resets_peak, cache) in kernels_and_caches() {
        let mut w = watched_for(60.0, Heap::Blip { low: 30, high: 90, period: 1 }, cache, resets_peak);
        w.p().request("memory=/192Mi");
        w.run(45.0);
        assert_eq!(w.p().reason(), Some(Completed), "resets {resets_peak}, {cache:?}: {:#?}", w.p().verdicts);
        w.p().rests_at("memory=/192Mi");
    }
}

#[test]
fn a_peak_that_has_left_the_window_no_longer_counts() {
    let mut w = watched_for(60.0, Heap::Blip { low: 30, high: 230, period: 2 }, Cache::Old, true);
    w.p().heap(Heap::Steady(30)).request("memory=/192Mi").accept_risk();
    w.run(25.0);
    w.p().says(WaitingForMemory, &["230Mi"]);
    w.run(25.0);
    w.p().rests_at("memory=/192Mi");
}

#[test]
fn a_peak_in_the_place_of_a_file_that_is_deleted_and_written_again_counts() {
    let mut w = watched_for(0.0, Heap::Steady(20), Cache::None, true);
    let cycle = |w: &mut World| {
        w.p().cache(0).heap(Heap::Steady(220));
        w.tick();
        w.p().heap(Heap::Steady(20));
        w.run(1.0);
        w.p().cache(300);
        w.run(18.95);
    };
    w.run(2.0);
    (0..4).for_each(|_| cycle(&mut w));
    w.p().request("memory=/192Mi").annotate("timeout", "50s");
    (0..3).for_each(|_| cycle(&mut w));
    assert_eq!((w.p().reason(), w.p().cgroup_writes, w.p().kills), (Some(MemoryInUse), 0, 0));
}

#[test]
fn an_old_peak_of_page_cache_is_no_peak_of_the_heap_to_a_new_agent() {
    let mut w = World::new("");
    w.kill_agent();
    w.add("p", "memory=128Mi/512Mi").annotate("guard", "true").cache(600);
    w.run(5.0);
    w.p().cache(0);
    w.start_agent();
    w.run(5.0);
    assert!(w.p().api.annotations.floors["app"] < Bytes::mib(64), "{:?}", w.p().api.annotations.floors);
}
