//! `oom_score_adj`, on a node with a capacity of 10,000 MiB.

use crate::model::Role;
use crate::model::runtime::{Observation, OomScore, Order, RuntimeNews};
use crate::world::prelude::*;

/// The last score that is ordered for one container, after a resize.
fn score_after(size: &str, change: &str, container: &str, prepare: fn(&mut World)) -> Option<Order> {
    let mut w = World::new("");
    w.add("p", size);
    prepare(&mut w);
    w.run(60.0);
    w.hear(container, RuntimeNews::Seen(Box::new(Observation { run: "0".into(), ..Observation::default() })));
    w.run(20.0);
    assert_eq!(w.p().orders, [], "before any resize");
    w.patch("p", change);
    w.run(60.0);
    w.p().orders.last().copied()
}

#[test]
fn it_follows_the_request_by_the_kubelets_formula() {
    for (request, score) in [("2505Mi", 750), ("5Mi", 999)] {
        let found = score_after("memory=100Mi/4Gi", &format!("memory={request}/"), "app", |_| {});
        assert_eq!(found, Some(Order::OomScore(OomScore(score))));
    }
    let as_sidecar = |w: &mut World| w.p().touch().containers[1].role = Role::Sidecar;
    let found = score_after("app: memory=100Mi/4Gi; side: memory=50Mi/1Gi", "memory=1000Mi/", "side", as_sidecar);
    assert_eq!(found, Some(Order::OomScore(OomScore(900))));
}

#[test]
fn a_guaranteed_or_node_critical_pod_keeps_its_own() {
    assert_eq!(score_after("cpu=1/1 memory=1Gi/1Gi", "memory=2Gi/2Gi", "app", |_| {}), None);
    assert_eq!(score_after("memory=1Gi/4Gi", "memory=2Gi/", "app", |w| w.p().touch().priority = 2_000_001_000), None);
}
