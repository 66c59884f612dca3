//! Starts, crash loops and kills, and what users are told about them.

use std::time::Duration;

use crate::model::{Amounts, CallError};
use crate::world::pod::ShownAs;
use crate::world::prelude::*;

const SMALL: &str = "memory=32Mi/48Mi";

#[track_caller]
fn was_told_once(w: &mut World, words: &[&str]) {
    let events = w.p().events("ContainerOOMKilled");
    assert!(matches!(events[..], [event] if words.iter().all(|word| event.contains(word))), "{events:#?}");
}

/// A container that wants 100Mi from its first instruction, and starts in two seconds.
fn starting(config: &str) -> World {
    let mut w = World::new(config);
    let start = w.now + Duration::from_secs(2);
    let pod = w.add("p", SMALL).heap(Heap::Steady(100));
    pod.back_off = Some(Duration::from_secs(10));
    pod.stop("app", start);
    w
}

#[test]
fn the_pods_tripwire_catches_a_heap_at_its_first_instruction_and_then_goes() {
    let mut w = starting("");
    w.p().annotate_sizes("max", "memory=/512Mi");
    w.run(20.0);
    assert_eq!((w.p().kills, w.p().app().heap), (0, Bytes::mib(100)));
    assert_eq!((w.p().whole().high, w.p().app().tripwire), (None, true));
    w.p().is_consistent();
}

#[test]
fn with_no_tripwire_each_kill_doubles_the_limit_for_the_next_start() {
    let mut w = starting("rescue: {tripwire: false}");
    w.p().annotate_sizes("max", "memory=/512Mi");
    w.run(60.0);
    assert_eq!((w.p().kills, w.p().app().heap, w.p().app().max), (2, Bytes::mib(100), mib(192)));
    let events = w.p().events("ContainerOOMKilled");
    assert!(matches!(events[..], [a, b] if a.contains("48Mi") && b.contains("96Mi") && b.contains("faster than")));
    assert!(!w.p().reasons().contains(&Rescued));
}

#[test]
fn a_crash_loop_ends_when_it_gets_a_ceiling_or_an_agent() {
    for is_agent_new in [false, true] {
        let mut w = starting("");
        if is_agent_new {
            w.kill_agent();
        }
        w.run(25.0);
        assert_eq!(w.p().kills, 3);
        w.p().annotate_sizes("max", "memory=/512Mi");
        if is_agent_new {
            w.start_agent();
        }
        w.run(2.0);
        assert_eq!(w.p().api.spec().of("app").limits.memory, Some(Bytes::mib(96)));
        w.run(30.0);
        assert_eq!((w.p().kills, w.p().app().heap), (3, Bytes::mib(100)));
    }
}

#[test]
fn memory_that_an_earlier_run_left_in_the_pod_counts_and_is_not_given_back() {
    let mut w = World::new("shrink: {history: 2m}");
    w.add("p", "memory=64Mi/512Mi").annotate_sizes("max", "memory=/1Gi").leftover = Bytes::mib(350);
    w.run(15.0);
    w.p().heap(Heap::Climb { to: 250, per_second: 2000 });
    w.run(600.0);
    assert_eq!((w.p().kills, w.p().app().heap), (0, Bytes::mib(250)));
    assert_eq!(w.p().events("ContainerRescued").len(), 1, "{:?}", w.p().app().maxima);
}

#[test]
fn a_kill_without_a_ceiling_says_how_to_get_one() {
    let mut w = World::with(SMALL, Heap::Steady(20), 0);
    w.p().heap(Heap::Steady(100));
    w.run(60.0);
    was_told_once(&mut w, &["48Mi", "no memory ceiling", "resize-agent/max"]);
}

#[test]
fn a_kill_that_the_status_does_not_name_is_told_once() {
    for (ceiling, cause) in [(None, "no memory ceiling"), (Some("memory=/128Mi"), "That is its ceiling")] {
        for is_agent_new in [false, true] {
            let mut w = World::new("");
            w.add("p", SMALL).oom_kills_show_as = ShownAs::Sigkill;
            if let Some(ceiling) = ceiling {
                w.p().annotate_sizes("max", ceiling);
            }
            w.run(15.0);
            if is_agent_new {
                w.kill_agent();
                w.start_agent();
                w.run(15.0);
            }
            w.p().heap(Heap::Climb { to: 300, per_second: 50 });
            w.run(60.0);
            was_told_once(&mut w, &[cause]);
        }
    }
}

#[test]
fn a_sigkill_after_an_oom_kill_is_not_taken_for_another() {
    for (shown_as, is_agent_new) in [(ShownAs::OomKilled, false), (ShownAs::Sigkill, false), (ShownAs::Sigkill, true)] {
        let mut w = World::new("");
        w.add("p", SMALL).oom_kills_show_as = shown_as;
        w.run(5.0);
        w.p().heap(Heap::Steady(100));
        w.run(15.0);
        if is_agent_new {
            w.kill_agent();
            w.start_agent();
            w.run(5.0);
        }
        let now = w.now;
        w.p().restart("app", now).last_sigkill = Some(now);
        w.run(15.0);
        was_told_once(&mut w, &["48Mi"]);
    }
}

#[test]
fn a_container_that_the_kubelet_kills_beside_an_oom_kill_is_not_blamed() {
    let mut w = World::new("");
    w.add("p", "app: memory=32Mi/48Mi; log: memory=32Mi/64Mi");
    w.run(5.0);
    let now = w.now;
    w.p().kills += 1;
    w.p().restart("app", now).last_oom_kill = Some(now);
    w.p().restart("log", now).last_sigkill = Some(now);
    w.run(15.0);
    was_told_once(&mut w, &["app was OOM-killed"]);
}

