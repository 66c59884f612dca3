//! The agent's part: it records the template, and resizes a Pod that no admission policy has sized.

use serde_json::{Value, json};

use crate::model::{CallError, Given, Owner, Phase, Scope, TemplateRecord, UsageReport, annotations};
use crate::world::pod::resources;
use crate::world::prelude::*;

const TEMPLATE: &str = "cpu=500m/1 memory=256Mi/512Mi";
const APPLY: &str = "policies: [ResizePolicy/web]\nrightSize: {'*': {mode: Apply}}";

fn replica(size: &str) -> World {
    let mut w = World::new("");
    w.add("p", size).heap(Heap::Steady(100)).api.owner = Some(Owner { kind: "StatefulSet".into(), name: "db".into() });
    w
}

fn keep(size: &str) -> String {
    let keep = json!({"container": "app", "template": resources(TEMPLATE), "kept": resources(size)});
    format!("workload: {}", json!({"name": "statefulset-db", "keep": [keep]}))
}

fn start(size: &str) -> String {
    let template = resources(TEMPLATE);
    let offer = json!({"container": "app", "template": template, "chosen": template, "size": resources(size), "guaranteed": false});
    format!("{APPLY}\nworkload: {}", json!({"name": "statefulset-db", "start": [offer]}))
}

fn record(w: &mut World) -> TemplateRecord {
    TemplateRecord::parse_all(&w.p().annotations[annotations::TEMPLATE]).remove(0)
}

fn baseline(w: &mut World) -> Value {
    json!(w.p().api.status().unwrap().baseline.of("app"))
}

#[test]
fn the_template_is_recorded_once_a_pod_leaves_it_and_outlasts_the_agent() {
    let mut w = replica(TEMPLATE);
    w.run(30.0);
    assert_eq!(w.p().api_writes, 0);
    for limit in ["memory=/1Gi", "memory=/2Gi"] {
        w.p().request(limit);
        w.run(10.0);
        w.start_agent();
    }
    w.p().govern(APPLY);
    w.run(10.0);
    assert_eq!(record(&mut w).template, resources(TEMPLATE));
}

#[test]
fn a_template_that_is_not_known_is_not_guessed() {
    for was_resized_unseen in [true, false] {
        let mut w = replica(TEMPLATE);
        w.kill_agent();
        if was_resized_unseen {
            w.patch("p", "memory=/1Gi");
        }
        w.run(10.0);
        w.start_agent();
        w.p().govern(APPLY);
        w.run(10.0);
        assert_eq!(w.p().annotations.contains_key(annotations::TEMPLATE), !was_resized_unseen);
    }
}

#[test]
fn a_kept_growth_comes_before_the_first_start_and_before_a_boost() {
    let mut w = replica(TEMPLATE);
    let pod = w.p().govern(&format!("boost: {{'*': {{cpu: 2x}}}}\n{}", keep("memory=768Mi/1Gi")));
    pod.cgroups.retain(|scope, _| *scope == Scope::Pod);
    pod.touch().phase = Phase::Pending;
    pod.api.containers[0].running = None;
    w.run(0.5);
    assert_eq!(w.p().api.spec().of("app").pair(), (Some(Bytes::mib(768)), Some(Bytes::mib(1024))));
    let now = w.now;
    w.p().touch().phase = Phase::Running;
    w.p().set_ready(false).restart("app", now);
    w.run(3.0);
    assert_eq!(w.p().api.spec().of("app").limits.cpu, Some(MilliCpu(2000)));
}

#[test]
fn a_kept_size_is_applied_once_and_only_on_its_own_template() {
    let mut w = replica(TEMPLATE);
    w.p().govern(&keep("memory=/1Gi"));
    w.run(10.0);
    w.p().rests_at("cpu=500m/1 memory=256Mi/1Gi");
    assert_eq!(baseline(&mut w)["limits"]["memory"], "1Gi");
    w.patch("p", "memory=/2Gi");
    w.run(10.0);
    w.start_agent();
    w.run(600.0);
    w.p().rests_at("memory=256Mi/2Gi");
    assert!(!w.p().annotations.contains_key(annotations::USAGE));

    let mut w = replica("cpu=500m/1 memory=256Mi/600Mi");
    w.p().govern(&keep("memory=/1Gi"));
    w.run(60.0);
    assert_eq!(w.p().api.generation, 1);
}

#[test]
fn a_kept_size_that_a_rescue_has_reached_already_is_not_given_back() {
    let rescue = "rescue: {'*': {max: {memory: 1Gi}}}";
    for restarts_before in [false, true] {
        let mut w = replica(TEMPLATE);
        w.p().govern(rescue).heap(Heap::Climb { to: 900, per_second: 100 });
        w.run(60.0);
        if restarts_before {
            w.start_agent();
        }
        w.p().govern(&format!("{rescue}\n{}", keep("memory=/1Gi"))).heap(Heap::Steady(100));
        w.run(10.0);
        w.start_agent();
        w.run(1.5 * 3600.0);
        w.p().rests_at("memory=/1Gi");
    }
}

