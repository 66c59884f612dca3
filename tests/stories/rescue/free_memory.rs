//! Rescues share the memory that is really free.

use crate::world::prelude::*;

/// Runs until the climbs are over, and returns the least memory that the node had available.
fn least_available(w: &mut World) -> Bytes {
    let mut least = Bytes(u64::MAX);
    for _ in 0..2400 {
        w.tick();
        least = least.min(w.node_memory().available);
    }
    least
}

#[test]
fn ceilings_of_twice_the_node_never_take_it_to_its_eviction_threshold() {
    for (count, per_second) in [(4, 100), (8, 30), (8, 2000)] {
        let mut w = World::new("");
        w.add("bystander", "").heap(Heap::Steady(1000));
        let names: Vec<_> = (0..count).map(|index| format!("greedy-{index}")).collect();
        for name in &names {
            w.add(name, "memory=64Mi/256Mi").annotate_sizes("max", &format!("memory=/{}Mi", 16_384 / count));
        }
        w.run(15.0);
        for name in &names {
            w.pod(name).heap(Heap::Climb { to: 13_000 / count, per_second });
        }
        let least = least_available(&mut w);
        assert!((Bytes::mib(100)..Bytes::mib(1200)).contains(&least), "{least} with {count} at {per_second}");
        let killed: Vec<_> = w.pods.values().filter(|pod| pod.kills > 0).collect();
        assert!(!killed.is_empty());
        for pod in killed {
            let events = pod.events("ContainerOOMKilled");
            assert!(matches!(events[..], [event] if event.contains("node has no memory to spare")), "{events:?}");
        }
    }
}

#[test]
fn of_two_heaps_that_do_not_both_fit_the_one_of_higher_priority_lives() {
    for (first, second) in [("a", "b"), ("b", "a")] {
        let mut w = World::new("");
        w.add("bystander", "").heap(Heap::Steady(5000));
        for name in [first, second] {
            w.add(name, "memory=64Mi/256Mi").annotate_sizes("max", "memory=/4Gi");
        }
        w.pod(first).api.priority = 100;
        w.run(15.0);
        for name in [first, second] {
            w.pod(name).heap(Heap::Climb { to: 1700, per_second: 100 });
        }
        assert!(least_available(&mut w) > Bytes::mib(100));
        assert_eq!((w.pod(first).kills, w.pod(second).kills), (0, 1));
    }
}

#[test]
fn a_step_is_no_larger_than_the_climb_needs() {
    for (per_second, limit) in [(1, 320..=320), (20, 480..=520), (1000, 1024..=1024)] {
        let mut w = World::armed("memory=64Mi/256Mi", "memory=/8Gi");
        w.p().heap(Heap::Climb { to: 240, per_second });
        w.run(240.0);
        let held = w.p().app().max.finite().unwrap().0 >> 20;
        assert!(limit.contains(&held), "{held}Mi at {per_second} MiB/s");
    }
}

#[test]
fn a_kill_after_a_rationed_step_is_laid_to_the_node() {
    let mut w = World::new("");
    w.add("bystander", "").heap(Heap::Steady(6500));
    for name in ["p", "q", "r"] {
        w.add(name, "memory=64Mi/256Mi").annotate_sizes("max", "memory=/4Gi");
    }
    w.run(15.0);
    for name in ["p", "q", "r"] {
        w.pod(name).heap(Heap::Climb { to: 1700, per_second: 100 });
    }
    w.run_until(10.0, |w| w.p().app().max > mib(256));
    // As if the kubelet had erased the tripwire at a bad moment.
    w.p().heap(Heap::Steady(1700)).cgroup("app").high = None;
    w.run(1.0);
    assert!(matches!(w.p().events("ContainerOOMKilled")[..], [event] if event.contains("no memory to spare")));
}
