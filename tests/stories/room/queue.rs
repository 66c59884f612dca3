//! Requests on a full node: order, parts, gates and quota.

use crate::model::{Amounts, Phase, Reason};
use crate::world::prelude::*;

/// A full node: Pods of 100m with these priorities, named by index, and `filler`.
pub fn full_node(config: &str, priorities: &[i32]) -> World {
    let mut w = World::new(config);
    w.node.allocatable = Amounts { cpu: MilliCpu(50_000), memory: Bytes::mib(1 << 20) };
    for (index, priority) in priorities.iter().enumerate() {
        w.add(&index.to_string(), "cpu=100m/ memory=64Mi/1Gi").api.priority = *priority;
    }
    let rest = w.node.allocatable.cpu - w.allocated().cpu;
    w.add("filler", &format!("cpu={rest}/")).api.priority = 1000;
    w.run(1.0);
    w
}

pub fn free(w: &mut World, milli: u64) {
    w.node.allocatable.cpu = w.node.allocatable.cpu + MilliCpu(milli);
}

fn ask(w: &mut World, requests: &[&str]) {
    for (index, request) in requests.iter().enumerate() {
        w.pod(&index.to_string()).request(request);
        w.run(0.5);
    }
}

fn reasons<const N: usize>(w: &mut World) -> [Reason; N] {
    std::array::from_fn(|index| w.pod(&index.to_string()).reason().unwrap())
}

#[test]
fn priority_and_then_age_decide_even_across_a_restart() {
    for restart in [false, true] {
        let mut w = full_node("", &[1, 5, 5]);
        ask(&mut w, &["cpu=600m/"; 3]);
        w.run(5.0);
        w.pod("0").says(Deferred, &["Place 3", "lacks 500m cpu"]);
        if restart {
            w.kill_agent();
        }
        free(&mut w, 500);
        if restart {
            w.start_agent();
        }
        w.run(4.0);
        assert_eq!(reasons(&mut w), [Deferred, Completed, Deferred]);
        w.pod("0").says(Deferred, &["Place 2"]);
    }
}

#[test]
fn only_best_effort_lets_a_small_request_pass_and_a_shrink_never_waits() {
    for (strategy, small) in [("BestEffortFIFO", Completed), ("StrictFIFO", Deferred)] {
        let mut w = full_node(&format!("queue: {{strategy: {strategy}}}"), &[5, 1, 0]);
        free(&mut w, 300);
        ask(&mut w, &["cpu=2/", "cpu=300m/", "cpu=50m/"]);
        w.run(5.0);
        assert_eq!(reasons(&mut w), [Deferred, small, Completed]);
    }
}

#[test]
fn room_is_handed_on_at_once_however_it_is_freed() {
    let ways: [fn(&mut World); 4] = [
        |w| free(w, 500),
        |w| w.delete("filler"),
        |w| w.pod("filler").touch().phase = Phase::Succeeded,
        |w| w.patch("filler", "cpu=1/"),
    ];
    for way in ways {
        let mut w = full_node("", &[0]);
        ask(&mut w, &["cpu=600m/"]);
        way(&mut w);
        w.run_until(1.2, |w| w.pod("0").api.generation == 2);
    }
}

#[test]
fn of_300_released_together_exactly_the_right_ones_get_room() {
    let priorities: Vec<i32> = (0..300).map(|index| index * 7 % 300).collect();
    let mut w = full_node("", &priorities);
    free(&mut w, 100 * 200);
    for index in 0..300 {
        w.pod(&index.to_string()).request("cpu=300m/").annotate("gates", "start");
    }
    w.run(0.5);
    for index in 0..300 {
        w.pod(&index.to_string()).remove("gates");
        if index % 100 == 0 {
            w.run(0.3);
        }
    }
    w.run(4.0);
    for (index, priority) in priorities.iter().enumerate() {
        assert_eq!(w.pod(&index.to_string()).api.generation == 2, *priority >= 200, "priority {priority}");
    }
    assert_eq!(w.allocated().cpu, w.node.allocatable.cpu);
}

#[test]
fn the_timeout_ends_a_wait_for_room() {
    let mut w = full_node("queue: {timeout: 10m}", &[0]);
    ask(&mut w, &["cpu=600m/"]);
    w.run(590.0);
    assert_eq!(reasons(&mut w), [Deferred]);
    w.run(20.0);
    w.pod("0").says(TimedOut, &["10m", "lacks 500m cpu"]);
}

#[test]
fn a_request_is_all_or_nothing_unless_a_part_is_accepted() {
    let mut w = full_node("", &[0]);
    free(&mut w, 250);
    ask(&mut w, &["cpu=1/ memory=512Mi/2Gi"]);
    w.run(5.0);
    assert_eq!((reasons(&mut w), w.pod("0").api.generation), ([Deferred], 1));
    w.pod("0").annotate("partial", "true");
    w.run(5.0);
    w.pod("0").says(Partial, &["cpu request 100m -> 350m", "cpu request 350m -> 1"]);
    w.pod("0").rests_at("cpu=350m/ memory=512Mi/2Gi");
}

