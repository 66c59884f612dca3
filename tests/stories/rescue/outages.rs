//! A heap climbs while something that a resize goes through is away.

use std::time::Duration;

use crate::model::{Amounts, CallError, LimitRange, NodeEvent, SizeBounds, WatchEvent};
use crate::world::kernel::Cgroup;
use crate::world::prelude::*;

const SMALL: &str = "cpu=100m/ memory=64Mi/256Mi";
const GUARANTEED: &str = "cpu=1/1 memory=256Mi/256Mi";
/// It takes several steps.
const CLIMB: Heap = Heap::Climb { to: 900, per_second: 20 };

fn set_outage(w: &mut World, is_down: bool) {
    w.faults.api = is_down.then(|| CallError::Unavailable("connection refused".into()));
    w.faults.watch_down = is_down;
}

/// The heap has all that it wanted, and was never killed.
#[track_caller]
fn has_climbed(w: &mut World) {
    assert_eq!((w.p().app().heap, w.p().kills), (Bytes::mib(900), 0), "{:#?}", w.p().verdicts);
}

#[test]
fn in_an_api_outage_the_limit_rises_in_the_kernel_and_enters_the_spec_later() {
    for size in [SMALL, GUARANTEED] {
        let mut w = World::armed(size, "memory=/2Gi");
        set_outage(&mut w, true);
        w.p().heap(CLIMB);
        // Longer than a request's timeout.
        w.run(400.0);
        has_climbed(&mut w);
        let in_kernel = w.p().app().max;
        assert_eq!(w.p().api.generation, 1);
        // systemd has been told.
        w.p().cgroups.values_mut().for_each(Cgroup::reload);
        set_outage(&mut w, false);
        w.run(20.0);
        w.p().says(Rescued, &[]);
        w.p().rests_at(&format!("memory=/{in_kernel}"));
        assert!(w.p().app().maxima.is_sorted());
    }
}

#[test]
fn calls_that_hang_and_land_late_never_put_a_limit_under_the_heap() {
    for lands_after in [0, 3, 8] {
        let mut w = World::armed(SMALL, "memory=/2Gi");
        w.faults.calls_land_after = Some(Duration::from_secs(lands_after));
        w.p().heap(Heap::Climb { to: 900, per_second: 200 });
        w.run(90.0);
        has_climbed(&mut w);
    }
}

#[test]
fn in_an_outage_the_limit_rises_no_further_than_the_dry_run_allowed() {
    let mut w = World::new("");
    w.quota = Some(Amounts { cpu: MilliCpu(1000), memory: Bytes::mib(600) });
    w.add("p", GUARANTEED).annotate_sizes("max", "memory=/2Gi");
    w.run(15.0);
    set_outage(&mut w, true);
    w.p().heap(CLIMB);
    let mut highest = mib(0);
    w.run_until(90.0, |w| {
        highest = highest.max(w.p().app().max);
        w.p().kills == 1
    });
    assert!((mib(560)..=mib(600)).contains(&highest), "{highest}");
}

#[test]
fn in_an_outage_a_guaranteed_pod_takes_no_room_that_the_node_lacks() {
    let mut w = World::armed(GUARANTEED, "memory=/2Gi");
    w.add("neighbour", "memory=7792Mi/");
    w.run(1.0);
    set_outage(&mut w, true);
    w.p().heap(CLIMB);
    w.run_until(90.0, |w| w.p().app().heap > Bytes::mib(390));
    assert_eq!(w.p().app().max, mib(400));
}

#[test]
fn a_limit_in_the_kernel_alone_outlasts_a_restart_of_the_agent() {
    let mut w = World::armed(SMALL, "memory=/2Gi");
    set_outage(&mut w, true);
    w.p().heap(CLIMB);
    w.run(60.0);
    let in_kernel = w.p().app().max;
    set_outage(&mut w, false);
    w.start_agent();
    w.run(20.0);
    w.p().rests_at(&format!("memory=/{in_kernel}"));
}

