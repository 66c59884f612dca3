//! The start-up boost.

use std::time::Duration;

use crate::model::{CallError, Kueue, Phase, Scope};
use crate::world::prelude::*;

/// With no advice, so that every write is the boost's.
pub const TENFOLD: &str = "boost: {'*': {cpu: 10x}}\nrightSize: {'*': {mode: Never}}";
pub const BURSTABLE: &str = "cpu=50m/100m memory=64Mi/256Mi";
pub const GUARANTEED: &str = "cpu=100m/100m memory=256Mi/256Mi";

/// A node whose Pod `p` has been starting for five seconds.
fn starting_on(mut w: World, size: &str, policy: &str) -> World {
    w.add("p", size).govern(policy).set_ready(false);
    w.run(5.0);
    w
}

fn starting(size: &str) -> World {
    starting_on(World::new(""), size, TENFOLD)
}

#[track_caller]
fn said(w: &mut World, reason: &str, words: &str) {
    let events = w.p().events(reason);
    assert!(matches!(events[..], [event] if event.contains(words)), "{events:?}");
}

#[test]
fn only_the_limit_of_a_burstable_pod_rises_until_it_is_ready() {
    let mut w = starting(BURSTABLE);
    w.p().rests_at("cpu=50m/1");
    said(&mut w, "ContainerBoosted", "app has a CPU limit of 1 until it is ready, for at most 2m");
    w.p().set_ready(true);
    w.run(0.5);
    assert_eq!(w.p().app().cpu, Limit::At(MilliCpu(100)));
    w.run(600.0);
    w.p().rests_at(BURSTABLE);
    said(&mut w, "ContainerBoostEnded", "it is ready");
    // Two patches, two events, and a status before and after each patch.
    assert_eq!((w.p().api_writes, w.p().events.len()), (8, 2));
}

#[test]
fn systemd_hears_nothing_while_the_runtime_sets_up_the_container() {
    let mut w = World::new("");
    w.faults.kubelet_down = true;
    w.add("p", BURSTABLE).govern(TENFOLD).set_ready(false).is_being_set_up = true;
    w.run(3.0);
    assert_eq!((w.p().app().cpu, w.p().app().read().overrides.systemd_stale), (Limit::At(MilliCpu(1000)), true));
    w.p().is_being_set_up = false;
    w.run(1.0);
    assert!(!w.p().app().read().overrides.systemd_stale);
}

#[test]
fn a_failed_probe_is_no_start() {
    let mut w = starting(BURSTABLE);
    for is_ready in [true, false, true, false] {
        w.p().set_ready(is_ready);
        w.run(5.0);
        w.p().rests_at(BURSTABLE);
    }
    assert_eq!(w.p().api.generation, 3, "only the real start has a boost, and its way back");
}

#[test]
fn it_ends_at_the_timeout_even_across_a_restart_of_the_agent() {
    let mut w = starting(BURSTABLE);
    w.run(60.0);
    w.start_agent();
    w.run(53.0);
    w.p().rests_at("cpu=/1");
    w.run(4.0);
    w.p().rests_at(BURSTABLE);
    said(&mut w, "ContainerBoostEnded", "timeout");
    w.start_agent();
    w.run(600.0);
    assert_eq!(w.p().api.generation, 3);
}

#[test]
fn it_begins_before_the_pod_has_a_cgroup() {
    let mut w = World::new("");
    w.faults.kubelet_down = true;
    let pod = w.add("p", BURSTABLE).govern(TENFOLD);
    pod.cgroups.clear();
    pod.touch().phase = Phase::Pending;
    pod.api.containers[0].running = None;
    w.run(0.5);
    assert_eq!(w.p().api.spec().of("app").limits.cpu, Some(MilliCpu(1000)));
    // Its image never comes.
    w.run(121.0);
    assert_eq!(w.p().api.spec().of("app").limits.cpu, Some(MilliCpu(100)));
}

#[test]
fn a_restart_is_boosted_from_when_the_cgroup_goes() {
    let mut w = starting(BURSTABLE);
    w.p().set_ready(true);
    w.run(600.0);
    w.p().cgroups.remove(&Scope::Container("app".into()));
    w.p().cgroups.get_mut(&Scope::Pod).unwrap().is_rewritten = true;
    w.run(0.5);
    assert_eq!(w.p().api.spec().of("app").limits.cpu, Some(MilliCpu(1000)));
    let now = w.now;
    w.p().set_ready(false).restart("app", now);
    w.run(5.0);
    w.p().rests_at("cpu=/1");
    w.p().set_ready(true);
    w.run(5.0);
    w.p().rests_at(BURSTABLE);
}

