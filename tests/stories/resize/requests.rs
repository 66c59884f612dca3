//! Resizes that the agent is in charge of.

use crate::model::CallError;
use crate::shrink::in_spec::{cached, needing_a_hold};
use crate::world::prelude::*;

#[test]
fn a_shrink_holds_before_the_spec_changes_and_then_the_request_goes() {
    let mut w = needing_a_hold();
    w.p().request("memory=/256Mi").annotate("request-id", "nightly \u{1b}[2J");
    w.run_until(5.0, |w| w.p().app().is_held_under(256));
    w.run(4.5);
    assert_eq!((w.p().api.generation, w.p().app().max, w.p().whole().max), (1, mib(1024), mib(1024)));
    w.run(5.0);
    w.p().rests_at("memory=/256Mi");
    let status = w.p().api.status().unwrap();
    assert_eq!((status.outcome, status.id.as_deref()), (Completed, Some("nightly \u{1b}[2J")));
    assert_eq!(w.p().api.annotations.request, None);
}

#[test]
fn a_growth_is_submitted_and_then_written() {
    let mut w = cached();
    w.p().request("cpu=1/2 memory=/2Gi");
    w.run_until(1.0, |w| w.p().app().max == mib(2048));
    assert_eq!(w.p().api.generation, 2);
    w.run(3.0);
    assert_eq!(w.p().reasons(), [Growing, Completed]);
}

#[test]
fn a_swinging_heap_is_never_touched_whenever_it_is_asked() {
    for (offset, has_peak_file) in (0..26).zip([true, false].into_iter().cycle()) {
        let mut w = World::with("memory=128Mi/512Mi", Heap::Swing(30, 230), 0);
        w.p().cgroup("app").peak.take_if(|_| !has_peak_file);
        w.start_agent();
        w.run(40.0 + f64::from(offset) * 0.05);
        w.p().request("memory=/192Mi").annotate("timeout", "40s");
        w.run(45.0);
        w.p().says(MemoryInUse, &["peaked at 2", "192Mi", "request-id"]);
        w.p().rests_at("memory=/512Mi");
        assert_eq!(w.p().cgroup_writes, 0);
    }
}

#[test]
fn a_heap_that_swings_in_step_with_the_samples_is_never_touched() {
    for period in [200, 250, 300, 400, 500] {
        for offset in 0..5 {
            let mut w = World::with("memory=128Mi/512Mi", Heap::Pulse { low: 30, high: 230, period }, 0);
            w.p().cgroup("app").peak = None;
            w.start_agent();
            w.run(5.0 + f64::from(offset) * 0.05);
            w.p().request("memory=/192Mi").annotate("timeout", "40s");
            w.run(45.0);
            assert_eq!(w.p().cgroup_writes, 0, "period {period}, offset {offset}");
            w.p().says(MemoryInUse, &["peaked at 230Mi"]);
        }
    }
}

#[test]
fn a_floor_that_the_sweep_saw_as_still_is_watched_for_a_whole_window() {
    for (period, offset) in [250, 500].into_iter().flat_map(|period| (0..5).map(move |offset| (period, offset))) {
        let mut w = World::new("");
        w.add("p", "memory=128Mi/512Mi").heap(Heap::Pulse { low: 30, high: 230, period }).cgroup("app").peak = None;
        w.run(60.0 + f64::from(offset) * 0.05);
        w.p().request("memory=/192Mi").annotate("timeout", "40s");
        w.run(45.0);
        assert_eq!(w.p().cgroup_writes, 0, "period {period}, offset {offset}");
        w.p().says(MemoryInUse, &["peaked at 230Mi"]);
    }
}

#[test]
fn a_peak_between_two_sweeps_counts_from_the_later_one() {
    let mut w = World::with("memory=128Mi/512Mi", Heap::Steady(30), 0);
    w.run_until(10.0, |w| w.now.0 % 10_000 == 7000);
    w.p().heap(Heap::Blip { low: 30, high: 230, period: 1 });
    w.run(1.5);
    w.p().heap(Heap::Steady(30));
    w.run(25.0);
    w.p().request("memory=/192Mi").accept_risk();
    w.run(1.0);
    w.p().says(WaitingForMemory, &["peaked at 230Mi"]);
}

#[test]
fn an_agent_that_stops_at_any_point_of_a_request_has_not_lowered_the_limit() {
    for ticks in (0..105).step_by(3) {
        let mut w = needing_a_hold();
        w.p().request("memory=/256Mi");
        (0..ticks).for_each(|_| w.tick());
        w.kill_agent();
        w.p().heap(Heap::Steady(900));
        w.run(10.0);
        // The fence lapses.
        w.p().cgroups.values_mut().for_each(|cgroup| cgroup.high = None);
        w.run(1.0);
        assert_eq!((w.p().app().heap, w.p().app().max, w.p().kills), (Bytes::mib(900), mib(1024), 0), "{ticks}");
    }
    // An agent that goes on lowers it just after the last of those points.
    let mut w = needing_a_hold();
    w.p().request("memory=/256Mi");
    w.run_until(6.0, |w| w.p().app().max == mib(256));
}

#[test]
fn a_heap_that_starts_to_climb_keeps_its_old_limit() {
    let mut w = needing_a_hold();
    w.p().request("memory=/256Mi").accept_risk();
    w.run_until(5.0, |w| w.p().app().high.is_some());
    w.p().heap(Heap::Climb { to: 700, per_second: 20 });
    w.run(310.0);
    w.p().says(MemoryInUse, &["700Mi"]);
    w.p().rests_at("memory=/1Gi");
}

