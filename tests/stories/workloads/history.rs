//! What a WorkloadSize keeps of its Pods' hours and shares, and what that costs.

use std::time::Duration;

use serde_json::{Value, json};

use super::shop::{APPLY, Shop, TEMPLATE, learned, owner};
use crate::fleet::WorkloadWrite;
use crate::model::policy::ClusterEvent;
use crate::model::policy::workload::{State, WorkloadRef, WorkloadSize};
use crate::model::{
    Amounts, Bytes, ContainerUsage, HandedHours, HandedSeries, Hour, Hours, MilliCpu, Time, WatchEvent,
};
use crate::world::pod::resources;

fn peak(memory: u64) -> Amounts {
    Amounts { cpu: MilliCpu(100), memory: Bytes::mib(memory) }
}

/// A report from a Pod that has needed so many MiB in the present hour.
fn watched(now: Time, memory: u64) -> ContainerUsage {
    ContainerUsage { hours: [(Hour::of(now), peak(memory))].into_iter().collect(), ..learned(100, memory) }
}

fn told_hours(shop: &Shop) -> Hours {
    serde_json::from_value(shop.told()["workload"]["hours"]["app"].take()).unwrap_or_default()
}

#[test]
fn a_new_pod_is_told_its_predecessors_hours_until_it_has_reported_them() {
    let mut shop = Shop::new(Some(APPLY));
    let first = shop.now;
    shop.add(TEMPLATE, "v1", Some(watched(first, 200))).add(TEMPLATE, "v1", Some(watched(first, 300)));
    shop.remove_all().wait(600).add(TEMPLATE, "v2", None);
    assert_eq!(told_hours(&shop).iter().collect::<Vec<_>>(), [(Hour::of(first), peak(300))]);
    let mut usage = watched(shop.now, 100);
    shop.change(0, |pod| pod.replicas[0].usage = Some(usage.clone().into()));
    assert_eq!(told_hours(&shop).at(Hour::of(first)), Some(peak(300)));
    usage.hours.extend(told_hours(&shop).iter());
    shop.change(0, |pod| pod.replicas[0].usage = Some(usage.into()));
    assert_eq!(shop.told()["workload"]["hours"], Value::Null);
}

#[test]
fn hours_that_a_user_hands_over_are_taken_in_once_and_reach_a_pod_that_can_learn_from_them() {
    for (hours_ago, memory, is_told) in [(50, 90, true), (5, 300, true), (5, 90, false)] {
        let mut shop = Shop::new(Some(APPLY));
        let (now, earlier) = (shop.now, Hour::of(shop.now - Duration::from_hours(hours_ago)));
        shop.add(TEMPLATE, "v1", Some(watched(now, 100)));
        let series =
            HandedSeries { container: "app".into(), pod: None, hours: [(earlier, peak(memory))].into_iter().collect() };
        let object = WorkloadSize { handed: Some(HandedHours::new(vec![series])), ..shop.object.clone().unwrap() };
        shop.store(object);
        assert!(shop.settle().object.as_ref().unwrap().handed.is_none());
        assert_eq!(told_hours(&shop).at(earlier), is_told.then(|| peak(memory)), "{memory} MiB, {hours_ago} h ago");
    }
}

#[test]
fn the_changes_are_bounded_and_everyday_ones_push_no_rescue_out() {
    let mut shop = Shop::new(Some(APPLY));
    shop.add(TEMPLATE, "v1", Some(learned(100, 200)));
    for source in ["Rescue"].into_iter().chain(["RightSize"; 30]) {
        let change = json!({"at": shop.now, "pod": "web-1", "source": source, "what": "", "cause": ""});
        shop.change(0, |pod| pod.last_change = serde_json::from_value(change).unwrap());
    }
    let history = &shop.status().history;
    assert_eq!((history.len(), &*history[0].source), (13, "Rescue"));
}

#[test]
fn in_a_pause_new_pods_get_a_kept_size_and_no_learned_one() {
    let mut shop = Shop::new(Some(APPLY));
    shop.add(TEMPLATE, "v1", Some(learned(100, 200)));
    assert_eq!(shop.status().state, State::Learned);
    let pauses = serde_json::from_value(json!({"namespaces": {"shop": {"level": "Sizing", "by": "admin"}}})).unwrap();
    shop.on_event(ClusterEvent::Pause(WatchEvent::Present(pauses))).offers(State::Paused, TEMPLATE);
    shop.keep("app", "memory=/1Gi").offers(State::Kept, "cpu=1/2 memory=512Mi/1Gi");
}

