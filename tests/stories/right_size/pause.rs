//! A pause, and a reset.

use super::{APPLY, BURSTABLE, FOLLOWING, governed, sized};
use crate::model::policy::PauseLevel;
use crate::policies::boost::{self, TENFOLD};
use crate::world::prelude::*;

#[test]
fn sizes_stand_still_through_a_restart_until_the_resume() {
    let mut w = sized(BURSTABLE, FOLLOWING);
    w.set_pause("default", Some(PauseLevel::Sizing));
    w.run(1.0);
    let before = w.p().api.generation;
    w.p().heap(Heap::Steady(300));
    w.run(300.0);
    w.restart_with_history();
    w.run(300.0);
    assert_eq!(w.p().api.generation, before);
    w.set_pause("default", None);
    w.run(30.0);
    w.p().rests_at("cpu=125m/2 memory=375Mi/1Gi");
}

#[test]
fn a_pause_holds_only_its_namespace_and_no_users_request() {
    for (namespace, requests) in [("other", (125, 125)), ("*", (1000, 768))] {
        let mut w = governed(BURSTABLE, FOLLOWING);
        w.set_pause(namespace, Some(PauseLevel::All));
        w.run(120.0);
        assert_eq!(w.p().requests(), requests);
        w.p().request("memory=/2Gi");
        w.run(5.0);
        assert_eq!(w.p().app().max, mib(2048));
    }
}

#[test]
fn a_memory_rescue_goes_on_unless_all_is_paused() {
    for (level, is_rescued) in [(PauseLevel::Sizing, true), (PauseLevel::All, false)] {
        let mut w = World::armed("memory=128Mi/256Mi", "memory=/1Gi");
        w.set_pause("default", Some(level));
        w.run(5.0);
        assert_eq!(w.p().app().high.is_some(), is_rescued);
        w.p().heap(Heap::Climb { to: 400, per_second: 25 });
        w.run(60.0);
        assert_eq!((w.p().kills == 0, w.p().api.generation > 1), (is_rescued, is_rescued));
    }
}

#[test]
fn a_boost_still_ends_and_none_begins() {
    let mut w = World::new("");
    w.add("p", boost::BURSTABLE).govern(TENFOLD).set_ready(false);
    w.run(5.0);
    w.p().rests_at("cpu=50m/1");
    w.set_pause("default", Some(PauseLevel::All));
    w.add("late", boost::BURSTABLE).govern(TENFOLD).set_ready(false);
    w.p().set_ready(true);
    w.run(30.0);
    w.p().rests_at(boost::BURSTABLE);
    assert_eq!(w.pod("late").api.generation, 1);
}

#[test]
fn during_an_uninstall_the_agent_writes_nothing() {
    let mut w = sized(BURSTABLE, APPLY);
    w.set_pause("*", Some(PauseLevel::Uninstall));
    w.run(3.0);
    for key in ["usage", "status", "policy"] {
        w.p().remove(key);
    }
    let before = w.p().api_writes;
    w.run(600.0);
    assert_eq!(w.p().api_writes, before);
}

#[test]
fn after_a_reset_nothing_is_lowered_until_it_has_been_learned_anew() {
    let mut w = governed(BURSTABLE, &APPLY.replace("1m", "10m"));
    w.run(700.0);
    assert!(w.p().requests().0 < 200);
    let now = w.now.to_string();
    w.p().annotate("reset", &now).request(BURSTABLE);
    w.run(300.0);
    w.restart_with_history();
    w.run(200.0);
    assert_eq!((w.p().requests(), w.p().usage().learned), ((1000, 768), false));
    w.run(400.0);
    assert!(w.p().requests().0 < 200);
}

#[test]
fn a_size_under_the_minimum_of_a_vpa_that_is_off_is_warned_of() {
    for (least, warnings) in [("600Mi", 1), ("64Mi", 0)] {
        let mut w =
            sized(BURSTABLE, &format!("{APPLY}\nvpaMinimum: {{name: web, containers: {{'*': {{memory: {least}}}}}}}"));
        w.run(600.0);
        assert_eq!(w.p().events("ContainerUnderVPAMinimum").len(), warnings);
    }
}

#[test]
fn an_automatic_resize_that_the_agent_drops_is_no_warning() {
    let mut w = World::armed("memory=128Mi/256Mi", "memory=/1Gi");
    w.p().heap(Heap::Climb { to: 400, per_second: 25 });
    w.run(60.0);
    w.p().heap(Heap::Steady(50)).cache(400);
    w.run_until(7200.0, |w| w.p().reason() == Some(Shrinking));
    w.set_pause("default", Some(PauseLevel::Sizing));
    w.run(30.0);
    w.p().says(Cancelled, &[]);
    assert_eq!(["ContainerResizeCancelled", "ResizeFailed"].map(|reason| w.p().events(reason).len()), [1, 0]);
    assert!(w.p().app().max > mib(400) && w.p().app().fenced_since().is_none());
}
