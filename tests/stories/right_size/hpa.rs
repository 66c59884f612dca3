//! Requests that an HPA divides by.

use proptest::prelude::*;

use super::horizon::{days, told};
use super::{APPLY, FOLLOWING, GUARANTEED, OPTED_IN};
use crate::model::{Anchor, Role};
use crate::world::pod::SimPod;
use crate::world::prelude::*;
use crate::world::seeded;

const TEMPLATE: &str = "cpu=1/2 memory=768Mi/1Gi";
const ON_CPU: &str = "resource: cpu, target: 50";

fn hpa(metrics: &[&str], standing: &str) -> String {
    let each = metrics.iter().map(|metric| format!("{{name: h, {metric}, minReplicas: 3, standing: {standing}}}"));
    format!("hpa: [{}]", each.collect::<Vec<_>>().join(", "))
}

impl SimPod {
    fn scaled(&mut self, metrics: &[&str], standing: &str) -> &mut Self {
        self.govern(&format!("{FOLLOWING}\n{}", hpa(metrics, standing)))
    }

    fn uses(&mut self, container: &str, cpu: u64) -> &mut Self {
        self.cgroup(container).cpu_demand = MilliCpu(cpu);
        self
    }

    fn cpu(&self, container: &str) -> u64 {
        self.api.spec().of(container).requests.cpu.unwrap().0
    }

    fn near_target(&self) -> Vec<String> {
        self.api.usage_report().unwrap().near_target.into_iter().collect()
    }
}

/// A Pod that has used 5m and 100Mi for five minutes, at `minReplicas`.
fn lowered(size: &str, metrics: &[&str]) -> World {
    let mut w = World::new("");
    w.add("p", size).scaled(metrics, "AtMinimum").heap(Heap::Steady(100)).uses("app", 5);
    w.run(300.0);
    w
}

#[test]
fn an_idle_request_falls_to_a_tenth_once_the_hpa_can_see_no_earlier_load_and_the_advice_stays() {
    let mut w = World::new("");
    w.add("p", TEMPLATE).scaled(&[ON_CPU], "AtMinimum").heap(Heap::Steady(100)).uses("app", 5);
    w.run(115.0);
    assert_eq!(w.p().requests(), (1000, 125));
    w.run(15.0);
    w.p().rests_at("cpu=100m/2 memory=125Mi/1Gi");
    let usage = w.p().usage();
    assert_eq!((usage.advice.requests.cpu, usage.under_hpa.cpu), (Some(MilliCpu(1000)), Some(MilliCpu(100))));
    assert!(usage.notes.is_empty() && usage.under_hpa.memory.is_none() && w.p().near_target().is_empty());
}

#[test]
fn a_step_is_met_within_seconds_and_never_with_more_than_the_baseline() {
    for (cpu, request, is_near) in [(200, 667, false), (440, 1000, false), (1500, 1000, true)] {
        let mut w = lowered(TEMPLATE, &[ON_CPU]);
        w.p().uses("app", cpu);
        w.run_until(7.0, |w| w.p().cpu("app") >= (2 * cpu).min(1000));
        w.run(15.0);
        assert!((2 * cpu * 10 / 9).min(1000) <= w.p().cpu("app") && w.p().cpu("app") <= request, "{cpu}");
        w.run(900.0);
        assert!(w.p().cpu("app") <= request && w.p().events("ContainerOffBaseline").is_empty());
        assert_eq!(w.p().near_target() == ["cpu"], is_near);
    }
}

#[test]
fn a_burst_that_no_hpa_would_see_is_no_reason_for_a_resize_or_a_whole_step() {
    let mut w = lowered(TEMPLATE, &[ON_CPU]);
    w.run(3600.0);
    let (generation, steps) = (w.p().api.generation, w.p().steps);
    for _ in 0..60 {
        w.p().uses("app", 180);
        w.run(1.0);
        w.p().uses("app", 5);
        w.run(59.0);
    }
    assert!(w.p().api.generation == generation && w.p().steps - steps <= 15, "{}", w.p().steps - steps);
}

#[test]
fn it_is_at_its_baseline_at_once_unless_the_workload_is_at_its_minimum_and_stays_there_for_a_while() {
    for standing in ["AboveMinimum", "NearTarget", "Unknown", "CannotScaleUp", "YetToCome"] {
        let mut w = lowered(TEMPLATE, &[ON_CPU]);
        w.p().scaled(&[ON_CPU], standing);
        w.run_until(2.0, |w| w.p().cpu("app") == 1000);
        w.run(1800.0);
        w.p().scaled(&[ON_CPU], "AtMinimum");
        w.run(115.0);
        assert_eq!(w.p().cpu("app"), 1000, "{standing}");
        w.run(15.0);
        assert_eq!(w.p().cpu("app"), 100, "{standing}");
    }
}