#[test]
fn absurd_hours_reach_other_nodes_only_within_the_policys_bounds() {
    let mut shop = Shop::new(Some(APPLY));
    let usage = watched(shop.now, 1 << 30);
    shop.add(TEMPLATE, "v1", Some(usage)).remove_all().add(TEMPLATE, "v1", None);
    assert_eq!(told_hours(&shop).peak(Hours::LONGEST, shop.now), peak(2 * 768));
}

#[test]
fn a_day_of_reports_and_falling_shares_costs_at_most_twelve_writes() {
    let mut shop = Shop::new(Some(APPLY));
    (0..3).for_each(|_| _ = shop.add(TEMPLATE, "v1", Some(learned(100, 200))));
    let mut writes = 0;
    for day in 0..5 {
        writes = shop.writes;
        for step in 0..144_u64 {
            let now = shop.wait(10).now;
            shop.change(usize::try_from(step % 3).unwrap(), |pod| {
                let usage = pod.replicas[0].usage.as_mut().unwrap();
                usage.hours.raise(Hour::of(now), peak(150 + step % 40));
                usage.share.cpu = Some(MilliCpu(1000 - day * 144 - step));
            });
        }
        assert!((1..=12).contains(&(shop.writes - writes)), "{}", shop.writes - writes);
    }
    let hours = &shop.status().containers[0].learned.hours;
    assert!((69..=73).contains(&hours.iter().count()) && shop.writes > writes, "{hours}");
}

#[test]
fn a_new_pod_gets_no_more_than_the_lowest_share_and_the_advice_if_none_has_one() {
    let sharing = |share| Some(ContainerUsage { share: resources(share).requests, ..learned(800, 400) });
    let mut shop = Shop::new(Some(APPLY));
    shop.add(TEMPLATE, "v1", sharing("cpu=300m/ memory=300Mi/")).add(
        TEMPLATE,
        "v1",
        sharing("cpu=200m/ memory=400Mi/"),
    );
    let offered = shop.status().new_pod().of("app").requests.amounts();
    assert!((190..=200).contains(&offered.cpu.0) && (285..=300).contains(&(offered.memory.0 >> 20)), "{offered}");
    shop.remove_all().wait(200).add(TEMPLATE, "v1", Some(learned(800, 400)));
    shop.offers(State::Learned, "cpu=800m/2 memory=400Mi/768Mi");
}

#[test]
fn a_new_image_gets_no_share_of_the_old_one() {
    let sharing = ContainerUsage { share: resources("cpu=200m/ memory=300Mi/").requests, ..learned(800, 400) };
    let mut shop = Shop::new(Some(APPLY));
    shop.add(TEMPLATE, "v1", Some(sharing)).offers(State::Learned, "cpu=194m/2 memory=291Mi/768Mi");
    shop.add(TEMPLATE, "v2", None).wait(200).offers(State::Template, TEMPLATE);
}

#[test]
fn a_job_teaches_its_successor_once_it_has_ended() {
    let mut shop = Shop::new(Some(APPLY)).of(owner("Job", "web-1"), owner("CronJob", "web"));
    let usage = ContainerUsage { learned: false, watched: Duration::from_secs(24), ..watched(shop.now, 200) };
    shop.add(TEMPLATE, "v1", Some(usage)).offers(State::Template, TEMPLATE);
    shop.remove_all().offers(State::Learned, "cpu=100m/2 memory=200Mi/768Mi");
}

#[test]
fn a_pod_that_comes_and_goes_between_two_turns_still_teaches() {
    let mut shop = Shop::new(Some(APPLY));
    shop.add_unseen(TEMPLATE, "v1", Some(learned(100, 200))).remove_all().wait(60);
    shop.offers(State::Learned, "cpu=100m/2 memory=200Mi/768Mi");
}

