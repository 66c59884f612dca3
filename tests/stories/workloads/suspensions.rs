//! Which Pods the controller lets the agent resize at will, and what makes it stop.

use std::time::Duration;

use serde_json::{Value, json};

use super::shop::{APPLY, OVER_QUOTA, Shop, TEMPLATE, learned, owner};
use crate::fleet::Need;
use crate::model::policy::workload::{Quota, State};
use crate::model::policy::{ClusterEvent, OwnerRef, PodMetadata};
use crate::model::{HarmReport, Incident, Symptom, WatchEvent};
use crate::policies::controller::{NOW, annotation, apply, cluster, named, pod, policy};
use crate::world::pod::resources;

const LEARNED: &str = "cpu=100m/2 memory=200Mi/768Mi";

fn two_sized_pods() -> Shop {
    let mut shop = Shop::new(Some(APPLY));
    shop.add(TEMPLATE, "v1", Some(learned(100, 200))).add(TEMPLATE, "v1", Some(learned(100, 200)));
    shop.offers(State::Learned, LEARNED);
    shop.events.clear();
    shop
}

impl Shop {
    pub fn change(&mut self, index: usize, change: impl FnOnce(&mut PodMetadata)) -> &mut Self {
        self.now = self.now + Duration::from_secs(5);
        let before = self.pods[index].clone();
        change(&mut self.pods[index]);
        self.governor.pod_changed(Some(&before), &self.pods[index], false, self.now);
        self.settle()
    }

    fn restart(&mut self, index: usize) -> &mut Self {
        let incident = Incident { at: self.now, symptom: Symptom::Restarted };
        self.change(index, |pod| pod.harm.get_or_insert_default().add(incident))
    }

    /// Resizes the oldest Pod, and deletes it after this change.
    fn lose_a_pod(&mut self, change: impl FnOnce(&mut PodMetadata)) -> &mut Self {
        let now = self.now;
        self.change(0, |pod| pod.changed_at = Some(now)).change(0, |pod| {
            pod.is_terminating = true;
            change(pod);
        });
        let pod = self.pods.remove(0);
        self.governor.pod_changed(Some(&pod), &pod, true, self.now);
        self.settle()
    }

    pub fn told(&self) -> Value {
        let Need::Annotation(Some(text)) = self.governor.need(&self.pods[0], self.now) else { panic!("no policy") };
        serde_json::from_str(&text).unwrap()
    }
}

#[test]
fn only_tolerant_kinds_and_those_that_a_policy_names_are_resized_at_will() {
    let named = "{boost: {cpu: 2}, controllers: [{group: core.strimzi.io, kind: StrimziPodSet}]}";
    for (spec, version, kind, is_free) in [
        (APPLY, "apps/v1", "StatefulSet", true),
        (APPLY, "v1", "ReplicationController", true),
        (APPLY, "postgresql.cnpg.io/v1", "Cluster", true),
        (APPLY, "apps.kruise.io/v1beta1", "StatefulSet", false),
        (APPLY, "core.strimzi.io/v1beta2", "StrimziPodSet", false),
        (named, "core.strimzi.io/v1beta2", "StrimziPodSet", true),
        (named, "jenkins.io/v1alpha2", "Jenkins", false),
    ] {
        let mut governor = cluster();
        apply(&mut governor, policy("shop/web", 1, spec));
        let controller = OwnerRef { api_version: version.into(), ..owner(kind, "web") };
        governor.found_owners(&controller, Vec::new(), NOW);
        let told = annotation(&governor, &PodMetadata { owner: Some(controller), ..pod("shop", "web") });
        assert_eq!(told["adviceOnly"].is_null(), is_free, "{version} {kind}: {told}");
    }
}

#[test]
fn harm_across_pods_suspends_the_workload_for_a_time_that_grows() {
    let mut shop = two_sized_pods();
    for minutes in [60, 240] {
        shop.restart(0).offers(State::Learned, LEARNED);
        shop.restart(1).offers(State::Suspended, TEMPLATE);
        shop.said_once("SizingSuspended", "restarted");
        assert_eq!(shop.told()["adviceOnly"]["suspended"]["symptom"], "Restarted");
        shop.wait(minutes - 1).offers(State::Suspended, TEMPLATE);
        shop.wait(2).offers(State::Learned, LEARNED);
        assert_eq!((shop.events.remove(0).reason, &shop.told()["adviceOnly"]), ("SizingResumed", &Value::Null));
        shop.events.clear();
    }
}

#[test]
fn a_workload_that_was_failing_already_is_not_suspended() {
    let mut shop = two_sized_pods();
    let failing = HarmReport { failing_at: Some(shop.now), ..HarmReport::default() };
    shop.change(0, |pod| pod.harm = Some(failing.into())).restart(1).restart(1).offers(State::Learned, LEARNED);
    let still_failing = HarmReport { failing_at: Some(shop.wait(30).now), ..HarmReport::default() };
    shop.change(0, |pod| pod.harm = Some(still_failing.into())).offers(State::Learned, LEARNED);
}

