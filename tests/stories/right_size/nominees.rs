//! Pods that the scheduler has chosen the node for, and has yet to bind.

use super::{APPLY, sized};
use crate::model::{NodeEvent, Phase, Pod, WatchEvent};
use crate::world::pod::{SimPod, sizes};
use crate::world::prelude::*;

/// The node has 500Mi free, of which the nominee is to get 400Mi. Then `p` needs 300Mi more.
fn climbed_beside_a_nominee() -> (World, Box<Pod>) {
    let mut w = sized("cpu=1/ memory=768Mi/", APPLY);
    w.add("gap", "memory=500Mi/");
    w.fill();
    w.delete("gap");
    w.run(10.0);
    let nominee = SimPod::new("nominee", &sizes("memory=400Mi/"), w.now).version();
    w.tell(NodeEvent::Nominee(WatchEvent::Present(nominee.clone())));
    w.p().heap(Heap::Steady(400));
    w.run(60.0);
    (w, nominee)
}

#[test]
fn a_growth_leaves_a_nominee_its_room_until_it_has_come() {
    let (mut w, nominee) = climbed_beside_a_nominee();
    let before = w.p().requests().1;
    assert!((200..=225).contains(&before), "{before}");
    w.tell(NodeEvent::Nominee(WatchEvent::Gone(nominee.clone())));
    w.run(2.0);
    w.add("nominee", "memory=400Mi/");
    w.tell(NodeEvent::Nominee(WatchEvent::Present(nominee)));
    w.run(60.0);
    assert_eq!(w.p().requests().1, before);
    w.delete("nominee");
    w.run(60.0);
    assert!(w.p().requests().1 >= 400);
}

#[test]
fn the_room_is_free_again_when_the_nomination_ends() {
    type Ending = fn(Box<Pod>) -> WatchEvent<Box<Pod>>;
    let endings: [Ending; 3] = [
        WatchEvent::Gone,
        |_| WatchEvent::ListBegan,
        |pod| WatchEvent::Present(Box::new(Pod { phase: Phase::Terminating, ..*pod })),
    ];
    for (index, ending) in endings.into_iter().enumerate() {
        let (mut w, nominee) = climbed_beside_a_nominee();
        w.tell(NodeEvent::Nominee(ending(nominee)));
        w.run(30.0);
        assert!(w.p().requests().1 >= 400, "{index}");
    }
}