#[test]
fn a_kept_shrink_waits_for_the_heap_and_holds_up_no_growth() {
    let mut w = replica(TEMPLATE);
    w.run(310.0);
    w.p().heap(Heap::Steady(400)).govern(&keep("cpu=1/2 memory=128Mi/256Mi"));
    w.run(200.0);
    assert_eq!((w.p().api.spec().of("app"), w.p().kills), (resources("cpu=1/2 memory=256Mi/512Mi"), 0));
    w.p().heap(Heap::Steady(100));
    w.run(3.0 * 3600.0);
    w.p().rests_at("cpu=1/2 memory=128Mi/256Mi");
}

#[test]
fn no_running_container_is_restarted_for_a_kept_size() {
    let mut w = replica(TEMPLATE);
    w.p().govern(&keep("cpu=/2 memory=/1Gi")).api.containers[0].restarts_for = vec!["memory"];
    w.run(60.0);
    w.p().rests_at("cpu=500m/2 memory=256Mi/512Mi");
    assert!(matches!(w.p().events("ContainerKeptSizeSkipped")[..], [event] if event.contains("512Mi -> 1Gi")));
}

#[test]
fn only_a_new_pod_gets_a_learned_size_and_that_is_no_baseline() {
    for (age, end) in [(0.0, "cpu=50m/1 memory=150Mi/700Mi"), (130.0, TEMPLATE)] {
        let mut w = replica(TEMPLATE);
        w.run(age);
        w.p().govern(&start("cpu=50m/1 memory=150Mi/700Mi"));
        w.run(600.0);
        assert_eq!(w.p().api.spec().of("app"), resources(end));
        assert!(age > 0.0 || baseline(&mut w) == json!(resources(TEMPLATE)));
    }
}

#[test]
fn a_pod_that_was_created_with_a_learned_size_keeps_it_only_under_apply() {
    let size = "cpu=50m/1 memory=150Mi/512Mi";
    for (policy, end) in [(Some(APPLY), size), (None, TEMPLATE)] {
        let mut w = replica(size);
        let given = Some(Given { size: resources(size), chosen: resources(TEMPLATE) });
        w.p().annotate(
            "template",
            &TemplateRecord { given, ..TemplateRecord::new("app", resources(TEMPLATE)) }.to_line(),
        );
        w.run(60.0);
        assert_eq!(w.p().api.generation, 1);
        if let Some(policy) = policy {
            w.p().govern(policy);
        }
        w.run(600.0);
        assert_eq!(w.p().api.spec().of("app"), resources(end));
    }
}

#[test]
fn a_rescue_and_a_kill_each_say_which_limit_was_needed() {
    let rescue = "policies: [ResizePolicy/web]\nrescue: {'*': {max: {memory: 4x}}}";
    for (policy, needed) in [(rescue, Some(805)), (APPLY, Some(768)), ("policies: [ResizePolicy/web]", None)] {
        let mut w = replica(TEMPLATE);
        w.p().govern(policy);
        w.run(15.0);
        w.p().heap(Heap::Climb { to: 700, per_second: 400 }).back_off = Some(std::time::Duration::from_mins(5));
        w.run(15.0);
        let report = UsageReport::parse(&w.p().annotations[annotations::USAGE], "p").unwrap();
        assert_eq!(report.containers["app"].needed_limit, needed.map(Bytes::mib), "{policy}");
    }
}

#[test]
fn a_guaranteed_limit_stays_above_the_peak_of_an_earlier_pod() {
    let mut w = replica("cpu=1/1 memory=768Mi/768Mi");
    let opted_in = "rightSize: {'*': {mode: Apply, learn: 1m, guaranteed: true}}\nrescue: {'*': {max: {memory: 1x}}}";
    w.p().govern(&format!("{opted_in}\nworkload: {{name: statefulset-db, peaks: {{app: 400Mi}}}}"));
    w.add_reserve("10%");
    w.run(200.0);
    w.p().rests_at("memory=460Mi/460Mi");
}

#[test]
fn an_annotation_that_was_refused_is_written_once_it_is_allowed() {
    let mut w = replica(TEMPLATE);
    w.faults.publications = Some(CallError::Rejected("not yet".into()));
    w.p().govern("rescue: {'*': {max: {memory: 1Gi}}}");
    w.run(30.0);
    assert!(!w.p().annotations.contains_key(annotations::RESCUE));
    w.faults.publications = None;
    w.run(60.0);
    assert!(w.p().annotations.contains_key(annotations::RESCUE));
    assert_eq!(record(&mut w).template, resources(TEMPLATE));
}
