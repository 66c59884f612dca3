//! Pods that Kueue admitted, with the test in Kueue's part.

use crate::model::{CallError, ChargeState, Kueue, Phase};
use crate::world::pod::sizes;
use crate::world::prelude::*;

const ADMITTED: ChargeState = ChargeState::Admitted { ready: false };

fn job(config: &str, hold: Kueue) -> World {
    let mut w = World::new(config);
    w.add("p", "cpu=1/4 memory=256Mi/1Gi").api.kueue = Some(hold);
    w.run(1.0);
    w
}

fn grown() -> World {
    let mut w = job("kueue: {charge: true}", Kueue::Unmetered);
    w.p().request("cpu=3/");
    w.run(60.0);
    w.p().says(QuotaExceeded, &["Kueue", "2 cpu"]);
    assert_eq!((w.p().api.generation, charged(&w)), (1, vec![2000]));
    w.kueue_decides(ADMITTED);
    w.run(5.0);
    w.p().rests_at("cpu=3/4");
    assert_eq!(w.charges[0].state, ChargeState::Admitted { ready: true });
    w
}

fn charged(w: &World) -> Vec<u64> {
    w.charges.iter().map(|charge| (charge.span.to - charge.span.from).cpu.0).collect()
}

#[test]
fn a_pod_that_kueue_would_delete_is_never_resized() {
    let mut w = job("kueue: {charge: true}", Kueue::Fragile);
    w.p().request("memory=/2Gi");
    w.run(5.0);
    w.p().says(Unsupported, &["deletes it"]);
    assert_eq!(w.p().api.generation, 1);
}

#[test]
fn by_default_only_limits_may_grow() {
    for (request, reason) in [("cpu=2/", Unsupported), ("memory=/2Gi", Completed), ("cpu=500m/", Completed)] {
        let mut w = job("", Kueue::Unmetered);
        w.p().request(request);
        w.run(5.0);
        w.p().says(reason, &[]);
    }
}

#[test]
fn a_charge_outlives_a_restart_and_goes_when_the_pod_ends_or_shrinks_back() {
    let endings: [fn(&mut World); 3] =
        [|w| w.p().touch().phase = Phase::Succeeded, |w| w.patch("p", "cpu=1/"), |w| w.delete("p")];
    for end in endings {
        let mut w = grown();
        w.start_agent();
        w.run(30.0);
        assert_eq!(charged(&w), [2000]);
        end(&mut w);
        w.run(3.0);
        assert!(w.charges.is_empty());
    }
}

#[test]
fn a_shrink_part_of_the_way_swaps_the_charge_for_a_smaller_one() {
    for admitted in [true, false] {
        let mut w = grown();
        w.patch("p", "cpu=1500m/");
        w.run(5.0);
        assert_eq!(charged(&w), [2000, 500]);
        if admitted {
            w.kueue_decides(ADMITTED);
        }
        w.run(120.0);
        assert_eq!(charged(&w), [if admitted { 500 } else { 2000 }]);
    }
}

#[test]
fn an_evicted_charge_is_deleted_and_the_growth_given_back() {
    let mut w = grown();
    w.kueue_decides(ChargeState::Revoked);
    w.run(120.0);
    w.p().rests_at("cpu=1/4");
    assert!(w.charges.is_empty() && w.p().api.generation == 3);
}

#[test]
fn a_charge_is_withdrawn_at_the_timeout_or_in_the_wrong_flavor() {
    for (state, reason) in [(ChargeState::Pending, TimedOut), (ChargeState::WrongFlavor, Rejected)] {
        let mut w = job("{kueue: {charge: true}, queue: {timeout: 1m}}", Kueue::Unmetered);
        w.p().request("cpu=3/");
        w.run(5.0);
        w.kueue_decides(state);
        w.run(65.0);
        assert_eq!((w.p().reason(), w.p().api.generation, w.charges.len()), (Some(reason), 1, 0));
    }
}

#[test]
fn two_calls_about_charges_do_not_take_turns_until_the_watch_shows_them() {
    let mut w = grown();
    w.patch("p", "cpu=1500m/");
    w.run(5.0);
    w.faults.watch_lag = std::time::Duration::from_secs(3);
    w.kueue_decides(ADMITTED);
    let before = w.p().api_writes;
    w.run(10.0);
    assert_eq!((charged(&w), w.p().api_writes - before), (vec![500], 2));
}

#[test]
fn a_restore_waits_for_kueues_answer() {
    let mut w = job("{kueue: {charge: true}, queue: {timeout: 1m}}", Kueue::Unmetered);
    // An earlier agent has left the Pod under its baseline.
    w.patch("p", "memory=/2Gi");
    w.run(5.0);
    let mut status = w.p().api.status().unwrap();
    status.baseline = status.baseline.with(&sizes("cpu=2/"));
    w.p().annotate("status", &serde_json::to_string(&status).unwrap());
    w.start_agent();
    w.run(45.0);
    w.p().says(QuotaExceeded, &["Kueue"]);
    w.kueue_decides(ADMITTED);
    w.run(5.0);
    w.p().rests_at("cpu=2/4");
}

#[test]
fn a_change_that_was_left_to_the_kubelet_does_not_hold_up_a_give_back() {
    let mut w = job("shrink: {history: 1m}", Kueue::Unmetered);
    w.faults.kubelet_down = true;
    w.patch("p", "cpu=2/");
    w.p().annotate_sizes("max", "memory=/2Gi").heap(Heap::Steady(950));
    w.run(5.0);
    // With a request on show, the next agent takes the pending rescue for a part of the patch.
    w.p().heap(Heap::Steady(20)).request("cpu=9/");
    w.run(5.0);
    w.start_agent();
    w.run(1.0);
    w.faults.kubelet_down = false;
    w.run(300.0);
    assert_eq!(w.p().app().maxima[..2], [mib(1024), mib(2048)]);
    w.p().rests_at("cpu=2/4 memory=/1Gi");
}

#[test]
fn a_limit_in_the_kernel_alone_is_taken_back_though_an_uncharged_patch_comes_between() {
    let mut w = job("", Kueue::Unmetered);
    w.p().annotate_sizes("max", "memory=/4Gi");
    w.run(15.0);
    w.faults.api = Some(CallError::Unavailable("connection refused".into()));
    w.p().heap(Heap::Steady(1000));
    w.run_until(5.0, |w| w.p().app().max > mib(1024));
    w.admission = |_| Err(CallError::Rejected("the size is frozen".into()));
    w.faults.api = None;
    w.run_until(60.0, |w| w.p().reason() == Some(Conflict));
    // The kubelet applies the patch, and the agent raises the limit again, before the watch shows it.
    w.faults.watch_down = true;
    w.p().heap(Heap::Steady(100));
    w.patch("p", "cpu=2/");
    w.run_until(120.0, |w| w.p().cgroups.values().any(|cgroup| cgroup.fenced_since().is_some()));
    w.faults.watch_down = false;
    w.run(120.0);
    w.p().rests_at("cpu=2/ memory=/1Gi");
}