#[test]
fn a_partial_resize_keeps_the_class_and_shrinks_as_far_as_is_safe() {
    let mut w = World::with("cpu=1/1 memory=1Gi/1Gi", Heap::Steady(400), 300);
    w.p().request("cpu=100/100 memory=128Mi/128Mi").annotate("partial", "true");
    w.run(30.0);
    w.p().says(Partial, &["128Mi"]);
    let resources = w.p().api.spec().of("app");
    assert_eq!((resources.requests, resources.limits.cpu), (resources.limits, Some(MilliCpu(4000))));
    assert!((mib(420)..mib(480)).contains(&w.p().app().max) && w.p().kills == 0);
}

#[test]
fn a_gated_request_holds_no_room_and_waits_for_its_last_gate() {
    let mut w = full_node("queue: {strategy: StrictFIFO, timeout: 1m}", &[9, 0]);
    free(&mut w, 1000);
    w.pod("0").annotate("gates", "budget, ops,");
    ask(&mut w, &["cpu=600m/", "cpu=600m/"]);
    w.run(120.0);
    assert_eq!(reasons(&mut w), [Gated, Completed]);
    w.pod("0").annotate("gates", "ops");
    w.run(10.0);
    w.pod("0").says(Gated, &["gates: ops."]);
    w.pod("0").annotate("gates", "");
    w.run(5.0);
    w.pod("0").rests_at("cpu=600m/");
}

#[test]
fn a_request_over_quota_waits_and_goes_ahead_when_there_is_quota() {
    let mut w = World::with("cpu=1/", Heap::Steady(20), 0);
    w.quota = Some(Amounts { cpu: MilliCpu(1500), ..Amounts::default() });
    w.p().request("cpu=2/");
    w.run(60.0);
    w.p().says(QuotaExceeded, &["exceeded quota: team"]);
    w.quota = None;
    w.run(8.0);
    assert_eq!((w.p().reason(), w.p().events("ContainerResizeQuotaExceeded").len()), (Some(Completed), 1));
}

#[test]
fn a_request_whose_room_is_taken_during_its_shrink_stays_out_of_the_spec() {
    let mut w = World::with("cpu=1/ memory=64Mi/1Gi", Heap::Steady(140), 0);
    w.add("other", "cpu=1/");
    w.p().request("cpu=3/ memory=/256Mi");
    w.run_until(5.0, |w| w.p().app().is_held_under(256));
    w.patch("other", "cpu=2/");
    w.run(30.0);
    w.p().says(Deferred, &[]);
    assert_eq!((w.p().api.generation, w.p().app().high), (1, None));
    w.delete("other");
    w.run(15.0);
    w.p().rests_at("cpu=3/ memory=/256Mi");
}

#[test]
fn a_request_that_is_older_than_its_pods_deferred_spec_needs_room_for_both() {
    let mut w = World::with("cpu=1/", Heap::Steady(20), 0);
    w.add("other", "cpu=2/");
    w.p().request("cpu=3/");
    w.run(1.0);
    w.kill_agent();
    w.patch("p", "cpu=2500m/");
    w.run(1.0);
    w.start_agent();
    w.run(10.0);
    w.p().says(Deferred, &[]);
    assert_eq!(w.p().api.generation, 2);
}

#[test]
fn two_deferred_pods_whose_requests_wait_for_memory_do_not_wake_each_other_for_ever() {
    let mut w = World::new("");
    w.add("other", "cpu=2/");
    for name in ["p", "second"] {
        w.add(name, "cpu=1/ memory=64Mi/1Gi").heap(Heap::Steady(500));
        w.patch(name, "cpu=1500m/");
    }
    w.run(5.0);
    for name in ["p", "second"] {
        w.pod(name).request("cpu=2/ memory=/256Mi").accept_risk();
    }
    // The world fails a story in which the engine spins.
    w.run(5.0);
    w.p().says(WaitingForMemory, &[]);
}

#[test]
fn a_shrink_that_loses_its_room_for_a_moment_does_not_hold_again() {
    let mut w = World::with("cpu=1/ memory=64Mi/1Gi", Heap::Steady(140), 600);
    w.p().request("cpu=3/ memory=/256Mi");
    w.run_until(5.0, |w| w.p().app().is_held_under(256));
    w.run(3.0);
    w.add("newcomer", "cpu=2/");
    w.run(0.5);
    w.p().says(Deferred, &[]);
    w.delete("newcomer");
    w.run_until(3.0, |w| w.p().api.generation == 2);
}

#[test]
fn on_a_full_node_a_rescue_takes_back_in_one_patch_what_its_pod_still_holds() {
    let mut w = World::armed("cpu=1/1 memory=300Mi/300Mi", "memory=/2Gi");
    w.add("neighbour", "memory=7890Mi/");
    w.run(60.0);
    w.patch("p", "memory=200Mi/200Mi");
    // The kubelet has applied the shrink, and stops before it reports that.
    w.run_until(30.0, |w| w.pods["p"].actuated == w.pods["p"].api.spec());
    w.faults.kubelet_down = true;
    w.run(20.0);
    w.p().heap(Heap::Steady(185));
    w.run(10.0);
    assert_eq!(w.pods["p"].api.generation, 3, "{:#?}", w.pods["p"].verdicts);
    assert!(w.p().app().max >= mib(300) && w.p().kills == 0);
    w.faults.kubelet_down = false;
    w.run(5.0);
    w.p().rests_at("memory=302Mi/302Mi");
}
