//! Which Pods the controller moves, and what it offers their replacements.

use serde_json::Value;

use super::shop::{APPLY, Shop, TEMPLATE, learned, owner};
use crate::fleet::WorkloadWrite;
use crate::model::policy::workload::{LastMove, State};
use crate::model::policy::{Budget, ClusterEvent, Inspection, Selector};
use crate::model::{Anchor, HarmReport, MoveRequest, Phase, Pod, UsageReport, WatchEvent};
use crate::policies::controller::{apply, cluster, named, policy};
use crate::world::pod::resources;

const LEARNED: &str = "cpu=100m/2 memory=200Mi/768Mi";
const FOR_THE_MOVE: &str = "cpu=100m/2 memory=400Mi/768Mi";

fn replicas(count: usize, spec: &str) -> Shop {
    let mut shop = Shop::new(Some(spec));
    (0..count).for_each(|_| _ = shop.add(TEMPLATE, "v1", Some(learned(100, 200))));
    shop
}

fn budget(name: &str, can_allow_one: bool) -> ClusterEvent {
    let budget = Budget { selector: Some(Selector::default()), can_allow_one };
    ClusterEvent::Budget(WatchEvent::Present(named("shop", name, budget)))
}

impl Shop {
    /// The Pod's agent asks for a move that would leave this much memory. Returns why it is refused, if it is.
    fn ask(&mut self, index: usize, room: &str, change: impl FnOnce(&mut Inspection)) -> Result<(), String> {
        let request = MoveRequest {
            at: self.now,
            room: resources(&format!("cpu=4/ memory={room}/")).requests.amounts(),
            needs: [("app".into(), resources("memory=400Mi/").requests)].into(),
            ..MoveRequest::default()
        };
        self.change(index, |pod| pod.move_request = Some(request.clone().into()));
        let mut planned = self.moves.pop().ok_or("it is not planned")?;
        let uid = planned.pod.uid.to_string();
        let report = UsageReport {
            version: 1,
            uid,
            at: self.now,
            containers: [].into(),
            move_request: Some(request),
            near_target: [].into(),
        };
        let mut pod = Pod { node: Some("one".into()), phase: Phase::Running, ..Pod::default() };
        pod.annotations.usage = Some(report.to_text());
        let mut found = Inspection { pod, replicas: 2, ready_replicas: 2, refusal: None, sizes_at_creation: true };
        change(&mut found);
        self.governor.permit_move(&mut planned, &found, self.now)?;
        let (object, status) = (planned.object.into(), planned.status.into());
        self.carry_out(WorkloadWrite::Status { object, status, events: Vec::new() });
        self.settle();
        Ok(())
    }
}

#[test]
fn only_one_of_several_replicas_that_its_policy_and_its_budget_let_go_is_movable() {
    let is_movable = |shop: &mut Shop| {
        let is_told = shop.told()["movable"] == true;
        assert_eq!(shop.ask(0, "300Mi", |_| ()).is_ok(), is_told);
        is_told
    };
    assert!(is_movable(&mut replicas(2, APPLY)));
    assert!(is_movable(replicas(2, APPLY).on_event(budget("one", true))));
    assert!(!is_movable(&mut replicas(1, APPLY)));
    assert!(!is_movable(&mut replicas(2, "{}")));
    assert!(!is_movable(&mut replicas(2, "{rightSize: {mode: Apply, move: Never}}")));
    assert!(!is_movable(replicas(2, APPLY).on_event(budget("one", false))));
    assert!(!is_movable(replicas(2, APPLY).on_event(budget("one", true)).on_event(budget("two", true))));
    for kind in ["DaemonSet", "Job"] {
        let mut shop = replicas(2, APPLY);
        shop.governor.found_owners(&owner(kind, "web"), vec![], shop.now);
        shop.pods.iter_mut().for_each(|pod| pod.owner = Some(owner(kind, "web")));
        shop.governor.resync(shop.now);
        shop.next_writes();
        assert_eq!(shop.told()["movable"], Value::Null, "{kind}");
    }
}

#[test]
fn the_replacement_is_offered_what_it_needs_until_it_runs() {
    let mut shop = replicas(2, APPLY);
    shop.ask(0, "300Mi", |_| ()).unwrap();
    shop.offers(State::Learned, FOR_THE_MOVE);
    shop.add(TEMPLATE, "v1", None).offers(State::Learned, FOR_THE_MOVE);
    shop.change(2, |pod| pod.replicas[0].usage = Some(learned(100, 200).into())).offers(State::Learned, LEARNED);
    assert!(shop.moves.is_empty());
}

