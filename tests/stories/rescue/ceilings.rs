//! Growth under pressure, and the way back.

use crate::model::{Amounts, Source};
use crate::world::prelude::*;

const CLIMB: Heap = Heap::Climb { to: 620, per_second: 100 };

pub fn under_ceiling(config: &str, size: &str, ceiling: &str) -> World {
    let mut w = World::new(config);
    w.add("p", size).annotate_sizes("max", ceiling);
    w.run(15.0);
    w
}

#[test]
fn a_climbing_heap_is_rescued_with_a_tripwire_and_without() {
    for (config, systemd_down) in [("", false), ("rescue: {tripwire: false}", false), ("", true)] {
        let mut w = World::new(config);
        w.faults.systemd_down = systemd_down;
        w.add("p", "memory=64Mi/256Mi").annotate_sizes("max", "memory=/1Gi");
        w.run(15.0);
        assert_eq!(w.p().app().high.is_some(), config.is_empty() && !systemd_down);
        w.p().heap(CLIMB);
        w.run(10.0);
        w.faults.systemd_down = false;
        w.run(10.0);
        let limit = w.p().app().max;
        w.p().says(Rescued, &[&format!("-> {limit}")]);
        w.p().rests_at(&format!("memory=64Mi/{limit}"));
        assert_eq!(w.p().app().heap, Bytes::mib(620));
        assert!(w.p().app().maxima.is_sorted());
    }
}

#[test]
fn the_tripwire_holds_a_heap_that_no_sampling_could_catch() {
    for (config, kills) in [("", 0), ("rescue: {tripwire: false}", 1)] {
        let mut w = under_ceiling(config, "memory=64Mi/256Mi", "memory=/1Gi");
        w.p().heap(Heap::Steady(400));
        w.run(10.0);
        assert_eq!(w.p().kills, kills);
    }
}

#[test]
fn at_the_ceiling_it_says_so_once_and_leaves_no_throttle() {
    let mut w = under_ceiling("", "memory=64Mi/256Mi", "memory=/384Mi");
    w.p().heap(CLIMB);
    w.run_until(10.0, |w| w.p().kills == 1);
    w.p().heap(CLIMB);
    w.run(30.0);
    assert_eq!((w.p().app().max, w.p().app().high, w.p().kills), (mib(384), None, 2));
    assert_eq!(w.p().events("ContainerRescueCeiling").len(), 1);
}

#[test]
fn page_cache_and_a_steady_heap_are_neither_rescued_nor_squeezed() {
    for (heap, cache) in [(20, 236), (218, 0), (218, 38)] {
        let mut w = under_ceiling("", "memory=64Mi/256Mi", "memory=/1Gi");
        w.p().heap(Heap::Steady(heap));
        w.run(5.0);
        w.p().reread = Some(Bytes::mib(cache));
        w.run(300.0);
        // The writes are the dry run for the ceiling, and the annotation with its result.
        assert_eq!((w.p().api.generation, w.p().app().cache, w.p().api_writes), (1, Bytes::mib(cache), 2));
        assert!(w.p().cgroup_writes <= 2);
    }
}

#[test]
fn a_heap_that_climbs_through_a_full_cache_is_rescued() {
    let mut w = under_ceiling("", "memory=64Mi/256Mi", "memory=/1Gi");
    w.p().reread = Some(Bytes::mib(600));
    w.run(20.0);
    w.p().heap(CLIMB);
    w.run(20.0);
    w.p().rests_at("memory=/1Gi");
}

#[test]
fn a_guaranteed_pod_grows_request_and_limit_as_far_as_the_node_has_room() {
    let mut w = under_ceiling("", "cpu=1/1 memory=256Mi/256Mi", "memory=/1Gi");
    w.add("neighbour", "memory=7792Mi/");
    w.p().heap(Heap::Climb { to: 300, per_second: 100 });
    w.run(10.0);
    assert_eq!(w.p().api.spec().of("app").pair(), (Some(Bytes::mib(400)), Some(Bytes::mib(400))));
    w.p().heap(CLIMB);
    w.run_until(15.0, |w| w.p().kills == 1);
    assert!(w.p().reasons().contains(&Deferred));
}

#[test]
fn under_a_quota_the_step_is_halved_until_it_fits() {
    let mut w = under_ceiling("", "cpu=1/1 memory=256Mi/256Mi", "memory=/1Gi");
    w.quota = Some(Amounts { cpu: MilliCpu(1000), memory: Bytes::mib(500) });
    w.p().heap(Heap::Climb { to: 300, per_second: 100 });
    w.run(10.0);
    assert!((mib(333)..=mib(500)).contains(&w.p().app().max) && w.p().kills == 0, "{:?}", w.p().app().max);
}