#[test]
fn another_target_is_met_at_once_and_so_is_the_end_of_the_hpa() {
    let mut w = lowered(TEMPLATE, &[ON_CPU]);
    w.p().uses("app", 100);
    w.run(7200.0);
    assert!((260..300).contains(&w.p().cpu("app")), "{}", w.p().cpu("app"));
    w.p().scaled(&["resource: cpu, target: 25"], "AtMinimum");
    w.run_until(2.0, |w| w.p().cpu("app") > 445);
    w.run(10.0);
    w.p().scaled(&["resource: cpu, target: 80"], "AtMinimum");
    w.run_until(10.0, |w| w.p().cpu("app") < 180);
    w.run(10.0);
    w.p().scaled(&[ON_CPU], "CannotScaleUp");
    w.run(10.0);
    w.p().govern(FOLLOWING);
    w.run_until(10.0, |w| w.p().cpu("app") < 130 && w.p().usage().under_hpa.is_empty());
}

#[test]
fn it_stays_at_the_baseline_in_a_guaranteed_pod_and_where_the_policy_says_so() {
    let switched_off = FOLLOWING.replace("1m", "1m, underHPA: false");
    for (size, policy) in [(GUARANTEED, FOLLOWING), (TEMPLATE, &switched_off)] {
        let mut w = World::new("");
        w.add("p", size).govern(&format!("{policy}\n{}", hpa(&[ON_CPU], "AtMinimum"))).uses("app", 5);
        w.run(3600.0);
        assert_eq!(w.p().cpu("app"), 1000);
        assert!(w.p().usage().notes.concat().contains("HorizontalPodAutoscaler h"));
    }
}

#[test]
fn memory_goes_by_the_working_set_and_each_metric_has_its_own_target() {
    let mut w = lowered(TEMPLATE, &[ON_CPU, "resource: memory, target: 60"]);
    assert_eq!(w.p().requests(), (100, 223));
    w.p().cache(400);
    w.run(10.0);
    assert_eq!(w.p().requests().1, 223);
    w.p().cgroup("app").active_cache = Bytes::mib(100);
    w.run_until(4.0, |w| w.p().requests() == (100, 556));
}

#[test]
fn an_idle_container_makes_up_for_a_sidecar_that_is_above_its_request_unless_the_hpa_names_it() {
    for (metric, least, most) in [(ON_CPU, 380, 450), ("resource: cpu, container: app, target: 50", 100, 100)] {
        let mut w = World::new("");
        w.add("p", "app: cpu=1/ memory=64Mi/; proxy: cpu=20m/ memory=64Mi/").scaled(&[metric], "AtMinimum");
        w.p().uses("app", 5).uses("proxy", 150).api.containers[1].role = Role::Sidecar;
        w.run(7200.0);
        assert!((least..=most).contains(&w.p().cpu("app")), "{}", w.p().cpu("app"));
        assert_eq!((w.p().cpu("proxy") == 20, w.p().near_target().len()), (metric == ON_CPU, 0));
    }
}

#[test]
fn a_pods_own_request_follows_the_sum_of_its_containers() {
    let mut w = lowered("Pod: cpu=1/2 memory=128Mi/1Gi; app:; log:", &[ON_CPU]);
    assert_eq!(w.p().cpu("Pod"), 100);
    w.p().uses("app", 100).uses("log", 100);
    w.run_until(6.0, |w| w.p().cpu("Pod") > 440);
}

#[test]
fn a_start_that_the_hpa_leaves_out_holds_no_other_replica() {
    let mut w = World::new("");
    w.add("p", TEMPLATE).scaled(&[ON_CPU], "AtMinimum").set_ready(false).uses("app", 900).api.awaits_readiness = true;
    w.run(100.0);
    assert!(w.p().near_target().is_empty());
    w.p().set_ready(true).api.awaits_readiness = false;
    w.run_until(5.0, |w| w.p().near_target() == ["cpu"]);
}

#[test]
fn with_no_room_it_waits_for_the_way_back_and_nothing_is_throttled_or_moved() {
    let mut w = lowered(TEMPLATE, &[ON_CPU]);
    w.fill();
    w.p().scaled(&[ON_CPU], "AboveMinimum").uses("app", 600);
    w.run(1200.0);
    assert_eq!((w.p().cpu("app"), w.p().app().cpu, w.p().reason()), (100, Limit::At(MilliCpu(2000)), Some(Deferred)));
    assert!(w.p().api.usage_report().unwrap().move_request.is_none());
    w.delete("filler-1");
    w.run_until(35.0, |w| w.p().cpu("app") == 1000);
}

#[test]
fn a_wait_for_cpu_holds_up_no_growth_of_memory() {
    let mut w = lowered(TEMPLATE, &[ON_CPU]);
    w.add("filler", "cpu=3900m/");
    w.p().scaled(&[ON_CPU], "AboveMinimum");
    w.run(60.0);
    w.p().heap(Heap::Steady(400));
    w.run_until(30.0, |w| w.p().requests().1 > 400);
    assert_eq!(w.p().cpu("app"), 100);
}

