//! Pods that can be moved share their node's forecast.

use proptest::prelude::*;

use super::APPLY;
use super::horizon::{days, told};
use crate::features::forecast::shares::{Member, Pool, sum};
use crate::model::{Anchor, Owner};
use crate::world::pod::SimPod;
use crate::world::prelude::*;
use crate::world::seeded;

impl World {
    /// One of several replicas, whose workload has had these hours. It uses what they have for the present one.
    pub fn add_replica(&mut self, name: &str, size: &str, used: impl Fn(u32) -> (u64, u64)) -> &mut SimPod {
        let (cpu, memory) = used(0);
        let policy = format!("{APPLY}\nmovable: true\n{}", told(&days(self.now, used)));
        let pod = self.add(name, size).govern(&policy).heap(Heap::Steady(memory));
        pod.cgroup("app").cpu_demand = MilliCpu(cpu);
        pod.api.owner = Some(Owner { kind: "ReplicaSet".into(), name: name.into() });
        pod
    }
}

fn day_and_night(night_peak: u32) -> World {
    let mut w = World::new("");
    for (name, peak) in [("day", 4), ("night", night_peak)] {
        w.add_replica(name, "cpu=1800m/ memory=1Gi/", |hour| (if hour == peak { 1500 } else { 100 }, 500));
    }
    w
}

fn requested_cpu(mut w: World) -> u64 {
    w.run(300.0);
    w.allocated().cpu.0
}

#[test]
fn their_requests_add_up_to_the_highest_hour_of_their_summed_need() {
    assert!((1600..1700).contains(&requested_cpu(day_and_night(16))));
    assert!((3000..3200).contains(&requested_cpu(day_and_night(4))));
}

#[test]
fn a_pod_that_cannot_be_moved_keeps_its_own_peak() {
    let mut w = day_and_night(16);
    w.pod("day").api.anchor = Some(Anchor::Data);
    w.run(300.0);
    assert_eq!((w.pod("day").requests(), w.pod("day").usage().share.is_empty()), ((1605, 540), true));
    assert_eq!(w.pod("night").usage().share, w.pod("night").api.spec().of("app").requests);
}

#[test]
fn the_advice_still_covers_each_ones_own_peak_and_the_shares_come_to_rest() {
    let mut w = day_and_night(16);
    w.run(300.0);
    assert!(w.pod("day").requests().0 < 900 && w.pod("day").usage().advice.requests.cpu > Some(MilliCpu(1500)));
    let generations = |w: &World| w.pods.values().map(|pod| pod.api.generation).collect::<Vec<_>>();
    let before = generations(&w);
    w.run(3.0 * 3600.0);
    assert!(generations(&w) == before && before.iter().all(|generation| *generation <= 3), "{before:?}");
}

#[test]
fn a_working_set_that_grows_on_a_full_node_gets_what_a_neighbour_does_not_use() {
    let mut w = World::new("");
    w.add_replica("p", "cpu=100m/ memory=2Gi/", |_| (100, 500));
    w.add_replica("idle", "cpu=100m/ memory=2Gi/", |hour| (100, if hour == 12 { 1500 } else { 200 }));
    w.run(300.0);
    w.fill();
    w.p().heap(Heap::Steady(1200));
    w.run(25.0);
    let [grown, lent] = ["p", "idle"].map(|name| w.pod(name).requests().1);
    assert!(grown > 1200 && (200..900).contains(&lent), "{grown} {lent}");
    assert!(w.pods.values().all(|pod| pod.events("ContainerStarved").is_empty()));
}

#[test]
fn a_container_gets_more_cpu_once_it_waits_for_it() {
    for waits in [false, true] {
        let mut w = day_and_night(16);
        w.run(300.0);
        w.fill();
        let cgroup = w.pod("day").cgroup("app");
        (cgroup.cpu_demand, cgroup.cpu_wait) =
            if waits { (MilliCpu(800), MilliCpu(400)) } else { (MilliCpu(1200), MilliCpu(0)) };
        w.run(660.0);
        assert_eq!(w.pod("day").requests().0 >= 1200, waits, "{:?}", w.pod("day").requests());
    }
}

#[test]
fn a_neighbour_that_takes_every_idle_cpu_takes_no_share_from_the_others() {
    let mut w = day_and_night(16);
    w.add("hog", "cpu=200m/ memory=128Mi/").govern(APPLY);
    w.run(300.0);
    w.fill();
    let before = ["day", "night"].map(|name| w.pod(name).requests());
    let cgroup = w.pod("hog").cgroup("app");
    (cgroup.cpu_demand, cgroup.cpu_wait) = (MilliCpu(2500), MilliCpu(1000));
    w.run(900.0);
    let after = ["day", "night"].map(|name| w.pod(name).requests().0);
    assert!(after[0] + after[1] + 200 >= before[0].0 + before[1].0, "{before:?} {after:?}");
    assert!(w.pod("hog").requests().0 >= 200 && w.asked_for(300).is_empty());
}

fn member() -> impl Strategy<Value = Member<MilliCpu>> {
    (1..3000_u64, 1..1000_u64, 0..1000_u64, 0..2000_u64).prop_map(|(request, least, more, most)| Member {
        request: MilliCpu(request),
        least: MilliCpu(least),
        floor: MilliCpu(least + more),
        peak: MilliCpu(least + more + most),
    })
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn shares_take_only_free_room_lower_nobody_under_their_need_and_come_to_rest(
        members in prop::collection::vec(member(), 1..12),
        free in 0..4000_u64,
        percent in 0..=100_u64,
    ) {
        let node = sum(members.iter().map(|member| member.request)) + MilliCpu(free);
        let forecast = sum(members.iter().map(|member| member.peak)).scaled(percent, 100);
        let none = MilliCpu::ZERO;
        let mut pool = Pool { members, forecast, node, free: MilliCpu(free), plenty: none, coming: none, reserve: none, owed: none };
        let mut rounds = 0;
        loop {
            let next = pool.requests();
            let pairs = || pool.members.iter().zip(&next);
            prop_assert!(sum(pairs().map(|(member, next)| *next - member.request)) <= pool.free);
            prop_assert!(pairs().all(|(member, next)| *next >= member.least.min(member.request)));
            if pairs().all(|(member, next)| *next == member.request) {
                break;
            }
            pool.free = node - sum(next.iter().copied());
            pool.members.iter_mut().zip(next).for_each(|(member, next)| member.request = next);
            rounds += 1;
            prop_assert!(rounds <= 4);
        }
        if sum(pool.members.iter().map(|member| member.least)) <= node {
            prop_assert!(pool.members.iter().all(|member| member.request >= member.least), "{:?}", pool.members);
        }
    }
}
