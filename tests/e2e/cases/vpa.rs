//! With the test in the part of VPA's recommender and updater.

use serde_json::Value;

use super::shrink::settled;
use crate::case;
use crate::harness::objects::{install_crd, pod_of, temporary};
use crate::harness::pod::{NAMESPACE, condition, status_of};
use crate::harness::prelude::*;
use crate::harness::resize::status;
use crate::harness::sizes::bytes;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_recommendation_is_followed_until_the_vpa_updates_by_itself),
        // The case above removes the CRD.
        case!(a_vpa_owns_the_pods_of_an_operators_kind).alone(),
    ]
}

pub fn vpa(mode: &str, cpu: &str, memory: &str) -> Value {
    let sizes = json!({"cpu": cpu, "memory": memory});
    json!({
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "web", "namespace": NAMESPACE},
        "spec": {
            "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "updatePolicy": {"updateMode": mode},
            "resourcePolicy": {"containerPolicies": [{"containerName": "*", "maxAllowed": {"cpu": 1, "memory": "128Mi"}}]},
        },
        "status": {"recommendation": {"containerRecommendations": [
            {"containerName": "app", "target": sizes, "lowerBound": sizes, "upperBound": sizes},
        ]}},
    })
}

fn a_recommendation_is_followed_until_the_vpa_updates_by_itself() -> Result<()> {
    lab::kubectl(&["delete", "--ignore-not-found", "-f", &lab::source("tests/e2e/crds/vpa.yaml")])?;
    let template =
        Manifest::new("web", "anon=100 cache=300", "cpu=10m/1 memory=64Mi/512Mi").annotate("resize-agent/vpa", "web");
    temporary(&template.deployment("web", 1))?;
    let pod = pod_of("app=web")?;
    mentions(&pod.event("ResizeAnnotationInvalid")?["message"].to_string(), &["no VerticalPodAutoscaler"])?;
    ensure!(!agent::log()?.contains("could not find the requested resource"), "the missing CRD is logged");

    install_crd("vpa")?;
    temporary(&vpa("Off", "20m", "262144k"))?;
    pod.reports("app", "limits/memory", "1Gi")?;
    pod.specifies("app", "requests/memory", "128Mi")?;
    pod.app().holds("cpu.max", "200000 100000")?;

    lab::apply(&vpa("Off", "20m", "8Mi"))?;
    pod.wait("the shrink to stop at the least limit", |pod| {
        let limit = bytes(&status_of(pod, "app")["resources"]["limits"]["memory"]);
        limit.is_ok_and(|limit| (mib(100)..mib(160)).contains(&limit)) && status(pod)["source"] == "Follower"
    })?;
    lab::apply(&vpa("Off", "20m", "128Mi"))?;
    pod.settles_above(mib(900))?;
    pod.app().signal("HUP")?;

    lab::apply(&vpa("InPlaceOrRecreate", "25m", "24Mi"))?;
    mentions(&pod.event("ResizeOwnedByVPA")?["message"].to_string(), &["resize-agent/vpa"])?;
    let values =
        [("requests/cpu", "25m"), ("requests/memory", "24Mi"), ("limits/cpu", "2500m"), ("limits/memory", "192Mi")];
    let patch = values.map(
        |(path, value)| json!({"op": "add", "path": format!("/spec/containers/0/resources/{path}"), "value": value}),
    );
    pod.app().fills_to(mib(300))?;
    pod.kubectl("patch", &["--subresource=resize", "--type=json", "-p", &json!(patch).to_string()])?;
    pod.annotate("vpaInPlaceUpdated=true")?;
    let done = pod.wait("Completed", |pod| status(pod)["outcome"] == "Completed" && status(pod)["source"] == "Spec")?;
    for kind in ["PodResizeInProgress", "PodResizePending"] {
        ensure!(condition(&done, kind).is_null(), "VPA would evict for {}", condition(&done, kind));
    }
    settled(&pod, 192)
}

/// Creates an object of an operator's kind, which the agent may not read. Returns a controller reference to it.
pub fn stack(name: &str) -> Result<Value> {
    install_crd("stack")?;
    let version = "lab.example.com/v1";
    temporary(&json!({"apiVersion": version, "kind": "Stack", "metadata": {"name": name, "namespace": NAMESPACE}}))?;
    let stack = lab::kubectl_json(&["get", "stack", name, "-n", NAMESPACE])?;
    Ok(
        json!({"apiVersion": version, "kind": "Stack", "name": name, "uid": stack["metadata"]["uid"], "controller": true}),
    )
}

fn a_vpa_owns_the_pods_of_an_operators_kind() -> Result<()> {
    install_crd("vpa")?;
    let owner = stack("store")?;
    let mut autoscaler = vpa("InPlaceOrRecreate", "10m", "32Mi");
    autoscaler["metadata"]["name"] = "store".into();
    autoscaler["spec"]["targetRef"] = json!({"apiVersion": owner["apiVersion"], "kind": "Stack", "name": "store"});
    temporary(&autoscaler)?;
    let mut deployment = Manifest::new("front", "", "cpu=10m/1 memory=32Mi/128Mi")
        .annotate("resize-agent/max", "app: {limits: {memory: 512Mi}}")
        .deployment("front", 1);
    deployment["metadata"]["ownerReferences"] = json!([owner]);
    temporary(&deployment)?;
    let event = pod_of("app=front")?.event("ResizeOwnedByVPA")?;
    mentions(&event["message"].to_string(), &["store", "resize-agent/max"])
}
