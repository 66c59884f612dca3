//! Making room for a growth of higher priority.

use crate::model::{Owner, Phase};
use crate::world::pod::SimPod;
use crate::world::prelude::*;

/// A full node: `p` at priority 100, and these neighbours at priority 0, each consenting to go down to `min`.
fn crowded(mode: &str, neighbours: &[(&str, &str, &str)]) -> World {
    let mut w = World::new(&format!("{{preemption: {{mode: {mode}}}}}"));
    w.add("p", "cpu=1/ memory=1Gi/8Gi").api.priority = 100;
    for (name, size, min) in neighbours {
        let pod = w.add(name, size);
        if !min.is_empty() {
            pod.annotate_sizes("min", min);
        }
    }
    w.node.allocatable = w.allocated();
    w.run(60.0);
    w
}

const IDLE: (&str, &str, &str) = ("idle", "cpu=2/2 memory=2Gi/2Gi", "cpu=100m/ memory=128Mi/");

fn untouched(w: &World) -> bool {
    w.pods.iter().all(|(name, pod)| name == "p" || (pod.api.generation == 1 && pod.api.phase == Phase::Running))
}

#[test]
fn a_consenting_neighbour_gives_just_enough_after_the_growth_is_submitted_and_gets_it_back() {
    for by_request in [true, false] {
        let mut w = crowded("Shrink", &[IDLE]);
        w.pod("idle").cache(1900);
        w.run(45.0);
        if by_request {
            w.p().request("memory=2Gi/");
        } else {
            w.patch("p", "memory=2Gi/");
        }
        w.run_until(5.0, |w| w.pod("idle").cgroup_writes > 0);
        assert_eq!(w.p().api.generation, 2);
        w.run(60.0);
        assert!(w.p().reasons().ends_with(&[Preempting, WaitingForKubelet, Completed]), "{:?}", w.p().reasons());
        w.pod("idle").rests_at("cpu=2/2 memory=1Gi/1Gi");
        assert!(
            matches!(w.p().events("ContainerResizePreempting")[..], [event] if event.contains("shrinking default/idle"))
        );
        assert!(matches!(w.pod("idle").events("ContainerResizePreempted")[..], [event] if event.contains("default/p")));

        w.start_agent();
        w.patch("p", "memory=1Gi/");
        w.run(20.0);
        w.pod("idle").rests_at(IDLE.1);
    }
}

#[test]
fn the_fewest_victims_are_taken_and_then_the_least_important() {
    let small = |name| (name, "cpu=600m/", "cpu=100m/");
    let large = |name| (name, "cpu=2/", "cpu=100m/");
    let mut w = crowded("Shrink", &[small("a"), small("b"), large("c"), large("d")]);
    w.pod("c").touch().priority = 50;
    w.pod("d").touch().priority = 10;
    w.p().request("cpu=2/");
    w.run(20.0);
    assert_eq!(["a", "b", "c", "d"].map(|name| w.pod(name).api.room_desired().cpu.0), [600, 600, 2000, 1000]);
}

#[test]
fn many_small_victims_can_make_the_room_together() {
    let names: Vec<_> = (0..20).map(|index| index.to_string()).collect();
    let mut w = crowded("Shrink", &names.iter().map(|name| (&**name, "cpu=200m/", "cpu=100m/")).collect::<Vec<_>>());
    w.p().request("cpu=2500m/");
    w.run(10.0);
    assert_eq!((w.p().reason(), w.pods.values().filter(|pod| pod.api.generation == 2).count()), (Some(Completed), 16));
}

#[test]
fn nobody_is_touched_unless_the_whole_plan_is_enough_and_allowed() {
    type Setup = fn(&mut SimPod);
    let cases: [(&str, &str, Setup, &str); 9] = [
        ("Never", "idle", |_| {}, "lacks 1Gi"),
        ("Evict", "p", |pod| pod.touch().never_preempts = true, "preemptionPolicy is Never"),
        ("Shrink", "idle", |pod| pod.remove("min"), "cannot free"),
        ("Shrink", "idle", |pod| _ = pod.heap(Heap::Steady(1200)), "cannot free"),
        ("Evict", "idle", |pod| pod.touch().priority = 100, "cannot free"),
        ("Evict", "idle", |pod| _ = pod.annotate("ignore", "true"), "cannot free"),
        (
            "Evict",
            "idle",
            |pod| pod.touch().owner = Some(Owner { kind: "DaemonSet".into(), name: "logs".into() }),
            "cannot free",
        ),
        (
            "Evict",
            "idle",
            |pod| pod.touch().owner = Some(Owner { kind: "Node".into(), name: "n".into() }),
            "cannot free",
        ),
        ("Evict", "idle", |pod| pod.heap(Heap::Steady(1200)).disruptable = false, "disruption budget"),
    ];
    for (mode, name, setup, words) in cases {
        let mut w = crowded(mode, &[IDLE, ("small", "memory=200Mi/", "memory=100Mi/")]);
        setup(w.pod(name));
        w.run(15.0);
        w.p().request("memory=2Gi/");
        w.run(100.0);
        w.p().says(Deferred, &[words]);
        assert!(untouched(&w) && w.p().api.generation == 1, "{words}");
    }
}

