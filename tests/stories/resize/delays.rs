//! Writes, answers and watch events that come late.

use std::time::Duration;

use crate::shrink::in_spec::cached;
use crate::world::prelude::*;

#[test]
fn a_growth_that_comes_during_a_slow_write_has_the_last_word() {
    for ticks in (1..100).step_by(7) {
        let mut w = cached();
        w.faults.slow_writes = Duration::from_secs(1);
        w.patch("p", "memory=/256Mi");
        (0..ticks).for_each(|_| w.tick());
        w.patch("p", "memory=/2Gi");
        w.run(30.0);
        w.p().says(Completed, &["2Gi"]);
        w.p().rests_at("memory=/2Gi");
    }
}

#[test]
fn a_resize_that_times_out_and_lands_all_the_same_is_the_requests_own() {
    for seconds in [0, 3, 12] {
        let mut w = cached();
        w.p().request("memory=/2Gi").annotate("request-id", "mine");
        // The dry run is answered.
        w.tick();
        w.faults.calls_land_after = Some(Duration::from_secs(seconds));
        w.run(11.0);
        w.faults.calls_land_after = None;
        w.run(30.0);
        w.p().says(Completed, &[]);
        w.p().rests_at("memory=/2Gi");
        let pod = &w.p().api;
        assert_eq!(pod.status().unwrap().id.as_deref(), Some("mine"));
        assert_eq!((pod.generation, &pod.annotations.request), (2, &None));
    }
}

#[test]
fn room_stays_taken_between_the_reply_and_the_watch_event() {
    let mut w = World::new("");
    w.add("p", "cpu=1/");
    w.add("second", "cpu=1/");
    w.faults.watch_lag = Duration::from_secs(3);
    w.p().request("cpu=3/");
    w.run(1.0);
    w.pod("second").request("cpu=3/");
    w.run(20.0);
    w.p().says(Completed, &[]);
    w.pod("second").says(Deferred, &[]);
    assert_eq!(w.pod("second").api.generation, 1);
}

#[test]
fn a_growth_that_the_watch_has_yet_to_show_is_not_repaired_away() {
    let mut w = cached();
    w.p().annotate("guard", "true");
    w.patch("p", "memory=/2Gi");
    w.run(5.0);
    w.faults.watch_lag = Duration::from_secs(3);
    w.patch("p", "memory=/3Gi");
    w.run(10.0);
    assert_eq!(w.p().app().maxima, [mib(1024), mib(2048), mib(3072)]);
    // A change that no spec explains is put back.
    w.p().cgroup("app").max = mib(4096);
    w.run_until(30.0, |w| w.p().app().max == mib(3072));
}
