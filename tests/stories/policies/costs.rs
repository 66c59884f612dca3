//! What the README's policy costs the API server and the node.

use crate::model::Owner;
use crate::model::annotations::{RESCUE, TEMPLATE, USAGE};
use crate::world::prelude::*;

const EVERYTHING: &str = "policies: [ResizePolicy/web]\nboost: {'*': {cpu: 4x}}\nrescue: {'*': {max: {memory: 2x}}}\n\
                          rightSize: {'*': {mode: Recommend}}\nguard: {enabled: true}";

/// Its heap grows to 200Mi in ten seconds, and it is ready after fifteen.
fn started_in(mut w: World) -> World {
    let pod = w.add("p", "cpu=100m/500m memory=256Mi/512Mi");
    pod.api.owner = Some(Owner { kind: "ReplicaSet".into(), name: "web".into() });
    pod.govern(EVERYTHING).set_ready(false).heap(Heap::Climb { to: 200, per_second: 20 });
    w.run(15.0);
    w.p().set_ready(true);
    w.run(105.0);
    w
}

#[test]
fn the_first_two_minutes_of_a_pod_cost_few_writes() {
    let mut w = started_in(World::new(""));
    // Two patches, two events, four statuses, the ceiling's dry run and the usage. All else goes with a status.
    assert_eq!((w.p().api_writes, w.p().events.len(), w.p().api.generation), (10, 2, 3));
    assert_eq!(w.p().annotations["floor.resize-agent/app"], "237Mi");
    assert!([RESCUE, TEMPLATE, USAGE].iter().all(|key| w.p().annotations.contains_key(*key)));
}

#[test]
fn a_floor_follows_a_long_start_every_half_minute() {
    let mut w = World::new("");
    let pod = w.add("p", "memory=256Mi/512Mi").govern("guard: {enabled: true}");
    pod.set_ready(false).heap(Heap::Climb { to: 400, per_second: 4 });
    w.run(92.0);
    assert_eq!(w.p().api_writes, 3);
    let half_a_minute_ago = w.p().app().heap - Bytes::mib(4 * 30);
    assert!(w.p().api.annotations.floors_of("p")["app"] > half_a_minute_ago);
}

#[test]
fn a_floor_does_not_wait_in_a_pod_that_has_been_ready() {
    let mut w = started_in(World::new(""));
    for to in [250, 300] {
        w.p().set_ready(false).heap(Heap::Climb { to, per_second: 100 });
        w.run(3.0);
        assert!(w.p().api.annotations.floors_of("p")["app"] > Bytes::mib(to));
    }
}

#[test]
fn an_annotation_that_is_refused_holds_up_nothing_else() {
    let mut w = World::new("");
    w.faults.refused_annotation = Some(TEMPLATE);
    let mut w = started_in(w);
    assert_eq!((w.p().api.generation, w.p().reason()), (3, Some(Completed)));
    assert_eq!(w.p().annotations["floor.resize-agent/app"], "237Mi");
    assert_eq!([RESCUE, TEMPLATE, USAGE].map(|key| w.p().annotations.contains_key(key)), [true, false, true]);
    assert!(w.p().api_writes < 22, "{}", w.p().api_writes);
    w.faults.refused_annotation = None;
    w.run(300.0);
    assert!(w.p().annotations.contains_key(TEMPLATE));
}

#[test]
fn a_pod_at_rest_costs_one_step_for_each_sweep() {
    let mut w = started_in(World::new(""));
    w.run(600.0);
    let before = w.p().steps;
    w.run(600.0);
    assert!((60..=65).contains(&(w.p().steps - before)), "{}", w.p().steps - before);
}