#[test]
fn a_limit_that_the_spec_refuses_stands_as_a_conflict_until_the_heap_fits() {
    let mut w = World::armed(SMALL, "memory=/2Gi");
    set_outage(&mut w, true);
    w.p().heap(CLIMB);
    w.run(60.0);
    w.admission = |sizes| match sizes.of("app").limits.memory {
        Some(limit) if limit > Bytes::mib(256) => Err(CallError::Rejected("the size is frozen".into())),
        _ => Ok(()),
    };
    set_outage(&mut w, false);
    w.run(600.0);
    has_climbed(&mut w);
    w.p().says(Conflict, &["in the kernel alone", "the size is frozen"]);
    assert_eq!(w.p().events("ResizeFailed").len(), 1);
    w.p().heap(Heap::Steady(100));
    w.run(90.0);
    w.p().says(Completed, &["-> 256Mi"]);
    w.p().rests_at(SMALL);
}

#[test]
fn a_rescue_goes_on_from_the_reply_to_its_patch_while_the_watch_is_down() {
    let mut w = World::armed(SMALL, "memory=/2Gi");
    w.faults.watch_down = true;
    w.p().heap(CLIMB);
    w.run(70.0);
    has_climbed(&mut w);
    assert_eq!(Limit::from(w.p().api.spec().of("app").limits.memory), w.p().app().max);
    w.faults.watch_down = false;
    w.run(10.0);
    w.p().says(Rescued, &[]);
    w.p().is_consistent();
}

#[test]
fn a_broken_watch_that_hides_a_new_spec_costs_no_life() {
    let mut w = World::armed(SMALL, "memory=/2Gi");
    w.faults.watch_down = true;
    w.patch("p", "cpu=200m/");
    w.p().heap(CLIMB);
    w.run(90.0);
    has_climbed(&mut w);
    w.faults.watch_down = false;
    w.run(20.0);
    has_climbed(&mut w);
    w.p().is_consistent();
}

#[test]
fn a_stopped_kubelet_holds_up_no_step_and_its_replay_kills_nothing() {
    for (size, back_after) in [(SMALL, 60.0), (SMALL, 25.0), (SMALL, 16.0), (GUARANTEED, 60.0)] {
        let mut w = World::armed(size, "memory=/2Gi");
        w.faults.kubelet_down = true;
        w.p().heap(CLIMB);
        w.run(back_after);
        w.faults.kubelet_down = false;
        w.run(60.0);
        has_climbed(&mut w);
        w.p().says(Rescued, &[]);
        w.p().is_consistent();
    }
}

#[test]
fn a_kubelet_that_starts_slowly_at_any_moment_of_a_climb_kills_nothing() {
    for (per_second, down_for) in [6, 20].into_iter().flat_map(|rate| (1..40).map(move |step| (rate, step * 2))) {
        let mut w = World::armed("cpu=100m/ memory=32Mi/64Mi", "memory=/2Gi");
        w.faults.kubelet_down = true;
        w.p().heap(Heap::Climb { to: 900, per_second }).kubelet_is_blind = true;
        w.run(f64::from(down_for));
        // It lists the latest spec, and writes it 9 s later.
        let earlier = w.p().inbox.len().saturating_sub(1);
        w.p().inbox.drain(..earlier);
        w.run(9.0);
        w.faults.kubelet_down = false;
        w.run(10.0);
        assert_eq!(w.p().kills, 0, "at {per_second} MiB/s, down for {down_for} s");
    }
}

#[test]
fn a_heap_is_rescued_behind_a_cpu_patch_that_the_kubelet_refuses() {
    for (size, patch, undo) in [
        (SMALL, "cpu=3/", "cpu=100m/"),
        (SMALL, "cpu=100/", "cpu=100m/"),
        (GUARANTEED, "cpu=3/3", "cpu=1/1"),
        (GUARANTEED, "cpu=100/100", "cpu=1/1"),
    ] {
        let mut w = World::armed(size, "memory=/2Gi");
        w.add("neighbour", "cpu=2/");
        w.patch("p", patch);
        w.run(5.0);
        assert!(w.p().api.refusal().is_some());
        w.p().heap(CLIMB);
        // Longer than the queue's timeout, after which the agent takes its own growths back.
        w.run(3700.0);
        has_climbed(&mut w);
        w.patch("p", undo);
        w.run(10.0);
        has_climbed(&mut w);
        w.p().is_consistent();
    }
}

