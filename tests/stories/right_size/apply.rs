//! `Apply` on Burstable Pods, and what it keeps out of the way of.

use super::{APPLY, BURSTABLE, FOLLOWING, governed, sized};
use crate::model::{CallError, Kueue, Role};
use crate::world::prelude::*;

#[test]
fn requests_fall_after_learning_and_follow_a_heap_at_once_and_the_limits_stay() {
    let mut w = governed(BURSTABLE, FOLLOWING);
    w.run(60.0);
    assert_eq!(w.p().api.generation, 1);
    w.run(30.0);
    w.p().rests_at("cpu=125m/2 memory=125Mi/1Gi");
    w.p().said_once("ContainerRightSized", "memory request 768Mi -> 125Mi");
    assert_eq!(w.p().events.len(), 1);
    w.p().heap(Heap::Steady(300));
    w.run(12.0);
    w.p().rests_at("cpu=125m/2 memory=375Mi/1Gi");

    w.p().heap(Heap::Steady(100));
    w.run(3300.0);
    assert_eq!(w.p().requests().1, 375);
    w.run(1200.0);
    assert_eq!((w.p().requests().1, w.p().api.generation, w.p().cgroup_writes), (125, 4, 0));
}

#[test]
fn a_request_does_not_follow_a_heap_that_is_about_to_be_rescued() {
    let mut w = sized("memory=128Mi/512Mi", APPLY);
    w.p().annotate_sizes("max", "memory=/2Gi");
    w.run(15.0);
    let before = w.p().api.spec();
    w.p().heap(Heap::Climb { to: 600, per_second: 25 });
    w.run_until(30.0, |w| w.p().api.spec() != before);
    assert!(w.p().api.spec().of("app").limits.memory > Some(Bytes::mib(512)), "{:#?}", w.p().verdicts);
    w.run(40.0);
    assert!(w.p().requests().1 > 600 && w.p().kills == 0, "{:#?}", w.p().verdicts);
}

#[test]
fn a_sized_pod_at_rest_needs_few_whole_steps() {
    let mut w = sized(BURSTABLE, APPLY);
    w.run(3600.0);
    let before = w.p().steps;
    w.run(3600.0);
    assert!(w.p().api.generation > 1 && w.p().steps - before <= 13, "{}", w.p().steps - before);
}

#[test]
fn a_limit_rises_when_the_request_would_reach_it_but_only_so_far() {
    for (more, end) in [("", "memory=511Mi/512Mi"), (", max: {memory: 480Mi}", "memory=479Mi/480Mi")] {
        let mut w = sized("memory=128Mi/256Mi", &APPLY.replace("1m", &format!("1m{more}")));
        w.p().heap(Heap::Climb { to: 470, per_second: 1 });
        w.run(600.0);
        w.p().rests_at(end);
    }
}

#[test]
fn hot_cache_counts_and_raises_no_limit_and_cold_cache_does_not_count() {
    for (active, end) in [(0, "memory=125Mi/1Gi"), (200, "memory=375Mi/1Gi"), (900, "memory=768Mi/1Gi")] {
        let mut w = governed(BURSTABLE, APPLY);
        w.p().cache(900).cgroup("app").active_cache = Bytes::mib(active);
        w.run(600.0);
        w.p().rests_at(end);
    }
}

#[test]
fn it_keeps_to_bounds_and_to_what_others_own() {
    type Prepare = fn(&mut World);
    let cases: [(&str, Prepare, (u64, u64), &str); 9] = [
        ("hpa: [{name: h, resource: cpu}]", |_| {}, (1000, 125), "HorizontalPodAutoscaler h"),
        ("vpa: {name: v, evicts: false}", |_| {}, (1000, 768), "VerticalPodAutoscaler v"),
        ("", |w| _ = w.p().annotate("vpa", "v"), (1000, 768), "resize-agent/vpa"),
        ("", |w| w.p().api.kueue = Some(Kueue::Unmetered), (1000, 768), "Kueue"),
        ("", |w| w.p().api.containers[0].restarts_for = vec!["memory"], (125, 768), "resizePolicy"),
        ("", |w| w.p().cgroup("app").management.swaps = true, (125, 768), "swap"),
        ("limitRanges: [{min: {cpu: 200m}, memoryRatio: '4'}]", |_| {}, (200, 256), ""),
        ("", |w| _ = w.p().govern(&APPLY.replace("1m", "1m, resources: [cpu]")), (125, 768), ""),
        ("", |w| _ = w.p().govern(&APPLY.replace("1m", "1m, min: {cpu: 0.5x, memory: 200Mi}")), (500, 200), ""),
    ];
    for (more, prepare, requests, note) in cases {
        let mut w = governed(BURSTABLE, &format!("{APPLY}\n{more}"));
        prepare(&mut w);
        w.run(600.0);
        assert_eq!(w.p().requests(), requests, "{more} {note}");
        assert!(w.p().usage().notes.concat().contains(note) && w.p().api.generation <= 2, "{note}");
        assert_eq!(w.p().events("ContainerRightSizeSkipped").len(), usize::from(!note.is_empty()));
    }
}

