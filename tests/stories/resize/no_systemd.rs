//! A node whose systemd the agent cannot reach. The model fails any write that would need it.

use crate::world::prelude::*;

fn unreachable(size: &str, cache: u64) -> World {
    let mut w = World::new("");
    w.faults.no_systemd = true;
    w.add("p", size).heap(Heap::Steady(60)).cache(cache);
    w.run(60.0);
    w
}

#[test]
fn growth_is_left_to_the_kubelet_and_outlasts_a_reload() {
    let mut w = unreachable("cpu=100m/500m memory=64Mi/256Mi", 0);
    w.patch("p", "cpu=/1 memory=/512Mi");
    w.run(0.2);
    w.p().says(WaitingForKubelet, &["cannot reach systemd"]);
    w.run(3.0);
    w.p().heap(Heap::Steady(400));
    w.patch("p", "cpu=200m/300m");
    w.run(3.0);
    w.p().cgroups.values_mut().for_each(crate::world::kernel::Cgroup::reload);
    w.run(60.0);
    w.p().says(Completed, &[]);
    w.p().rests_at("cpu=200m/300m memory=/512Mi");
    assert_eq!(w.p().cgroup_writes, 0);
}

#[test]
fn a_shrink_goes_through_page_cache_with_nothing_temporary() {
    for by_request in [true, false] {
        let mut w = unreachable("memory=64Mi/1Gi", 600);
        if by_request {
            w.p().request("memory=/256Mi");
        } else {
            w.patch("p", "memory=/256Mi");
        }
        w.run(12.0);
        w.p().says(Completed, &[]);
        w.p().rests_at("memory=/256Mi");
        assert_eq!(w.p().app().maxima, [mib(1024), mib(256)]);
    }
}

#[test]
fn a_request_over_cache_that_will_not_go_never_reaches_the_spec() {
    let mut w = unreachable("memory=64Mi/1Gi", 600);
    w.p().cgroup("app").stuck = Bytes::mib(400);
    w.p().request("memory=/256Mi").annotate("timeout", "30s");
    w.run(35.0);
    w.p().says(TimedOut, &[]);
    w.p().rests_at("memory=/1Gi");
}

#[test]
fn rescue_goes_by_samples() {
    let mut w = unreachable("memory=64Mi/256Mi", 0);
    w.p().annotate_sizes("max", "memory=/1Gi").heap(Heap::Climb { to: 600, per_second: 50 });
    w.run(20.0);
    w.p().says(Rescued, &[]);
    w.p().is_consistent();
    assert_eq!((w.p().kills, w.p().app().heap), (0, Bytes::mib(600)));
}

#[test]
fn a_growth_is_written_once_systemd_is_back() {
    let mut w = unreachable("memory=64Mi/256Mi", 0);
    w.faults.kubelet_down = true;
    w.patch("p", "memory=/512Mi");
    w.run(3.0);
    assert_eq!(w.p().app().max, mib(256));
    w.faults.no_systemd = false;
    w.run(1.5);
    assert_eq!((w.p().app().max, w.p().whole().systemd.1), (mib(512), mib(512)));
}

#[test]
fn losing_systemd_just_after_a_write_fails_no_resize() {
    let mut w = unreachable("memory=64Mi/256Mi", 0);
    w.faults.no_systemd = false;
    w.patch("p", "memory=/512Mi");
    w.run_until(1.0, |w| w.p().app().max == mib(512));
    w.faults.no_systemd = true;
    w.run(30.0);
    assert_eq!(w.p().reasons(), [WaitingForKubelet, Completed]);
    w.faults.no_systemd = false;
    w.run(11.0);
    w.p().rests_at("memory=/512Mi");
}

#[test]
fn a_cache_that_takes_many_seconds_to_reclaim_is_not_given_up_on() {
    let mut w = unreachable("memory=64Mi/1Gi", 900);
    w.p().cgroup("app").reclaim_speed = Some(Bytes::mib(8));
    w.patch("p", "memory=/256Mi");
    w.run_until(12.0, |w| w.p().app().max == mib(256));
}
