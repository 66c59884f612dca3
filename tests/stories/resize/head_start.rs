//! A growth's first writes, which come before any usage is read.

use crate::world::prelude::*;

fn at_rest() -> World {
    let mut w = World::new("");
    w.add("p", "cpu=1/1 memory=64Mi/256Mi");
    w.run(5.0);
    w
}

#[test]
fn a_growth_is_written_before_any_whole_step_and_then_ends_as_usual() {
    let mut w = at_rest();
    let steps = w.p().steps;
    w.patch("p", "cpu=/2 memory=/1Gi");
    w.tick();
    assert_eq!((w.p().app().max, w.p().whole().cpu, w.p().steps), (mib(1024), Limit::At(MilliCpu(2000)), steps));
    w.run(5.0);
    assert_eq!(w.p().reasons(), [Growing, Completed]);
    w.p().rests_at("cpu=/2 memory=/1Gi");
}

#[test]
fn a_growth_that_has_no_room_gets_its_whole_step_at_once_and_no_write() {
    let mut w = at_rest();
    w.add("other", "cpu=3/3");
    w.run(1.0);
    w.patch("p", "cpu=2/2 memory=/1Gi");
    w.tick();
    assert_eq!((w.p().reason(), w.p().cgroup_writes), (Some(Deferred), 0));
}