#[test]
fn sustained_throttling_raises_the_cpu_limit_to_the_ceiling_and_a_burst_does_not() {
    let mut w = under_ceiling("", "cpu=100m/200m", "cpu=/700m");
    w.p().cgroup("app").cpu_demand = MilliCpu(2000);
    w.run(4.0);
    w.p().cgroup("app").cpu_demand = MilliCpu(50);
    w.run(60.0);
    assert_eq!(w.p().api.generation, 1);
    w.p().cgroup("app").cpu_demand = MilliCpu(2000);
    w.run(60.0);
    w.p().rests_at("cpu=100m/700m");
    assert_eq!((w.p().api.generation, w.p().events("ContainerRescueCeiling").len()), (3, 1));
}

#[test]
fn a_resource_that_restarts_its_container_is_not_rescued() {
    for (restarts_for, is_rescued) in [("memory", false), ("cpu", true)] {
        let mut w = under_ceiling("", "memory=64Mi/256Mi", "memory=/1Gi");
        w.p().touch().containers[0].restarts_for = vec![restarts_for];
        w.p().heap(Heap::Steady(240));
        w.run(30.0);
        assert_eq!(w.p().api.generation > 1, is_rescued);
        assert!(is_rescued || w.p().app().high.is_none(), "a tripwire that no rescue follows");
    }
}

#[test]
fn a_ceiling_that_cannot_be_read_gets_one_event() {
    let mut w = World::with("memory=/256Mi", Heap::Steady(20), 0);
    w.p().annotate("max", "app: {limits: {memory: 512m}}");
    w.run(60.0);
    assert!(matches!(w.p().events("ResizeAnnotationInvalid")[..], [event] if event.contains("512Mi")));
}

fn rescued(size: &str) -> World {
    let mut w = under_ceiling("shrink: {history: 5m}", size, "cpu=/1 memory=/1Gi");
    w.p().heap(CLIMB);
    w.run(20.0);
    assert_eq!(w.p().app().max, mib(1024));
    w
}

#[test]
fn after_a_quiet_history_it_goes_back_step_by_step_even_across_a_restart() {
    for size in ["cpu=100m/200m memory=64Mi/256Mi", "cpu=200m/200m memory=256Mi/256Mi"] {
        let mut w = rescued(size);
        w.p().cgroup("app").cpu_demand = MilliCpu(2000);
        w.run(60.0);
        w.p().heap(Heap::Steady(20)).cgroup("app").cpu_demand = MilliCpu(20);
        w.start_agent();
        w.run(290.0);
        assert_eq!(w.p().app().max, mib(1024));
        w.run(200.0);
        w.p().rests_at(size);
        assert!(w.p().app().maxima.contains(&mib(512)));
        assert_eq!(w.p().api.status().unwrap().source.known(), Source::GiveBack);
    }
}

#[test]
fn a_heap_that_stays_high_does_not_make_it_oscillate() {
    let mut w = rescued("memory=64Mi/256Mi");
    w.run(3000.0);
    assert!(w.p().api.generation <= 4 && w.p().kills == 0, "{:?}", w.p().app().maxima);
    assert!(w.p().app().max > mib(690));
}

#[test]
fn a_users_own_resize_is_the_new_baseline() {
    let mut w = rescued("memory=64Mi/256Mi");
    w.patch("p", "memory=/900Mi");
    w.p().heap(Heap::Steady(20));
    w.run(1000.0);
    w.p().rests_at("memory=/900Mi");
}

#[test]
fn a_program_that_sized_itself_stops_every_shrink_whose_risk_is_not_accepted() {
    let mut w = rescued("memory=64Mi/256Mi");
    w.p().heap(Heap::Steady(20)).command("java -Xmx600m");
    w.run(1000.0);
    w.p().rests_at("memory=/600Mi");
    w.p().request("memory=/300Mi");
    w.run(1.0);
    w.p().says(MemoryInUse, &["Refused", "-Xmx600m"]);
    w.p().accept_risk();
    w.run(50.0);
    assert!(w.p().events("ResizeRisky").last().is_some_and(|event| event.contains("-Xmx600m")));
    w.p().rests_at("memory=/300Mi");
}

