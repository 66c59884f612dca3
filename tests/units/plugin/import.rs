//! `import`, and a VPA's target in `top`.

use serde_json::{Value, json};

use super::api::{Api, mentions_in_order};
use super::top::{measured, squeezed, template};

fn with_vpa(mut spec: Value) -> Api {
    let mut template = template();
    template["template"]["metadata"] = json!({"labels": {"app": "db"}});
    let api = Api::with_workload([measured("db-0", 100, true)], template);
    spec["targetRef"] = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"});
    let advice = json!({"containerName": "app", "target": {"cpu": "333m", "memory": "444Mi"}});
    let object = json!({"spec": spec, "status": {"recommendation": {"containerRecommendations": [advice]}}});
    api.put("/apis/autoscaling.k8s.io/v1", "verticalpodautoscalers", ("default", "db"), object);
    api
}

/// The one policy, and all that was printed.
fn imported(api: &Api) -> (Value, String) {
    let said = api.run("import").unwrap();
    (serde_saphyr::from_str(said.split("\nVerticalPodAutoscalers and").next().unwrap()).unwrap(), said)
}

#[test]
fn a_vpa_keeps_its_bounds_and_what_has_no_counterpart_is_named() {
    let policies = json!([
        {"containerName": "*", "minAllowed": {"memory": "600Mi"}, "maxAllowed": {"cpu": 2}},
        {"containerName": "proxy", "mode": "Off"},
    ]);
    let update = json!({"updateMode": "Recreate", "minReplicas": 3});
    let (policy, said) =
        imported(&with_vpa(json!({"updatePolicy": update, "resourcePolicy": {"containerPolicies": policies}})));
    let wanted = json!({
        "selector": {"matchLabels": {"app": "db"}},
        "rightSize": {"mode": "Apply", "min": {"memory": "600Mi"}, "max": {"cpu": "2"}},
        "containers": [{"name": "proxy", "rightSize": {"mode": "Never"}}],
    });
    assert_eq!((&policy["kind"], &policy["spec"]), (&json!("ResizePolicy"), &wanted));
    mentions_in_order(&said, &["minReplicas", "updateMode to Off", "Policies: 1"]);
}

#[test]
fn a_vpa_that_only_recommends_changes_nothing_and_its_target_is_beside_the_advice() {
    let api = with_vpa(json!({"updatePolicy": {"updateMode": "Off"}}));
    assert_eq!(imported(&api).0["spec"]["rightSize"], json!({"mode": "Recommend"}));
    mentions_in_order(&squeezed(&api.run("top -o wide").unwrap()), &["ADVICE VPA", "125m 333m", "120Mi 444Mi"]);
}

#[test]
fn a_startup_cpu_boost_keeps_its_factor_and_its_time() {
    let api = Api::with([]);
    let spec = json!({
        "resourcePolicy": {"containerPolicies": [{"containerName": "app", "percentageIncrease": {"value": 150}}]},
        "durationPolicy": {"fixedDuration": {"unit": "Minutes", "value": 2}},
    });
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]});
    api.put(
        "/apis/autoscaling.x-k8s.io/v1alpha1",
        "startupcpuboosts",
        ("default", "java"),
        json!({"selector": selector, "spec": spec}),
    );
    let wanted =
        json!({"selector": selector, "containers": [{"name": "app", "boost": {"cpu": "2.5x", "timeout": "120s"}}]});
    assert_eq!(imported(&api).0["spec"], wanted);
}
