//! Rescue, the guard and consent, by a policy or with factors.

use crate::model::{RescueStatus, Sizes, annotations};
use crate::world::prelude::*;

const FOURFOLD: &str = "rescue: {'*': {max: {memory: 4x}}}";

fn reach(w: &mut World) -> Sizes {
    RescueStatus::parse(&w.p().annotations[annotations::RESCUE], "p").unwrap().reach
}

fn sizes(text: &str) -> Sizes {
    crate::world::pod::sizes(text)
}

#[test]
fn a_policy_rescues_every_container_with_no_watch_and_its_removal_gives_it_back() {
    let mut w = World::new("shrink: {history: 2m}");
    w.add("p", "app: memory=64Mi/256Mi; proxy: memory=16Mi/64Mi").govern(FOURFOLD);
    w.run(15.0);
    w.p().heap(Heap::Climb { to: 900, per_second: 100 });
    w.p().heaps.insert("proxy".into(), Heap::Climb { to: 220, per_second: 20 });
    w.run(30.0);
    w.p().rests_at("app: memory=/1Gi; proxy: memory=/256Mi");
    assert_eq!(w.watched, [""; 0]);

    w.p().remove("policy");
    w.run(300.0);
    w.p().rests_at("app: memory=/1Gi; proxy: memory=/256Mi");
    w.p().heaps.values_mut().for_each(|heap| *heap = Heap::Steady(20));
    w.run(400.0);
    w.p().rests_at("app: memory=/256Mi; proxy: memory=/64Mi");
}