#[test]
fn a_victim_keeps_the_cpu_that_it_uses() {
    for (demand, is_spared) in [(1500, true), (50, false)] {
        let mut w = crowded("Shrink", &[IDLE]);
        w.pod("idle").cgroup("app").cpu_demand = MilliCpu(demand);
        w.run(15.0);
        w.p().request("cpu=2/");
        w.run(30.0);
        assert_eq!(untouched(&w), is_spared);
    }
}

#[test]
fn eviction_comes_only_after_shrinking_and_only_if_that_is_not_enough() {
    for (request, evicts) in [("cpu=2/", false), ("cpu=3500m/", true)] {
        let mut w = crowded("Evict", &[IDLE, ("batch", "cpu=1/", "")]);
        w.p().request(request);
        w.run_until(20.0, |w| w.pod("idle").api.generation == 2);
        assert_eq!(w.pod("batch").api.phase, Phase::Running);
        w.run(30.0);
        assert_eq!(w.pod("batch").api.phase == Phase::Terminating, evicts);
        if evicts {
            w.p().says(Preempting, &["evicting default/batch"]);
            w.delete("batch");
            w.run(5.0);
        }
        w.p().says(Completed, &[]);
    }
}

#[test]
fn a_victims_shrink_is_undone_if_the_growth_is_taken_back() {
    let mut w = crowded("Shrink", &[IDLE]);
    w.patch("p", "memory=2Gi/");
    w.run_until(5.0, |w| w.pod("idle").app().is_held_under(1024));
    w.patch("p", "memory=1Gi/");
    w.run(20.0);
    w.pod("idle").rests_at(IDLE.1);
    assert_eq!(w.pod("idle").api.generation, 1);
}

#[test]
fn after_a_restart_nobody_is_evicted_whom_a_shrink_would_spare() {
    let mut w = crowded("Evict", &[IDLE]);
    w.kill_agent();
    w.patch("p", "memory=2Gi/");
    w.start_agent();
    w.run(90.0);
    assert_eq!((w.p().reason(), w.pod("idle").api.phase), (Some(Completed), Phase::Running));
}

#[test]
fn preemption_is_no_way_past_the_head_of_a_strict_queue() {
    for (strategy, waits) in [("StrictFIFO", true), ("BestEffortFIFO", false)] {
        let mut w = crowded(&format!("Shrink}}, queue: {{strategy: {strategy}"), &[IDLE, ("head", "cpu=1/", "")]);
        let head = w.pod("head").request("cpu=2/").touch();
        (head.priority, head.never_preempts) = (200, true);
        w.p().request("cpu=2/");
        w.run(30.0);
        assert_eq!((untouched(&w), w.p().api.generation == 1), (waits, waits));
    }
}

#[test]
fn a_growth_that_was_submitted_in_vain_is_taken_back_at_the_timeout() {
    let mut w = crowded("Evict}, queue: {timeout: 2m", &[("batch", "cpu=1/", "")]);
    w.p().request("cpu=2/");
    w.run_until(5.0, |w| w.p().api.generation == 2);
    w.pod("batch").disruptable = false;
    w.run(140.0);
    w.p().says(TimedOut, &["took this back"]);
    w.p().rests_at("cpu=1/");
    assert!(untouched(&w));
}

#[test]
fn a_restore_behind_the_head_of_a_strict_queue_is_not_begun_again_and_again() {
    let mut w = crowded("Shrink}, queue: {strategy: StrictFIFO", &[IDLE, ("head", "cpu=1/", "")]);
    w.p().request("memory=2Gi/");
    w.run_until(30.0, |w| w.p().reason() == Some(Completed));
    w.pod("head").request("cpu=2/");
    w.patch("p", "memory=1Gi/");
    let before = w.pod("idle").api_writes;
    w.run(120.0);
    assert!(w.pod("idle").api_writes - before < 40, "{:?}", w.pod("idle").reasons());
    w.pod("head").remove("request");
    w.run(45.0);
    w.pod("idle").rests_at(IDLE.1);
}

#[test]
fn taking_a_growth_back_does_not_make_a_rescued_size_the_baseline() {
    let mut w = crowded("Evict}, shrink: {history: 5m}, queue: {timeout: 1m", &[("batch", "cpu=1/", "")]);
    w.p().annotate_sizes("max", "cpu=/4");
    w.patch("p", "cpu=/1");
    w.p().cgroup("app").cpu_demand = MilliCpu(1500);
    w.run_until(30.0, |w| w.p().reason() == Some(Rescued));
    w.p().request("cpu=2/").cgroup("app").cpu_demand = MilliCpu(20);
    w.run_until(5.0, |w| w.p().api.generation == 4);
    w.pod("batch").disruptable = false;
    w.run(70.0);
    w.p().says(TimedOut, &["took this back"]);
    w.run(400.0);
    w.p().rests_at("cpu=1/1");
}

#[test]
fn a_preemptor_leaves_the_room_of_a_resize_that_is_on_its_way() {
    let mut w = crowded("Shrink", &[IDLE, ("other", "cpu=1/", "")]);
    w.node.allocatable.cpu = MilliCpu(5000);
    w.pod("other").request("cpu=2/");
    // The dry run is answered, and the resize itself is late.
    w.tick();
    w.faults.calls_land_after = Some(std::time::Duration::from_secs(8));
    w.tick();
    w.faults.calls_land_after = None;
    w.p().request("cpu=2/");
    w.run(30.0);
    w.p().says(Completed, &[]);
    w.pod("other").says(Completed, &[]);
}
