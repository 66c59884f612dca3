//! The moments at which a crash could lose the baseline, so that a rescue would never be given back.

use crate::model::{CallError, Resources};
use crate::world::pod::resources;
use crate::world::prelude::*;

fn under_ceiling(config: &str, size: &str, ceiling: &str) -> World {
    let mut w = World::new(config);
    w.add("p", size).annotate_sizes("max", ceiling);
    w.run(15.0);
    w
}

#[test]
fn a_rescue_is_given_back_though_the_agent_died_just_after_its_patch() {
    let mut w = under_ceiling("shrink: {history: 1m}", "memory=64Mi/256Mi", "memory=/1Gi");
    w.p().heap(Heap::Steady(240));
    w.run_until(5.0, |w| w.p().api.generation == 2);
    w.start_agent();
    w.p().heap(Heap::Steady(20));
    w.run(300.0);
    w.p().rests_at("memory=/256Mi");
}

#[test]
fn a_rescue_is_given_back_though_the_stored_start_up_peak_includes_it() {
    let mut w = under_ceiling("shrink: {history: 1m}", "memory=64Mi/256Mi", "memory=/1Gi");
    w.p().heap(Heap::Climb { to: 400, per_second: 50 });
    w.run(30.0);
    w.upgrade_with_start_up_peak(400);
    w.p().heap(Heap::Steady(20));
    w.run(400.0);
    w.p().rests_at("memory=/256Mi");
}

#[test]
fn a_rescue_is_given_back_though_a_new_agent_took_a_later_growth_back() {
    let config = "{shrink: {history: 5m}, queue: {timeout: 1m}, preemption: {mode: Evict}}";
    let mut w = under_ceiling(config, "cpu=1/ memory=64Mi/256Mi", "memory=/1Gi");
    w.add("batch", "cpu=3/").api.priority = -1;
    w.p().heap(Heap::Steady(240));
    w.run(5.0);
    w.p().heap(Heap::Steady(20)).request("cpu=2/");
    w.run_until(5.0, |w| w.p().api.generation == 3);
    w.pod("batch").disruptable = false;
    w.run(5.0);
    w.start_agent();
    w.run(70.0);
    w.p().says(TimedOut, &["took this back"]);
    w.run(600.0);
    w.p().rests_at("cpu=1/ memory=/256Mi");
}

#[test]
fn a_rescue_whose_reply_is_lost_leaves_the_baseline_while_the_heap_climbs_on() {
    let mut w = World::new("");
    w.add("p", "memory=64Mi/128Mi").govern("rescue: {'*': {max: {memory: 4x}}}");
    w.run(15.0);
    (w.faults.calls_land_after, w.faults.watch_down) = (Some(std::time::Duration::ZERO), true);
    w.p().heap(Heap::Climb { to: 400, per_second: 10 });
    w.run(45.0);
    (w.faults.calls_land_after, w.faults.watch_down) = (None, false);
    w.run(60.0);
    assert_eq!(w.p().api.status().unwrap().baseline.of("app").limits.memory, Some(Bytes::mib(128)));
    assert!(w.p().kills == 0 && w.p().app().max <= mib(512), "{:#?}", w.p().verdicts);
}

fn baseline(w: &mut World) -> Resources {
    w.p().api.status().unwrap().baseline.of("app")
}

/// The Pod has been rescued under a ceiling of twice its limit, and no status has said so.
fn rescued_unreported() -> World {
    let mut w = World::new("");
    w.add("p", "cpu=100m/1 memory=64Mi/256Mi").govern("rescue: {'*': {max: {memory: 2x}}}");
    w.run(15.0);
    w.faults.publications = Some(CallError::Unavailable("down".into()));
    w.p().heap(Heap::Steady(240));
    w.run(5.0);
    w.p().rests_at("memory=/512Mi");
    assert_eq!(w.p().api.status(), None);
    w
}

