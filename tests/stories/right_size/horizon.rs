//! Hourly peaks: for how long they count, and how they outlive the agent and the Pod.

use std::time::Duration;

use super::{APPLY, BURSTABLE, FOLLOWING, governed, sized};
use crate::model::{Amounts, Hour, Hours, Owner, Phase, Time, annotations};
use crate::world::prelude::*;

const HOUR: f64 = 3600.0;

/// The last three days, in which `used` gives the millicores and the MiB for so many hours from now.
pub fn days(now: Time, used: impl Fn(u32) -> (u64, u64)) -> Hours {
    let peak = |ago: u32| {
        let (cpu, memory) = used((72 - ago) % 24);
        (Hour::of(now - Hour::LENGTH * ago), Amounts { cpu: MilliCpu(cpu), memory: Bytes::mib(memory) })
    };
    (1..=72).map(peak).collect()
}

pub fn told(hours: &Hours) -> String {
    format!("workload: {{hours: {{app: '{hours}'}}}}")
}

fn after_a_peak(policy: &str) -> World {
    let mut w = sized(BURSTABLE, policy);
    w.p().heap(Heap::Steady(400));
    w.run(60.0);
    w.p().heap(Heap::Steady(100));
    w
}

#[test]
fn a_peak_counts_for_the_horizon_and_no_longer() {
    let mut w = after_a_peak("rightSize: {'*': {mode: Apply, learn: 1m, horizon: 5h}}");
    w.run(5.0 * HOUR);
    assert!((400..=500).contains(&w.p().requests().1), "{:?}", w.p().requests());
    w.run(2.0 * HOUR);
    assert!(w.p().requests().1 < 125, "{:?}", w.p().requests());
}

#[test]
fn the_room_is_there_before_a_peak_that_earlier_pods_have_had() {
    for (policy, is_ready_for_it) in [(APPLY, true), (FOLLOWING, false)] {
        let hours = days(World::new("").now, |hour| if hour == 9 { (1500, 900) } else { (60, 100) });
        let mut w = sized("cpu=100m/ memory=128Mi/", &format!("{policy}\n{}", told(&hours)));
        let (cpu, memory) = w.p().requests();
        assert_eq!((cpu >= 1500, memory >= 900), (is_ready_for_it, is_ready_for_it), "{policy}");
        assert_eq!(w.p().usage().advice.requests.amounts().memory >= Bytes::mib(900), is_ready_for_it);
    }
}

#[test]
fn the_hours_outlive_the_nodes_state() {
    let mut w = after_a_peak(APPLY);
    w.run(4.0 * HOUR);
    w.start_agent();
    w.run(2.0 * HOUR);
    assert!(w.p().requests().1 >= 400, "{:?}", w.p().requests());
}

#[test]
fn a_pod_that_is_deleted_reports_its_last_hours_once() {
    let mut w = sized(BURSTABLE, APPLY);
    w.p().touch().owner = Some(Owner { kind: "ReplicaSet".into(), name: "web".into() });
    w.run(3.5 * HOUR);
    let now = Hour::of(w.now);
    assert_eq!(w.p().usage().hours.at(now), None);
    let writes = w.p().api_writes;
    w.p().touch().phase = Phase::Terminating;
    w.run(30.0);
    assert_eq!(w.p().usage().hours.at(now).map(|peak| peak.memory), Some(Bytes::mib(100)));
    assert_eq!(w.p().api_writes, writes + 1);
}

#[test]
fn a_job_reports_from_its_first_seconds_and_any_other_pod_after_a_minute() {
    for (kind, reports) in [("Job", true), ("ReplicaSet", false)] {
        let mut w = governed(BURSTABLE, "rightSize: {'*': {}}");
        w.p().touch().owner = Some(Owner { kind: kind.into(), name: "run".into() });
        w.run(5.0);
        assert_eq!(w.p().annotations.contains_key(annotations::USAGE), reports);
        w.p().heap(Heap::Steady(300));
        w.run(5.0);
        if reports {
            let peak = w.p().usage().hours.peak(Duration::ZERO, w.now);
            assert_eq!(peak, Amounts { cpu: MilliCpu(100), memory: Bytes::mib(300) });
            assert!(w.p().usage().advice.requests.memory > Some(peak.memory));
        }
    }
}
