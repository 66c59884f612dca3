//! The WorkloadSize of a Deployment `web`.

use std::time::Duration;

use proptest::prelude::*;
use serde_json::json;

use super::shop::{APPLY, OVER_QUOTA, Shop, TEMPLATE, learned, owner};
use crate::model::policy::workload::{Quota, State};
use crate::model::policy::{ClusterEvent, Hpa};
use crate::model::{Bytes, ContainerUsage, LimitRange, MilliCpu, Qos, SizeBounds, WatchEvent};
use crate::policies::controller::{NOW, annotation, named, policy};
use crate::world::pod::resources;
use crate::world::seeded;

fn kept() -> Shop {
    let mut shop = Shop::new(None);
    shop.add(TEMPLATE, "v1", None).keep("app", "memory=1Gi/2Gi").offers(State::Kept, KEPT);
    shop
}

const KEPT: &str = "cpu=1/2 memory=1Gi/2Gi";

#[test]
fn a_policy_brings_a_report_that_changes_nothing_and_goes_with_it() {
    let mut shop = Shop::new(Some("{}"));
    shop.add(TEMPLATE, "v1", Some(learned(100, 200))).add(TEMPLATE, "v1", Some(learned(300, 100)));
    shop.offers(State::Template, TEMPLATE);
    let summary =
        json!({"cpu": "1/2", "memory": "512Mi/768Mi", "advice": "300m, 200Mi", "peak": "300m, 200Mi", "kills": 0});
    assert_eq!(json!(shop.status().summary), summary);

    let writes = shop.writes;
    shop.add(TEMPLATE, "v1", Some(learned(310, 205))).remove_all().wait(600).add(TEMPLATE, "v1", None);
    assert_eq!(shop.writes, writes);
    shop.on_event(ClusterEvent::Policy(WatchEvent::Gone(named("shop", "web", policy("shop/web", 1, "{}")))));
    assert_eq!(shop.object, None);
}

#[test]
fn a_kept_size_outlasts_an_image_and_lapses_with_the_template_for_good() {
    let mut shop = kept();
    let told = annotation(&shop.governor, &shop.pods[0]);
    assert_eq!(
        (&told["policies"], &told["workload"]["keep"][0]["kept"]["limits"]["memory"]),
        (&json!([]), &json!("2Gi"))
    );
    assert!(shop.object.as_ref().unwrap().has_owner);
    shop.remove_all().add(TEMPLATE, "v2", None).offers(State::Kept, KEPT);

    shop.add("cpu=1/2 memory=600Mi/768Mi", "v2", None).offers(State::Lapsed, "cpu=1/2 memory=600Mi/768Mi");
    shop.said_once("SizeLapsed", "512Mi -> 600Mi), so the kept size has lapsed (app: memory request 512Mi -> 1Gi");
    shop.pods.pop();
    shop.wait(1).offers(State::Lapsed, "cpu=1/2 memory=600Mi/768Mi");
    shop.add(TEMPLATE, "v2", None).offers(State::Lapsed, TEMPLATE);
    shop.keep("app", "memory=1Gi/2Gi").offers(State::Kept, KEPT);
    assert_eq!(shop.events, []);
}

#[test]
fn a_kept_size_that_no_pod_could_have_says_why() {
    for (template, container, size, cause) in [
        (TEMPLATE, "ap", "memory=/1Gi", "no container or sidecar \"ap\"; they have app"),
        (TEMPLATE, "app", "memory=1Gi/", "above its limit"),
        ("cpu=1/1 memory=1Gi/1Gi", "app", "memory=/2Gi", "from Guaranteed to Burstable"),
    ] {
        let mut shop = Shop::new(None);
        shop.add(template, "v1", None).keep(container, size).wait(20).offers(State::Invalid, template);
        shop.said_once("SizeInvalid", cause);
        assert!(annotation(&shop.governor, &shop.pods[0])["workload"]["keep"].is_null());
    }
}

#[test]
fn the_advice_is_for_the_image_that_was_watched_and_stays_above_the_start_up_peak() {
    let mut shop = Shop::new(Some(APPLY));
    shop.add(TEMPLATE, "v1", Some(ContainerUsage { learned: false, ..learned(200, 100) }))
        .offers(State::Template, TEMPLATE);
    shop.add(TEMPLATE, "v1", Some(ContainerUsage { start_peak: Bytes::mib(160), ..learned(150, 100) }));
    shop.remove_all().offers(State::Learned, "cpu=200m/2 memory=180Mi/768Mi");
    assert!(matches!(&shop.status().offers[..], [offer] if offer.image.as_deref() == Some("v1")));

    shop.add(TEMPLATE, "v2", None).offers(State::Template, TEMPLATE);
    shop.add(TEMPLATE, "v2", Some(learned(500, 50))).offers(State::Learned, "cpu=500m/2 memory=180Mi/768Mi");
    shop.keep("app", "cpu=1500m/").offers(State::Kept, "cpu=1500m/2 memory=180Mi/768Mi");
}

