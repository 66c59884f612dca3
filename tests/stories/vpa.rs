//! Under a VPA that updates, and following one that does not.

use crate::model::{
    Actuation, LimitRange, NodeEvent, Owner, Recommendation, SizeBounds, Time, Vpa, VpaMode, VpaPolicy, WatchEvent,
};
use crate::world::pod::resources;
use crate::world::prelude::*;

fn deployment(name: &str) -> Owner {
    Owner { kind: "Deployment".into(), name: name.into() }
}

/// `advice` gives the target as requests. The bounds are a quarter under and over it.
fn vpa(mode: VpaMode, advice: &str, policy: VpaPolicy) -> Vpa {
    let target = resources(advice).requests;
    let scaled = |quarters| crate::model::Quantities {
        cpu: target.cpu.map(|cpu| cpu.scaled(quarters, 4)),
        memory: target.memory.map(|memory| memory.scaled(quarters, 4)),
    };
    let recommendations = [("app".into(), Recommendation { target, lower: scaled(3), upper: scaled(5) })].into();
    Vpa {
        name: "web".into(),
        created: Time::default(),
        target: deployment("web"),
        mode,
        policies: [("*".into(), policy)].into(),
        recommendations,
    }
}

fn web(size: &str) -> World {
    let mut w = World::with(size, Heap::Steady(60), 0);
    w.p().touch().owner = Some(Owner { kind: "ReplicaSet".into(), name: "web-5d9".into() });
    w.p().grandparent = Some(deployment("web"));
    w
}

fn show(w: &mut World, vpa: Vpa) {
    w.tell(NodeEvent::Vpa("default".into(), WatchEvent::Present(Box::new(vpa))));
}

fn following(size: &str, advice: &str, policy: VpaPolicy) -> World {
    let mut w = web(size);
    w.p().annotate("vpa", "web");
    show(&mut w, vpa(VpaMode::Off, advice, policy));
    w
}

#[test]
fn vpas_patch_is_done_and_the_kubelets_error_cleared_within_its_loop_even_with_no_history() {
    let mut w = World::new("");
    w.add("p", "cpu=100m/200m memory=512Mi/1Gi").heap(Heap::Steady(60)).cache(600).reread = Some(Bytes::mib(600));
    w.tick();
    w.patch("p", "cpu=250m/500m memory=128Mi/256Mi");
    w.run(40.0);
    assert_eq!((w.p().reason(), &w.pods["p"].api.kubelet.actuation), (Some(Completed), &Actuation::Idle));
}

#[test]
fn an_updating_vpa_makes_the_annotations_inert_with_two_exceptions() {
    let requests_only = VpaPolicy { requests_only: true, ..VpaPolicy::default() };
    for (mode, policy, rescues, guards) in [
        (VpaMode::Evicting, VpaPolicy::default(), false, false),
        (VpaMode::Evicting, requests_only, true, false),
        (VpaMode::InPlace, VpaPolicy::default(), false, true),
        (VpaMode::Initial, VpaPolicy::default(), true, true),
    ] {
        let mut w = web("memory=64Mi/256Mi");
        w.p().annotate_sizes("max", "memory=/1Gi").annotate("guard", "true");
        w.run(5.0);
        show(&mut w, vpa(mode, "memory=64Mi/", policy));
        w.run(5.0);
        w.p().heap(Heap::Steady(240));
        w.run(60.0);
        assert_eq!((w.p().api.generation > 1, !w.p().api.annotations.floors.is_empty()), (rescues, guards), "{mode}");
        assert_eq!(w.p().events("ResizeOwnedByVPA").len(), usize::from(mode != VpaMode::Initial));
    }
}

#[test]
fn a_namespace_is_watched_only_while_a_pod_in_it_needs_that() {
    let mut w = web("memory=/256Mi");
    assert!(w.watched.is_empty());
    w.p().annotate("guard", "true");
    w.tick();
    assert_eq!(w.watched, ["default"]);
    w.delete("p");
    w.tick();
    assert!(w.watched.is_empty());
}

#[test]
fn growth_is_followed_and_a_shrink_stops_at_the_least_limit() {
    let mut w = following("cpu=100m/200m memory=128Mi/256Mi", "cpu=300m/ memory=400Mi/", VpaPolicy::default());
    w.run(5.0);
    w.p().rests_at("cpu=300m/600m memory=400Mi/800Mi");
    w.p().heap(Heap::Steady(300));
    show(&mut w, vpa(VpaMode::Off, "cpu=600m/ memory=100Mi/", VpaPolicy::default()));
    w.run(100.0);
    assert_eq!(w.p().api.generation, 2, "the cool-down");
    w.run(200.0);
    w.p().rests_at("cpu=600m/1200m memory=160Mi/320Mi");
}