#[test]
fn sidecars_and_containers_with_no_limits_are_sized_in_one_patch() {
    let mut w = governed("app: cpu=1/ memory=768Mi/; bare: memory=256Mi/; proxy: cpu=500m/ memory=256Mi/512Mi", APPLY);
    w.p().api.containers[2].role = Role::Sidecar;
    w.run(120.0);
    w.p().rests_at("app: cpu=125m/ memory=125Mi/; bare: memory=32Mi/; proxy: cpu=10m/ memory=32Mi/512Mi");
    assert_eq!((w.p().api.generation, w.p().api.spec().of("bare").requests.cpu), (2, None));
    w.p().said_once("ContainerRightSizeSkipped", "no cpu request");
}

#[test]
fn nothing_is_lowered_where_an_init_container_keeps_the_room() {
    for (init, is_lowered) in [(BURSTABLE, false), ("cpu=10m/2 memory=32Mi/1Gi", true)] {
        let mut w = governed(&format!("a-init: {init}; app: {BURSTABLE}"), APPLY);
        w.p().api.containers[0].role = Role::Init;
        w.run(600.0);
        assert_eq!(w.p().api.generation > 1, is_lowered);
    }
}

#[test]
fn it_backs_off_from_a_controller_that_puts_the_size_back() {
    let mut w = governed(BURSTABLE, APPLY);
    for _ in 0..6 * 360 {
        w.run(10.0);
        w.patch("p", BURSTABLE);
    }
    // After 1, 1, 4, 16, 64 and 256 minutes.
    assert_eq!(w.p().api.generation, 1 + 2 * 6);
    assert!(w.p().events("ContainerRightSizeBackedOff")[0].contains("for 4m"));
}

#[test]
fn a_heap_is_still_followed_after_a_user_has_changed_the_cpu() {
    let mut w = governed(BURSTABLE, &APPLY.replace("1m", "20m"));
    w.run(1500.0);
    assert!(w.p().requests().1 < 700, "{:?}", w.p().requests());
    w.patch("p", "cpu=500m/2");
    w.p().heap(Heap::Steady(700));
    w.run(30.0);
    w.p().rests_at("cpu=500m/2 memory=768Mi/1Gi");
}

#[test]
fn one_rise_in_cpu_costs_a_few_resizes_wherever_it_falls_in_a_slot() {
    for offset in [0.0, 100.0, 250.0] {
        let mut w = sized("cpu=1/ memory=768Mi/", APPLY);
        w.run(600.0 + offset);
        let before = w.p().api.generation;
        w.p().cgroup("app").cpu_demand = MilliCpu(2000);
        w.run(700.0);
        assert!(w.p().requests().0 >= 2000 && w.p().api.generation - before <= 4, "{:#?}", w.p().verdicts);
    }
}

#[test]
fn a_growth_waits_for_room_and_takes_what_there_is() {
    let mut w = sized(BURSTABLE, APPLY);
    w.add("small", "memory=100Mi/");
    w.fill();
    w.p().heap(Heap::Steady(300));
    w.run(30.0);
    w.p().says(Deferred, &["memory request 125Mi -> 375Mi"]);
    w.delete("small");
    // The room is first kept for a Pod that may be on its way.
    w.run(4.0);
    assert_eq!(w.p().requests().1, 125);
    w.run_until(15.0, |w| w.p().requests().1 == 225);
    w.run_until(30.0, |w| (w.p().requests().1, w.p().reason()) == (225, Some(Deferred)));
}

#[test]
fn a_refusal_is_tried_again_less_and_less_often() {
    let mut w = sized("memory=128Mi/320Mi", APPLY);
    w.admission = |_| Err(CallError::OverQuota("exceeded quota".into()));
    w.p().heap(Heap::Steady(300));
    let before = w.p().api_writes;
    w.run(4.0 * 3600.0);
    assert!(w.p().api_writes - before < 50, "{}", w.p().api_writes - before);
    w.p().says(Rejected, &["exceeded quota"]);
}

#[test]
fn factors_stay_those_of_the_users_size_and_all_goes_back_with_the_policy() {
    let mut w = governed(BURSTABLE, &format!("{APPLY}\nrescue: {{'*': {{max: {{memory: 2x}}}}}}"));
    w.p().cgroup("app").cpu_demand = MilliCpu(1500);
    w.run(600.0);
    w.start_agent();
    w.run(10.0);
    w.p().rests_at("cpu=1875m/2 memory=125Mi/1Gi");
    assert_eq!(w.p().api.status().unwrap().baseline.of("app"), crate::world::pod::resources(BURSTABLE));
    w.p().remove("policy");
    w.p().cgroup("app").cpu_demand = MilliCpu(100);
    w.run(2.0 * 3600.0);
    w.p().rests_at(BURSTABLE);
}

#[test]
fn a_rescue_is_given_back_without_a_fight_over_the_request() {
    let mut w = sized("memory=128Mi/256Mi", &format!("{FOLLOWING}\nrescue: {{'*': {{max: {{memory: 4x}}}}}}"));
    w.p().heap(Heap::Climb { to: 700, per_second: 100 });
    w.run(60.0);
    w.p().heap(Heap::Steady(150));
    w.run(3.0 * 3600.0);
    w.p().rests_at("memory=188Mi/256Mi");
    assert!(w.p().api.generation < 12, "{:#?}", w.p().verdicts);
}
