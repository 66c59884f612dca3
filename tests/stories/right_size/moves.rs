//! A node that has too little room: what its agent says, and which Pod it asks the controller to move.

use super::APPLY;
use super::horizon::{days, told};
use crate::model::{Anchor, Given, MoveRequest, Phase, TemplateRecord, UsageReport, annotations};
use crate::world::pod::resources;
use crate::world::prelude::*;

const TEMPLATE: &str = "cpu=500m/ memory=2Gi/";

impl World {
    fn move_requests(&self) -> Vec<(&str, MoveRequest)> {
        let each = self.pods.iter().filter_map(|(name, pod)| {
            let report = UsageReport::parse(pod.annotations.get(annotations::USAGE)?, &pod.api.id.uid)?;
            Some((name.as_str(), report.move_request?))
        });
        each.collect()
    }

    /// Those that are asked for within so many seconds, each once.
    pub fn asked_for(&mut self, seconds: u32) -> Vec<String> {
        let mut names = Vec::new();
        for _ in 0..seconds / 5 {
            self.run(5.0);
            let requests = self.move_requests();
            assert!(requests.len() <= 1, "{requests:?}");
            names.extend(requests.into_iter().map(|(name, _)| name.to_owned()).find(|name| !names.contains(name)));
        }
        names
    }
}

/// Three Pods have been lowered, and other Pods have taken all that they freed.
fn full_node() -> World {
    let mut w = World::new("");
    for (name, memory) in [("p", 500), ("small", 100), ("large", 1000)] {
        w.add_replica(name, TEMPLATE, move |_| (100, memory));
    }
    w.run(300.0);
    w.fill();
    w.run(60.0);
    w
}

#[test]
fn the_smallest_pod_that_makes_enough_room_is_asked_for_and_its_room_is_used_at_once() {
    let mut w = full_node();
    w.p().heap(Heap::Steady(1200));
    w.run(15.0);
    w.p().said_once("ContainerStarved", "app needs more memory than it requests");
    assert_eq!((w.p().usage().starved, w.move_requests().len()), (vec!["memory".to_owned()], 0));

    w.run_until(30.0, |w| !w.move_requests().is_empty());
    let (name, request) = w.move_requests().remove(0);
    assert!(name == "large" && request.needs["app"].memory > Some(request.room.memory), "{name} {request:?}");
    w.pod("large").touch().phase = Phase::Terminating;
    w.run(20.0);
    w.delete("large");
    w.run(12.0);
    assert!(w.p().requests().1 > 1200 && w.p().usage().starved.is_empty(), "{:?}", w.p().requests());
    assert!(w.asked_for(300).is_empty());
}

#[test]
fn a_brief_lack_moves_nobody() {
    for (seconds, is_asked) in [(8.0, false), (40.0, true)] {
        let mut w = full_node();
        w.p().heap(Heap::Steady(1200));
        w.run(seconds);
        let mut asked = w.move_requests().len();
        w.p().heap(Heap::Steady(500));
        asked += w.asked_for(120).len();
        assert_eq!((asked > 0, w.move_requests().len()), (is_asked, 0));
    }
}

#[test]
fn a_node_that_really_runs_out_of_memory_does_not_wait() {
    for (is_used, is_asked) in [(true, true), (false, false)] {
        let mut w = full_node();
        let filler = w.pod("filler-3");
        let heap = if is_used { filler.requests().1 } else { 20 };
        filler.heap(Heap::Steady(heap));
        w.run(60.0);
        w.p().heap(Heap::Steady(1200));
        w.run(12.0);
        assert_eq!(!w.move_requests().is_empty(), is_asked);
    }
}

#[test]
fn a_node_that_runs_out_goes_on_to_other_pods_when_some_that_must_leave_are_refused() {
    let mut w = World::new("");
    let names = ["a", "b", "c", "d"];
    for name in names {
        w.add_replica(name, TEMPLATE, |_| (100, 100));
    }
    w.run(300.0);
    for name in names {
        w.pod(name).heap(Heap::Steady(5000));
    }
    assert_eq!(w.asked_for(110).len(), 4);
}

