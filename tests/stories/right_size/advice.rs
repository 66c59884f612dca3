//! What is measured and published, and what outlives the agent.

use std::time::Duration;

use super::{APPLY, BURSTABLE, governed, sized};
use crate::model::{Amounts, annotations};
use crate::world::pod::resources;
use crate::world::prelude::*;

const NO_BLOCK: &str = "policies: [ResizePolicy/web]";

#[test]
fn any_policy_gives_advice_and_changes_nothing() {
    let mut w = governed(BURSTABLE, NO_BLOCK);
    w.run(3.0 * 3600.0);
    let pod = w.p();
    let usage = pod.usage();
    assert_eq!(usage.used, Amounts { cpu: MilliCpu(100), memory: Bytes::mib(100) });
    assert_eq!((usage.advice, usage.learned), (resources("cpu=125m/2 memory=125Mi/1Gi"), true));
    assert_eq!((pod.api.generation, pod.cgroup_writes, pod.events.len(), pod.verdicts.len()), (1, 0, 0, 0));
}

#[test]
fn a_steady_pod_costs_twelve_writes_a_day_and_few_whole_steps() {
    let mut w = governed(BURSTABLE, NO_BLOCK);
    w.run(24.0 * 3600.0);
    assert!((8..=12).contains(&w.p().api_writes), "{}", w.p().api_writes);
    assert!(w.p().steps < 400, "{}", w.p().steps);
}

#[test]
fn the_annotation_goes_with_the_policy_or_with_never() {
    for policy in [None, Some("rightSize: {'*': {mode: Never}}")] {
        let mut w = sized(BURSTABLE, NO_BLOCK);
        assert!(!w.p().usage().learned);
        match policy {
            Some(policy) => _ = w.p().govern(policy),
            None => w.p().remove("policy"),
        }
        w.run(30.0);
        assert!(!w.p().annotations.contains_key(annotations::USAGE));
    }
}

#[test]
fn throttled_time_counts_as_need_and_a_boost_does_not() {
    let mut w = governed("cpu=100m/200m memory=128Mi/256Mi", &format!("{NO_BLOCK}\nboost: {{'*': {{cpu: 10x}}}}"));
    w.p().set_ready(false).cgroup("app").cpu_demand = MilliCpu(2000);
    w.run(100.0);
    assert_eq!(w.p().usage().peak.cpu, MilliCpu::ZERO);
    w.p().set_ready(true);
    w.run(3600.0);
    let usage = w.p().usage();
    assert!(usage.peak.cpu == MilliCpu(400) && usage.throttled_percent > 70, "{usage:?}");
    assert_eq!(usage.advice.pair(), (Some(MilliCpu(399)), Some(MilliCpu(400))));
}

#[test]
fn a_kill_is_published_at_once_and_counted_once() {
    let mut w = sized(BURSTABLE, NO_BLOCK);
    w.p().heap(Heap::Steady(2000)).back_off = Some(Duration::from_mins(5));
    w.run(2.0);
    assert_eq!(w.p().usage().kills, 1);
    w.restart_with_history();
    w.run(60.0);
    assert_eq!(w.p().usage().kills, 1);
}

#[test]
fn a_crash_loop_is_published_by_its_third_exit_and_then_seldom() {
    for run in [3.0, 8.0, 15.0] {
        let mut w = governed(BURSTABLE, APPLY);
        for (exits, back_off) in (1..).zip([70; 20]) {
            w.run(run);
            let until = w.now + Duration::from_secs(back_off);
            w.p().stop("app", until);
            w.run_until(90.0, |w| w.p().api.containers[0].running.is_some());
            let is_published = w.p().annotations.contains_key(annotations::USAGE);
            assert!(is_published || exits < 3, "after {exits} runs of {run} s");
        }
        assert_eq!(w.p().usage().advice, resources(BURSTABLE));
        assert!(w.p().api_writes <= 10, "{} for runs of {run} s", w.p().api_writes);
    }
}

#[test]
fn a_crash_loop_that_is_over_does_not_hasten_the_first_report() {
    let mut w = World::new("");
    w.add("p", BURSTABLE).heap(Heap::Steady(100));
    for _ in 0..3 {
        let until = w.now + Duration::from_secs(1);
        w.p().stop("app", until);
        w.run(5.0);
    }
    w.run(120.0);
    w.p().govern(NO_BLOCK);
    w.run(45.0);
    assert!(!w.p().annotations.contains_key(annotations::USAGE));
    w.run(45.0);
    assert_eq!(w.p().usage().used.memory, Bytes::mib(100));
}

#[test]
fn history_outlives_the_agent_and_without_it_the_known_peak_does() {
    for has_history in [true, false] {
        let mut w = governed(BURSTABLE, &APPLY.replace("1m", "20m"));
        w.p().heap(Heap::Steady(300));
        w.run(90.0);
        w.p().heap(Heap::Steady(100)).cgroup("app").peak = None;
        w.run(600.0);
        if has_history {
            w.restart_with_history();
        } else {
            w.start_agent();
        }
        w.run(700.0);
        assert_eq!(w.p().api.generation, if has_history { 2 } else { 1 });
        assert_eq!(w.p().usage().peak.memory, Bytes::mib(300));
    }
}
