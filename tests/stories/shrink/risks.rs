//! What a user is told about a shrink, and about an annotation that has no effect.

use crate::model::{Role, annotations};
use crate::world::prelude::*;

fn running(size: &str, command: &str, heap: u64) -> World {
    let mut w = World::new("shrink: {history: 2m}");

    w.add("p", size).heap(Heap::Steady(heap)).command(command);
    w.run(60.0);
    w
}

/// Makes the request as `kubectl resize set` does, and returns the risks that the agent names for it.
fn ask(w: &mut World, sizes: &str) -> Vec<String> {
    let id = w.now.0.to_string();
    w.p().request(sizes).annotate("request-id", &id).annotate("gates", &annotations::confirmation_gate(&id));
    w.run(1.0);
    w.p().says(Gated, &["risks"]);
    w.p().api.status().unwrap().risks.unwrap()
}

#[track_caller]
fn is_one_with(risks: &[impl AsRef<str> + std::fmt::Debug], words: &[&str]) {
    assert!(matches!(risks, [risk] if words.iter().all(|word| risk.as_ref().contains(word))), "{risks:#?}");
}

#[test]
fn nothing_is_touched_or_recorded_until_the_risks_are_confirmed() {
    let mut w = running("memory=64Mi/1Gi", "java -Xmx600m", 30);
    let risks = ask(&mut w, "memory=/256Mi");
    is_one_with(&risks, &["-Xmx600m", "Under 256Mi"]);
    w.run(600.0);
    assert_eq!((w.p().cgroup_writes, w.p().events("ResizeRisky").len()), (0, 0));

    w.start_agent();
    w.run(5.0);
    w.p().accept_risk().remove("gates");
    w.run(60.0);
    assert_eq!(w.p().events("ResizeRisky"), risks);
    w.p().rests_at("memory=/256Mi");
}

#[test]
fn a_request_that_is_taken_back_is_no_risky_shrink() {
    let mut w = running("memory=64Mi/1Gi", "java -Xmx600m", 30);
    ask(&mut w, "memory=/256Mi");
    w.p().remove("request");
    w.p().remove("gates");
    w.run(60.0);
    assert_eq!((w.p().reason(), w.p().events("ResizeRisky").len()), (Some(Cancelled), 0));
    w.p().rests_at("memory=/1Gi");
}

#[test]
fn the_gate_of_a_killed_plugin_holds_neither_a_later_request_nor_a_rescue() {
    let mut w = running("memory=64Mi/256Mi", "", 30);
    w.p().annotate_sizes("max", "memory=/512Mi");
    assert!(ask(&mut w, "memory=32Mi/").is_empty());
    w.p().heap(Heap::Climb { to: 300, per_second: 50 });
    w.run(30.0);
    assert_eq!(w.p().kills, 0);
    w.p().request("memory=/1Gi").annotate("request-id", "later");
    w.run(10.0);
    w.p().rests_at("memory=/1Gi");
}

#[test]
fn the_peak_of_the_history_is_named() {
    let mut w = running("memory=64Mi/512Mi", "", 30);
    w.run(300.0);
    w.p().heap(Heap::Steady(230));
    w.run(0.3);
    w.p().heap(Heap::Steady(30));
    w.run(50.0);
    is_one_with(&ask(&mut w, "memory=/192Mi"), &["peaked at 230Mi within the last 2m"]);
    assert!(ask(&mut w, "memory=/300Mi").is_empty());
}

#[test]
fn a_share_of_the_limit_is_of_the_limit_at_the_start() {
    let mut w = running("memory=64Mi/1Gi", "java -XX:MaxRAMPercentage=75", 30);
    w.patch("p", "memory=/4Gi");
    w.run(5.0);
    w.patch("p", "memory=/2Gi");
    w.run(45.0);
    assert!(w.p().events("ResizeRisky").is_empty());
    w.start_agent();
    is_one_with(&ask(&mut w, "memory=/800Mi"), &["heap at 768Mi", "MaxRAMPercentage=75 of the 1Gi"]);

    let now = w.now;
    w.p().restart("app", now);
    w.run(15.0);
    is_one_with(&ask(&mut w, "memory=/1Gi"), &["heap at 1536Mi"]);
}

