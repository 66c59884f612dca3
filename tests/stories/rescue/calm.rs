//! A Pod that is far from a rescue gets only glances between the sweeps, and is rescued no later for that.

use crate::world::prelude::*;

const SIZE: &str = "cpu=100m/200m memory=64Mi/256Mi";
const CEILINGS: &str = "cpu=/1 memory=/1Gi";

fn steps_in_a_minute(w: &mut World) -> u32 {
    w.run(60.0);
    let before = w.p().steps;
    w.run(60.0);
    w.p().steps - before
}

fn memory_limit(w: &mut World) -> Option<Bytes> {
    w.p().api.spec().of("app").limits.memory
}

#[test]
fn it_costs_one_step_for_each_sweep() {
    let steady = || World::armed(SIZE, CEILINGS);
    let mut full_of_cache = steady();
    full_of_cache.p().cache(230);
    let mut with_no_tripwire = World::new("rescue: {tripwire: false}");
    with_no_tripwire.add("p", SIZE).annotate_sizes("max", CEILINGS);
    let with_no_limit = World::armed("memory=64Mi/", "memory=1Gi/");
    let steps = [steady(), full_of_cache, with_no_tripwire, with_no_limit].map(|mut w| steps_in_a_minute(&mut w));
    assert_eq!(steps, [6; 4]);
}

#[test]
fn a_steady_climb_is_rescued_ahead_of_its_tripwire_whenever_it_begins() {
    for tenths in (0..100).step_by(13) {
        let mut w = World::armed(SIZE, CEILINGS);
        w.run(60.0 + f64::from(tenths) / 10.0);
        w.p().heap(Heap::Climb { to: 300, per_second: 20 });
        w.run_until(20.0, |w| memory_limit(w) > Some(Bytes::mib(256)));
        assert!(w.p().app().heap < Bytes::mib(235), "{tenths}: {}", w.p().app().heap);
        // It covers ten seconds of the climb, so its speed was known.
        assert!(memory_limit(&mut w) > Some(Bytes::mib(450)), "{tenths}: {:?}", memory_limit(&mut w));
    }
}

#[test]
fn a_heap_that_takes_the_place_of_page_cache_is_seen_though_the_total_stands_still() {
    let mut w = World::armed(SIZE, CEILINGS);
    w.p().cache(236);
    w.run(61.0);
    assert_eq!(w.p().app().high, None);
    w.p().heap(Heap::Climb { to: 600, per_second: 400 });
    w.run(5.0);
    assert_eq!((w.p().kills, w.p().app().heap), (0, Bytes::mib(600)));
}

#[test]
fn throttling_is_answered_between_two_sweeps() {
    let waits = (0..10).map(|second| {
        let mut w = World::armed(SIZE, CEILINGS);
        w.run(60.0 + f64::from(second));
        let began = w.now;
        w.p().cgroup("app").cpu_demand = MilliCpu(900);
        w.run_until(30.0, |w| w.p().api.spec().of("app").limits.cpu > Some(MilliCpu(200)));
        w.now.since(began).as_secs()
    });
    assert!(waits.clone().all(|wait| wait <= 12), "{:?}", waits.collect::<Vec<_>>());
}