#[test]
fn a_crash_loop_keeps_one_boost() {
    for (gets_ready, kubelet_forgets_runs) in [(false, false), (true, false), (true, true)] {
        let mut w = starting(BURSTABLE);
        w.p().set_ready(gets_ready).kubelet_forgets_runs = kubelet_forgets_runs;
        for back_off in [1, 10, 20, 40, 80, 80, 80, 80] {
            w.run(3.0);
            let until = w.now + Duration::from_secs(back_off);
            w.p().stop("app", until);
            w.run_until(90.0, |w| w.p().api.containers[0].running.is_some());
        }
        let most = if gets_ready { 6 } else { 2 };
        assert!((2..=most).contains(&w.p().api.generation), "{}", w.p().api.generation);
        w.p().set_ready(true);
        w.run(35.0);
        w.p().rests_at(BURSTABLE);
    }
}

#[test]
fn the_containers_of_a_pod_end_together_and_an_exception_gets_none() {
    let size = "app: cpu=/100m; proxy: cpu=/50m; log: cpu=/20m; bare: memory=/64Mi";
    let mut w = starting_on(World::new(""), size, "boost: {'*': {cpu: 10x}, log: {}}");
    w.p().unready.retain(|name| name != "proxy");
    w.p().touch();
    w.run(5.0);
    w.p().rests_at("app: cpu=/1; proxy: cpu=/500m; log: cpu=/20m");
    said(&mut w, "ContainerBoostSkipped", "bare has no CPU limit");
    w.p().set_ready(true);
    w.run(5.0);
    w.p().rests_at(size);
    assert_eq!(w.p().api.generation, 3);
}

#[test]
fn a_container_that_cannot_have_it_is_told_why() {
    type Prepare = fn(&mut World);
    let cases: [(&str, &str, Prepare, &str); 8] = [
        (BURSTABLE, "", |w| w.p().api.containers[0].restarts_for = vec!["cpu"], "resizePolicy"),
        (BURSTABLE, "limitRanges: [{cpuRatio: '2'}]", |_| {}, "LimitRange"),
        (BURSTABLE, "vpa: {name: v, evicts: false}", |_| {}, "VerticalPodAutoscaler v"),
        (BURSTABLE, "", |w| w.p().api.kueue = Some(Kueue::Fragile), "Kueue"),
        (GUARANTEED, "hpa: [{name: h, resource: cpu}]", |_| {}, "HorizontalPodAutoscaler h"),
        (GUARANTEED, "", |w| w.p().api.kueue = Some(Kueue::Unmetered), "Kueue"),
        (GUARANTEED, "", |w| _ = w.add("full", "cpu=3900m/"), "no free room"),
        (GUARANTEED, "", |w| w.add("other", "cpu=1/").cgroup("app").management.pinned = true, "static CPU"),
    ];
    for (size, more, prepare, cause) in cases {
        let mut w = World::new("");
        w.add("p", size).govern(&format!("{TENFOLD}\n{more}")).set_ready(false);
        prepare(&mut w);
        w.run(30.0);
        said(&mut w, "ContainerBoostSkipped", cause);
        assert_eq!(w.p().api.generation, 1, "{cause}");
    }
}

#[test]
fn an_hpa_does_not_keep_a_limit_from_rising_and_a_limit_range_caps_it() {
    let policy = format!("{TENFOLD}\nhpa: [{{name: h, resource: cpu}}]\nlimitRanges: [{{max: {{cpu: 700m}}}}]");
    starting_on(World::new(""), BURSTABLE, &policy).p().rests_at("cpu=50m/700m");
}

#[test]
fn a_refused_boost_is_tried_once_and_leaves_nothing() {
    for error in [CallError::OverQuota("exceeded quota".into()), CallError::Rejected("no".into())] {
        let mut w = World::new("");
        w.admission = match error {
            CallError::OverQuota(_) => |_| Err(CallError::OverQuota("exceeded quota".into())),
            _ => |_| Err(CallError::Rejected("no".into())),
        };
        let mut w = starting_on(w, BURSTABLE, TENFOLD);
        w.run(300.0);
        let pod = w.p();
        assert!(pod.api_writes <= 5 && pod.events.len() == 1, "{} {:?}", pod.api_writes, pod.events);
        w.admission = |_| Ok(());
        w.patch("p", "cpu=/1");
        w.run(60.0);
        w.p().rests_at("cpu=/1");
    }
}

