//! A runtime at its own cap.

use std::collections::BTreeSet;

use super::{collect, counters, governed, jvm, other, strain};
use crate::model::runtime::RuntimeKind;
use crate::model::{ExhaustionState, Phase, annotations};
use crate::world::prelude::*;

const EXHAUSTED: &str = "ContainerHeapExhausted";
const HALF: &str = "-XX:MaxRAMPercentage=50";
const SIZE: &str = "memory=64Mi/256Mi";
const RESCUE: &str = "rescue: {'*': {max: {memory: 4x}}}";
const QUICK: &str = "shrink: {history: 2m}";

/// A run of a JVM that dies at its cap. Its last counters come after the status, or after the next run's first.
fn die(w: &mut World, options: &str, cap: u64, are_counters_late: bool) {
    let (mut dying, run) = (jvm(options, cap), w.run_id());
    w.watch(&dying, 10);
    strain(&mut dying, w.now);
    w.exit(1);
    w.run(if are_counters_late { 11.0 } else { 1.0 });
    if are_counters_late {
        w.see(&jvm(options, cap));
    }
    w.see_in(run, &dying);
    w.run(11.0);
}

#[test]
fn each_death_at_a_share_of_the_limit_doubles_that_limit_up_to_the_ceiling() {
    let mut w = governed("", SIZE, RESCUE);
    for (cap, next) in [(128, "512Mi"), (256, "1Gi"), (512, "1Gi")] {
        die(&mut w, HALF, cap, false);
        w.p().rests_at(&format!("memory=64Mi/{next}"));
    }
    let events = w.p().events(EXHAUSTED);
    assert_eq!(events.len(), 3, "{events:?}");
    assert!(events[0].contains("cap of 128Mi, which comes from -XX:MaxRAMPercentage=50 of the 256Mi"), "{events:?}");
    assert!(events[0].contains("limit of up to 512Mi") && events[2].contains("higher ceiling in ResizePolicy/web"));
}

#[test]
fn counters_that_come_after_the_next_start_still_count_and_a_restart_of_the_agent_repeats_nothing() {
    let mut w = governed("", SIZE, RESCUE);
    die(&mut w, HALF, 128, true);
    w.start_agent();
    w.watch(&jvm(HALF, 128), 60);
    w.p().rests_at("memory=64Mi/512Mi");
    assert_eq!(w.p().events(EXHAUSTED).len(), 1);
}

#[test]
fn a_limit_is_not_given_back_while_the_next_start_needs_it() {
    let mut w = governed(QUICK, SIZE, RESCUE);
    die(&mut w, HALF, 128, false);
    let mut next = jvm(HALF, 256);
    w.watch(&next, 10);
    collect(&mut next, 160);
    w.watch(&next, 900);
    w.p().rests_at("memory=64Mi/512Mi");
}

#[test]
fn with_a_fixed_cap_the_event_names_the_flag_and_nothing_is_raised_or_lowered() {
    let policy = format!("{RESCUE}\nrightSize: {{'*': {{mode: Apply, learn: 1m}}}}");
    let mut w = governed("", "cpu=1/ memory=900Mi/1Gi", &policy);
    let mut stuck = jvm("-Xmx64m", 64);
    w.watch(&stuck, 10);
    strain(&mut stuck, w.now);
    w.watch(&stuck, 7200);
    w.p().rests_at("cpu=1/ memory=900Mi/1Gi");
    assert!(
        matches!(w.p().events(EXHAUSTED)[..], [event] if event.contains("is out of heap") && event.contains("raise -Xmx64m"))
    );
    collect(&mut stuck, 20);
    w.watch(&stuck, 600);
    assert_eq!(w.p().runtime().exhaustion.unwrap().state, ExhaustionState::Recovered);
    assert!(w.p().api.spec().of("app").requests.memory < Some(Bytes::mib(200)));
}

