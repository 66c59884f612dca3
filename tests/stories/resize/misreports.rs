//! Runtimes whose report of a container's size never matches the spec.

use crate::model::{Quantities, Resources};
use crate::world::prelude::*;

type Report = fn(Resources, Resources) -> Resources;

fn with_cpu_limit(resources: Resources, cpu: Option<MilliCpu>) -> Resources {
    Resources { limits: Quantities { cpu, ..resources.limits }, ..resources }
}

const RUNTIMES: [(&str, Report); 4] = [
    ("no CFS quota", |last, applied| with_cpu_limit(applied, last.limits.cpu)),
    ("a 5 ms period", |_, applied| with_cpu_limit(applied, applied.limits.cpu.max(Some(MilliCpu(200))))),
    ("no value", |_, applied| with_cpu_limit(applied, None)),
    ("no resources at all", |last, _| last),
];

#[test]
fn every_resize_ends_whatever_the_runtime_reports() {
    for (runtime, report) in RUNTIMES {
        let mut w = World::with("cpu=50m/500m memory=64Mi/1Gi", Heap::Steady(60), 600);
        w.p().runtime_reports = report;
        for size in ["cpu=/100m", "memory=/2Gi", "cpu=/500m", "cpu=/150m memory=/256Mi"] {
            w.patch("p", size);
            w.run(20.0);
            assert_eq!(w.p().reason(), Some(Completed), "{runtime}, {size}: {:#?}", w.p().verdicts);
            assert_eq!(w.p().api.status().unwrap().target, w.p().api.spec(), "{runtime}, {size}");
            w.p().rests_at(size);
        }
        let writes = w.p().api_writes;
        w.start_agent();
        w.run(60.0);
        assert_eq!(w.p().api_writes, writes, "{runtime}: a restart of the agent says nothing new");
    }
}

#[test]
fn a_report_that_is_known_to_be_wrong_does_not_hold_up_the_next_growth() {
    let mut w = World::with("cpu=50m/500m memory=64Mi/1Gi", Heap::Steady(60), 0);
    w.p().runtime_reports = RUNTIMES[0].1;
    w.patch("p", "cpu=/1");
    w.run(10.0);
    w.patch("p", "memory=/2Gi");
    w.tick();
    assert_eq!(w.p().app().max, mib(2048));
}

#[test]
fn a_pod_that_is_misreported_from_its_start_has_no_resize() {
    let mut w = World::new("");
    let container = &mut w.add("p", "cpu=50m/100m").api.containers[0];
    container.reported = Some(with_cpu_limit(container.spec, Some(MilliCpu(200))));
    w.run(60.0);
    assert_eq!(w.p().api_writes, 0);
    w.patch("p", "cpu=/300m");
    w.run(5.0);
    w.p().says(Completed, &["-> 300m"]);
}

#[test]
fn a_kubelet_that_is_down_is_not_taken_to_be_done() {
    for tells_generation in [true, false] {
        let mut w = World::with("memory=64Mi/1Gi", Heap::Steady(60), 0);
        w.p().touch().kubelet.observed_generation.take_if(|_| !tells_generation);
        w.faults.kubelet_down = true;
        w.patch("p", "memory=/2Gi");
        w.run(60.0);
        w.p().says(WaitingForKubelet, &[]);
    }
}
