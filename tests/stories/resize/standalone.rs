//! `resize-agent apply`.

use std::time::Duration;

use crate::model::resources_map::parse_list;
use crate::model::{Scope, Snapshot, Time};
use crate::node::resize::standalone::{Standalone, StandaloneState};
use crate::node::step::Plan;
use crate::world::TICK;
use crate::world::kernel::Cgroup;
use crate::world::prelude::*;

fn apply(heap: Heap, limits: &str) -> (StandaloneState, Cgroup) {
    let mut cgroup = Cgroup { cache: Bytes::mib(600), ..Cgroup::new(parse_list("cpu=1,memory=1Gi").unwrap()) };
    let scope = Scope::Container("db.service".into());
    let (observe, timeout) = (Duration::from_secs(5), Duration::from_secs(30));
    let mut resize = Standalone::new(scope.clone(), parse_list(limits).unwrap(), observe, timeout, Time(0));
    for now in (0..1000).map(|tick| Time(tick * TICK)) {
        cgroup.run(heap, None, None, now);
        let snapshot = Snapshot { cgroups: [(scope.clone(), cgroup.sample(true))].into(), ..Snapshot::default() };
        let mut plan = Plan::default();
        let state = resize.step(&snapshot, now, &mut plan);
        if plan.has_writes() {
            resize.written(plan.writes.iter().try_for_each(|(_, write)| cgroup.apply(*write, now)), now);
        }
        if !matches!(state, StandaloneState::Working(_)) {
            return (state, cgroup);
        }
    }
    panic!("it never ends");
}

#[test]
fn growth_and_shrink_end_in_the_kernel_and_in_systemd() {
    for size in [2048, 256] {
        let (state, cgroup) = apply(Heap::Steady(60), &format!("cpu=2,memory={size}Mi"));
        assert_eq!(state, StandaloneState::Done);
        assert_eq!((cgroup.systemd, cgroup.max), ((Limit::At(MilliCpu(2000)), mib(size)), mib(size)));
        assert_eq!((cgroup.high, cgroup.undo), (None, None));
    }
}

#[test]
fn a_shrink_that_fails_changes_nothing_not_even_the_cpu() {
    let (state, cgroup) = apply(Heap::Swing(30, 230), "cpu=2,memory=192Mi");
    assert!(matches!(state, StandaloneState::Failed(verdict) if verdict.reason == MemoryInUse));
    assert_eq!((cgroup.cpu, cgroup.maxima), (Limit::At(MilliCpu(1000)), vec![mib(1024)]));
}
