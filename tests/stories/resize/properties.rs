//! Random workloads, patches, requests and crashes. The seed is fixed, so a failure repeats.

use proptest::prelude::*;

use crate::model::{Amounts, CallError, Condition, Phase, Reason, Source};
use crate::room::queue::{free, full_node};
use crate::world::formulas::desired;
use crate::world::prelude::{Bytes, Deferred, Heap, World};
use crate::world::seeded;

const PODS: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    Request(usize, String),
    Patch(usize, String),
    Cancel(usize),
    Crash(u8),
    Outage(u8),
    KubeletDown(u8),
    Wait(u16),
}

fn heap() -> impl Strategy<Value = Heap> {
    prop_oneof![
        (20..500_u64).prop_map(Heap::Steady),
        (20..100_u64, 120..500_u64).prop_map(|(low, high)| Heap::Swing(low, high))
    ]
}

fn step(patches: u32) -> impl Strategy<Value = Step> {
    let size = || {
        (1..=8_u64, 1..=24_u64).prop_map(|(cpu, memory)| {
            format!("cpu={}m/{}m memory={}Mi/{}Mi", cpu * 250, cpu * 417, memory * 100, memory * 128)
        })
    };
    prop_oneof![
        6 => (0..PODS, size()).prop_map(|(pod, size)| Step::Request(pod, size)),
        patches => (0..PODS, size()).prop_map(|(pod, size)| Step::Patch(pod, size)),
        1 => (0..PODS).prop_map(Step::Cancel),
        2 => (0..5_u8).prop_map(Step::Crash),
        1 => (1..20_u8).prop_map(Step::Outage),
        1 => (1..20_u8).prop_map(Step::KubeletDown),
        8 => (1..200_u16).prop_map(Step::Wait),
    ]
}

/// Plays the steps, checks `always` at each tick, and lets everything settle.
fn play(loads: &[(Heap, u64, bool)], steps: &[Step], always: impl Fn(&World)) -> World {
    let mut w = World::new("{shrink: {observe: 5s, timeout: 40s}, queue: {timeout: 30s}}");
    w.node.allocatable.memory = Bytes::mib(4096);
    for (index, (heap, cache, reread)) in loads.iter().enumerate() {
        let pod = w.add(&index.to_string(), "cpu=500m/1 memory=512Mi/1Gi").heap(*heap).cache(*cache);
        pod.reread = reread.then_some(Bytes::mib(*cache));
    }
    let pass = |w: &mut World, ticks: u32| {
        for _ in 0..ticks {
            w.tick();
            always(w);
        }
    };
    pass(&mut w, 1);
    for step in steps {
        match step {
            Step::Request(pod, size) => _ = w.pod(&pod.to_string()).request(size),
            Step::Patch(pod, size) => w.patch(&pod.to_string(), size),
            Step::Cancel(pod) => w.pod(&pod.to_string()).remove("request"),
            Step::Wait(ticks) => pass(&mut w, (*ticks).into()),
            Step::Crash(seconds) => {
                w.kill_agent();
                pass(&mut w, u32::from(*seconds) * 20);
                w.start_agent();
            }
            Step::Outage(seconds) => {
                (w.faults.api, w.faults.watch_down) = (Some(CallError::Unavailable("down".into())), true);
                pass(&mut w, u32::from(*seconds) * 20);
                (w.faults.api, w.faults.watch_down) = (None, false);
            }
            Step::KubeletDown(seconds) => {
                w.faults.kubelet_down = true;
                pass(&mut w, u32::from(*seconds) * 20);
                w.faults.kubelet_down = false;
            }
        }
    }
    pass(&mut w, 150 * 20);
    w
}

