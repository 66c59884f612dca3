//! When a JVM is asked to give memory back.

use std::time::Duration;

use super::{collect, counters, governed, jvm};
use crate::model::runtime::{Collector, Order, Runtime, RuntimeNews, TrimRefusal, Trimmed};
use crate::world::prelude::*;

type Change = fn(&mut World, &mut Runtime);

const TRIM: &str = "runtime: {'*': {trim: true}}";

fn swollen(size: &str, policy: &str) -> (World, Runtime) {
    let mut w = governed("", size, policy);
    w.p().heap(Heap::Steady(800));
    let mut running = jvm("-Xmx1g", 1024);
    counters(&mut running).retained = Bytes::mib(500);
    (w, running)
}

fn trims(w: &mut World) -> usize {
    w.p().orders.iter().filter(|order| matches!(order, Order::Trim { .. })).count()
}

/// Lets time pass, and answers each order with a pause of so many milliseconds.
fn obey(w: &mut World, running: &mut Runtime, pause: u64, seconds: u32) {
    for _ in 0..seconds / 10 {
        let before = trims(w);
        w.watch(running, 10);
        if trims(w) > before {
            let longest_pause = Duration::from_millis(pause);
            collect(running, 100);
            counters(running).paused += longest_pause;
            counters(running).committed = Bytes::mib(150);
            w.p().heap(Heap::Steady(200));
            let trimmed = Trimmed {
                before: Bytes::mib(1024),
                after: Bytes::mib(150),
                longest_pause,
                is_cut_short: pause > 20_000,
            };
            w.hear("app", RuntimeNews::Trimmed(Ok(trimmed)));
        }
    }
}

#[track_caller]
fn is_left_alone(w: &mut World, count: usize, words: &str) {
    let why = w.p().runtime().untrimmed.unwrap_or_default();
    assert!(trims(w) == count && why.contains(words), "{} trims, and {why:?} for {words:?}", trims(w));
}

#[test]
fn an_idle_heap_is_trimmed_ever_more_seldom_and_only_then_is_its_request_lowered() {
    let policy = format!("{TRIM}\nrightSize: {{'*': {{mode: Apply, learn: 20s, horizon: 1h}}}}");
    let (mut w, mut running) = swollen("cpu=1/ memory=1100Mi/2Gi", &policy);
    obey(&mut w, &mut running, 900, 50);
    assert_eq!((trims(&mut w), w.p().api.spec().of("app").requests.memory), (0, Some(Bytes::mib(1100))));
    obey(&mut w, &mut running, 900, 30);
    assert!(matches!(w.p().events("ContainerTrimmed")[..], [event] if event.contains("from 1Gi to 150Mi")));
    obey(&mut w, &mut running, 900, 3000);
    w.restart_with_history();
    obey(&mut w, &mut running, 900, 3000);
    assert_eq!(trims(&mut w), 3);
    assert!(w.p().api.spec().of("app").requests.memory < Some(Bytes::mib(400)));
    w.p().govern("runtime: {'*': {}}");
    obey(&mut w, &mut running, 900, 3600);
    assert_eq!(trims(&mut w), 3);
}

#[test]
fn what_cannot_be_trimmed_safely_gets_no_order_and_a_reason() {
    let cases: [(&str, Change); 10] = [
        ("uses ZGC", |_, it| counters(it).collector = Collector::Z),
        ("uses Parallel", |_, it| counters(it).collector = Collector::Parallel),
        ("-Xms", |_, it| *it = jvm("-Xms1g -Xmx1g", 1024)),
        ("no counters", |_, it| it.counters = None),
        ("DisableAttachMechanism", |_, it| counters(it).can_attach = false),
        ("older than Java 11", |_, it| counters(it).release = 0),
        ("starting", |w, _| _ = w.p().set_ready(false)),
        ("too near its memory limit", |w, _| _ = w.p().heap(Heap::Steady(1900))),
        ("might pause it for more than 1s", |w, _| w.patch("p", "cpu=/400m")),
        ("more than 100ms", |w, _| w.p().touch().tolerated_pause = Some(Duration::from_millis(200))),
    ];
    for (words, prepare) in cases {
        let (mut w, mut running) = swollen("cpu=100m/2 memory=64Mi/2Gi", TRIM);
        prepare(&mut w, &mut running);
        w.watch(&running, 300);
        is_left_alone(&mut w, 0, words);
    }
}

fn collect_often(w: &mut World, running: &mut Runtime) {
    for _ in 0..12 {
        counters(running).paused += Duration::from_millis(800);
        w.watch(running, 10);
    }
}

#[test]
fn a_busy_heap_waits_and_a_long_pause_more_collecting_or_a_restart_ends_the_trims() {
    let (mut w, mut running) = swollen("memory=64Mi/2Gi", TRIM);
    collect_often(&mut w, &mut running);
    is_left_alone(&mut w, 0, "not idle");

    let endings: [(u64, Change, &str); 4] = [
        (20_001, |w, _| (w.run(600.0), w.exit(137), w.run(20.0)).2, "stalled"),
        (1200, |_, _| {}, "paused it for more than 1s"),
        (50, collect_often, "collected more"),
        (50, |w, _| (w.exit(1), w.run(20.0)).1, "or ended"),
    ];
    for (pause, then, words) in endings {
        let (mut w, mut running) = swollen("memory=64Mi/2Gi", TRIM);
        obey(&mut w, &mut running, pause, 90);
        then(&mut w, &mut running);
        obey(&mut w, &mut running, pause, 600);
        w.start_agent();
        obey(&mut w, &mut running, pause, 1800);
        is_left_alone(&mut w, 1, words);
    }
}

#[test]
fn a_refusal_is_told_and_tried_again_ever_more_seldom() {
    let (mut w, running) = swollen("memory=64Mi/2Gi", TRIM);
    for _ in 0..180 {
        let before = trims(&mut w);
        w.watch(&running, 10);
        if trims(&mut w) > before {
            w.hear("app", RuntimeNews::Trimmed(Err(TrimRefusal::Frozen)));
        }
    }
    is_left_alone(&mut w, 5, "frozen");
}