#[test]
fn a_guaranteed_pod_takes_only_free_room_and_none_while_pods_arrive() {
    let mut w = World::new("");
    w.add("p", GUARANTEED).govern(TENFOLD).set_ready(false);
    for index in 0..7 {
        w.run(0.5);
        w.add(&format!("other-{index}"), "cpu=500m/");
    }
    assert_eq!(w.p().api.generation, 1);
    w.run(3.0);
    w.p().rests_at("cpu=500m/500m");
}

#[test]
fn it_gives_way_to_a_growth_and_nobody_is_evicted_for_its_room() {
    for by_request in [true, false] {
        let mut w = World::new("preemption: {mode: Evict}");
        w.add("low", "cpu=1/");
        w.add("high", "cpu=2/").touch().priority = 100;
        let mut w = starting_on(w, GUARANTEED, TENFOLD);
        w.p().rests_at("cpu=1/1");
        if by_request {
            w.pod("high").request("cpu=2900m/");
        } else {
            w.patch("high", "cpu=2900m/");
        }
        w.run(30.0);
        w.pod("high").rests_at("cpu=2900m/");
        w.p().rests_at(GUARANTEED);
        said(&mut w, "ContainerBoostEnded", "the node needs the room");
        assert!(w.pods.values().all(|pod| pod.api.phase == Phase::Running));
    }
}

#[test]
fn it_gives_way_to_a_growth_of_its_own_pod_which_keeps_its_record() {
    let mut w = World::new("");
    w.add("other", "cpu=2/");
    let size = "app: cpu=100m/100m memory=64Mi/64Mi; db: cpu=1/1 memory=64Mi/64Mi";
    let mut w = starting_on(w, size, "boost: {app: {cpu: 10x}}");
    w.patch("p", "db: cpu=1500m/1500m");
    w.run(10.0);
    w.p().rests_at("app: cpu=100m/100m; db: cpu=1500m/1500m");
    w.p().says(Completed, &["in place: db: cpu request 1 -> 1500m"]);
    assert_eq!(w.p().events("ContainerResizeDeferred").len(), 1);
}

#[test]
fn a_users_cpu_limit_stands_and_any_other_change_leaves_the_way_back() {
    for (change, by_request, end) in [
        ("cpu=/300m", false, "cpu=/300m"),
        ("cpu=/1", true, "cpu=/1"),
        ("memory=/512Mi", false, "cpu=/100m memory=/512Mi"),
        ("memory=/512Mi", true, "cpu=/100m memory=/512Mi"),
        ("cpu=200m/", false, "cpu=200m/200m"),
    ] {
        let mut w = starting(BURSTABLE);
        if by_request {
            w.p().request(change);
        } else {
            w.patch("p", change);
        }
        w.run(10.0);
        w.p().set_ready(true);
        w.run(300.0);
        w.p().rests_at(end);
    }
}

#[test]
fn a_request_that_waits_does_not_hold_up_the_way_back() {
    let mut w = starting(BURSTABLE);
    w.p().annotate("gates", "later").request("memory=/512Mi");
    w.run(5.0);
    w.p().set_ready(true);
    w.run(5.0);
    w.p().rests_at(BURSTABLE);
    assert_eq!(w.p().reason(), Some(Gated));
}

#[test]
fn its_throttling_is_not_rescued_and_a_rescued_limit_is_not_multiplied() {
    let mut w = starting_on(World::new(""), BURSTABLE, &format!("{TENFOLD}\nrescue: {{'*': {{max: {{cpu: 2x}}}}}}"));
    w.p().cgroup("app").cpu_demand = MilliCpu(4000);
    w.run(60.0);
    w.p().rests_at("cpu=/1");
    assert_eq!(w.p().events("ContainerRescueCeiling"), [""; 0]);
    w.p().set_ready(true);
    w.run(60.0);
    w.p().rests_at("cpu=/200m");
    let now = w.now;
    w.p().set_ready(false).restart("app", now);
    w.run(5.0);
    w.p().rests_at("cpu=/1");
    w.p().set_ready(true);
    w.run(2.0);
    w.p().rests_at("cpu=/200m");
}

