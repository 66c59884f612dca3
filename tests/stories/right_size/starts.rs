//! The CPU that a right-sized container has while it starts.

use super::{APPLY, BURSTABLE, GUARANTEED, OPTED_IN, governed};
use crate::world::prelude::*;

/// Lets `p` start for 20 s with this demand for CPU, and returns its CPU request at the end of that.
fn start(w: &mut World, demand: u64) -> u64 {
    w.p().set_ready(false).cgroup("app").cpu_demand = MilliCpu(demand);
    w.run(20.0);
    w.p().set_ready(true).cgroup("app").cpu_demand = MilliCpu(100);
    w.p().requests().0
}

fn restart(w: &mut World, demand: u64) -> u64 {
    let now = w.now;
    w.p().restart("app", now);
    start(w, demand)
}

#[test]
fn a_restart_has_the_request_that_its_starts_need_up_to_the_templates() {
    for (demand, request) in [(400, 450..600), (1800, 1000..1001)] {
        let mut w = governed(BURSTABLE, APPLY);
        start(&mut w, demand);
        w.run(900.0);
        assert_eq!(w.p().requests().0, 125);
        let starting = restart(&mut w, demand);
        assert!(request.contains(&starting), "{starting}m for a demand of {demand}m");
        w.run(60.0);
        assert_eq!(w.p().requests().0, 125);
    }
}

#[test]
fn a_pause_leaves_a_lowered_limit_its_start() {
    let mut w = governed(GUARANTEED, OPTED_IN);
    start(&mut w, 400);
    w.run(900.0);
    w.set_pause("default", Some(crate::model::policy::PauseLevel::All));
    assert_eq!((w.p().requests().0, restart(&mut w, 400)), (625, 1000));
}

/// The room for the way back is never certain.
#[test]
fn a_guaranteed_container_keeps_the_cpu_that_its_start_needed() {
    // The first five seconds count as four, which gives 500m, and the margin is a quarter.
    for (demand, limit) in [(400, 625), (1000, 1000)] {
        let mut w = governed(GUARANTEED, OPTED_IN);
        start(&mut w, demand);
        w.run(900.0);
        assert_eq!(w.p().requests().0, limit, "for a demand of {demand}m");
        assert_eq!(restart(&mut w, demand), 1000);
    }
}