fn loads() -> impl Strategy<Value = Vec<(Heap, u64, bool)>> {
    prop::collection::vec((heap(), 0..500_u64, any::<bool>()), PODS)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn requests_never_kill_never_overspend_and_always_end(loads in loads(), steps in prop::collection::vec(step(0), 1..25)) {
        let w = play(&loads, &steps, |w| {
            let desired = w.pods.values().fold(Amounts::default(), |sum, pod| sum + desired(&pod.api));
            assert!(desired.fits_in(w.node.allocatable), "capacity is spent twice: {desired}");
            assert!(w.pods.values().all(|pod| pod.kills == 0), "a container was killed");
        });
        for pod in w.pods.values() {
            assert!(pod.reason().is_none_or(Reason::is_outcome), "{:#?}", pod.verdicts);
            assert!(pod.api.annotations.request.is_none() || pod.reason().is_some(), "a request got no answer");
            assert_eq!(pod.actuated, pod.api.spec());
            pod.is_consistent();
        }
    }

    /// With steady heaps, because a patch lets the kubelet kill a swinging one whatever the agent does.
    #[test]
    fn patches_and_requests_together_leave_nothing_behind(mut loads in loads(), steps in prop::collection::vec(step(6), 1..25)) {
        for (heap, ..) in &mut loads {
            if let Heap::Swing(level, _) = *heap {
                *heap = Heap::Steady(level);
            }
        }
        let w = play(&loads, &steps, |w| {
            for cgroup in w.pods.values().flat_map(|pod| pod.cgroups.values()) {
                assert_eq!(cgroup.asked_under_heap, [], "a limit is under the usage");
            }
        });
        for pod in w.pods.values() {
            let settled = |reason| reason == Deferred || !matches!(Reason::condition(reason), Condition::InProgress);
            assert!(pod.reason().is_none_or(settled), "{:#?}", pod.verdicts);
            assert!(pod.api.annotations.request.is_none() || pod.reason().is_some(), "a request got no answer");
            assert!(pod.kills == 0 && pod.cgroups.values().all(|cgroup| cgroup.high.is_none() && cgroup.undo.is_none()));
            if pod.actuated == pod.api.spec() {
                pod.is_consistent();
            }
        }
    }

    #[test]
    fn under_strict_fifo_nobody_passes_and_nobody_starves(
        asks in prop::collection::vec((0..3_i32, 1..10_u64), 2..8),
        freed in prop::collection::vec(1..5_u64, 1..10),
    ) {
        let priorities: Vec<_> = asks.iter().map(|(priority, _)| *priority).collect();
        let mut w = full_node("queue: {strategy: StrictFIFO}", &priorities);
        for (index, (_, tenths)) in asks.iter().enumerate() {
            w.pod(&index.to_string()).request(&format!("cpu={}m/", 100 + tenths * 100));
            w.run(0.2);
        }
        let mut order: Vec<_> = (0..asks.len()).collect();
        order.sort_by_key(|index| -priorities[*index]);
        let mut room = 0;
        for tenths in freed.into_iter().chain([100]) {
            room += tenths;
            free(&mut w, tenths * 100);
            w.run(2.0);
            let mut wanted = 0;
            for index in &order {
                wanted += asks[*index].1;
                prop_assert_eq!(w.pod(&index.to_string()).api.generation == 2, wanted <= room);
            }
        }
    }

    #[test]
    fn a_victim_has_lower_priority_and_keeps_what_it_did_not_offer(
        neighbours in prop::collection::vec((0..4_i32, 2..10_u64, prop::option::of(1..10_u64)), 1..6),
        tenths in 1..20_u64,
        evicts: bool,
    ) {
        let mut w = World::new(&format!("{{shrink: {{observe: 5s}}, preemption: {{mode: {}}}}}", if evicts { "Evict" } else { "Shrink" }));
        w.add("p", "cpu=100m/").api.priority = 2;
        for (index, (priority, size, min)) in neighbours.iter().enumerate() {
            let pod = w.add(&index.to_string(), &format!("cpu={}m/", size * 100));
            pod.api.priority = *priority;
            if let Some(min) = min {
                pod.annotate_sizes("min", &format!("cpu={}m/", min * 100));
            }
        }
        w.node.allocatable = w.allocated();
        w.run(31.0);
        w.p().request(&format!("cpu={}m/", 100 + tenths * 100));
        w.run(20.0);
        let mut freed = 0;
        for (index, (priority, size, min)) in neighbours.iter().enumerate() {
            let pod = &w.pod(&index.to_string()).api;
            let (evicted, holds) = (pod.phase == Phase::Terminating, pod.room_desired().cpu.0);
            prop_assert!(*priority < 2 || (!evicted && pod.generation == 1));
            prop_assert!(holds >= min.unwrap_or(*size).min(*size) * 100 && (evicts || !evicted));
            prop_assert!(pod.status().is_none_or(|status| status.source.known() == Source::Preemption));
            freed += size * 100 - if evicted { 0 } else { holds };
        }
        let submitted = w.p().api.generation == 2;
        prop_assert!(submitted || matches!(w.p().reason(), Some(Deferred | Reason::Infeasible)));
        prop_assert!((submitted && freed >= tenths * 100) || (!submitted && freed == 0));
        prop_assert!(w.allocated().fits_in(w.node.allocatable));
    }
}
