//! Heaps that rise for hours.

use super::{collect, counters, governed, jvm};
use crate::world::prelude::*;

/// The MiB in each half hour.
type Shape = fn(u64) -> u64;

const LEAKING: &str = "ContainerLeaking";

/// The events of a Pod whose heap has each of these sizes for half an hour.
fn events(policy: &str, command: &str, heaps: impl Iterator<Item = u64>) -> Vec<String> {
    let mut w = governed("", "memory=64Mi/1Gi", policy);
    w.p().command(command);
    for heap in heaps {
        w.p().heap(Heap::Steady(heap));
        w.run(1800.0);
    }
    w.p().events(LEAKING).into_iter().map(str::to_owned).collect()
}

#[test]
fn a_steady_rise_is_told_once_with_the_time_to_its_ceiling() {
    let found = events("rescue: {'*': {}}", "app", (0..30).map(|step| 100 + 10 * step));
    let wanted = "The memory of app has only risen for 6 hours, from 100Mi to 220Mi. \
                  At that pace it reaches its ceiling of 1Gi in about 39 hours.";
    assert_eq!(found, [wanted]);
}

#[test]
fn a_cache_that_fills_a_sawtooth_a_creep_and_a_rise_into_a_setting_are_no_leaks() {
    let shapes: [(&str, Shape); 4] = [
        ("app", |step| 600 - (500 >> (step / 2))),
        ("app", |step| 100 + 20 * (step % 8)),
        ("app", |step| 100 + step / 2),
        ("redis-server --maxmemory 800mb", |step| 100 + 10 * step),
    ];
    for (index, (command, shape)) in shapes.into_iter().enumerate() {
        assert_eq!(events("rescue: {'*': {}}", command, (0..20).map(shape)), [""; 0], "shape {index}");
    }
}

#[test]
fn a_jvm_leaks_if_its_live_heap_rises_and_not_if_garbage_gathers() {
    for collects in [false, true] {
        let mut w = governed("", "memory=64Mi/1Gi", "rescue: {'*': {}}");
        let mut running = jvm("-Xmx500m", 500);
        for step in 0..18 {
            if collects {
                collect(&mut running, 100 + 10 * step);
            }
            counters(&mut running).retained = Bytes::mib(100 + 10 * step);
            w.p().heap(Heap::Steady(150 + 10 * step));
            w.watch(&running, 60);
            w.run(1740.0);
        }
        w.start_agent();
        w.watch(&running, 10);
        let found = w.p().events(LEAKING);
        assert!(
            found.len() == usize::from(collects) && found.iter().all(|it| it.contains("its cap of 500Mi")),
            "{found:?}"
        );
        assert_eq!(w.p().runtime().leak.is_some(), collects);
    }
}

#[test]
fn a_leak_ends_with_its_run_and_not_with_the_agents() {
    let mut w = governed("", "memory=64Mi/1Gi", "rescue: {'*': {}}");
    for step in 0..32 {
        w.p().heap(Heap::Steady(100 + 10 * step));
        w.run(1800.0);
        if step == 15 {
            w.start_agent();
        }
    }
    assert!(w.p().events(LEAKING).len() == 1 && w.p().runtime().leak.is_some());
    w.exit(0);
    w.run(30.0);
    assert!(w.p().api.runtimes().is_empty());
}
