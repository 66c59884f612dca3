//! Pods that have a size of their own, `spec.resources`.

use crate::model::{Qos, annotations};
use crate::world::prelude::*;

/// Neither container has a size.
const SHARED: &str = "Pod: cpu=500m/1 memory=128Mi/1Gi; app:; log:";

fn running(size: &str) -> World {
    let mut w = World::new("");
    w.add("p", size);
    w
}

fn cached() -> World {
    let mut w = running(SHARED);
    w.p().heap(Heap::Steady(60)).cache(400).cgroup("log").cache = Bytes::mib(200);
    w.run(60.0);
    w
}

fn own_limit(w: &mut World) -> Bytes {
    w.p().api.spec().of("Pod").limits.memory.unwrap()
}

#[test]
fn a_growth_reaches_the_pod_and_the_containers_that_inherit_it_with_no_kubelet() {
    let mut w = running("Pod: cpu=500m/1 memory=128Mi/1Gi; app:; log: memory=/64Mi");
    w.run(1.0);
    w.faults.kubelet_down = true;
    w.patch("p", "Pod: cpu=/2 memory=/2Gi");
    w.run(30.0);
    assert_eq!([w.p().whole().max, w.p().app().max, w.p().cgroup("log").max], [mib(2048), mib(2048), mib(64)]);
    assert_eq!(w.p().cgroup("log").cpu, Limit::At(MilliCpu(2000)));
    assert_ne!(w.p().reason(), Some(Completed));
    w.faults.kubelet_down = false;
    w.run(5.0);
    w.p().says(Completed, &["Pod: cpu limit 1 -> 2, memory limit 1Gi -> 2Gi"]);
    w.p().rests_at("Pod: cpu=/2 memory=/2Gi");
}

#[test]
fn a_growth_waits_for_room_by_the_pods_own_request() {
    let mut w = running(SHARED);
    w.add("other", "cpu=3/3");
    w.run(1.0);
    w.patch("p", "Pod: cpu=2/2");
    w.run(30.0);
    assert_eq!((w.p().reason(), w.p().cgroup_writes), (Some(Deferred), 0));
    w.delete("other");
    w.run(5.0);
    w.p().says(Completed, &[]);
    w.p().rests_at("Pod: cpu=2/2");
}

#[test]
fn a_shrink_gets_through_the_cache_of_all_containers_by_patch_and_by_request() {
    for by_request in [false, true] {
        let mut w = cached();
        if by_request {
            w.p().request("Pod: memory=/256Mi");
        } else {
            w.patch("p", "Pod: memory=/256Mi");
        }
        w.run(12.0);
        w.p().says(Completed, &[]);
        w.p().rests_at("Pod: memory=/256Mi");
    }
}

#[test]
fn heaps_that_fit_one_by_one_and_not_together_fail_a_request() {
    let mut w = running(SHARED);
    w.p().heap(Heap::Swing(20, 150)).heaps.insert("log".into(), Heap::Steady(120));
    w.run(60.0);
    w.p().request("Pod: memory=/256Mi");
    w.run(1.0);
    w.p().says(MemoryInUse, &["Refused", "Memory of the Pod", "271Mi"]);
    w.p().annotate("timeout", "40s").accept_risk();
    w.run(60.0);
    w.p().says(MemoryInUse, &["memory of the Pod", "not 256Mi"]);
    w.p().rests_at(SHARED);
}

#[test]
fn a_request_that_the_containers_would_not_fit_names_the_cause() {
    for (request, words) in [
        ("Pod: memory=/256Mi", "under a container's, which is 512Mi"),
        ("Pod: memory=32Mi/", "which are 96Mi together"),
        ("app: memory=/2Gi", "the Pod's own memory limit, 1Gi"),
    ] {
        let mut w = running("Pod: memory=128Mi/1Gi; app: memory=64Mi/512Mi; log: memory=32Mi/");
        w.p().request(request);
        w.run(1.0);
        w.p().says(InvalidRequest, &[words]);
    }
    let mut w = running("memory=64Mi/1Gi");
    w.p().request("Pod: memory=/2Gi");
    w.run(1.0);
    w.p().says(InvalidRequest, &["no size of its own"]);
}

