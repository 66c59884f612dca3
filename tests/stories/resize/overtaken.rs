//! Which size is in force when one patch overtakes another. `kubectl resize cancel` returns to it.

use crate::model::Sizes;
use crate::world::pod::sizes;
use crate::world::prelude::*;

fn running(size: &str) -> World {
    let mut w = World::new("");
    w.add("p", size).heap(Heap::Steady(300)).cache(400);
    w.run(60.0);
    w
}

fn way_back(w: &mut World) -> Sizes {
    let status = w.p().api.status().unwrap();
    status.in_force.unwrap_or(status.previous)
}

#[test]
fn whenever_the_second_patch_comes_the_way_back_is_the_kernels_limit() {
    let mut seen = Vec::new();
    for ticks in 0..60 {
        let mut w = running("cpu=1/1 memory=768Mi/768Mi");
        w.patch("p", "memory=380Mi/380Mi");
        (0..ticks).for_each(|_| w.tick());
        w.patch("p", "memory=250Mi/250Mi");
        w.run(30.0);
        let limit = w.p().app().max;
        let back = way_back(&mut w);
        assert_eq!(back, sizes(&format!("cpu=1/1 memory={limit}/{limit}")), "after {ticks} ticks");
        seen.push(limit);

        w.resize("p", &back);
        w.run(30.0);
        w.p().rests_at(&format!("memory={limit}/{limit}"));
    }
    assert!(seen.contains(&mib(380)) && seen.contains(&mib(768)), "{seen:?}");
}

#[test]
fn a_limit_that_the_kubelet_never_reported_is_remembered_by_the_next_agent() {
    let mut w = running("memory=64Mi/768Mi");
    w.faults.kubelet_down = true;
    w.patch("p", "memory=/380Mi");
    w.run_until(30.0, |w| w.p().app().max == mib(380));
    w.run(1.0);
    w.patch("p", "memory=/250Mi");
    w.run(5.0);
    w.patch("p", "memory=/200Mi");
    w.run(5.0);
    assert_eq!(way_back(&mut w), sizes("memory=64Mi/380Mi"));
    w.start_agent();
    w.run(400.0);
    assert_eq!((w.p().reason(), w.p().app().max), (Some(MemoryInUse), mib(380)));
    assert_eq!(way_back(&mut w), sizes("memory=64Mi/380Mi"));
}

#[test]
fn a_growth_that_found_no_room_is_not_in_force() {
    let mut w = running("cpu=1/1 memory=64Mi/768Mi");
    w.add("other", "cpu=3/3");
    w.run(1.0);
    w.patch("p", "cpu=2/2");
    w.run(5.0);
    w.patch("p", "cpu=3/3");
    w.run(5.0);
    assert_eq!(way_back(&mut w), sizes("cpu=1/1 memory=64Mi/768Mi"));
}