#[test]
fn a_rescue_goes_before_a_gated_request_which_keeps_its_age() {
    let mut w = under_ceiling("", "cpu=/1 memory=64Mi/256Mi", "memory=/1Gi");
    w.p().request("cpu=/2").annotate("gates", "ops");
    w.run(1.0);
    let since = w.p().api.status().unwrap().since;
    w.p().heap(CLIMB);
    w.run(20.0);
    assert_eq!(
        (w.p().reason(), w.p().api.status().unwrap().since, w.p().events("ContainerRescued").len()),
        (Some(Gated), since, 1)
    );
    w.p().remove("gates");
    w.run(5.0);
    w.p().rests_at("cpu=/2 memory=/1Gi");
}

#[test]
fn of_rescues_in_quick_succession_only_the_first_is_announced_as_in_progress() {
    for (seconds_apart, announced) in [(5.0, 1), (12.0, 3)] {
        let mut w = under_ceiling("", "memory=64Mi/256Mi", "memory=/300Mi");
        rescue_three_times(&mut w, seconds_apart);
        assert_eq!(w.p().events("ContainerResizeInProgress").len(), announced);
    }
}

fn rescue_three_times(w: &mut World, seconds_apart: f64) {
    for (heap, ceiling) in [(240, "memory=/300Mi"), (280, "memory=/350Mi"), (330, "memory=/400Mi")] {
        w.p().annotate_sizes("max", ceiling).heap(Heap::Steady(heap));
        w.run(seconds_apart);
    }
    assert_eq!(w.p().events("ContainerRescued").len(), 3);
}

#[test]
fn a_request_that_rescues_displace_is_announced_once_and_adds_no_write_to_them() {
    let writes_of_three_rescues = |has_request: bool| {
        let mut w = under_ceiling("", "cpu=1/ memory=64Mi/256Mi", "memory=/300Mi");
        w.add("neighbour", "cpu=3/");
        if has_request {
            w.p().request("cpu=2/ memory=/3Gi");
        }
        w.run(5.0);
        let before = w.p().api_writes;
        rescue_three_times(&mut w, 5.0);
        assert_eq!(w.p().events("ContainerResizeDeferred").len(), usize::from(has_request));
        assert_eq!(w.p().reason(), Some(if has_request { Deferred } else { Rescued }));
        w.p().api_writes - before
    };
    assert_eq!(writes_of_three_rescues(true), writes_of_three_rescues(false));
}

#[test]
fn a_cpu_rescue_that_must_wait_does_not_hold_up_a_memory_rescue() {
    let mut w = under_ceiling("", "cpu=1/1 memory=256Mi/256Mi", "cpu=/2 memory=/1Gi");
    w.add("neighbour", "cpu=3/");
    w.p().cgroup("app").cpu_demand = MilliCpu(2000);
    w.run_until(30.0, |w| w.p().reason() == Some(Deferred));
    w.p().heap(CLIMB);
    w.run(30.0);
    w.p().rests_at("memory=1Gi/1Gi");
}

#[test]
fn a_tripwire_follows_a_limit_that_the_kubelet_raised_and_goes_when_the_agent_is_blind() {
    let mut w = under_ceiling("", "memory=64Mi/256Mi", "memory=/1Gi");
    let app = w.p().cgroup("app");
    (app.max, app.is_rewritten) = (mib(500), true);
    w.run(1.1);
    assert_eq!(w.p().app().high, Some(Bytes::mib(460)));
    w.faults.reads = Some("cannot read memory.stat".into());
    w.run(1.1);
    assert_eq!(w.p().app().high, None);
}

#[test]
fn a_cpu_rescue_waits_quietly_behind_a_deferred_resize() {
    for (neighbour, is_deferred) in [("cpu=3500m/", true), ("cpu=1/", false)] {
        let mut w = under_ceiling("", "cpu=100m/200m memory=64Mi/1Gi", "cpu=/2");
        w.add("neighbour", neighbour);
        w.run(30.0);
        w.patch("p", "cpu=1/1 memory=/512Mi");
        w.p().cgroup("app").cpu_demand = MilliCpu(2000);
        w.run(40.0);
        w.p().says(if is_deferred { Deferred } else { Rescued }, &[]);
        assert_eq!(w.p().api.generation, if is_deferred { 2 } else { 3 });
        assert!(!w.p().reasons().contains(&Cancelled) && w.p().api_writes < 20, "{} writes", w.p().api_writes);
    }
}