#[test]
fn the_guards_floor_covers_all_containers_together() {
    let mut w = running(SHARED);
    w.p().heap(Heap::Steady(150)).annotate("guard", "true").heaps.insert("log".into(), Heap::Steady(150));
    w.run(10.0);
    assert!(w.p().api.annotations.floors["Pod"] > Bytes::mib(320), "{:?}", w.p().annotations);
}

#[test]
fn heaps_that_climb_together_are_rescued_and_the_pod_gets_its_size_back() {
    for size in ["Pod: cpu=500m/1 memory=128Mi/256Mi; app:; log:", "Pod: cpu=1/1 memory=256Mi/256Mi; app:; log:"] {
        let mut w = World::new("shrink: {history: 1m}");
        w.add("p", size).govern("rescue: {'*': {max: {memory: 8x}}}");
        let qos = Qos::of(&w.p().api.spec());
        w.run(15.0);
        let climb = Heap::Climb { to: 500, per_second: 800 };
        w.p().heap(climb).heaps.insert("log".into(), climb);
        w.run(30.0);
        w.p().says(Rescued, &["Pod: memory"]);
        assert_eq!((w.p().app().heap, Qos::of(&w.p().api.spec())), (Bytes::mib(500), qos));
        w.p().heap(Heap::Steady(20)).heaps.insert("log".into(), Heap::Steady(20));
        w.run(400.0);
        w.p().rests_at(size);
        assert_eq!(w.p().events("ContainerRescueSkipped"), [""; 0]);
    }
}

#[test]
fn a_rescue_needs_no_api_server() {
    let mut w = running("Pod: memory=128Mi/256Mi; app:; log:");
    w.p().annotate_sizes("max", "Pod: memory=/2Gi");
    w.run(15.0);
    w.faults.api = Some(crate::model::CallError::Unavailable("down".into()));
    w.p().heap(Heap::Climb { to: 600, per_second: 200 });
    w.run(30.0);
    w.faults.api = None;
    w.run(60.0);
    assert!(own_limit(&mut w) > Bytes::mib(620));
    w.p().rests_at("");
}

#[test]
fn a_containers_own_limit_takes_the_pods_with_it_as_far_as_that_may_go() {
    let size = "Pod: memory=128Mi/300Mi; app: memory=/256Mi; log:";
    for (max, kills) in [("app: memory=/2Gi; Pod: memory=/2Gi", 0), ("app: memory=/2Gi", 1)] {
        let mut w = running(size);
        w.p().annotate_sizes("max", max);
        w.admission = |sizes| {
            assert!(sizes.of("app").limits.memory <= sizes.of("Pod").limits.memory, "{sizes:?}");
            Ok(())
        };
        w.run(15.0);
        w.p().heap(Heap::Climb { to: 600, per_second: 800 });
        w.run(60.0);
        assert_eq!((w.p().kills, own_limit(&mut w) > Bytes::mib(300)), (kills, kills == 0));
    }
}

#[test]
fn a_kill_under_the_pods_limit_names_it_and_the_next_start_gets_more() {
    let mut w = running("Pod: memory=128Mi/256Mi; app:");
    w.run(5.0);
    w.p().heap(Heap::Steady(300));
    w.run(5.0);
    let events = w.p().events("ContainerOOMKilled");
    assert!(
        matches!(events[..], [event] if event.contains("app was OOM-killed under its Pod's memory limit of 256Mi")),
        "{events:?}"
    );
    w.p().annotate_sizes("max", "Pod: memory=/2Gi");
    w.run(5.0);
    assert_eq!(own_limit(&mut w), Bytes::mib(512));
}

#[test]
fn only_the_pods_own_requests_are_right_sized_and_they_stay_above_the_containers() {
    let mut w = running("Pod: cpu=1/2 memory=768Mi/1Gi; app: cpu=300m/; log:");
    w.p().govern("rightSize: {'*': {mode: Apply, learn: 1m}}").heap(Heap::Steady(100));
    w.p().cgroup("app").cpu_demand = MilliCpu(100);
    w.run(180.0);
    w.p().rests_at("Pod: cpu=300m/2 memory=/1Gi; app: cpu=300m/");
    let request = w.p().api.room_desired().memory;
    assert!((Bytes::mib(121)..Bytes::mib(160)).contains(&request), "{request}");
    assert!(!w.p().annotations[annotations::USAGE].contains("\"app\""));
}

