//! `Apply` on Guaranteed Pods, whose limits move with their requests.

use std::time::Duration;

use super::{APPLY, GUARANTEED, OPTED_IN, governed};
use crate::model::{CallError, Refusal, annotations};
use crate::world::prelude::*;

/// `p` has been lowered, and other Pods have taken the room.
fn lowered_on_a_full_node() -> World {
    let mut w = governed(GUARANTEED, OPTED_IN);
    w.add_reserve("10%");
    w.run(120.0);
    w.p().rests_at("cpu=250m/250m memory=125Mi/125Mi");
    w.fill();
    w.run(5.0);
    w
}

#[test]
fn memory_is_lowered_only_with_the_opt_in_a_ceiling_and_the_reserve() {
    let no_ceiling = OPTED_IN.lines().next().unwrap();
    for (policy, share, memory, note) in [
        (APPLY, Some("10%"), 768, "rightSize.guaranteed"),
        (no_ceiling, Some("10%"), 768, "no ceiling"),
        (OPTED_IN, None, 768, "no reserve"),
        (OPTED_IN, Some("5%"), 768 - 405, ""),
    ] {
        let mut w = governed(GUARANTEED, policy);
        if let Some(share) = share {
            w.add_reserve(share);
        }
        w.run(3.0 * 3600.0);
        assert_eq!(w.p().requests(), (250, memory), "{note}");
        let usage = w.p().usage();
        assert!(
            usage.notes.concat().contains(note) && usage.advice.limits.memory == Some(Bytes::mib(125)),
            "{usage:?}"
        );
        assert_eq!(w.p().events("ContainerRescueSkipped"), [""; 0]);
    }
}

#[test]
fn nor_where_a_rescue_could_not_get_back() {
    let mut w = governed(GUARANTEED, OPTED_IN);
    w.add_reserve("10%");
    w.run(120.0);
    w.p().heap(Heap::Steady(20));
    w.admission = |sizes| match sizes.of("app").limits.memory {
        Some(limit) if limit > Bytes::mib(400) => Err(CallError::Rejected("too much".into())),
        _ => Ok(()),
    };
    w.start_agent();
    w.run(600.0);
    assert!(w.p().usage().notes.concat().contains("could not get back"), "{:?}", w.p().usage());
    assert_eq!(w.p().requests().1, 125);
}

#[test]
fn a_heap_climbs_back_on_a_full_node_and_is_not_lowered_again() {
    for per_second in [20, 200, 2000] {
        let mut w = lowered_on_a_full_node();
        w.p().heap(Heap::Climb { to: 680, per_second });
        w.run(60.0);
        assert_eq!((w.p().app().heap, w.p().kills), (Bytes::mib(680), 0));
        w.p().heap(Heap::Steady(100));
        w.run(3.0 * 3600.0);
        w.p().rests_at("memory=768Mi/768Mi");
    }
}

#[test]
fn the_way_back_outlasts_the_policy_and_the_agent() {
    let mut w = lowered_on_a_full_node();
    w.p().remove("policy");
    w.run(10.0);
    w.start_agent();
    w.run(60.0);
    w.p().heap(Heap::Climb { to: 680, per_second: 200 });
    w.run(60.0);
    w.p().rests_at("memory=768Mi/768Mi");
    assert!(!w.p().annotations.contains_key(annotations::USAGE));
}

#[test]
fn it_returns_when_the_opt_in_is_withdrawn() {
    let mut w = lowered_on_a_full_node();
    w.p().govern(APPLY);
    w.run(30.0);
    w.p().rests_at("memory=768Mi/768Mi");
}

#[test]
fn it_returns_when_the_reserve_is_gone_for_more_than_a_moment() {
    let mut w = lowered_on_a_full_node();
    w.delete("reserve");
    w.run(10.0);
    assert_eq!(w.p().requests().1, 125);
    w.run(20.0);
    w.p().rests_at("memory=768Mi/768Mi");
}

#[test]
fn no_request_of_another_pod_is_right_sized_into_its_way_back() {
    let mut w = governed(GUARANTEED, OPTED_IN);
    w.add_reserve("10%");
    w.add("other", "memory=128Mi/1Gi").govern(APPLY).heap(Heap::Steady(100));
    w.run(120.0);
    w.fill();
    for (heap, request) in [(200, 250), (500, 250)] {
        w.pod("other").heap(Heap::Steady(heap));
        w.run(30.0);
        assert_eq!(w.pod("other").requests().1, request);
    }
    assert!(w.pod("other").events("ContainerRightSizeSkipped").concat().contains("may have to rise again"));
}

#[test]
fn it_stays_above_the_start_up_peak_and_the_last_kill() {
    for is_killed in [false, true] {
        let mut w = governed(GUARANTEED, OPTED_IN);
        w.add_reserve("10%");
        w.p().heap(Heap::Steady(if is_killed { 800 } else { 400 }));
        w.run(2.0);
        w.p().heap(Heap::Steady(100));
        w.run(Duration::from_hours(9).as_secs_f64());
        assert_eq!(w.p().requests().1, if is_killed { 883 } else { 460 });
    }
}

#[test]
fn a_hot_file_set_that_the_kernel_calls_inactive_is_found_before_the_spec_changes() {
    let mut w = governed(GUARANTEED, OPTED_IN);
    w.add_reserve("10%");
    w.p().cache(300).reread = Some(Bytes::mib(300));
    w.run(600.0);
    assert_eq!((w.p().requests().1, w.p().api.generation), (500, 2), "{:#?}", w.p().verdicts);
}

#[test]
fn a_heap_stays_under_a_step_that_the_kubelet_has_deferred_and_may_yet_write() {
    let mut w = World::armed("cpu=100m/100m memory=64Mi/64Mi", "memory=/1Gi");
    w.faults.kubelet_down = true;
    w.p().heap(Heap::Climb { to: 600, per_second: 2000 });
    w.run_until(2.0, |w| w.p().api.generation == 2);
    let first_step = w.p().api.spec().of("app").limits.memory;
    w.p().touch().kubelet.refusal = Some(Refusal { verdict: Deferred.because("no room"), generation: None });
    w.run(5.0);
    assert!(w.p().api.generation > 2 && Some(w.p().app().heap) < first_step, "{:#?}", w.p().verdicts);
}

#[test]
fn a_limit_leaves_room_for_the_dirty_pages_of_the_last_hour() {
    let mut w = governed(GUARANTEED, OPTED_IN);
    w.add_reserve("10%");
    w.p().cache(500).cgroup("app").dirty = Bytes::mib(161);
    w.run(15.0);
    w.p().cgroup("app").dirty = Bytes::ZERO;
    w.run(120.0);
    // With the heap that is 261Mi, or 87% of the limit.
    w.p().rests_at("memory=300Mi/300Mi");
}

#[test]
fn cold_cache_is_given_up_and_cache_that_is_read_back_gets_its_room_again() {
    let mut w = governed(GUARANTEED, OPTED_IN);
    w.add_reserve("10%");
    w.p().cache(500);
    w.run(120.0);
    w.p().rests_at("memory=125Mi/125Mi");
    w.p().reread = Some(Bytes::mib(300));
    w.run(180.0);
    let refaults = w.p().app().refaults;
    w.run(4.0 * 3600.0);
    assert!(w.p().app().refaults == refaults && w.p().requests().1 <= 768, "{:#?}", w.p().verdicts);
}