#[test]
fn a_workload_that_has_gone_with_its_pods_is_given_up() {
    let mut shop = Shop::new(Some(APPLY)).of(owner("StatefulSet", "web"), owner("StatefulSet", "web"));
    let pod = shop.add_unseen(TEMPLATE, "v1", Some(learned(100, 200))).pods.remove(0);
    shop.governor.pod_changed(Some(&pod), &pod, true, shop.now);
    let mut tries =
        |seconds| shop.governor.workload_writes(|_| [].iter(), shop.now + Duration::from_secs(seconds)).len();
    assert_eq!([0, 1, 10].map(&mut tries), [1, 1, 0]);
    assert!(!shop.governor.has_workloads_due());
}

#[test]
fn jobs_that_are_named_after_their_owner_teach_each_other() {
    let mut shop = Shop::new(Some(APPLY)).of(owner("Job", "web-x7k2p"), owner("ScaledJob", "web"));
    shop.add(TEMPLATE, "v1", Some(learned(100, 200))).remove_all();
    shop.next_controller(owner("Job", "web-1767225600")).add(TEMPLATE, "v1", None);
    assert_eq!(shop.told()["workload"]["start"][0]["size"]["requests"]["memory"], "200Mi");

    let owner = WorkloadRef { kind: "ScaledJob".into(), name: "web".into() };
    assert!(!["web-backup", "web-1-initdb", "web-", "other-x7k2p"].iter().any(|name| owner.runs_job(name)));
}

#[test]
fn a_job_does_not_pass_for_a_new_template_of_its_owners_other_pods() {
    let mut shop = Shop::new(Some(APPLY)).of(owner("ReplicaSet", "web-5d9"), owner("Stack", "web"));
    shop.add(TEMPLATE, "v1", None).keep("app", "memory=/1Gi").remove_all();
    shop.next_controller(owner("Job", "web-x7k2p")).add_unseen("cpu=1/ memory=64Mi/", "backup", None);
    let writes = shop.next_writes();
    let is_its_own = matches!(&writes[..], [WorkloadWrite::Create { workload, .. }] if workload.owner.kind == "Job");
    assert!(is_its_own && shop.told()["workload"].is_null(), "{writes:?}");
}

#[test]
fn a_kept_size_outlasts_a_job_that_comes_before_its_owners_other_pods() {
    let mut shop = Shop::new(Some(APPLY)).of(owner("Job", "web-x7k2p"), owner("Stack", "web"));
    shop.keep("app", "memory=/1Gi").add("cpu=1/ memory=64Mi/128Mi", "setup", Some(learned(100, 50))).remove_all();
    shop.next_controller(owner("ReplicaSet", "web-5d9")).add(TEMPLATE, "v1", None);
    shop.offers(State::Kept, "cpu=1/2 memory=512Mi/1Gi");
    assert!(shop.events.is_empty() && shop.status().containers[0].peak.is_zero(), "{:?}", shop.events);
}

#[test]
fn each_member_of_a_stateful_set_keeps_its_own_size_and_hours() {
    let mut shop = Shop::new(Some(APPLY)).of(owner("StatefulSet", "web"), owner("StatefulSet", "web"));
    let now = shop.now;
    shop.add(TEMPLATE, "v1", Some(watched(now, 700))).add(TEMPLATE, "v1", Some(watched(now, 100)));
    let [leader, follower] = [0, 1].map(|index| shop.pods[index].id.name.clone());
    shop.remove_all().add(TEMPLATE, "v1", None).change(0, |pod| pod.id.name.clone_from(&follower));
    let offered = |name: &str| shop.status().new_pod_named(name).of("app").requests.memory;
    assert_eq!([&leader, &follower, "newcomer"].map(offered), [700, 100, 700].map(|size| Some(Bytes::mib(size))));
    assert_eq!(told_hours(&shop).peak(Hours::LONGEST, shop.now), peak(100));
}

#[test]
fn a_changed_pod_costs_no_look_at_the_pods_of_other_namespaces() {
    let mut shop = Shop::new(Some(APPLY));
    shop.add(TEMPLATE, "v1", None).settle();
    shop.governor.pod_changed(Some(&shop.pods[0]), &shop.pods[0], false, shop.now);
    let mut looked_at = Vec::new();
    let pods_in = |namespace: &str| {
        looked_at.push(namespace.to_owned());
        shop.pods.iter()
    };
    shop.governor.workload_writes(pods_in, shop.now);
    assert_eq!(looked_at, ["shop"]);
}