#[test]
fn garbage_a_crash_for_another_cause_and_an_orderly_stop_are_no_exhaustion() {
    let mut w = governed("", SIZE, RESCUE);
    let mut busy = jvm(HALF, 128);
    counters(&mut busy).old_percent = 99;
    w.watch(&busy, 120);
    for (seconds_before, code) in [(60, 1), (0, 143), (0, 0)] {
        w.watch(&busy, 10);
        collect(&mut busy, 40);
        counters(&mut busy).strained_at = Some(w.now);
        w.watch(&busy, seconds_before);
        w.see(&busy);
        w.exit(code);
        w.run(20.0);
    }
    w.p().rests_at(SIZE);
    w.watch(&busy, 10);
    strain(&mut busy, w.now);
    w.see(&busy);
    w.p().touch().phase = Phase::Terminating;
    w.exit(137);
    w.run(5.0);
    assert_eq!(w.p().events(EXHAUSTED), [""; 0]);
}

#[test]
fn node_js_has_died_at_its_cap_if_it_aborts_near_it() {
    for (heap, code, limit) in [(120, 134, "512Mi"), (120, 1, "256Mi"), (40, 134, "256Mi")] {
        let mut w = governed("", SIZE, RESCUE);
        w.p().heap(Heap::Steady(heap));
        w.run(60.0);
        w.exit(0);
        w.run(20.0);
        w.watch(&other(RuntimeKind::NodeJs, ""), 30);
        w.exit(code);
        w.run(20.0);
        w.p().rests_at(&format!("memory=64Mi/{limit}"));
        assert_eq!(w.p().events(EXHAUSTED).len(), usize::from(limit == "512Mi"));
    }
}

#[test]
fn go_above_its_soft_limit_is_told_once_even_in_a_pod_that_has_asked_for_nothing() {
    let mut w = World::with(SIZE, Heap::Steady(90), 0);
    let go = other(RuntimeKind::Go, "GOMEMLIMIT=90MiB");
    w.watch(&go, 120);
    assert_eq!((w.p().api_writes, w.p().annotations.get(annotations::RUNTIME)), (0, None));
    for heap in [200, 90, 200] {
        w.p().heap(Heap::Steady(heap));
        w.watch(&go, 120);
    }
    assert!(matches!(w.p().events(EXHAUSTED)[..], [event] if event.contains("raise GOMEMLIMIT=90MiB")));
    w.p().annotate("ignore", "true");
    w.run(10.0);
    assert_eq!(w.p().annotations.get(annotations::RUNTIME), None);
}

#[test]
fn a_jvm_that_a_script_starts_and_outlives_keeps_its_record_and_then_its_trouble_ends() {
    let mut w = governed("", SIZE, RESCUE);
    w.see_nothing();
    let mut stuck = jvm("-Xmx64m", 64);
    w.watch(&stuck, 10);
    strain(&mut stuck, w.now);
    w.watch(&stuck, 60);
    w.start_agent();
    w.watch(&stuck, 60);
    assert_eq!((w.p().events(EXHAUSTED).len(), w.p().runtime().exhaustion.unwrap().state), (1, ExhaustionState::AtCap));
    w.see_nothing();
    w.run(10.0);
    assert_eq!(w.p().runtime().exhaustion.unwrap().state, ExhaustionState::Recovered);
}

#[test]
fn a_runtime_that_comes_and_goes_is_published_once() {
    let mut w = governed("", SIZE, "rescue: {'*': {}}");
    w.run(600.0);
    let mut texts = BTreeSet::new();
    for _ in 0..20 {
        w.watch(&other(RuntimeKind::Go, ""), 10);
        w.see_nothing();
        w.run(10.0);
        texts.insert(w.p().annotations[annotations::RUNTIME].clone());
    }
    assert_eq!(texts.len(), 1, "{texts:?}");
}

#[test]
fn an_agent_that_cannot_read_processes_forgets_what_an_earlier_one_has_found() {
    let mut w = governed("", SIZE, RESCUE);
    let mut stuck = jvm("-Xmx64m", 64);
    strain(&mut stuck, w.now);
    w.watch(&stuck, 60);
    assert!(w.p().runtime().exhaustion.is_some());
    w.start_agent();
    w.run(400.0);
    assert!(w.p().api.runtimes().is_empty());
}