#[test]
fn a_program_that_is_restarted_for_the_resize_takes_its_share_anew() {
    for (command, count) in [("java -XX:MaxRAMPercentage=75", 0), ("java -Xmx768m", 1)] {
        let mut w = running("memory=64Mi/1Gi", command, 30);
        w.p().touch().containers[0].restarts_for = vec!["memory"];
        assert_eq!(ask(&mut w, "memory=/256Mi").len(), count, "{command}");
    }
}

#[test]
fn a_plain_patch_below_a_databases_setting_is_warned_of_once() {
    for (command, words) in
        [("postgres -c shared_buffers=256MB", "shared buffers"), ("redis-server --maxmemory 256mb", "data set")]
    {
        let mut w = running("memory=64Mi/1Gi", command, 30);
        w.patch("p", "memory=/256Mi");
        w.run(60.0);
        is_one_with(&w.p().events("ResizeRisky"), &[words, "at 256Mi"]);
    }
}

#[test]
fn the_start_up_peak_outlasts_the_history_a_restart_and_the_agent() {
    let mut w = running("memory=64Mi/1Gi", "", 500);
    w.p().heap(Heap::Steady(80));
    w.run(1200.0);
    is_one_with(&ask(&mut w, "memory=/256Mi"), &["peaked at 500Mi at start-up", "next start"]);

    // The new cgroup has no `memory.peak` to tell of it.
    let now = w.now;
    w.p().restart("app", now);
    w.run(600.0);
    w.start_agent();
    is_one_with(&ask(&mut w, "memory=/256Mi"), &["peaked at 500Mi at start-up"]);
    assert!(ask(&mut w, "memory=/600Mi").is_empty());
}

#[test]
fn a_start_up_that_no_agent_saw_is_taken_from_the_kernels_peak() {
    let mut w = World::new("shrink: {history: 2m}");
    w.kill_agent();
    w.add("p", "memory=64Mi/1Gi").heap(Heap::Steady(500));
    w.run(10.0);
    w.p().heap(Heap::Steady(80));
    w.run(1200.0);
    w.start_agent();
    is_one_with(&ask(&mut w, "memory=/256Mi"), &["500Mi", "perhaps at start-up"]);
}

#[test]
fn a_start_up_peak_that_may_have_been_dirty_pages_is_warned_of_and_refuses_nothing() {
    let mut w = running("memory=64Mi/1Gi", "server", 30);
    w.p().request("memory=/900Mi");
    w.run(60.0);
    w.upgrade_with_start_up_peak(400);
    w.p().request("memory=/256Mi");
    w.run(60.0);
    w.p().rests_at("memory=/256Mi");
    is_one_with(&w.p().events("ResizeRisky"), &["400Mi at start-up, perhaps as dirty pages"]);
}

#[test]
fn a_later_peak_is_no_start_up_peak() {
    let mut w = running("memory=64Mi/1Gi", "", 80);
    w.run(300.0);
    w.p().heap(Heap::Steady(500));
    w.run(20.0);
    w.p().heap(Heap::Steady(80));
    w.run(300.0);
    assert!(ask(&mut w, "memory=/256Mi").is_empty());
}

#[test]
fn a_size_far_below_the_use_is_warned_of() {
    let mut w = running("cpu=1/2 memory=256Mi/512Mi", "", 150);
    w.p().cgroup("app").cpu_demand = MilliCpu(900);
    w.run(600.0);
    is_one_with(&ask(&mut w, "cpu=50m/"), &["of CPU", "request of 50m"]);
    is_one_with(&ask(&mut w, "cpu=50m/100m"), &["limit of 100m"]);
    is_one_with(&ask(&mut w, "memory=16Mi/"), &["uses 150Mi", "request of 16Mi", "evicted"]);
    assert!(ask(&mut w, "cpu=500m/1 memory=128Mi/").is_empty());
}

