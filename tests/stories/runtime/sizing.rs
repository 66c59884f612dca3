//! What a running program's heap means for its container's size.

use super::{collect, counters, governed, jvm};
use crate::features::runtime::advice;
use crate::world::prelude::*;

const APPLY: &str = "rightSize: {'*': {mode: Apply, learn: 1m, horizon: 1h}}";

#[test]
fn a_shrink_under_a_cap_that_the_spec_does_not_show_is_refused() {
    let mut w = World::with("memory=64Mi/1Gi", Heap::Steady(50), 0);
    w.see(&jvm("-Xmx600m", 600));
    w.p().request("memory=/512Mi");
    w.run(60.0);
    w.p().says(MemoryInUse, &["Refused", "-Xmx600m"]);
}

#[test]
fn the_cap_of_what_runs_replaces_the_specs_once_it_is_measured_and_the_container_is_ready() {
    for (is_ready, is_measured, outcome) in
        [(false, true, MemoryInUse), (true, false, MemoryInUse), (true, true, Completed)]
    {
        let mut w = World::with("memory=64Mi/1Gi", Heap::Steady(50), 0);
        w.p().command("java -Xmx900m -Xmx200m Main").set_ready(is_ready);
        let mut running = jvm("-Xmx900m -Xmx200m", 200);
        running.counters.take_if(|_| !is_measured);
        w.see(&running);
        w.run(1.0);
        w.p().request("memory=/512Mi");
        w.run(60.0);
        assert_eq!(w.p().reason(), Some(outcome));
    }
}

#[test]
fn a_shrink_is_refused_if_the_next_starts_share_would_not_hold_the_live_heap() {
    let mut w = World::with("memory=64Mi/2Gi", Heap::Steady(350), 0);
    let mut running = jvm("", 512);
    w.watch(&running, 10);
    collect(&mut running, 300);
    w.watch(&running, 60);
    w.p().request("memory=/1Gi");
    w.run(60.0);
    w.p().says(MemoryInUse, &["has needed 300Mi", "cap of only 256Mi"]);
}

fn request(w: &mut World) -> u64 {
    w.p().api.spec().of("app").requests.amounts().memory.0 >> 20
}

#[test]
fn a_heap_keeps_room_for_its_cap_until_it_has_stopped_growing_and_that_raises_no_request() {
    for (chosen, held) in [(900, 550), (300, 300)] {
        let mut w = governed("", &format!("cpu=1/ memory={chosen}Mi/1Gi"), APPLY);
        let running = jvm("-Xmx500m", 500);
        for heap in [100, 130, 160] {
            w.p().heap(Heap::Steady(heap));
            w.watch(&running, 2400);
            assert_eq!(request(&mut w), held);
            w.restart_with_history();
        }
        w.watch(&running, 4000);
        assert!((160..250).contains(&request(&mut w)), "{}", request(&mut w));
    }
}

#[test]
fn the_figures_are_published_seldom_and_give_a_setting_that_fits() {
    let mut w = governed("", "memory=64Mi/2Gi", "rescue: {'*': {}}");
    let mut running = jvm("-Xmx1g", 1024);
    let told = |w: &mut World| {
        let (known, limit) = (&w.p().runtime(), Some(Bytes::mib(2048)));
        let heap = advice::Heap { known, chosen_limit: limit, limit, is_learned: true, now: w.now };
        (heap.figures().unwrap(), heap.fit())
    };
    counters(&mut running).retained = Bytes::mib(500);
    w.watch(&running, 60);
    assert_eq!(
        told(&mut w),
        ("JVM heap cap 1Gi from -Xmx1g, at most 500Mi live, 0.0% of the time in collection".into(), None)
    );
    collect(&mut running, 100);
    let writes = w.p().api_writes;
    for _ in 0..360 {
        counters(&mut running).paused += std::time::Duration::from_millis(200);
        w.watch(&running, 10);
    }
    let figures = "JVM heap cap 1Gi from -Xmx1g, 100Mi live, ";
    assert!(
        matches!(told(&mut w), (said, Some(fit)) if said.starts_with(figures) && fit == "-Xmx224m would fit"),
        "{:?}",
        told(&mut w)
    );
    assert!((15..=20).contains(&w.p().runtime().heap.unwrap().collecting_permille));
    assert!(w.p().api_writes - writes <= 8, "{}", w.p().api_writes - writes);
}
