//! Crashes, outages and other writers.

use crate::model::{CallError, Phase, Scope};
use crate::shrink::in_spec::{cached, needing_a_hold};
use crate::world::prelude::*;

#[test]
fn a_shrink_finishes_wherever_the_agent_is_killed() {
    for (ticks, by_request) in (0..180).step_by(3).flat_map(|ticks| [(ticks, false), (ticks, true)]) {
        let mut w = cached();
        if by_request {
            w.p().request("memory=/256Mi");
        } else {
            w.patch("p", "memory=/256Mi");
        }
        (0..ticks).for_each(|_| w.tick());
        w.kill_agent();
        w.run(2.0);
        w.start_agent();
        w.run(50.0);
        w.p().says(Completed, &[]);
        w.p().rests_at("memory=/256Mi");
    }
}

#[test]
fn without_the_api_server_a_request_does_not_hold_its_fence_for_long() {
    let mut w = cached();
    w.p().request("memory=/256Mi");
    w.run_until(5.0, |w| w.p().app().is_held_under(256));
    w.faults.api = Some(CallError::Unavailable("connection refused".into()));
    w.run_until(16.0, |w| w.p().app().high.is_none());
    w.run(60.0);
    w.faults.api = None;
    w.run(40.0);
    w.p().says(Completed, &[]);
    w.p().rests_at("memory=/256Mi");
}

#[test]
fn an_api_server_that_has_yet_to_load_its_roles_does_not_fail_a_request() {
    let mut w = cached();
    w.faults.api = Some(CallError::Unavailable("connection refused".into()));
    w.p().request("memory=/2Gi");
    w.run(30.0);
    w.faults.api = Some(CallError::Unauthorized("cannot patch pods/resize".into()));
    w.run(9.0);
    w.faults.api = None;
    w.run(30.0);
    w.p().says(Completed, &[]);
    w.p().rests_at("memory=/2Gi");
}

#[test]
fn a_right_that_the_agent_lacks_fails_a_request_with_the_cause() {
    let mut w = cached();
    w.faults.api = Some(CallError::Unauthorized("cannot patch pods/resize".into()));
    w.p().request("memory=/2Gi");
    w.run(20.0);
    w.faults.api = None;
    w.run(20.0);
    w.p().says(Rejected, &["cannot patch pods/resize"]);
    w.p().rests_at("memory=/1Gi");
}

#[test]
fn a_broken_watch_does_not_make_the_agent_undo_the_kubelets_growth() {
    let mut w = cached();
    w.patch("p", "memory=/2Gi");
    w.run(30.0);
    w.faults.watch_down = true;
    w.patch("p", "memory=/3Gi");
    w.run(120.0);
    assert_eq!(w.p().app().maxima, [mib(1024), mib(2048), mib(3072)]);
    w.faults.watch_down = false;
    w.run(10.0);
    w.p().says(Completed, &["-> 3Gi"]);
}

#[test]
fn systemd_is_told_as_soon_as_it_answers_again() {
    let mut w = cached();
    w.faults.systemd_down = true;
    w.patch("p", "memory=/2Gi");
    w.run(20.0);
    w.p().says(CgroupError, &["systemd", "keeps trying"]);
    w.faults.systemd_down = false;
    w.run(10.0);
    w.p().says(Completed, &[]);
    w.p().rests_at("memory=/2Gi");
}

#[test]
fn with_no_room_for_the_journal_nothing_is_lowered() {
    let mut w = cached();
    w.faults.journal = Some("No space left on device".into());
    w.p().request("memory=/256Mi");
    w.run(10.0);
    w.p().says(CgroupError, &["No space left"]);
    w.p().rests_at("memory=/1Gi");
}

#[test]
fn a_failed_read_means_no_write_and_lifts_a_fence() {
    let mut w = cached();
    w.patch("p", "memory=/256Mi");
    w.run_until(5.0, |w| w.p().app().high.is_some());
    w.faults.reads = Some("cannot read memory.stat".into());
    w.run(1.0);
    w.p().says(CgroupError, &["memory.stat"]);
    assert_eq!((w.p().app().high, w.p().app().max), (None, mib(1024)));
}

#[test]
fn a_third_writer_is_repaired_three_times_and_then_left_alone() {
    for theirs in [mib(1500), mib(4096)] {
        let mut w = cached();
        w.patch("p", "memory=/2Gi");
        w.run(5.0);
        for _ in 0..3 {
            w.p().cgroup("app").max = theirs;
            w.run_until(15.0, |w| w.p().app().max == mib(2048));
            w.run(1.0);
        }
        w.p().cgroup("app").max = theirs;
        w.run(60.0);
        w.p().says(Conflict, &["app"]);
        assert_eq!((w.p().app().max, w.p().app().high), (theirs, None));
    }
}

#[test]
fn a_fence_that_systemd_erases_is_put_back() {
    let mut w = needing_a_hold();
    w.p().request("memory=/256Mi");
    w.run_until(5.0, |w| w.p().app().is_held_under(256));
    w.run(1.0);
    w.p().cgroup("app").high = None;
    w.run(0.2);
    assert!(w.p().app().high.is_some());
}