#[test]
fn a_factor_is_of_the_users_size_and_never_of_a_rescued_one() {
    for by_policy in [true, false] {
        let mut w = World::new("");
        let pod = w.add("p", "memory=64Mi/256Mi").heap(Heap::Climb { to: 440, per_second: 50 });
        if by_policy {
            pod.govern("rescue: {'*': {max: {memory: 2x}}}");
        } else {
            pod.annotate("max", r#"{"*": {"limits": {"memory": "2x"}}}"#);
        }
        w.run(30.0);
        w.start_agent();
        w.run(30.0);
        w.p().rests_at("memory=/512Mi");
        assert_eq!(reach(&mut w), sizes("memory=/512Mi"));
        w.patch("p", "memory=/600Mi");
        w.run(5.0);
        assert_eq!(reach(&mut w), sizes("memory=/1200Mi"));
    }
}

#[test]
fn an_annotation_replaces_the_whole_block_unless_it_has_a_mistake() {
    let mut w = World::new("");
    w.add("p", "app: memory=/256Mi; proxy: memory=/64Mi").govern(FOURFOLD);
    for (max, wanted) in [
        ("app: {limits: {memory: 2x}}", "app: memory=/512Mi"),
        ("{'*': {limits: {memory: 1Gi}}, app: {}}", "proxy: memory=/1Gi"),
        ("*: {limits: {memory: 2x}}", "app: memory=/1Gi; proxy: memory=/256Mi"),
    ] {
        w.p().annotate("max", max);
        w.run(5.0);
        assert_eq!(reach(&mut w), sizes(wanted), "{max}");
    }
    assert!(matches!(w.p().events("ResizeAnnotationInvalid")[..], [event] if event.contains("\"*\" in quotes")));
}

#[test]
fn a_request_takes_no_factor() {
    let mut w = World::new("");
    w.add("p", "memory=/256Mi").annotate("request", "app: {limits: {memory: 2x}}");
    w.run(1.0);
    w.p().says(InvalidRequest, &["2x is a factor"]);
}

#[test]
fn a_ceiling_for_every_container_says_once_which_it_misses() {
    let mut w = World::new("");
    w.add("p", "app: memory=64Mi/; bare: cpu=10m/").govern("rescue: {'*': {max: {cpu: 2x, memory: 4x}}}");
    w.run(60.0);
    assert_eq!(reach(&mut w), sizes("app: memory=256Mi/"));
    let words = ["ResizePolicy/web", "app has no cpu limit", "bare has neither"];
    let events = w.p().events("ContainerRescueSkipped");
    assert!(matches!(events[..], [event] if words.iter().all(|word| event.contains(word))), "{events:?}");
    assert_eq!(w.p().events("ResizeAnnotationInvalid"), [""; 0]);
}

#[test]
fn a_copied_policy_does_nothing_and_a_later_one_says_so() {
    for (from, to, events) in [("\"uid\":\"p\"", "\"uid\":\"q\"", 0), ("\"version\":1", "\"version\":2", 1)] {
        let mut w = World::new("");
        let text = w.add("p", "memory=64Mi/256Mi").govern(FOURFOLD).annotations[annotations::POLICY].replace(from, to);
        w.p().annotate("policy", &text).heap(Heap::Climb { to: 300, per_second: 20 });
        w.run(30.0);
        assert_eq!((w.p().kills, w.p().api.generation), (1, 1));
        assert_eq!(w.p().events("ResizeAnnotationInvalid").len(), events);
    }
}

#[test]
fn the_pods_own_word_on_the_guard_beats_its_policys() {
    for (enabled, own, has_floors) in
        [(true, "", true), (true, "false", false), (false, "true", true), (false, "", false)]
    {
        let mut w = World::new("");
        w.add("p", "memory=64Mi/256Mi").govern(&format!("guard: {{enabled: {enabled}}}"));
        if !own.is_empty() {
            w.p().annotate("guard", own);
        }
        w.run(5.0);
        assert_eq!(!w.p().api.annotations.floors.is_empty(), has_floors, "{enabled} {own}");
    }
}

#[test]
fn a_policys_guard_samples_fast_only_where_a_peak_could_hide() {
    let mut w = World::new("");
    w.kernel.resets_peak = false;
    w.add("p", "memory=64Mi/1Gi").govern("guard: {enabled: true}").cache(500);
    w.run(60.0);
    let before = w.p().steps;
    w.run(600.0);
    assert!(w.p().steps - before < 100, "{}", w.p().steps - before);
    w.p().cache(0).heap(Heap::Pulse { low: 20, high: 300, period: 7050 });
    w.run(60.0);
    assert!(w.p().api.annotations.floors["app"] > Bytes::mib(300));
}

#[test]
fn the_policy_brings_the_namespaces_vpa_and_limit_range() {
    let mut w = World::new("");
    w.add("p", "memory=64Mi/256Mi").govern(&format!("{FOURFOLD}\nlimitRanges: [{{max: {{memory: 500Mi}}}}]"));
    w.run(5.0);
    assert_eq!(reach(&mut w), sizes("memory=/500Mi"));
    w.p().govern(&format!("{FOURFOLD}\nvpa: {{name: web, evicts: true}}"));
    w.run(5.0);
    assert_eq!((reach(&mut w), w.watched.len()), (Sizes::default(), 0));
    assert!(matches!(w.p().events("ResizeOwnedByVPA")[..], [event] if event.contains("rescue in ResizePolicy/web")));
}

#[test]
fn a_pod_that_follows_a_vpa_keeps_its_watch_under_a_policy() {
    let mut w = World::new("");
    w.add("p", "memory=64Mi/256Mi").govern(FOURFOLD).annotate("vpa", "web");
    w.run(1.0);
    assert_eq!(w.watched, ["default"]);
    w.p().remove("vpa");
    w.run(1.0);
    assert_eq!(w.watched, [""; 0]);
}

#[test]
fn a_pod_yields_down_to_its_factor_and_no_further() {
    for (growth, outcome, left) in [("cpu=3500m/", Completed, "cpu=500m/"), ("cpu=3600m/", Deferred, "cpu=2/")] {
        let mut w = World::new("preemption: {mode: Shrink}");
        w.add("low", "cpu=2/").govern("yield: {'*': {min: {cpu: 0.25x}}}");
        w.add("p", "cpu=2/").touch().priority = 100;
        w.run(60.0);
        w.p().request(growth);
        w.run(20.0);
        assert_eq!(w.p().reason(), Some(outcome));
        w.pod("low").rests_at(left);
    }
}

#[test]
fn a_cpu_rescue_moves_no_request_that_an_hpa_divides_by_and_nothing_in_an_operators_pod() {
    for (more, size) in [
        ("", "cpu=400m/400m"),
        ("hpa: [{name: web, resource: cpu}]", "cpu=100m/100m"),
        ("adviceOnly: {controller: {group: example.com, kind: Stack}}", "cpu=100m/100m"),
    ] {
        let mut w = World::new("");
        let policy = format!("rescue: {{'*': {{max: {{cpu: 4x, memory: 4x}}}}}}\n{more}");
        w.add("p", "cpu=100m/100m memory=256Mi/256Mi").govern(&policy).cgroup("app").cpu_demand = MilliCpu(2000);
        w.run(120.0);
        w.p().rests_at(size);
        w.p().heap(Heap::Climb { to: 400, per_second: 50 });
        w.run(30.0);
        assert_eq!((w.p().kills, w.p().app().heap), (0, Bytes::mib(400)));
    }
}