#[test]
fn an_init_container_that_is_as_large_frees_no_room() {
    for (init, words) in [("1Gi", Some("frees no room")), ("768Mi", Some("frees only 256Mi")), ("512Mi", None)] {
        let mut w = running(&format!("a: cpu=1/1 memory={init}/{init}; app: cpu=1/1 memory=1Gi/1Gi"), "", 30);
        w.p().touch().containers[0].role = Role::Init;
        let risks = ask(&mut w, "memory=512Mi/512Mi");
        match words {
            Some(words) => is_one_with(&risks, &[words, "init container a"]),
            None => assert!(risks.is_empty(), "{risks:?}"),
        }
    }
}

#[test]
fn the_risks_of_one_shrink_share_an_event() {
    let mut w = running("memory=256Mi/1Gi", "java -Xmx600m", 150);
    w.patch("p", "memory=16Mi/256Mi");
    w.run(5.0);
    is_one_with(&w.p().events("ResizeRisky"), &["-Xmx600m", "request of 16Mi"]);
}

#[test]
fn a_misspelt_annotation_gets_one_event() {
    let mut w = running("memory=64Mi/256Mi", "", 30);
    w.p().annotate("gaurd", "true");
    w.run(30.0);
    w.patch("p", "memory=/512Mi");
    w.run(300.0);
    is_one_with(&w.p().events("ResizeAnnotationInvalid"), &["resize-agent/gaurd is ignored", "resize-agent/guard"]);
}

#[test]
fn give_back_stays_above_a_heap_that_was_sized_under_the_rescued_limit() {
    let mut w = running("memory=64Mi/256Mi", "java -XX:MaxRAMPercentage=75", 30);
    w.p().annotate_sizes("max", "memory=/1Gi").heap(Heap::Climb { to: 900, per_second: 100 });
    w.run(20.0);
    let now = w.now;
    w.p().heap(Heap::Steady(30)).restart("app", now);
    w.run(600.0);
    // The heap of 768Mi, and a tenth for the rest of the JVM.
    w.p().rests_at("memory=/845Mi");
}

#[test]
fn a_start_up_peak_refuses_a_request_for_good_and_only_its_own_id_accepts_the_risk() {
    let mut w = running("memory=64Mi/1Gi", "server", 400);
    w.run(30.0);
    w.p().heap(Heap::Steady(30));
    w.run(2.0 * 3600.0);
    w.p().annotate("request-id", "1").annotate("accept-risk", "0").request("memory=/256Mi");
    w.run(60.0);
    w.p().says(MemoryInUse, &["Refused", "400Mi at start-up", "resize-agent/accept-risk"]);
    assert_eq!((w.p().api.generation, w.p().cgroup_writes), (1, 0));
    w.p().accept_risk();
    w.run(60.0);
    w.p().rests_at("memory=/256Mi");
}

#[test]
fn a_partial_request_stops_at_the_least_limit() {
    let mut w = running("memory=64Mi/1Gi", "java -Xmx600m", 30);
    w.p().annotate("partial", "true").request("memory=/256Mi");
    w.run(60.0);
    // With a twentieth to spare, as in any partial shrink.
    w.p().rests_at("memory=/693Mi");
}

#[test]
fn a_patch_that_page_cache_keeps_from_the_kubelet_is_not_finished_under_a_setting() {
    let mut w = running("memory=64Mi/1Gi", "java -Xmx600m", 30);
    w.p().cache(600);
    w.patch("p", "memory=/256Mi");
    w.run(120.0);
    w.p().says(WaitingForMemory, &["Nothing is touched", "-Xmx600m"]);
    assert_eq!((w.p().app().max, w.p().cgroup_writes), (mib(1024), 0));
}

#[test]
fn a_heap_that_is_sized_by_the_node_keeps_its_rescued_limit_with_no_failed_give_back() {
    let mut w = running("memory=64Mi/256Mi", "java -XX:-UseContainerSupport -XX:MaxRAMPercentage=50", 30);
    w.p().annotate_sizes("max", "memory=/512Mi").heap(Heap::Climb { to: 400, per_second: 100 });
    w.run(20.0);
    w.p().heap(Heap::Steady(30));
    w.run(900.0);
    w.p().rests_at("memory=/512Mi");
    assert_eq!(w.p().events("ResizeFailed"), [""; 0]);
}