#[test]
fn a_boost_raises_the_pods_limit_until_it_is_ready() {
    let mut w = running("Pod: cpu=50m/100m memory=64Mi/256Mi; app:; log:");
    w.p().govern("boost: {'*': {cpu: 10x}}").set_ready(false);
    w.run(5.0);
    w.p().rests_at("Pod: cpu=50m/1");
    w.p().set_ready(true);
    w.run(5.0);
    w.p().rests_at("Pod: cpu=50m/100m");
    assert_eq!(w.p().events("ContainerBoostSkipped"), [""; 0]);
}

#[test]
fn a_status_from_an_agent_that_knew_no_such_size_keeps_its_baseline_and_gains_one() {
    let mut w = World::new("shrink: {history: 1m}");
    w.add("p", "Pod: memory=128Mi/1Gi; app: memory=/512Mi");
    let sizes = |limit: &str| serde_json::json!({"app": {"limits": {"memory": limit}}});
    let status = serde_json::json!({
        "version": 1, "uid": "p", "source": "Rescue", "outcome": "Rescued", "generation": 1, "since": w.now,
        "previous": sizes("256Mi"), "target": sizes("512Mi"), "baseline": sizes("256Mi"),
    });
    w.p().annotate("status", &status.to_string()).annotate_sizes("max", "app: memory=/1Gi");
    w.run(200.0);
    w.p().rests_at("Pod: memory=128Mi/1Gi; app: memory=/256Mi");
}

#[test]
fn a_request_for_a_first_memory_limit_is_a_shrink_like_any_other() {
    for (size, request) in
        [(SHARED, "app: memory=/256Mi"), ("Pod: cpu=500m/1 memory=128Mi/; app:", "Pod: memory=/256Mi")]
    {
        for (heap, outcome) in [(Heap::Swing(20, 400), MemoryInUse), (Heap::Steady(60), Completed)] {
            let mut w = running(size);
            w.p().heap(heap).cache(400);
            w.run(70.0);
            w.p().annotate("timeout", "40s").request(request);
            if outcome == Completed {
                w.run_until(20.0, |w| w.p().api.generation > 1);
                assert!(w.p().whole().current() < Bytes::mib(300), "the spec changed before the kernel");
            }
            w.run(70.0);
            w.p().says(outcome, &[]);
            w.p().rests_at(if outcome == Completed { request } else { size });
        }
    }
}

#[test]
fn the_time_before_its_containers_start_does_not_count_as_watched() {
    let mut w = running("Pod: memory=128Mi/1Gi; app:");
    let until = w.now + std::time::Duration::from_mins(1);
    w.p().stop("app", until);
    w.p().heap(Heap::Steady(10)).request("Pod: memory=/256Mi");
    w.run(70.0);
    assert!(w.p().api.containers[0].running.is_some());
    w.p().says(Observing, &[]);
    w.p().heap(Heap::Steady(800));
    w.run(20.0);
    assert_eq!((w.p().kills, w.p().api.generation), (0, 1));
}

#[test]
fn a_growth_that_is_cut_for_room_keeps_the_containers_under_the_pod() {
    let mut w = running("Pod: cpu=1/1 memory=300Mi/300Mi; app: memory=/256Mi");
    let taken = w.node.allocatable.memory - Bytes::mib(500);
    w.add("other", &format!("memory={taken}/"));
    w.run(1.0);
    w.p().annotate("partial", "true").request("Pod: memory=768Mi/768Mi; app: memory=/768Mi");
    w.run(10.0);
    assert_eq!([own_limit(&mut w), w.p().api.spec().of("app").limits.memory.unwrap()], [Bytes::mib(500); 2]);
}

#[test]
fn a_kill_at_the_pods_limit_raises_it_though_each_container_has_its_own() {
    let mut w = World::new("rescue: {tripwire: false}");
    w.add("p", "Pod: memory=128Mi/300Mi; app: memory=/256Mi; log: memory=/256Mi");
    w.p().annotate_sizes("max", "Pod: memory=/2Gi");
    w.run(15.0);
    w.p().heap(Heap::Steady(200)).heaps.insert("log".into(), Heap::Steady(200));
    w.run(5.0);
    let events = w.p().events("ContainerOOMKilled");
    assert!(events[0].contains("under its Pod's memory limit of 300Mi"), "{events:?}");
    assert!(own_limit(&mut w) >= Bytes::mib(600));
}