#[test]
fn a_ceiling_is_not_multiplied_again_by_an_agent_that_restarts_between_a_patch_and_its_status() {
    let mut w = rescued_unreported();
    w.start_agent();
    w.faults.publications = None;
    w.p().heap(Heap::Steady(480));
    w.run(30.0);
    w.p().rests_at("memory=/512Mi");
    assert_eq!(baseline(&mut w).limits.memory, Some(Bytes::mib(256)));
    assert_eq!(w.p().sent_patches, []);
}

#[test]
fn a_users_patch_on_top_of_a_rescue_that_no_status_told_of_chooses_only_its_own_values() {
    let mut w = rescued_unreported();
    w.kill_agent();
    w.patch("p", "cpu=/2");
    w.run(5.0);
    w.faults.publications = None;
    w.start_agent();
    w.run(5.0);
    assert_eq!(baseline(&mut w), resources("cpu=100m/2 memory=64Mi/256Mi"));
}

#[test]
fn a_patch_that_lands_after_the_agent_has_restarted_is_still_its_own() {
    let mut w = World::armed("memory=64Mi/256Mi", "memory=/512Mi");
    w.faults.calls_land_after = Some(std::time::Duration::from_secs(3));
    w.p().heap(Heap::Steady(240));
    w.run_until(5.0, |w| !w.p().sent_patches.is_empty());
    w.faults.calls_land_after = None;
    w.p().heap(Heap::Steady(20));
    w.start_agent();
    w.run(10.0);
    w.p().rests_at("memory=/512Mi");
    assert_eq!(baseline(&mut w).limits.memory, Some(Bytes::mib(256)));
}

#[test]
fn a_size_that_the_agent_was_refused_is_the_users_if_the_user_sets_it() {
    let mut w = World::armed("memory=64Mi/256Mi", "memory=/512Mi");
    w.admission = |_| Err(CallError::Rejected("not now".into()));
    w.p().heap(Heap::Steady(240));
    w.run_until(5.0, |w| w.p().reason() == Some(Rejected));
    w.p().heap(Heap::Steady(20));
    w.start_agent();
    w.patch("p", "memory=/512Mi");
    w.run(10.0);
    assert_eq!(baseline(&mut w).limits.memory, Some(Bytes::mib(512)));
}

#[test]
fn a_patch_back_to_the_earlier_size_is_the_baseline_though_no_agent_saw_it() {
    for last_seen in [Completed, WaitingForKubelet] {
        let mut w = under_ceiling("shrink: {history: 1m}", "memory=64Mi/512Mi", "memory=/1Gi");
        w.faults.kubelet_down = last_seen == WaitingForKubelet;
        w.p().request("memory=/256Mi");
        w.run_until(90.0, |w| w.p().api.generation == 2 && w.p().reason() == Some(last_seen));
        w.kill_agent();
        w.patch("p", "memory=/512Mi");
        w.faults.kubelet_down = false;
        w.run(5.0);
        w.start_agent();
        w.run(300.0);
        assert_eq!(baseline(&mut w), resources("memory=64Mi/512Mi"), "{last_seen}");
        w.p().rests_at("memory=/512Mi");
    }
}

#[test]
fn a_growth_that_an_earlier_agent_took_back_is_reported_as_failed() {
    for is_down_when_it_lands in [false, true] {
        let mut w = under_ceiling("{queue: {timeout: 1m}, preemption: {mode: Evict}}", "cpu=1/", "memory=/1Gi");
        w.add("batch", "cpu=3/").api.priority = -1;
        w.p().request("cpu=2/");
        w.run_until(5.0, |w| w.p().api.generation == 2);
        w.pod("batch").disruptable = false;
        w.run(55.0);
        w.faults.calls_land_after = Some(std::time::Duration::from_secs(8));
        w.run(7.0);
        w.faults.calls_land_after = None;
        w.kill_agent();
        assert_eq!(w.p().api.generation, 2);
        if is_down_when_it_lands {
            w.run_until(10.0, |w| w.p().api.generation == 3);
        }
        w.start_agent();
        w.run(15.0);
        w.p().says(TimedOut, &["took this back"]);
        assert_eq!(baseline(&mut w), resources("cpu=1/"));
    }
}