#[test]
fn no_rise_is_sent_just_before_a_rescue() {
    let mut w = lowered("cpu=1/2 memory=128Mi/512Mi", &[ON_CPU]);
    w.p().annotate_sizes("max", "memory=/2Gi");
    w.run(15.0);
    w.p().heap(Heap::Climb { to: 600, per_second: 25 });
    w.run(4.0);
    let before = w.p().uses("app", 500).api.spec();
    w.run_until(30.0, |w| w.p().api.spec() != before);
    assert!(w.p().api.spec().of("app").limits.memory > Some(Bytes::mib(512)), "{:#?}", w.p().verdicts);
    w.run_until(40.0, |w| w.p().cpu("app") == 1000);
}

#[test]
fn a_rise_leaves_a_lowered_guaranteed_pod_its_way_back() {
    let on_memory = ["resource: memory, target: 60"];
    let mut w = World::new("");
    w.add("p", TEMPLATE).scaled(&on_memory, "AtMinimum").heap(Heap::Steady(100));
    w.add("guaranteed", GUARANTEED).govern(OPTED_IN).heap(Heap::Steady(100));
    w.add_reserve("10%");
    w.run(600.0);
    w.fill();
    w.p().scaled(&on_memory, "AboveMinimum");
    w.run(60.0);
    w.pod("guaranteed").heap(Heap::Climb { to: 680, per_second: 100 });
    w.run(60.0);
    assert!(w.pod("guaranteed").kills == 0 && w.p().requests().1 < 768, "{:?}", w.p().requests());
}

#[test]
fn a_new_agent_lowers_nothing_before_it_has_watched_and_still_meets_a_step() {
    let mut w = lowered(TEMPLATE, &[ON_CPU]);
    let generation = w.p().api.generation;
    w.start_agent();
    w.run(30.0);
    assert_eq!(w.p().api.generation, generation);
    w.p().uses("app", 800);
    w.run_until(5.0, |w| w.p().cpu("app") == 1000);
    w.run(10.0);
    assert_eq!(w.p().api.status().unwrap().baseline.of("app").requests.cpu, Some(MilliCpu(1000)));
}

/// Two replicas of other workloads, which use 300m in one hour of the day and 10m in the others.
fn with_daily_peaks(hours: [u32; 2]) -> World {
    let mut w = World::new("");
    for (name, peak) in [("p", hours[0]), ("q", hours[1])] {
        let used = |hour| (if hour == peak { 300 } else { 10 }, 100);
        let policy = format!("{APPLY}\nmovable: true\n{}\n{}", told(&days(w.now, used)), hpa(&[ON_CPU], "AtMinimum"));
        w.add_replica(name, "cpu=1/ memory=128Mi/", used).govern(&policy);
    }
    w
}

#[test]
fn the_forecast_keeps_room_for_the_way_back() {
    for (hours, anchor, least) in [([4, 16], None, 830), ([4, 4], None, 1600), ([4, 16], Some(Anchor::Data), 1600)] {
        let mut w = with_daily_peaks(hours);
        w.pods.values_mut().for_each(|pod| pod.api.anchor = anchor);
        w.run(7200.0);
        assert!((least..least + 120).contains(&w.allocated().cpu.0), "{hours:?}: {}", w.allocated());
    }
}

#[test]
fn on_a_full_node_the_way_back_comes_out_of_what_a_neighbour_does_not_use() {
    let mut w = with_daily_peaks([4, 16]);
    w.run(1800.0);
    w.fill();
    w.p().uses("app", 300);
    w.run_until(25.0, |w| w.p().cpu("app") > 666);
}

#[test]
fn a_pod_that_cannot_be_moved_gets_its_way_back_from_its_neighbours_too() {
    let mut w = lowered(TEMPLATE, &[ON_CPU]);
    w.add_replica("neighbour", "cpu=2/ memory=128Mi/", |hour| (if hour == 12 { 1800 } else { 10 }, 100));
    w.run(300.0);
    w.fill();
    w.p().scaled(&[ON_CPU], "AboveMinimum");
    w.run_until(25.0, |w| w.p().cpu("app") == 1000);
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn the_utilisation_is_soon_under_the_target_or_the_request_is_the_baseline(
        loads in prop::collection::vec((0..700_u64, 0..1500_u32), 1..8),
    ) {
        let mut w = lowered(TEMPLATE, &[ON_CPU]);
        for (cpu, seconds) in loads {
            w.p().uses("app", cpu);
            w.run(12.0);
            for _ in 0..=seconds / 10 {
                let request = w.p().cpu("app");
                prop_assert!(request == 1000 || (2 * cpu..1000).contains(&request), "{cpu} of {request}");
                w.run(10.0);
            }
        }
    }
}
