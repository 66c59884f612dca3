//! An init container that runs for long, which Kubernetes 1.36 can resize.

use crate::model::{KubeletVersion, Phase, Role, Scope};
use crate::world::prelude::*;

fn initialising(size: &str) -> World {
    let mut w = World::new("");
    let pod = w.add("p", size);
    (pod.api.containers[0].role, pod.api.phase) = (Role::Init, Phase::Pending);
    w
}

#[test]
fn it_is_shrunk_through_its_cache_and_rescued() {
    let mut w = initialising("memory=64Mi/1Gi");
    w.p().cache(600).annotate_sizes("max", "memory=/2Gi");
    w.run(60.0);
    w.p().request("memory=/256Mi");
    w.run(20.0);
    w.p().rests_at("memory=/256Mi");
    w.p().heap(Heap::Climb { to: 600, per_second: 200 });
    w.run(20.0);
    w.p().says(Rescued, &[]);
    assert_eq!((w.p().kills, w.p().app().heap), (0, Bytes::mib(600)));
}

#[test]
fn what_a_rescue_gave_it_goes_back_once_it_has_ended() {
    for restarts_agent in [false, true] {
        let mut w = initialising("app: memory=128Mi/128Mi; main: memory=64Mi/64Mi");
        w.p().annotate_sizes("max", "memory=/1Gi");
        w.run(15.0);
        w.p().heap(Heap::Climb { to: 400, per_second: 200 });
        w.run(20.0);
        w.p().says(Rescued, &[]);

        let pod = w.p();
        pod.cgroups.remove(&Scope::Container("app".into()));

        let api = pod.touch();
        (api.containers[0].running, api.phase) = (None, Phase::Running);
        api.containers[0].is_finished = true;
        if restarts_agent {
            w.start_agent();
        }
        w.run(4000.0);
        w.p().rests_at("memory=128Mi/128Mi");
    }
}

#[test]
fn it_is_right_sized_only_where_the_kubelet_could_apply_that() {
    for is_current in [true, false] {
        let mut w = initialising("memory=768Mi/1Gi");
        w.p().govern("rightSize: {'*': {mode: Apply, learn: 1m}}");
        if is_current {
            w.p().api.kubelet.version = KubeletVersion::From1_36;
        }
        w.run(180.0);
        assert_eq!(w.p().api.room_desired().memory < Bytes::mib(100), is_current);
    }
}