#[test]
fn a_shrink_is_undone_when_its_pod_terminates_or_is_ignored() {
    for terminates in [true, false] {
        let mut w = cached();
        w.p().request("memory=/256Mi");
        w.run_until(5.0, |w| w.p().app().is_held_under(256));
        if terminates {
            w.p().touch().phase = Phase::Terminating;
        } else {
            w.p().annotate("ignore", "true");
        }
        w.run(1.0);
        w.p().says(Cancelled, &[]);
        w.p().rests_at("memory=/1Gi");
    }
}

#[test]
fn a_status_copied_from_another_pod_is_not_believed() {
    let mut w = cached();
    w.patch("p", "memory=/2Gi");
    w.run(5.0);
    let copied = w.p().annotations.clone();
    assert_eq!(w.p().api.status().map(|status| status.outcome), Some(Completed));
    w.add("copy", "memory=/1Gi").annotations = copied;
    w.pod("copy").touch();
    w.run(30.0);
    assert_eq!(w.pod("copy").api_writes, 0);
}

#[test]
fn undoing_a_request_is_not_blamed_on_a_third_writer() {
    let mut w = cached();
    w.patch("p", "cpu=/2");
    w.run(5.0);
    w.p().request("memory=/256Mi");
    w.run_until(5.0, |w| w.p().app().is_held_under(256));
    w.p().remove("request");
    w.run(30.0);
    assert_eq!((w.p().reason(), w.p().events("ContainerLimitRepaired").len()), (Some(Cancelled), 0));
}

#[test]
fn a_short_outage_of_the_bus_is_no_failure() {
    let mut w = cached();
    w.faults.systemd_down = true;
    w.patch("p", "memory=/2Gi");
    w.run(2.0);
    w.faults.systemd_down = false;
    w.run(10.0);
    assert_eq!(w.p().reasons(), [Growing, Completed]);
}

#[test]
fn a_request_is_not_called_failed_while_the_watch_has_yet_to_show_its_success() {
    let mut w = cached();
    w.p().request("memory=/256Mi").annotate("timeout", "9s");
    w.run_until(9.0, |w| w.p().api.generation == 2);
    w.faults.watch_down = true;
    w.run(6.0);
    w.faults.watch_down = false;
    w.run(5.0);
    assert_eq!(w.p().reasons(), [Shrinking, WaitingForKubelet, Completed]);
    assert!(w.p().app().maxima.iter().rev().is_sorted(), "the limit never went back up");
}

#[test]
fn a_request_on_a_container_that_keeps_restarting_still_ends() {
    let mut w = World::with("memory=/512Mi", Heap::Steady(300), 0);
    w.p().request("memory=/128Mi").annotate("timeout", "30s");
    for _ in 0..5 {
        w.run(10.0);
        w.p().cgroups.retain(|scope, _| *scope == Scope::Pod);
        w.run(10.0);
        let now = w.now;
        w.p().restart("app", now);
    }
    w.p().says(MemoryInUse, &[]);
}

#[test]
fn the_least_quota_of_a_short_period_is_no_conflict() {
    let mut w = cached();
    w.patch("p", "cpu=50m/50m");
    w.run(5.0);
    for cgroup in w.p().cgroups.values_mut() {
        (cgroup.cpu, cgroup.management.least_cpu) = (Limit::At(MilliCpu(100)), MilliCpu(100));
    }
    let writes = w.p().cgroup_writes;
    w.run(60.0);
    assert_eq!(w.p().cgroup_writes, writes);
    // Any other quota is put back.
    w.p().cgroup("app").cpu = Limit::At(MilliCpu(200));
    w.run_until(30.0, |w| w.p().cgroup_writes > writes);
}

#[test]
fn a_pods_short_timeout_does_not_fail_a_growth_while_the_api_server_is_away() {
    let mut w = cached();
    w.p().request("memory=/2Gi").annotate("timeout", "3s");
    w.faults.api = Some(CallError::Unavailable("connection refused".into()));
    w.run(20.0);
    w.faults.api = None;
    w.run(15.0);
    w.p().says(Completed, &[]);
}

#[test]
fn a_request_that_reached_the_spec_just_before_a_crash_is_not_restored_away() {
    let mut w = World::with("memory=512Mi/1Gi", Heap::Steady(20), 0);
    w.p().request("memory=128Mi/256Mi");
    w.run_until(10.0, |w| w.p().api.annotations.request.is_none());
    w.start_agent();
    w.p().annotate("guard", "true");
    w.run(60.0);
    w.p().rests_at("memory=128Mi/256Mi");
}

#[test]
fn a_request_does_not_undo_a_cpu_limit_that_a_broken_watch_has_yet_to_show() {
    let mut w = World::with("cpu=/1 memory=64Mi/1Gi", Heap::Steady(20), 0);
    w.p().request("memory=/256Mi");
    w.run_until(5.0, |w| w.p().app().is_held_under(256));
    w.faults.watch_down = true;
    w.patch("p", "cpu=/500m");
    w.run(2.0);
    assert_eq!(w.p().app().cpu, Limit::At(MilliCpu(500)));
}
