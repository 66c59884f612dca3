//! The controller, on a cluster whose Pods never run.

use serde_json::Value;

use crate::case;
use crate::cases::confinement::idle;
use crate::cases::vpa::stack;
use crate::harness::controller::{Controller, POLICY, USER, cluster_policy, govern, policy, policy_of, status_of};
use crate::harness::objects::{install_crd, list, temporary};
use crate::harness::pod::NAMESPACE;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(pods_follow_their_policies_and_their_labels),
        case!(a_pod_is_told_of_its_autoscalers_and_limit_ranges),
        case!(a_standby_takes_over_and_writes_nothing),
    ];
    cases.map(|case| case.on(Node::ApiOnly).alone()).into()
}

fn start(port: u16) -> Result<Controller> {
    Controller::start(env!("CARGO_BIN_EXE_resize-agent"), port)
}

fn unscheduled(app: &str) -> Manifest {
    idle(app).label("app", app).set("schedulerName", "none")
}

fn pods_follow_their_policies_and_their_labels() -> Result<()> {
    let controller = start(9465)?;
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "db"]}]});
    let wide = json!({"selector": selector, "guard": true, "rescue": {"max": {"memory": "4x"}}});
    let mut wide = cluster_policy("wide", wide);
    govern(&wide)?;
    let pod = unscheduled("web").create()?;
    let ignored = unscheduled("web").annotate("resize-agent/ignore", "true").create()?;
    pod.is_given("/rescue/*/max/memory", "4x")?;

    let narrow = policy("web", json!({"rescue": {"max": {"memory": "2x"}}}));
    govern(&narrow)?;
    pod.is_given("/rescue/*", json!({"max": {"memory": "2x"}, "from": "ResizePolicy/web"}))?;
    pod.is_given("/guard/from", "ClusterResizePolicy/wide")?;
    let status = status_of(&wide, "an overlap", |status| status["overlap"] == "loses to ResizePolicy/web")?;
    let winner = json!([{"name": "ResizePolicy/web", "namespace": NAMESPACE, "blocks": ["rescue"], "pods": 1}]);
    same("what beats it", &status["overriddenBy"], &winner)?;
    status_of(&narrow, "an overlap", |status| status["pods"] == 1)?;
    let table = lab::kubectl(&["get", "resizepolicies", "-n", NAMESPACE])?;
    mentions(&table, &["PODS", "OVERLAP", "beats ClusterResizePolicy/wide", "True"])?;

    let copy = unscheduled("other").annotate(POLICY, &policy_of(&pod.now()).to_string()).create()?;
    copy.is_given("", Value::Null)?;
    pod.kubectl("label", &["--overwrite", "app=db"])?;
    pod.is_given("/policies", json!(["ClusterResizePolicy/wide"]))?;
    pod.annotate("resize-agent/policy-")?;
    let is_back = || pod.history().iter().rev().take(2).map(|pod| policy_of(pod).is_null()).eq([false, true]);
    poll("a removed annotation to come back", || Ok(is_back()))?;

    wide["spec"]["namespaceSelector"] = json!({"matchLabels": {"sized": "yes"}});
    lab::apply(&wide)?;
    pod.is_given("", Value::Null)?;
    afterwards(|| lab::kubectl(&["label", "namespace", NAMESPACE, "sized-"]));
    lab::kubectl(&["label", "namespace", NAMESPACE, "sized=yes"])?;
    pod.is_given("/guard/enabled", true)?;
    lab::kubectl(&["delete", "clusterresizepolicy/wide"])?;
    pod.is_given("", Value::Null)?;
    ensure!(ignored.history().iter().all(|pod| policy_of(pod).is_null()), "an ignored Pod was given a policy");
    same("the failed calls", &controller.metric("api_errors_total")?, &0)?;
    controller.terminate()
}

/// The chain is Pod, ReplicaSet, Deployment, and two objects of an operator's kind.
fn a_pod_is_told_of_its_autoscalers_and_limit_ranges() -> Result<()> {
    install_crd("vpa")?;
    let (top, middle) = (stack("top")?, stack("middle")?);
    let owners = json!({"metadata": {"ownerReferences": [top]}}).to_string();
    lab::kubectl(&["patch", "stack/middle", "-n", NAMESPACE, "--type=merge", "-p", &owners])?;
    let mut deployment = unscheduled("shop").deployment("shop", 1);
    deployment["metadata"]["ownerReferences"] = json!([middle]);
    let object = |version: &str, kind: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "shop", "namespace": NAMESPACE}, "spec": spec});
    let scaled = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"});
    let updated = json!({"apiVersion": top["apiVersion"], "kind": "Stack", "name": "top"});
    temporary(&json!({"apiVersion": "v1", "kind": "List", "items": [
        deployment,
        object("autoscaling/v2", "HorizontalPodAutoscaler", json!({"scaleTargetRef": scaled, "maxReplicas": 1})),
        object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", json!({"targetRef": updated})),
        policy("shop", json!({"boost": {"cpu": "4x"}})),
    ]}))?;
    poll("the Deployment's Pod", || Ok(!list("pods", "app=shop")?.is_empty()))?;
    let pod = Pod::adopt(&list("pods", "app=shop")?[0])?;

    let controller = start(9465)?;
    pod.is_given(
        "/hpa",
        json!([{"name": "shop", "resource": "cpu", "target": 80, "minReplicas": 1, "standing": "CannotScaleUp"}]),
    )?;
    pod.is_given("/vpa", Value::Null).context("without the right to read the operator's kind")?;
    temporary(&object(
        "v1",
        "LimitRange",
        json!({"limits": [{"type": "Container", "maxLimitRequestRatio": {"memory": 8}}]}),
    ))?;
    pod.is_given("/limitRanges", json!([{"memoryRatio": "8"}]))?;
    controller.terminate()?;

    temporary(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "stacks", "labels": {"resize-agent/aggregate-to-controller": "true"}},
        "rules": [{"apiGroups": ["lab.example.com"], "resources": ["stacks"], "verbs": ["get"]}]}))?;
    poll("the role to be aggregated", || Ok(lab::kubectl(&["auth", "can-i", "get", "stacks", "--as", USER]).is_ok()))?;
    let controller = start(9465)?;
    pod.is_given("/vpa", json!({"name": "shop", "evicts": true}))?;
    controller.terminate()
}

fn a_standby_takes_over_and_writes_nothing() -> Result<()> {
    let first = start(9465)?;
    let calm = policy("calm", json!({"guard": true}));
    govern(&calm)?;
    let standby = start(9466)?;
    unscheduled("calm").create()?.is_given("/guard/enabled", true)?;
    status_of(&calm, "the count", |status| status["pods"] == 1)?;
    standby.http("/readyz")?;
    same("the leaders", &[first.metric("leader")?, standby.metric("leader")?], &[1, 0])?;

    drop(first);
    standby.comes_to_rest()?;
    unscheduled("calm").create()?.is_given("/guard/enabled", true)?;
    status_of(&calm, "the new count", |status| status["pods"] == 2)?;
    poll("the writes to be counted", || Ok(standby.metric("writes_total")? >= 2))?;
    same("its writes, for the new Pod and the new count", &standby.metric("writes_total")?, &2)?;
    standby.terminate()
}