#[test]
fn one_container_in_use_keeps_the_other_untouched() {
    let mut w = World::with("app: memory=/512Mi; idle: memory=/512Mi", Heap::Steady(300), 0);
    w.p().request("app: memory=/128Mi; idle: memory=/128Mi").annotate("timeout", "5s");
    w.run(10.0);
    w.p().says(MemoryInUse, &["app"]);
    assert_eq!(w.p().cgroup_writes, 0);
}

#[test]
fn a_failed_request_stays_failed_until_its_id_changes() {
    let mut w = World::with("memory=/512Mi", Heap::Steady(300), 0);
    w.p().request("memory=/128Mi").annotate("timeout", "5s");
    w.run(10.0);
    let writes = w.p().api_writes;
    w.p().heap(Heap::Steady(20));
    w.run(60.0);
    w.start_agent();
    w.run(60.0);
    assert_eq!((w.p().reason(), w.p().api_writes), (Some(MemoryInUse), writes));
    w.p().annotate("request-id", "again").accept_risk().remove("timeout");
    // Its `memory.peak` is old, so it is watched for a whole window first.
    w.run(45.0);
    w.p().rests_at("memory=/128Mi");
}

#[test]
fn removing_a_request_cancels_it_even_while_the_agent_is_down() {
    for down in [false, true] {
        let mut w = cached();
        w.p().request("memory=/256Mi");
        w.run_until(5.0, |w| w.p().app().is_held_under(256));
        w.p().remove("request");
        if down {
            w.start_agent();
        }
        w.run(1.0);
        w.p().says(Cancelled, &[]);
        w.p().rests_at("memory=/1Gi");
    }
}

#[test]
fn a_request_for_the_present_size_completes() {
    let mut w = cached();
    w.p().request("memory=/1Gi");
    w.run(1.0);
    assert_eq!((w.p().reason(), w.p().api.annotations.request.is_some()), (Some(Completed), false));
}

#[test]
fn mistakes_are_named_and_nothing_is_touched() {
    let cases = [
        ("memory=/1Gi", r#"{"ap": {"limits": {"memory": "2Gi"}}}"#, "no container \"ap\"; it has app"),
        ("memory=/1Gi", "app: {limits: {memory: 512m}}", "did you mean 512Mi"),
        ("memory=512Mi/1Gi", "app: {limits: {memory: 256Mi}}", "above its limit"),
        ("cpu=1/1 memory=1Gi/1Gi", "app: {limits: {memory: 2Gi}}", "from Guaranteed to Burstable"),
        ("", "app: {requests: {cpu: 1}}", "from BestEffort to Burstable"),
    ];
    for (size, request, words) in cases {
        let mut w = World::with(size, Heap::Steady(20), 0);
        w.p().annotate("request", request);
        w.run(30.0);
        w.p().says(InvalidRequest, &[words]);
        assert_eq!((w.p().api_writes, w.p().cgroup_writes), (2, 0));
    }
}

#[test]
fn what_the_api_server_refuses_is_not_begun() {
    let refusals = [
        (CallError::Rejected("memory limits cannot be decreased".into()), Rejected),
        (CallError::OverCapacity("node too small".into()), Infeasible),
    ];
    for (error, reason) in refusals {
        let mut w = cached();
        w.p().request("memory=/256Mi");
        w.faults.api = Some(error.clone());
        w.tick();
        w.faults.api = None;
        w.run(30.0);
        w.p().says(reason, &[&error.to_string()]);
        assert_eq!(w.p().cgroup_writes, 0);
    }
}

#[test]
fn a_request_beyond_the_node_is_infeasible_and_never_submitted() {
    let mut w = cached();
    w.p().request("cpu=100/100");
    w.run(5.0);
    assert_eq!((w.p().reason(), w.p().api.generation), (Some(Infeasible), 1));
}

#[test]
fn a_later_patch_of_the_same_value_wins_and_any_other_is_built_on() {
    for (patch, reason, end) in
        [("memory=/2Gi", Conflict, "memory=/2Gi"), ("cpu=/2", Completed, "cpu=/2 memory=/256Mi")]
    {
        let mut w = cached();
        w.p().request("memory=/256Mi");
        w.run_until(5.0, |w| w.p().app().high.is_some());
        w.patch("p", patch);
        w.run(30.0);
        assert!(w.p().reasons().contains(&reason), "{:?}", w.p().reasons());
        w.p().rests_at(end);
    }
}

#[test]
fn a_spike_that_no_sample_saw_is_named_in_a_warning() {
    let mut w = World::with("memory=/512Mi", Heap::Steady(30), 0);
    w.p().heap(Heap::Steady(230));
    w.run(0.3);
    w.p().heap(Heap::Steady(30));
    w.run(50.0);
    w.p().request("memory=/192Mi");
    w.run(1.0);
    assert!(matches!(w.p().events("ResizeRisky")[..], [warning] if warning.contains("230Mi")));
}

#[test]
fn a_new_memory_request_is_infeasible_for_a_container_that_swaps() {
    let mut w = cached();
    w.p().cgroup("app").management.swaps = true;
    w.p().request("memory=256Mi/");
    w.run(1.0);
    w.p().says(Infeasible, &["swap"]);
}
