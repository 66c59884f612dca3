//! A heap pushes through its tripwire while the kubelet has yet to write an earlier spec.

use std::time::Duration;

use crate::model::Phase;
use crate::world::TICK;
use crate::world::pod::SimPod;
use crate::world::prelude::*;

const SMALL: &str = "cpu=100m/1 memory=32Mi/128Mi";

/// The kubelet has read a CPU patch, and is stuck on its way to the runtime when the heap climbs.
fn climbing_behind_a_patch(size: &str, owner: &str) -> World {
    let mut w = World::armed(size, &format!("{owner}: memory=/1Gi"));
    w.faults.kubelet_down = true;
    w.patch("p", &format!("{owner}: cpu=200m/2"));
    w.p().heap(Heap::Climb { to: 300, per_second: 100 }).kubelet_is_blind = true;
    w
}

fn is_frozen(w: &mut World) -> bool {
    w.p().cgroups.values().any(|cgroup| cgroup.frozen)
}

#[test]
fn a_heap_lives_whenever_the_kubelet_writes_the_old_limit() {
    let sizes = [
        (SMALL, "app"),
        ("cpu=100m/1 memory=32Mi/48Mi", "app"),
        ("cpu=100m/1 memory=32Mi/256Mi", "app"),
        ("Pod: cpu=100m/1 memory=32Mi/128Mi; app:", "Pod"),
    ];
    for ((size, owner), late) in sizes.into_iter().flat_map(|size| (1..15).map(move |late| (size, late))) {
        let mut w = climbing_behind_a_patch(size, owner);
        w.run(f64::from(late));
        w.faults.kubelet_down = false;
        w.run(30.0);
        assert_eq!((w.p().kills, w.p().app().heap), (0, Bytes::mib(300)), "{size}, {late} s late");
        assert!(!is_frozen(&mut w));
        w.p().is_consistent();
    }
}

#[test]
fn a_freeze_is_reported_and_ends_when_the_kubelet_has_caught_up() {
    let mut w = climbing_behind_a_patch(SMALL, "app");
    w.run_until(5.0, is_frozen);
    w.faults.kubelet_down = false;
    w.run_until(2.0, |w| !is_frozen(w));
    let events = w.p().events("ContainerPaused");
    assert!(matches!(events[..], [event] if event.contains("limit of 128Mi would get app")), "{events:?}");
}

#[test]
fn a_freeze_ends_after_15_s_though_new_specs_keep_coming() {
    let mut w = climbing_behind_a_patch(SMALL, "app");
    w.run_until(5.0, is_frozen);
    for _ in 0..3 {
        assert!(is_frozen(&mut w));
        w.patch("p", "memory=/128Mi");
        w.run(5.1);
    }
    assert!(!is_frozen(&mut w));
}

#[test]
fn the_freezes_of_one_climb_take_15_s_in_all_or_what_a_liveness_probe_tolerates() {
    for (tolerated, expected) in [(20, 14_000..=15_500), (4, 3_500..=4_500), (0, 0..=0)] {
        let mut w = climbing_behind_a_patch("cpu=100m/1 memory=32Mi/32Mi", "app");
        w.p().heap(Heap::Climb { to: 900, per_second: 500 }).touch().tolerated_pause =
            Some(Duration::from_secs(tolerated));
        let mut frozen_for = 0;
        for _ in 0..60_000 / TICK {
            w.tick();
            frozen_for += if is_frozen(&mut w) { TICK } else { 0 };
        }
        assert!(expected.contains(&frozen_for), "{frozen_for} ms where {tolerated} s are tolerated");
    }
}

#[test]
fn a_freeze_ends_when_the_pod_is_ignored_or_deleted() {
    let changes: [fn(&mut SimPod); 2] =
        [|pod| _ = pod.annotate("ignore", "true"), |pod| pod.touch().phase = Phase::Terminating];
    for change in changes {
        let mut w = climbing_behind_a_patch(SMALL, "app");
        w.run_until(5.0, is_frozen);
        change(w.p());
        w.run_until(0.2, |w| !is_frozen(w));
    }
}

#[test]
fn a_rescue_beside_a_prompt_kubelet_freezes_nothing() {
    let mut w = World::armed(SMALL, "memory=/2Gi");
    w.p().heap(Heap::Climb { to: 1500, per_second: 1000 });
    w.run(30.0);
    assert_eq!((w.p().app().heap, w.p().events("ContainerPaused").len()), (Bytes::mib(1500), 0));
}

#[test]
fn a_kill_beside_a_kubelet_that_is_later_still_names_the_kubelet() {
    let mut w = climbing_behind_a_patch(SMALL, "app");
    w.run(25.0);
    w.faults.kubelet_down = false;
    w.run(10.0);
    let events = w.p().events("ContainerOOMKilled");
    assert!(matches!(events[..], [event] if event.contains("an earlier, lower limit")), "{events:?}");
}