#[test]
fn a_request_that_an_hpa_scales_on_and_a_guaranteed_pods_memory_stay() {
    let mut shop = Shop::new(Some(APPLY));
    shop.add("cpu=1/1 memory=1Gi/1Gi", "v1", Some(learned(300, 100))).offers(State::Learned, "cpu=1/1 memory=1Gi/1Gi");
    assert_eq!(shop.status().offers[0].cpu_once_started, Some(MilliCpu(300)));
    let resources = serde_json::from_value(json!([{"name": "h", "resource": "cpu"}])).unwrap();
    let hpa = Hpa { target: owner("Deployment", "web").owner, resources };
    shop.on_event(ClusterEvent::Hpa(WatchEvent::Present(named("shop", "h", hpa))))
        .offers(State::Template, "cpu=1/1 memory=1Gi/1Gi");
}

#[test]
fn the_limit_that_a_pod_needed_outlives_it_and_its_image_for_a_week() {
    let mut shop = Shop::new(Some("{rescue: {max: {memory: 2x}}}"));
    shop.add(TEMPLATE, "v1", None);
    let killed =
        ContainerUsage { needed_limit: Some(Bytes::mib(1000)), kills: 1, last_kill_at: Some(NOW), ..<_>::default() };
    shop.pods[0].replicas[0].usage = Some(killed.clone().into());
    shop.remove_all().add(
        TEMPLATE,
        "v2",
        Some(ContainerUsage { last_kill_at: Some(NOW + Duration::from_secs(1)), ..killed }),
    );
    shop.remove_all()
        .add(TEMPLATE, "v2", Some(learned(100, 100)))
        .offers(State::Learned, "cpu=1/2 memory=512Mi/1000Mi");
    assert_eq!(shop.status().summary.kills, 2);
    shop.wait(7 * 24 * 60).offers(State::Template, TEMPLATE);
}

#[test]
fn a_size_that_would_be_refused_is_withdrawn_until_it_would_not() {
    let quota = |hard| {
        ClusterEvent::Quota(WatchEvent::Present(named("shop", "q", Quota { name: "q".into(), hard: resources(hard) })))
    };
    let range = |max| {
        let bounds = SizeBounds { max: resources(max).limits, ..SizeBounds::default() };
        ClusterEvent::LimitRange(WatchEvent::Present(named(
            "shop",
            "r",
            LimitRange { containers: vec![bounds], ..LimitRange::default() },
        )))
    };
    let node = |size| ClusterEvent::Node(WatchEvent::Present(named("", "n", resources(size).requests.amounts())));
    for (tight, loose, cause) in [
        (quota("memory=/1Gi"), quota("memory=/4Gi"), "ResourceQuota q does not allow a memory limit of 2Gi"),
        (range("memory=/1Gi"), range("memory=/2Gi"), "LimitRange does not allow app 2Gi of memory"),
        (node("cpu=4/ memory=900Mi/"), node("cpu=4/ memory=8Gi/"), "no node has 1 cpu and 1Gi memory"),
    ] {
        let mut shop = kept();
        shop.on_event(tight).offers(State::Withdrawn, TEMPLATE);
        shop.said_once("SizeWithdrawn", cause);
        shop.on_event(loose).offers(State::Kept, KEPT);
    }
}

#[test]
fn a_refused_pod_withdraws_it_for_ten_minutes_if_its_size_may_be_why() {
    let mut shop = kept();
    shop.refuse("web-api-77c", OVER_QUOTA);
    shop.refuse("web-5d9", "exceeded quota: q, requested: pods=1").offers(State::Kept, KEPT);
    for beyond_help in [
        "exceeded quota: q, requested: limits.memory=2Gi, used: limits.memory=9Gi, limited: limits.memory=2Gi",
        "exceeded quota: q, requested: limits.cpu=2, used: limits.cpu=2, limited: limits.cpu=3",
        "exceeded quota: q, requested: limits.memory=2Gi,pods=1, used: limits.memory=1Gi,pods=1, limited: limits.memory=2Gi,pods=1",
        "failed quota: q: must specify limits.cpu for: init",
    ] {
        shop.refuse("web-5d9", beyond_help).offers(State::Kept, KEPT);
    }
    shop.refuse("web-5d9", OVER_QUOTA).offers(State::Withdrawn, TEMPLATE);
    shop.said_once("SizeWithdrawn", "limits.memory=2Gi");
    shop.wait(9).offers(State::Withdrawn, TEMPLATE);
    shop.wait(1).wait(10).offers(State::Kept, KEPT);
}