#[test]
fn a_file_that_was_written_minutes_ago_does_not_hold_up_the_follower() {
    let mut w = web("memory=400Mi/800Mi");
    w.p().cache(300).cgroup("app").dirty = Bytes::mib(300);
    w.run(20.0);
    w.p().cgroup("app").dirty = Bytes::ZERO;
    w.run(120.0);
    w.p().annotate("vpa", "web");
    show(&mut w, vpa(VpaMode::Off, "memory=100Mi/", VpaPolicy::default()));
    w.run(300.0);
    w.p().rests_at("memory=100Mi/200Mi");
}

#[test]
fn the_follower_keeps_the_limit_above_the_start_up_peak() {
    let mut w = web("memory=400Mi/800Mi");
    w.p().heap(Heap::Steady(500));
    w.run(30.0);
    w.p().heap(Heap::Steady(60));
    w.run(4000.0);
    w.p().annotate("vpa", "web");
    show(&mut w, vpa(VpaMode::Off, "memory=100Mi/", VpaPolicy::default()));
    w.run(300.0);
    assert!((mib(520)..mib(540)).contains(&w.p().app().max), "{:?}", w.p().app().maxima);
}

#[test]
fn the_follower_stays_above_a_start_up_peak_that_may_have_been_dirty_pages() {
    let mut w = web("memory=400Mi/900Mi");
    w.p().heap(Heap::Steady(60)).request("memory=/800Mi");
    w.run(4000.0);
    w.upgrade_with_start_up_peak(500);
    w.p().annotate("vpa", "web");
    show(&mut w, vpa(VpaMode::Off, "memory=100Mi/", VpaPolicy::default()));
    w.run(4000.0);
    assert!((mib(520)..mib(540)).contains(&w.p().app().max), "{:?}", w.p().app().maxima);
}

#[test]
fn the_follower_honours_bounds_policies_ratio_and_class() {
    let policy = VpaPolicy::default;
    let burstable = "cpu=100m/1 memory=128Mi/256Mi";
    for (size, advice, policy, result) in [
        (burstable, "cpu=110m/ memory=150Mi/", policy(), burstable),
        (burstable, "cpu=2/", VpaPolicy { off: true, ..policy() }, burstable),
        (burstable, "cpu=2/", VpaPolicy { max_allowed: resources("cpu=200m/").requests, ..policy() }, "cpu=200m/2"),
        (burstable, "cpu=10m/", VpaPolicy { min_allowed: resources("cpu=50m/").requests, ..policy() }, "cpu=50m/500m"),
        (
            burstable,
            "cpu=2/ memory=1Gi/",
            VpaPolicy { resources: Some(vec!["memory".into()]), ..policy() },
            "cpu=100m/1 memory=1Gi/2Gi",
        ),
        (burstable, "cpu=2/", VpaPolicy { requests_only: true, ..policy() }, "cpu=1/1"),
        ("cpu=1/1 memory=256Mi/256Mi", "memory=500M/", policy(), "memory=500M/500M"),
        ("cpu=1/1 memory=256Mi/256Mi", "cpu=100m/", VpaPolicy { requests_only: true, ..policy() }, "cpu=1/1"),
    ] {
        let mut w = following(size, advice, policy);
        w.run(300.0);
        w.p().rests_at(result);
        assert!(w.p().api.generation <= 2);
    }
}

#[test]
fn a_limit_range_caps_the_limit_and_the_request_keeps_its_ratio() {
    let mut w = following("memory=128Mi/256Mi", "memory=2Gi/", VpaPolicy::default());
    let containers = vec![SizeBounds { max: resources("memory=1Gi/").requests, ..SizeBounds::default() }];
    w.tell(NodeEvent::LimitRange(
        "default".into(),
        WatchEvent::Present(LimitRange { name: "caps".into(), pods: Vec::new(), containers }),
    ));
    w.run(300.0);
    w.p().rests_at("memory=512Mi/1Gi");
    assert_eq!(w.p().api.generation, 2);
}

#[test]
fn a_vpa_that_is_missing_or_about_another_workload_is_not_followed() {
    for (name, owner, words) in
        [("api", "web", "no VerticalPodAutoscaler \"api\""), ("web", "api", "does not own this Pod")]
    {
        let mut w = following("memory=128Mi/256Mi", "memory=2Gi/", VpaPolicy::default());
        w.p().annotate("vpa", name).grandparent = Some(deployment(owner));
        w.run(60.0);
        assert!(matches!(w.p().events("ResizeAnnotationInvalid")[..], [event] if event.contains(words)));
        assert_eq!(w.p().api.generation, 1);
    }
}

#[test]
fn the_follower_and_rescue_do_not_undo_each_other() {
    for size in ["cpu=1/1 memory=256Mi/256Mi", "memory=128Mi/256Mi"] {
        let advice = format!("memory={}/", resources(size).requests.memory.unwrap());
        let mut w = following(size, &advice, VpaPolicy::default());
        w.p().annotate_sizes("max", "memory=/1Gi").heap(Heap::Steady(235));
        w.run(900.0);
        assert!(w.p().api.generation == 2 && w.p().app().max > mib(300), "{:?}", w.p().app().maxima);
    }
}
