//! What the controller does for a workload under an HPA.

use serde_json::{Value, json};

use super::shop::{APPLY, Shop, TEMPLATE, learned, owner};
use crate::fleet::Need;
use crate::model::policy::workload::State;
use crate::model::policy::{ClusterEvent, Standing};
use crate::model::{HarmReport, MilliCpu, WatchEvent};
use crate::policies::controller::named;
use resize_agent::internals::cluster::hpa_from_json;

fn utilization(resource: &str) -> Value {
    json!({"resource": {"name": resource, "target": {"averageUtilization": 70}}})
}

fn hpa(status: &Value) -> Value {
    let target = owner("Deployment", "web").owner;
    json!({"metadata": {"name": "h"}, "status": status, "spec": {
        "scaleTargetRef": {"kind": target.kind, "name": target.name},
        "minReplicas": 2, "maxReplicas": 5, "metrics": [utilization("cpu"), utilization("memory")],
    }})
}

fn scaled() -> Shop {
    let mut shop = Shop::new(Some(APPLY));
    shop.add(TEMPLATE, "v1", Some(learned(300, 100))).add(TEMPLATE, "v1", Some(learned(300, 100)));
    let hpa = hpa_from_json(hpa(&json!({"currentReplicas": 2, "desiredReplicas": 2}))).unwrap();
    shop.on_event(ClusterEvent::Hpa(WatchEvent::Present(named("shop", "h", hpa))));
    shop
}

/// What the first Pod is told about CPU and about memory.
fn standings(shop: &Shop) -> Value {
    let Need::Annotation(Some(text)) = shop.governor.need(&shop.pods[0], shop.now) else { panic!() };
    let told: Value = serde_json::from_str(&text).unwrap();
    json!([told["hpa"][0]["standing"], told["hpa"][1]["standing"]])
}

#[test]
fn the_standing_comes_from_the_hpas_spec_and_status() {
    type Change = fn(&mut Value);
    let cases: [(Value, Change, Standing); 6] = [
        (json!({"currentReplicas": 2, "desiredReplicas": 2}), |_| {}, Standing::AtMinimum),
        (json!({"currentReplicas": 2, "desiredReplicas": 3}), |_| {}, Standing::AboveMinimum),
        (json!({"currentReplicas": 3, "desiredReplicas": 2}), |_| {}, Standing::AboveMinimum),
        (json!({"desiredReplicas": 0, "currentMetrics": null}), |_| {}, Standing::Unknown),
        (json!({"currentReplicas": 2}), |spec| spec["maxReplicas"] = 2.into(), Standing::CannotScaleUp),
        (
            json!({"currentReplicas": 2}),
            |spec| spec["behavior"] = json!({"scaleUp": {"selectPolicy": "Disabled"}}),
            Standing::CannotScaleUp,
        ),
    ];
    for (status, change, standing) in cases {
        let mut object = hpa(&status);
        change(&mut object["spec"]);
        assert_eq!(hpa_from_json(object).unwrap().resources[0].scaling.unwrap().standing, standing, "{status}");
    }
}

#[test]
fn an_absolute_target_and_other_metrics_leave_the_request_free() {
    let mut object = hpa(&json!({}));
    object["spec"]["metrics"] =
        json!([{"resource": {"name": "cpu", "target": {"averageValue": "1"}}}, {"external": {}}]);
    assert_eq!(hpa_from_json(object).unwrap().resources, []);
}

#[test]
fn drains_that_replace_a_lowered_pod_by_one_at_its_baseline_count_even_after_a_rise() {
    let mut shop = scaled();
    for count in [1, 2] {
        shop.wait(10).change(0, |pod| {
            pod.replicas[0].usage.as_mut().unwrap().under_hpa.cpu = Some(MilliCpu(200));
            (pod.is_terminating, pod.harm) = (true, Some(HarmReport { disrupted: true, ..<_>::default() }.into()));
        });
        assert_eq!(shop.status().drains.unwrap().count, count);
        shop.remove_all().add(TEMPLATE, "v1", Some(learned(1000, 100)));
    }
}

#[test]
fn a_new_pod_starts_at_the_baseline() {
    scaled().offers(State::Template, TEMPLATE);
}

#[test]
fn one_replica_near_the_target_holds_the_others_in_that_resource_until_it_calms_or_goes() {
    for goes in [false, true] {
        let mut shop = scaled();
        assert_eq!(standings(&shop), json!(["AtMinimum", "AtMinimum"]));
        shop.change(1, |pod| pod.near_target = ["cpu".into()].into());
        assert_eq!(standings(&shop), json!(["NearTarget", "AtMinimum"]));
        shop.change(1, |pod| if goes { pod.is_terminating = true } else { pod.near_target.clear() });
        assert_eq!(standings(&shop), json!(["AtMinimum", "AtMinimum"]));
    }
}