#[test]
fn a_size_that_is_kept_again_within_the_second_of_a_refusal_is_offered() {
    let mut shop = kept();
    shop.refuse("web-5d9", OVER_QUOTA).offers(State::Withdrawn, TEMPLATE);
    shop.now = shop.now + Duration::from_millis(200);
    shop.keep("app", "memory=1Gi/2Gi").wait(1).offers(State::Kept, KEPT);
}

#[test]
fn a_learned_size_that_would_be_refused_leaves_the_kept_one() {
    let mut shop = Shop::new(Some(APPLY));
    shop.add(TEMPLATE, "v1", Some(learned(3000, 100))).keep("app", "memory=1Gi/2Gi");
    shop.refuse("web-5d9", "exceeded quota: q, requested: limits.cpu=3375m, used: limits.cpu=2, limited: limits.cpu=4")
        .offers(State::Withdrawn, TEMPLATE);
    shop.wait(10).offers(State::Kept, KEPT);
    shop.wait(360).offers(State::Kept, "cpu=3/3375m memory=1Gi/2Gi");
    let quota = Quota { name: "q".into(), hard: resources("cpu=/3") };
    shop.on_event(ClusterEvent::Quota(WatchEvent::Present(named("shop", "q", quota)))).offers(State::Kept, KEPT);
}

#[test]
fn no_pod_is_created_with_a_lower_memory_limit_until_each_running_one_has_been_shrunk_to_it() {
    for (start_peak, end) in [(100, "cpu=1/2 memory=128Mi/256Mi"), (300, TEMPLATE)] {
        let mut shop = Shop::new(None);
        let usage = ContainerUsage { start_peak: Bytes::mib(start_peak), ..ContainerUsage::default() };
        shop.add(TEMPLATE, "v1", Some(usage)).add(TEMPLATE, "v1", None).keep("app", "memory=128Mi/256Mi");
        for index in 0..2 {
            shop.offers(State::Kept, TEMPLATE);
            assert!(annotation(&shop.governor, &shop.pods[index])["workload"]["keep"].is_array());
            shop.pods[index].replicas[0].kept = shop.status().containers[0].kept.clone().map(Box::new);
            shop.wait(1);
        }
        shop.add(TEMPLATE, "v1", None).offers(State::Kept, end);
    }
}

#[test]
fn a_size_that_names_its_template_waits_for_it() {
    let mut shop = Shop::new(None);
    shop.for_template = resources("memory=600Mi/");
    shop.add(TEMPLATE, "v1", None).keep("app", "memory=1Gi/2Gi").offers(State::Waiting, TEMPLATE);
    shop.add("cpu=1/2 memory=600Mi/768Mi", "v1", None).offers(State::Kept, KEPT);
    assert_eq!(shop.events, []);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn whatever_a_node_reports_a_new_pod_stays_within_the_bounds(
        template in prop_oneof![Just(TEMPLATE), Just("cpu=1/1 memory=1Gi/1Gi"), Just("cpu=1/ memory=1Gi/1Gi")],
        figures in prop::array::uniform4(prop_oneof![Just(0), Just(u64::MAX / 2), 0..3000_u64, 0..4_u64 << 30]),
    ) {
        let [cpu, memory, start_peak, needed] = figures;
        let mut usage = ContainerUsage { start_peak: Bytes(start_peak), needed_limit: Some(Bytes(needed)), ..learned(cpu, 0) };
        usage.advice.requests.memory = Some(Bytes(memory));
        let mut shop = Shop::new(Some(APPLY));
        let own = resources(template);
        let qos = |size| Qos::of(&[(String::new(), size)].into_iter().collect());
        for offer in &shop.add(template, "v1", Some(usage)).status().offers {
            let (requests, limits) = (offer.size.requests.amounts(), offer.size.limits.or(offer.size.requests).amounts());
            let top = own.limits.or(own.requests).amounts();
            prop_assert!(requests.fits_in(limits) && limits.fits_in(top + top), "{offer:?}");
            prop_assert!(own.requests.amounts().fits_in((0..10).map(|_| requests).sum()), "{offer:?}");
            prop_assert!(offer.size.limits.memory >= own.limits.memory && qos(offer.size) == qos(own), "{offer:?}");
        }
    }
}