#[test]
fn each_refusal_names_its_cause_and_changes_no_offer() {
    type Change = fn(&mut Inspection);
    let cases: [(_, Change, _); 8] = [
        ("300Mi", |found| found.ready_replicas = 1, "another is not ready"),
        ("300Mi", |found| (found.replicas, found.ready_replicas) = (1, 1), "only replica"),
        ("300Mi", |found| found.pod.anchor = Some(Anchor::Data), "has data"),
        ("300Mi", |found| found.pod.annotations.usage = None, "no longer asks"),
        ("300Mi", |found| found.pod.phase = Phase::Terminating, "no longer asks"),
        ("300Mi", |found| found.refusal = Some("the budget".into()), "the budget"),
        ("450Mi", |_| (), "could come back"),
        ("600Mi", |found| found.sizes_at_creation = false, "could come back"),
    ];
    for (room, change, cause) in cases {
        let mut shop = replicas(2, APPLY);
        assert!(shop.ask(0, room, change).is_err_and(|said| said.contains(cause)), "{cause}");
        shop.wait(1).offers(State::Learned, LEARNED);
        assert!(shop.moves.is_empty());
    }
    replicas(2, APPLY).ask(0, "450Mi", |found| found.sizes_at_creation = false).unwrap();
    replicas(2, APPLY).ask(0, "300Mi", |found| (found.ready_replicas, found.pod.awaits_readiness) = (1, true)).unwrap();
}

#[test]
fn no_pod_is_moved_during_a_rollout() {
    let mut shop = replicas(3, APPLY);
    let next = owner("ReplicaSet", "web-77c");
    shop.governor.found_owners(&next, vec![owner("Deployment", "web")], shop.now);
    shop.change(2, |pod| pod.owner = Some(next));
    assert!(shop.ask(0, "300Mi", |_| ()).unwrap_err().contains("in a rollout"));
}

#[test]
fn a_node_that_asks_without_end_loses_six_pods_an_hour() {
    let mut shop = replicas(2, APPLY);
    let moved = (0..55).filter(|_| shop.wait(1).ask(0, "300Mi", |_| ()).is_ok()).count();
    assert_eq!(moved, 6);
    shop.wait(3).ask(1, "300Mi", |found| found.pod.node = Some("other".into())).unwrap();
}

#[test]
fn a_controller_that_restarts_in_a_move_takes_no_second_pod_and_tells_no_pod_otherwise() {
    let mut shop = replicas(2, APPLY);
    let told = shop.told();
    shop.ask(0, "300Mi", |_| ()).unwrap();
    shop.pods[0].policy = Some(told.to_string());
    shop.governor = cluster();
    apply(&mut shop.governor, policy("shop/web", 1, APPLY));
    shop.governor.found_owners(&owner("ReplicaSet", "web-5d9"), vec![owner("Deployment", "web")], shop.now);
    let object = shop.object.clone().unwrap();
    shop.store(object);
    assert_eq!(shop.told()["movable"], true);
    shop.settle().moves.clear();
    assert!(shop.ask(1, "300Mi", |_| ()).unwrap_err().contains("its workload has just been moved"));
    assert!(matches!(&shop.status().last_move, Some(LastMove { node, .. }) if node == "one"));
}

#[test]
fn new_pods_keep_their_size_for_a_time_that_grows_while_lowering_them_gets_them_drained() {
    let drain = |shop: &mut Shop, was_sized| {
        let now = shop.wait(10).now;
        shop.change(0, |pod| {
            (pod.changed_at, pod.was_sized, pod.is_terminating) = (Some(now), was_sized, true);
            pod.harm = Some(HarmReport { disrupted: true, ..HarmReport::default() }.into());
        });
        shop.remove_all().add(TEMPLATE, "v1", Some(learned(100, 200))).told()["workload"]["held"] == true
    };
    let mut shop = replicas(1, APPLY);
    assert!(!drain(&mut shop, false));
    for hours in [4, 16] {
        assert!(drain(&mut shop, false));
        assert_eq!(shop.wait(hours * 60 - 1).told()["workload"]["held"], true);
        assert_eq!(shop.wait(2).told()["workload"]["held"], Value::Null);
    }
    let mut shop = replicas(1, APPLY);
    assert!((0..5).all(|_| !drain(&mut shop, true)));
}
