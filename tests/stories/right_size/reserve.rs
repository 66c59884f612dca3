//! The reserve's placeholder.

use super::{APPLY, BURSTABLE, GUARANTEED, OPTED_IN, governed};
use crate::model::{CallError, Owner, Phase};
use crate::world::prelude::*;

/// The reserve holds a tenth, and Pods hold all the rest.
fn full_node(config: &str) -> World {
    let mut w = World::new(config);
    w.add_reserve("10%");
    w.add("p", "cpu=1/ memory=1Gi/").touch().priority = 100;
    w.add("small", "cpu=300m/ memory=512Mi/").touch().owner =
        Some(Owner { kind: "DaemonSet".into(), name: "small".into() });
    w.run(5.0);
    w.fill();
    w.run(5.0);
    w
}

#[test]
fn a_growth_gets_its_room_and_the_scheduler_never_sees_any() {
    for by_request in [true, false] {
        let mut w = full_node("preemption: {mode: Evict}");
        if by_request {
            w.p().request("memory=1500Mi/");
        } else {
            w.patch("p", "memory=1500Mi/");
        }
        w.run_until(10.0, |w| {
            let counted: u64 = w.pods.values().map(|pod| pod.holds().max(pod.api.room_desired()).memory.0).sum();
            assert!(counted >= w.node.allocatable.memory.0);
            w.p().reason() == Some(Completed)
        });
        w.run(30.0);
        assert!(w.pods.values().all(|pod| pod.api.phase == Phase::Running));
        w.pod("reserve").rests_at("cpu=400m/ memory=343Mi/");
        assert!(w.pod("reserve").api.generation <= 5);

        // The room of a Pod that has left is first its successor's.
        w.delete("small");
        w.run(25.0);
        w.pod("reserve").rests_at("cpu=400m/ memory=343Mi/");
        w.run(20.0);
        let reserve = w.pod("reserve");
        assert_eq!((reserve.holds().memory, reserve.events.len(), reserve.verdicts.len()), (Bytes::mib(819), 0, 0));
    }
}

#[test]
fn by_default_it_holds_only_the_memory_that_guaranteed_pods_count_on() {
    let mut w = governed(BURSTABLE, OPTED_IN);
    w.add("wary", GUARANTEED).govern(APPLY);
    w.add_reserve("up to 10%");
    w.run(120.0);
    assert_eq!(w.pod("reserve").api.generation, 1);
    for (name, held) in [("first", "memory=512Mi/"), ("second", "memory=819Mi/")] {
        w.add(name, "cpu=100m/100m memory=512Mi/512Mi").govern(OPTED_IN).heap(Heap::Steady(100));
        w.run(120.0);
        w.pod(name).rests_at("memory=125Mi/125Mi");
        w.pod("reserve").rests_at(&format!("cpu=1m/ {held}"));
    }
    w.delete("second");
    w.start_agent();
    w.run(60.0);
    w.pod("reserve").rests_at("memory=512Mi/");

    w.fill();
    w.pod("first").heap(Heap::Climb { to: 450, per_second: 200 });
    w.run(60.0);
    assert_eq!((w.pod("first").app().heap, w.pod("first").kills), (Bytes::mib(450), 0));
    w.delete("first");
    w.run(60.0);
    w.pod("reserve").rests_at("memory=4Mi/");
}

#[test]
fn a_growth_that_it_cannot_serve_takes_nothing_and_holds_up_no_other() {
    let mut w = full_node("");
    w.pod("small").request("memory=2Gi/");
    w.run(10.0);
    assert_eq!((w.pod("small").reason(), w.pod("reserve").api.generation), (Some(Deferred), 2));
    for memory in ["1400Mi", "1800Mi"] {
        w.p().request(&format!("memory={memory}/"));
        w.run(10.0);
        w.p().says(Completed, &[memory]);
    }
}

#[test]
fn a_growth_that_fits_beside_it_costs_it_no_patch_and_a_boost_gets_none_of_it() {
    let mut w = full_node("");
    w.delete("small");
    w.p().request("cpu=1200m/");
    w.add("starter", "cpu=100m/100m memory=64Mi/64Mi").govern("boost: {'*': {cpu: 10x}}").set_ready(false);
    w.run(10.0);
    assert_eq!(
        (w.p().reason(), w.pod("reserve").api.generation, w.pod("starter").api.generation),
        (Some(Completed), 2, 1)
    );
}

#[test]
fn a_shrink_of_it_that_is_refused_is_reported_and_not_repeated_at_once() {
    let mut w = full_node("");
    w.admission = |sizes| {
        if sizes.of("app").requests.memory < Some(Bytes::mib(800)) {
            Err(CallError::Rejected("no".into()))
        } else {
            Ok(())
        }
    };
    let before = w.pod("reserve").api_writes;
    w.patch("p", "memory=1500Mi/");
    w.run(50.0);
    w.pod("reserve").said_once("ResizeAnnotationInvalid", "cannot be resized: no");
    assert!(w.pod("reserve").api_writes - before <= 2);
}

#[test]
fn a_placeholder_that_cannot_be_one_says_why() {
    type Prepare = fn(&mut World);
    let cases: [(Prepare, &str); 3] = [
        (|w| _ = w.pod("reserve").annotate("reserve", "90%"), "not a share"),
        (|w| w.pod("reserve").api.id.namespace = "shop".into(), "own namespace"),
        (|w| w.admission = |_| Err(CallError::Rejected("no".into())), "cannot be resized: no"),
    ];
    for (prepare, cause) in cases {
        let mut w = World::new("");
        w.add_reserve("10%");
        prepare(&mut w);
        w.run(600.0);
        w.pod("reserve").said_once("ResizeAnnotationInvalid", cause);
        assert!(w.pod("reserve").api.generation == 1 && w.pod("reserve").api_writes < 15);
    }
}