#[test]
fn pods_that_are_replaced_in_a_row_suspend_it_and_a_drain_or_a_scale_down_does_not() {
    let replace = |shop: &mut Shop, disrupted| {
        let report = HarmReport { disrupted, ..HarmReport::default() };
        shop.lose_a_pod(|pod| pod.harm = Some(report.into())).add(TEMPLATE, "v1", Some(learned(100, 200)));
    };
    let mut shop = two_sized_pods();
    (0..12).for_each(|_| replace(&mut shop, true));
    (0..12).for_each(|_| _ = shop.add(TEMPLATE, "v1", Some(learned(100, 200))));
    (0..13).for_each(|_| _ = shop.lose_a_pod(|_| ()));
    shop.wait(11).offers(State::Learned, LEARNED);

    (0..3).for_each(|_| replace(&mut shop, false));
    shop.offers(State::Learned, LEARNED);
    replace(&mut shop, false);
    shop.offers(State::Suspended, TEMPLATE);
}

#[test]
fn scaling_down_and_up_again_does_not_suspend_it() {
    let mut shop = two_sized_pods();
    shop.pods.truncate(1);
    for _ in 0..8 {
        shop.lose_a_pod(|_| ()).wait(1).add(TEMPLATE, "v1", Some(learned(100, 200))).offers(State::Learned, LEARNED);
    }
}

#[test]
fn a_rollout_does_not_suspend_it() {
    let mut shop = two_sized_pods();
    shop.pods.truncate(1);
    for revision in 0..8 {
        let successor = owner("ReplicaSet", &format!("web-{revision}"));
        shop.governor.found_owners(&successor, vec![owner("Deployment", "web")], shop.now);
        let id = pod("shop", &format!("web-{revision}-a")).id;
        let next = PodMetadata { id, owner: Some(successor), ..shop.pods[0].clone() };
        shop.lose_a_pod(|_| ());
        shop.governor.pod_changed(None, &next, false, shop.now);
        shop.pods.push(next);
    }
    shop.settle().offers(State::Learned, LEARNED);
}

#[test]
fn a_quotas_refusal_is_told_to_the_namespaces_pods_for_a_while() {
    let quota = |hard| named("shop", "q", Quota { name: "q".into(), hard: resources(hard) });
    let mut shop = two_sized_pods();
    shop.on_event(ClusterEvent::Quota(WatchEvent::Present(quota("memory=/2Gi"))));
    for beyond_help in [
        "exceeded quota: q, requested: limits.memory=3Gi, used: limits.memory=1Gi, limited: limits.memory=2Gi",
        "exceeded quota: q, requested: limits.cpu=1,pods=1, used: limits.cpu=1,pods=1, limited: limits.cpu=1,pods=1",
    ] {
        assert_eq!(shop.refuse("other-77c", beyond_help).told()["overQuota"], Value::Null);
    }
    assert_eq!(shop.refuse("other-77c", OVER_QUOTA).told()["overQuota"], json!(["limits.memory"]));
    for lifted in [WatchEvent::Present(quota("memory=/3Gi")), WatchEvent::Gone(quota("memory=/2Gi"))] {
        assert_eq!(shop.on_event(ClusterEvent::Quota(lifted)).told()["overQuota"], Value::Null);
        assert_eq!(
            shop.on_event(ClusterEvent::Quota(WatchEvent::Present(quota("memory=/2Gi")))).told()["overQuota"],
            json!(["limits.memory"])
        );
    }
    assert_eq!(shop.wait(18).told()["overQuota"], Value::Null);
}

#[test]
fn a_block_whose_min_is_above_its_max_only_gives_advice() {
    let mut shop = Shop::new(Some("{rightSize: {mode: Apply, min: {memory: 2Gi}, max: {memory: 1Gi}}}"));
    shop.add(TEMPLATE, "v1", Some(learned(100, 200))).offers(State::Template, TEMPLATE);
    let census = shop.governor.census(shop.pods.iter());
    let status = json!(shop.governor.new_statuses(&census, shop.now).remove(0).1).to_string();
    assert!(status.contains("Contradictory") && status.contains("min.memory"), "{status}");
}

#[test]
fn a_kept_size_that_no_node_could_have_is_not_offered() {
    let mut shop = Shop::new(None);
    shop.add(TEMPLATE, "v1", None).keep("app", "memory=/999999Ti").offers(State::Invalid, TEMPLATE);
    shop.said_once("SizeInvalid", "spec.containers[app].limits.memory");
}