#[test]
fn a_pod_that_is_tied_to_its_node_stays_and_so_does_one_whose_going_would_not_help() {
    let mut w = full_node();
    w.pod("large").touch().anchor = Some(Anchor::Mark);
    w.p().heap(Heap::Steady(1200));
    assert_eq!(w.asked_for(600), ["p"]);
    w.p().touch().anchor = Some(Anchor::Data);
    w.run(20.0);
    assert!(w.asked_for(600).is_empty() && !w.p().usage().starved.is_empty());
}

#[test]
fn without_an_answer_each_pod_is_asked_for_in_turn_at_a_bounded_pace() {
    let mut w = full_node();
    w.p().heap(Heap::Steady(1200));
    assert_eq!(w.asked_for(60), ["large", "p"]);
    let writes = |w: &World| w.pods.values().map(|pod| pod.api_writes).sum::<u32>();
    let before = writes(&w);
    w.run(3600.0);
    assert!(writes(&w) - before <= 120, "{}", writes(&w) - before);
    w.p().said_once("ContainerStarved", "no room");
}

#[test]
fn nobody_is_moved_where_the_agent_has_lowered_nothing() {
    for (size, is_asked) in [("cpu=100m/ memory=400Mi/", false), (TEMPLATE, true)] {
        let mut w = World::new("");
        w.add_replica("p", size, |_| (100, 500));
        w.add_replica("other", "cpu=100m/ memory=1Gi/", |_| (100, 1100));
        w.run(300.0);
        w.fill();
        w.p().heap(Heap::Steady(1200));
        assert_eq!(!w.asked_for(120).is_empty(), is_asked, "{size}");
    }
}

#[test]
fn a_pod_leaves_ahead_of_a_daily_peak_that_would_not_fit_and_not_for_a_single_burst() {
    for is_daily in [true, false] {
        let mut w = World::new("");
        let mut hours = days(w.now, |_| (100, 100));
        let with_peaks = days(w.now, |hour| (if hour == 2 { 1000 } else { 100 }, 100));
        hours.extend(with_peaks.iter().skip(if is_daily { 0 } else { 48 }));
        // Both have come with the shares that they had beside other neighbours.
        let [size, chosen] = ["cpu=500m/ memory=128Mi/", "cpu=1/ memory=128Mi/"].map(resources);
        let record = TemplateRecord { given: Some(Given { size, chosen }), ..TemplateRecord::new("app", chosen) };
        for name in ["a", "b"] {
            let pod = w.add_replica(name, "cpu=500m/ memory=128Mi/", |_| (100, 100));
            pod.annotate("template", &record.to_line()).govern(&format!("{APPLY}\nmovable: true\n{}", told(&hours)));
        }
        w.fill();
        assert!(w.asked_for(3000).is_empty());
        assert_eq!(!w.asked_for(700).is_empty(), is_daily);
    }
}

#[test]
fn a_program_that_takes_every_idle_cpu_drives_no_neighbour_away() {
    for (demand, is_asked) in [(6000, false), (3000, true)] {
        let mut w = full_node();
        w.p().cgroup("app").cpu_demand = MilliCpu(demand);
        w.run(600.0);
        assert_eq!(w.asked_for(600), if is_asked { vec!["p"] } else { vec![] });
    }
}

#[test]
fn a_growth_that_has_timed_out_is_served_when_there_is_room_again() {
    let mut w = super::sized(TEMPLATE, APPLY);
    w.fill();
    w.p().heap(Heap::Steady(400));
    w.run_until(4000.0, |w| w.p().reason() == Some(TimedOut));
    w.run(20.0);
    assert_eq!((w.p().reason(), w.p().usage().starved.len()), (Some(TimedOut), 1));
    w.delete("filler-1");
    w.run(25.0);
    assert!(w.p().requests().1 >= 400 && w.p().usage().starved.is_empty(), "{:?}", w.p().requests());
}