#[test]
fn a_kill_at_the_ceiling_says_so_and_is_never_called_a_rescue() {
    // The kill comes before the rescue has ended, and after.
    for per_second in [200, 5] {
        let mut w = World::armed(SMALL, "memory=/128Mi");
        w.p().heap(Heap::Climb { to: 300, per_second });
        w.run(60.0);
        was_told_once(&mut w, &["128Mi", "That is its ceiling"]);
        w.p().says(Completed, &["app was OOM-killed"]);
        assert_eq!(w.p().events("ContainerRescueCeiling").len(), 1);
    }
}

/// The kubelet still reports the limit from before the rescue.
#[test]
fn a_kill_that_the_counters_have_missed_names_the_limit_that_the_kernel_had() {
    let mut w = World::armed("memory=32Mi/64Mi", "memory=/128Mi");
    w.faults.kubelet_down = true;
    w.p().heap(Heap::Climb { to: 300, per_second: 10 });
    w.run_until(60.0, |w| w.p().app().heap > Bytes::mib(100));
    w.faults.reads = Some("the cgroup has gone".into());
    w.run_until(60.0, |w| w.p().kills == 1);
    w.faults = <_>::default();
    w.run(5.0);
    was_told_once(&mut w, &["128Mi", "That is its ceiling"]);
}

#[test]
fn a_kill_behind_a_quota_or_a_full_queue_names_it() {
    let mut w = World::new("");
    w.quota = Some(Amounts { cpu: MilliCpu(1000), memory: Bytes::mib(256) });
    w.add("p", "cpu=1/1 memory=256Mi/256Mi").annotate_sizes("max", "memory=/1Gi");
    w.run(15.0);
    w.p().heap(Heap::Steady(400));
    w.run(60.0);
    was_told_once(&mut w, &["exceeded quota"]);

    let mut w = World::armed("cpu=1/1 memory=256Mi/256Mi", "memory=/1Gi");
    w.add("neighbour", "memory=7936Mi/");
    w.p().heap(Heap::Steady(400));
    w.run(60.0);
    was_told_once(&mut w, &["Deferred", "the node lacks"]);
}

#[test]
fn a_kill_in_an_outage_that_began_before_the_dry_run_says_so() {
    let mut w = World::new("");
    w.faults.api = Some(CallError::Unavailable("connection refused".into()));
    w.add("p", SMALL).annotate_sizes("max", "memory=/1Gi");
    w.run(5.0);
    w.p().heap(Heap::Steady(100));
    w.run(60.0);
    was_told_once(&mut w, &["API server did not answer"]);
}

#[test]
fn a_fast_load_that_ends_under_the_ceiling_gets_no_warning() {
    let mut w = World::armed("memory=32Mi/96Mi", "memory=/400Mi");
    w.p().heap(Heap::Climb { to: 300, per_second: 100 });
    w.run(60.0);
    w.p().says(Rescued, &[]);
    assert_eq!(w.p().events("ContainerRescueCeiling").len(), 0);
}

#[test]
fn thrashing_is_reported_once_with_a_ceiling_or_without_and_grows_nothing() {
    for (ceiling, stalled_percent, events) in [(true, 20, 1), (false, 20, 1), (true, 2, 0)] {
        let mut w = World::new("");
        w.add("p", "memory=64Mi/256Mi").heap(Heap::Steady(150)).reread = Some(Bytes::mib(200));
        if ceiling {
            w.p().annotate_sizes("max", "memory=/1Gi");
        }
        for second in 0..120 {
            w.p().cgroup("app").stall = Some(Duration::from_millis(second * stalled_percent * 10));
            w.run(1.0);
        }
        assert_eq!(w.p().events("ContainerThrashing").len(), events);
        w.p().rests_at("memory=/256Mi");
    }
}

#[test]
fn the_start_of_a_sidecar_puts_no_tripwire_over_a_container_that_has_no_ceiling() {
    let mut w = World::new("");
    w.add("p", "app: memory=1Gi/4Gi; log: memory=32Mi/64Mi").annotate_sizes("max", "log: memory=/512Mi");
    w.p().heap(Heap::Steady(3990));
    w.run(15.0);
    let start = w.now + Duration::from_secs(5);
    w.p().stop("log", start);
    for _ in 0..200 {
        w.tick();
        assert_eq!(w.p().whole().high, None);
    }
    assert!(w.p().cgroup("log").high.is_some());
}

#[test]
fn a_pod_that_is_left_to_the_kubelet_is_told_so_at_once_and_at_a_kill() {
    let mut w = World::new("");
    w.add("p", SMALL).annotate_sizes("max", "memory=/1Gi").api.runtime_class = Some("kata".into());
    w.run(5.0);
    assert!(matches!(w.p().events("ResizeAnnotationInvalid")[..], [event] if event.contains("left to the kubelet")));
    w.p().heap(Heap::Steady(100));
    w.run(5.0);
    was_told_once(&mut w, &["cannot rescue this Pod", "sandbox"]);
}

#[test]
fn a_kill_by_the_node_raises_no_limit() {
    let mut w = World::armed(SMALL, "memory=/1Gi");
    let now = w.now;
    w.p().kills_by_node += 1;
    w.p().stop("app", now + Duration::from_secs(2)).last_oom_kill = Some(now);
    w.run(30.0);
    was_told_once(&mut w, &["the node itself"]);
    w.p().rests_at(SMALL);
}
