//! Autoscalers, LimitRanges and readiness gates beside a policy.

use serde_json::Value;

use super::{always_had, gets_ready, has_cpu};
use crate::case;
use crate::cases::policies::boost::probed;
use crate::cases::rescue::armed;
use crate::cases::right_size::apply;
use crate::cases::vpa::vpa;
use crate::harness::controller::{govern, policy};
use crate::harness::objects::{hpa_on_cpu, install_crd, pod_of, temporary};
use crate::harness::pod::{NAMESPACE, text};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_request_that_an_hpa_divides_by_is_not_rescued),
        case!(a_request_goes_back_when_an_hpa_comes),
        case!(a_boost_lasts_until_the_readiness_gates_are_open),
        // Another case removes the CRD.
        case!(what_a_vpa_has_switched_off_is_rescued).alone(),
        case!(a_rescue_stays_within_a_limit_range_for_pods).alone(),
    ]
}

/// The one Pod of a new Deployment, and its twin.
fn deploy(name: &str, manifest: Manifest) -> Result<[Pod; 2]> {
    let twin = manifest.twin().label("app", name).label("twin", "").create()?;
    temporary(&manifest.deployment(name, 1))?;
    twin.started()?;
    Ok([pod_of(&format!("app={name},!twin"))?, twin])
}

fn a_request_that_an_hpa_divides_by_is_not_rescued() -> Result<()> {
    temporary(&hpa_on_cpu("busy"))?;
    govern(&policy("busy", json!({"rescue": {"max": {"cpu": "4x"}}})))?;
    let manifest = Manifest::new("busy", "spin", "cpu=20m/20m memory=32Mi/32Mi");
    let twins = deploy("busy", manifest.clone())?;
    // With no HPA it is rescued, and it has had less time for that.
    has_cpu(&manifest.label("app", "busy").start()?, 80..81)?;
    twins.iter().try_for_each(|pod| always_had(pod, "requests/cpu", "20m"))
}

fn a_request_goes_back_when_an_hpa_comes() -> Result<()> {
    apply("late", json!({}))?;
    let twins = deploy("late", Manifest::new("late", "anon=10", "cpu=100m/ memory=32Mi/64Mi"))?;
    has_cpu(&twins[0], 0..100)?;
    temporary(&hpa_on_cpu("late"))?;
    mentions(text(&twins[0].event("ContainerOffBaseline")?["message"]), &["HorizontalPodAutoscaler late"])?;
    twins.iter().try_for_each(|pod| has_cpu(pod, 100..101))
}

fn a_boost_lasts_until_the_readiness_gates_are_open() -> Result<()> {
    govern(&policy("gated", json!({"boost": {"cpu": "4x"}})))?;
    let manifest =
        probed(Manifest::new("gated", "gate echo=8080", "cpu=10m/100m memory=32Mi/64Mi").label("app", "gated"));
    let pod = manifest.set("readinessGates", json!([{"conditionType": "example.com/warm"}])).create()?;
    pod.says("app", "gate")?;
    pod.reports("app", "limits/cpu", "400m")?;
    pod.app().signal("USR1")?;
    gets_ready(&pod)?;
    agent::let_sweeps_pass(1);
    pod.specifies("app", "limits/cpu", "400m")?;
    let open = json!({"status": {"conditions": [{"type": "example.com/warm", "status": "True"}]}});
    pod.kubectl("patch", &["--subresource=status", "-p", &open.to_string()])?;
    pod.reports("app", "limits/cpu", "100m")
}

/// Lets the heap of `container` climb in both, which only the twin dies of.
fn only_the_twin_dies([pod, twin]: &[Pod; 2], container: &str) -> Result<()> {
    armed(&pod.container(container))?;
    [pod, twin].iter().try_for_each(|each| each.container(container).signal("USR2"))?;
    twin.is_killed()?;
    pod.says(container, "climbed")?;
    pod.never_killed()
}

fn what_a_vpa_has_switched_off_is_rescued() -> Result<()> {
    install_crd("vpa")?;
    let mut autoscaler = vpa("InPlaceOrRecreate", "10m", "32Mi");
    autoscaler["spec"]["targetRef"]["name"] = "partly".into();
    autoscaler["spec"]["resourcePolicy"]["containerPolicies"] =
        json!([{"containerName": "app", "controlledResources": ["memory"]}, {"containerName": "*", "mode": "Off"}]);
    temporary(&autoscaler)?;
    govern(&policy("partly", json!({"rescue": {"max": {"memory": "4x"}}})))?;
    let sizes = "cpu=10m/ memory=32Mi/128Mi";
    let twins = deploy("partly", Manifest::new("partly", "", sizes).container("proxy", "climb=250,50", sizes))?;
    twins[0].is_given("/vpa/name", "web")?;
    only_the_twin_dies(&twins, "proxy")?;
    twins[0].app().holds("memory.high", "max")
}

fn a_rescue_stays_within_a_limit_range_for_pods() -> Result<()> {
    let limits = json!([{"type": "Pod", "max": {"memory": "400Mi"}}]);
    let metadata = json!({"name": "pods", "namespace": NAMESPACE});
    temporary(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}))?;
    govern(&policy("ranged", json!({"rescue": {"max": {"memory": "8x"}}})))?;
    let manifest = Manifest::new("ranged", "climb=290,50", "cpu=10m/ memory=32Mi/128Mi").label("app", "ranged");
    let twins = manifest.container("log", "", "memory=32Mi/64Mi").twins_say("ready")?;
    twins[0].is_given("/podLimitRanges/0/max/memory", Value::from("400Mi"))?;
    only_the_twin_dies(&twins, "app")?;
    // A rescue whose patch is slow reaches the kernel first.
    poll("the rescue to reach the spec", || Ok(twins[0].memory("limits")? > mib(290)))?;
    // The other container leaves 336Mi, and the dry runs find that to within a sixteenth.
    let limit = twins[0].memory("limits")?;
    ensure!((mib(315)..=mib(336)).contains(&limit), "its limit is {limit}");
    Ok(())
}