#[test]
fn a_users_way_back_to_the_kubelets_size_does_not_take_a_rescue_from_the_heap() {
    let mut w = World::armed(SMALL, "memory=/2Gi");
    w.add("neighbour", "cpu=2/");
    w.patch("p", "cpu=3/");
    w.p().heap(CLIMB);
    w.run(60.0);
    w.patch("p", SMALL);
    w.run(60.0);
    has_climbed(&mut w);
    w.p().is_consistent();
}

#[test]
fn the_tripwire_holds_for_30_s_while_help_is_on_its_way() {
    let mut w = World::new("");
    // With no dry run, nothing may be written in the kernel alone.
    w.faults.api = Some(CallError::Unavailable("too many requests".into()));
    w.add("p", SMALL).annotate_sizes("max", "memory=/2Gi");
    w.run(5.0);
    // Slow enough that the tripwire alone would hold it for ever.
    w.p().heap(Heap::Steady(250));
    w.run(29.0);
    assert!(w.p().app().high.is_some());
    w.run(2.5);
    assert_eq!((w.p().app().high, w.p().app().max), (None, mib(256)));
}

#[test]
fn a_shrink_of_one_container_leaves_the_others_under_watch() {
    let mut w = World::armed("app: memory=64Mi/256Mi; log: memory=64Mi/1Gi", "memory=/2Gi");
    w.p().cgroup("log").cache = Bytes::mib(900);
    w.run(30.0);
    w.p().request("log: memory=/128Mi");
    w.run_until(10.0, |w| w.p().cgroup("log").fenced_since().is_some());
    w.p().heap(Heap::Climb { to: 900, per_second: 400 });
    w.run(3.0);
    assert!(w.p().app().max > mib(256));
    w.run(60.0);
    has_climbed(&mut w);
    w.p().rests_at("log: memory=/128Mi");
}

#[test]
fn an_infeasible_patch_does_not_get_a_rescue_past_a_quota() {
    let mut w = World::new("");
    w.quota = Some(Amounts { cpu: MilliCpu(1_000_000), memory: Bytes::mib(600) });
    w.add("p", GUARANTEED).annotate_sizes("max", "memory=/2Gi");
    w.run(15.0);
    w.patch("p", "cpu=100/100");
    w.run(700.0);
    w.p().heap(CLIMB);
    w.run_until(90.0, |w| {
        assert!(w.p().app().max <= mib(600));
        w.p().kills == 1
    });
    assert!(w.p().app().maxima.iter().any(|max| *max > mib(500)), "it is rescued as far as the quota allows");
}

#[test]
fn a_limit_in_the_kernel_alone_reaches_the_spec_even_if_its_ceiling_is_removed() {
    for size in [SMALL, GUARANTEED] {
        let mut w = World::armed(size, "memory=/2Gi");
        set_outage(&mut w, true);
        w.p().heap(CLIMB);
        w.run(60.0);
        let in_kernel = w.p().app().max;
        w.p().remove("max");
        set_outage(&mut w, false);
        w.run(20.0);
        w.p().rests_at(&format!("memory=/{in_kernel}"));
    }
}

#[test]
fn an_outdated_dry_run_does_not_hold_up_a_rescue() {
    let mut w = World::armed("cpu=100m/ memory=32Mi/48Mi", "memory=/2Gi");
    w.faults.watch_down = true;
    w.patch("p", "cpu=200m/");
    w.tell(NodeEvent::LimitRange("default".into(), WatchEvent::Present(roomy_limit_range())));
    w.run(16.0);
    w.p().heap(CLIMB);
    w.run(60.0);
    has_climbed(&mut w);
}

/// It changes nothing, except that the dry runs are made again.
fn roomy_limit_range() -> LimitRange {
    LimitRange { name: "range".into(), pods: Vec::new(), containers: vec![SizeBounds::default()] }
}
