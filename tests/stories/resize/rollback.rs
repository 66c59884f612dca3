//! A status annotation that a later release has written.

use serde_json::{Value, json};

use crate::model::annotations;
use crate::world::prelude::*;

/// Stops the agent, and changes the status as a later release might have written it.
fn rewrite_status(w: &mut World, changes: &Value) {
    w.kill_agent();
    let mut status: Value = serde_json::from_str(&w.p().annotations[annotations::STATUS]).unwrap();
    status.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    w.p().annotate("status", &status.to_string());
}

#[test]
fn a_request_that_failed_for_an_unknown_reason_is_not_tried_again() {
    let mut w = World::with("memory=64Mi/512Mi", Heap::Steady(300), 0);
    w.p().request("memory=/256Mi").annotate("timeout", "10s");
    w.run(15.0);
    w.p().says(MemoryInUse, &[]);

    rewrite_status(&mut w, &json!({"outcome": "YetToCome"}));
    w.p().heap(Heap::Steady(20)).annotate("timeout", "5m").cgroup("app").peak = None;
    w.run(1.0);
    w.start_agent();
    w.run(120.0);
    w.p().rests_at("memory=/512Mi");
}

#[test]
fn the_baseline_outlives_a_source_an_outcome_or_a_field_that_is_unknown() {
    let later_releases = [
        json!({"source": "YetToCome"}),
        json!({"outcome": "YetToCome"}),
        json!({"source": "GiveBack", "requester": "YetToCome"}),
        json!({"source": {"kind": "YetToCome"}, "outcome": 7, "requester": {}, "yetToCome": [1]}),
    ];
    for changes in later_releases {
        let mut w = World::new("shrink: {observe: 5s, history: 1m}");
        w.add("p", "memory=64Mi/256Mi").annotate_sizes("max", "memory=/512Mi");
        w.p().heap(Heap::Climb { to: 300, per_second: 50 });
        w.run(20.0);
        w.p().rests_at("memory=/512Mi");

        rewrite_status(&mut w, &changes);
        w.p().heap(Heap::Steady(20)).cgroup("app").peak = None;
        w.run(1.0);
        w.start_agent();
        w.run(120.0);
        assert_eq!(w.p().app().max, mib(256), "{changes}");
        w.p().rests_at("memory=/256Mi");
    }
}