#[test]
fn it_goes_with_its_policy_while_the_agent_is_down_too() {
    let mut w = starting(BURSTABLE);
    w.kill_agent();
    w.p().remove("policy");
    w.patch("p", "memory=/512Mi");
    w.run(5.0);
    w.start_agent();
    w.run(5.0);
    w.p().rests_at("cpu=/100m memory=/512Mi");
    said(&mut w, "ContainerBoostEnded", "no policy");
}

#[test]
fn the_way_back_from_a_users_cpu_limit_leads_to_no_boost() {
    let mut w = starting(BURSTABLE);
    w.add("other", "cpu=2/");
    w.patch("p", "cpu=3/4");
    w.run(5.0);
    let status = w.p().api.status().unwrap();
    assert_eq!((status.outcome, status.previous.of("app").limits.cpu), (Deferred, Some(MilliCpu(100))));
}

#[test]
fn a_patch_that_shows_up_after_its_request_has_timed_out_is_still_a_boost() {
    let mut w = World::new("shrink: {timeout: 30s}");
    w.faults.watch_down = true;
    w.add("p", BURSTABLE).govern(TENFOLD).set_ready(false);
    w.start_agent();
    w.run_until(1.0, |w| w.p().reason().is_some());
    w.faults.calls_land_after = Some(Duration::from_secs(1));
    w.run(400.0);
    assert_eq!(w.p().api.generation, 2);
    (w.faults.calls_land_after, w.faults.watch_down) = (None, false);
    w.p().set_ready(true);
    w.run(120.0);
    w.p().rests_at(BURSTABLE);
}

#[test]
fn a_way_back_that_is_held_up_says_so_and_is_not_counted_on() {
    let mut w = World::new("preemption: {mode: Evict}");
    w.add("low", "cpu=1/");
    w.add("high", "cpu=2/").touch().priority = 100;
    let mut w = starting_on(w, GUARANTEED, TENFOLD);
    w.p().touch().priority = 200;
    w.patch("p", "memory=1Ti/1Ti");
    w.pod("high").request("cpu=2900m/");
    w.run(90.0);
    said(&mut w, "ContainerBoostProlonged", "another resize");
    assert_eq!(w.pod("low").api.phase, Phase::Terminating);
}

#[test]
fn a_limit_range_caps_it_under_a_vpa_too() {
    let vpa = "vpa: {name: v, evicts: false, requestsOnly: {'*': true}}";
    let policy = format!("{TENFOLD}\n{vpa}\nlimitRanges: [{{max: {{cpu: 700m}}}}]");
    starting_on(World::new(""), BURSTABLE, &policy).p().rests_at("cpu=50m/700m");
}

#[test]
fn it_lasts_until_the_pods_readiness_gates_are_open() {
    let mut w = starting(BURSTABLE);
    w.p().set_ready(true).api.awaits_readiness = true;
    w.run(30.0);
    w.p().rests_at("cpu=50m/1");
    w.p().set_ready(true).api.awaits_readiness = false;
    w.run(5.0);
    w.p().rests_at(BURSTABLE);
}

#[test]
fn it_gives_way_to_a_pod_that_a_quota_refuses() {
    for (field, size) in [("limits.cpu", BURSTABLE), ("requests.memory", "cpu=50m/1")] {
        let mut w = starting(BURSTABLE);
        w.p().govern(&format!("{TENFOLD}\noverQuota: [{field}]"));
        w.run(5.0);
        w.p().rests_at(size);
    }
}

#[test]
fn there_is_none_for_an_operators_pod_nor_for_a_limit_that_the_container_reads() {
    let policy = format!("{TENFOLD}\nadviceOnly: {{controller: {{group: example.com, kind: Stack}}}}");
    assert_eq!(starting_on(World::new(""), BURSTABLE, &policy).p().api.generation, 1);

    let mut w = World::new("");
    w.add("p", BURSTABLE).govern(TENFOLD).set_ready(false).reads("limits.cpu");
    w.run(5.0);
    assert_eq!(w.p().api.generation, 1);
    said(&mut w, "ContainerBoostSkipped", "downward API");
}

#[test]
fn it_stays_within_a_limit_range_for_pods() {
    let mut w = starting_on(World::new(""), BURSTABLE, &format!("{TENFOLD}\npodLimitRanges: [{{max: {{cpu: 600m}}}}]"));
    w.p().rests_at("cpu=50m/600m");
}
