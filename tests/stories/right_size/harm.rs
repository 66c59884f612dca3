//! What keeps `Apply` from a value, and what makes it put one back.

use super::{APPLY, BURSTABLE, governed, sized};
use crate::model::{HarmReport, Lru, Symptom, annotations};
use crate::world::pod::resources;
use crate::world::prelude::*;

const SIZED: &str = "cpu=125m/2 memory=125Mi/1Gi";

fn restart(w: &mut World) {
    let now = w.now;
    w.p().restart("app", now);
    w.run(60.0);
}

fn harm(w: &mut World) -> Option<Symptom> {
    let report = HarmReport::parse(w.p().annotations.get(annotations::HARM)?, "p")?;
    report.harm(w.now)
}

#[test]
fn two_restarts_soon_after_a_lowering_put_the_size_back_for_an_hour() {
    let mut w = sized(BURSTABLE, APPLY);
    restart(&mut w);
    assert_eq!((harm(&mut w), w.p().requests().1), (None, 125));
    restart(&mut w);
    assert_eq!(harm(&mut w), Some(Symptom::Restarted));
    w.p().rests_at(BURSTABLE);
    w.restart_with_history();
    w.run(3000.0);
    w.p().rests_at(BURSTABLE);
    w.run(1200.0);
    assert_eq!(w.p().requests().1, 125);
}

#[test]
fn a_lasting_loss_of_readiness_is_harm_and_a_brief_one_is_not() {
    for (seconds, symptom, size) in [(10.0, None, SIZED), (45.0, Some(Symptom::Unready), BURSTABLE)] {
        let mut w = sized(BURSTABLE, APPLY);
        w.p().set_ready(false);
        w.run(seconds);
        w.p().set_ready(true);
        w.run(30.0);
        assert_eq!(harm(&mut w), symptom);
        w.p().rests_at(size);
    }
}

#[test]
fn restarts_long_after_a_lowering_are_no_harm() {
    let mut w = sized(BURSTABLE, APPLY);
    w.run(900.0);
    (0..3).for_each(|_| restart(&mut w));
    assert_eq!((harm(&mut w), w.p().requests().1), (None, 125));
}

#[test]
fn what_restarts_or_is_unready_is_not_lowered() {
    let mut w = governed(BURSTABLE, APPLY);
    for _ in 0..10 {
        w.run(20.0);
        restart(&mut w);
    }
    assert_eq!((harm(&mut w), w.p().api.generation), (None, 1));

    for is_ready in [false, true] {
        let mut w = governed(BURSTABLE, APPLY);
        w.run(40.0);
        w.p().set_ready(is_ready);
        w.run(160.0);
        assert_eq!(w.p().api.generation > 1, is_ready);
        w.run(740.0);
        assert_eq!((harm(&mut w), w.p().api.generation > 1), (None, is_ready));
    }
}

#[test]
fn a_value_that_is_read_through_the_downward_api_stays() {
    for (field, size) in [
        ("requests.memory", "cpu=125m/2 memory=768Mi/1Gi"),
        ("requests.cpu", "cpu=1/2 memory=125Mi/1Gi"),
        ("limits.memory", SIZED),
    ] {
        let mut w = governed(BURSTABLE, APPLY);
        w.p().reads(field);
        w.run(120.0);
        w.p().rests_at(size);
    }
}

#[test]
fn a_size_goes_back_when_the_pod_gets_advice_only() {
    let suspended = "{suspended: {symptom: Replaced, until: '2099-01-01T00:00:00Z'}}";
    for (cause, words) in [("{controller: {group: example.com, kind: Stack}}", "Stack"), (suspended, "were replaced")] {
        let mut w = sized(BURSTABLE, APPLY);
        w.p().govern(&format!("{APPLY}\nadviceOnly: {cause}"));
        w.run(600.0);
        w.p().rests_at(BURSTABLE);
        assert!(w.p().events("ContainerOffBaseline").iter().any(|event| event.contains(words)), "{:?}", w.p().events);
        assert_eq!(w.p().usage().advice.requests.memory, Some(Bytes::mib(125)));
    }
}

#[test]
fn nothing_is_sent_that_the_kubelet_would_refuse() {
    let mut w = governed(BURSTABLE, APPLY);
    w.node.defers_resizes = true;
    w.start_agent();
    w.run(600.0);
    assert_eq!(w.p().api.generation, 1);

    let mut w = governed("cpu=1/2 memory=256Mi/256Mi", APPLY);
    w.node.has_swap = true;
    w.start_agent();
    w.run(600.0);
    w.p().rests_at("cpu=125m/2 memory=256Mi/256Mi");
}

/// That LRU calls a file inactive however often it is read.
#[test]
fn under_the_multi_generational_lru_the_cache_of_a_busy_container_counts() {
    for (demand, request) in [(100, 350..500), (0, 100..130)] {
        let mut w = governed(BURSTABLE, APPLY);
        w.p().cache(250);
        w.kernel.lru = Lru::MultiGenerational;
        w.p().cgroup("app").cpu_demand = MilliCpu(demand);
        w.run(600.0);
        assert!(request.contains(&w.p().requests().1), "{:?} at {demand}m", w.p().requests());
    }
}

#[test]
fn dirty_pages_raise_no_request() {
    let mut w = governed("cpu=1/2 memory=128Mi/1Gi", APPLY);
    w.p().cache(600).cgroup("app").dirty = Bytes::mib(200);
    w.run(600.0);
    assert!(w.p().requests().1 <= 128, "{:?}", w.p().requests());
    w.p().heap(Heap::Steady(200));
    w.run_until(60.0, |w| w.p().requests().1 >= 200);
}

#[test]
fn a_request_follows_a_users_lower_limit_and_its_baseline_stays() {
    let mut w = governed("cpu=1/2 memory=64Mi/1Gi", "rightSize: {'*': {mode: Apply, learn: 1m, min: {memory: 400Mi}}}");
    w.run(120.0);
    assert_eq!(w.p().requests().1, 400);
    w.p().request("memory=/256Mi");
    w.run(60.0);
    let (spec, baseline) = (w.p().api.spec().of("app"), w.p().api.status().unwrap().baseline.of("app"));
    assert!(spec.limits.memory == Some(Bytes::mib(256)) && spec.requests.memory < spec.limits.memory, "{spec:?}");
    assert_eq!(baseline, resources("cpu=1/2 memory=64Mi/256Mi"));
}

#[test]
fn a_request_that_a_quota_needs_back_stays_back_whatever_the_min() {
    let policy = "rightSize: {'*': {mode: Apply, learn: 1m, min: {memory: 400Mi}}}";
    let mut w = sized("memory=128Mi/1Gi", policy);
    w.p().govern(&format!("{policy}\noverQuota: [requests.memory]"));
    w.run(600.0);
    assert_eq!((w.p().requests().1, w.p().api.generation), (128, 3));
}
