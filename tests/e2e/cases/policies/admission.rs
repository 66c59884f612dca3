//! What the API server refuses: bad policies, authors without the right, and forged annotations.

use serde_json::Value;

use crate::case;
use crate::cases::confinement::{annotation, idle};
use crate::harness::controller::{self, POLICY, cluster_policy, policy};
use crate::harness::objects::{idle_node, temporary};
use crate::harness::pod::NAMESPACE;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_bad_policy_is_refused_by_the_name_of_its_field).on(Node::ApiOnly),
        case!(a_bad_policy_is_refused_on_the_oldest_kubernetes_too).on(Node::Legacy).with(Install::Service),
        case!(a_policy_needs_the_right_to_resize).on(Node::ApiOnly),
        case!(only_the_controller_writes_a_pods_policy_and_nothing_else).on(Node::ApiOnly),
        case!(a_policys_guard_refuses_until_the_pod_declines_it).on(Node::ApiOnly),
    ]
}

fn try_as(user: &str, object: &Value) -> Result<String> {
    lab::feed(
        &["kubectl", "create", "--as", user, "--as-group", user, "--dry-run=server", "-f", "-"],
        &object.to_string(),
    )
}

fn a_bad_policy_is_refused_on_the_oldest_kubernetes_too() -> Result<()> {
    a_bad_policy_is_refused_by_the_name_of_its_field()
}

fn a_bad_policy_is_refused_by_the_name_of_its_field() -> Result<()> {
    let max = |memory: Value| json!({"rescue": {"max": {"memory": memory}}});
    let unlisted = json!({"matchExpressions": [{"key": "tier", "operator": "In"}]});
    let attempt = |spec| try_as("system:masters", &policy("bad", spec));
    for (spec, words) in [
        (max("4GB".into()), ["spec.rescue.max.memory", "such as 512Mi"]),
        (max("512m".into()), ["spec.rescue.max.memory", "at least 1Mi"]),
        (max(512.into()), ["spec.rescue.max.memory", "greater than or equal to"]),
        (max("0.5x".into()), ["spec.rescue.max.memory", "from 1x to 1000x"]),
        (json!({"rescue": {"maximum": {}}}), ["spec.rescue.maximum", "unknown field"]),
        (json!({"boost": {"cpu": "500Mi"}}), ["spec.boost.cpu", "such as 2 or 500m"]),
        (json!({"boost": {"cpu": 0}}), ["spec.boost.cpu", "greater than or equal to 1"]),
        (json!({"boost": {"cpu": "4x", "timeout": "120"}}), ["spec.boost.timeout", "such as 90s"]),
        (json!({"boost": {"cpu": "4x", "timeout": "2h"}}), ["spec.boost.timeout", "to 1h"]),
        (json!({"boost": {"timeout": "1m"}}), ["spec.boost.cpu", "needs cpu"]),
        (json!({"yield": {"min": {"cpu": "2x"}}}), ["spec.yield.min.cpu", "at most 1x"]),
        (json!({"rightSize": {"mode": "apply"}}), ["spec.rightSize.mode", "\"Apply\""]),
        (json!({"rightSize": {"resources": ["gpu"]}}), ["spec.rightSize.resources[0]", "\"memory\""]),
        (json!({"rightSize": {"learn": "2d"}}), ["spec.rightSize.learn", "such as 30m or 24h"]),
        (json!({"containers": [{"name": "*"}]}), ["spec.containers[0].name", "every container"]),
        (json!({"containers": [{"name": "a"}, {"name": "a"}]}), ["spec.containers[1]", "Duplicate"]),
        (json!({"selector": unlisted}), ["spec.selector.matchExpressions[0].values", "need values"]),
        (json!({"namespaceSelector": {}}), ["spec.namespaceSelector", "unknown field"]),
    ] {
        refused(attempt(spec.clone()), &words).with_context(|| spec.to_string())?;
    }
    attempt(json!({
        "guard": true,
        "rescue": {"max": {"cpu": 2, "memory": "1.5Gi"}},
        "boost": {"cpu": "2.5x", "timeout": "1m30s"},
        "yield": {"min": {"cpu": ".25x", "memory": 1_073_741_824}},
        "rightSize": {"mode": "Apply", "resources": ["cpu"], "min": {"cpu": "10m"}, "max": {"cpu": "2x"}, "learn": "2h"},
        "containers": [{"name": "istio-proxy", "boost": {}, "rightSize": {"mode": "Never"}}],
    }))?;
    let explained = || lab::kubectl(&["explain", "clusterresizepolicy.spec.boost"]);
    poll("the API server to publish the schema", || Ok(explained().is_ok()))?;
    mentions(&explained()?, &["until it", "timeout", "from 1s to 1h"])
}

/// Gives a user every verb on policies everywhere, and on these resources of Pods in the tests' namespace.
pub fn author(name: &str, on_pods: &[&str]) -> Result<()> {
    let group = "rbac.authorization.k8s.io";
    let grants = [
        ("ClusterRole", json!({"apiGroups": ["policy.resize-agent"], "resources": ["*"], "verbs": ["*"]})),
        ("Role", json!({"apiGroups": [""], "resources": on_pods, "verbs": ["*"]})),
    ];
    for (kind, rule) in grants {
        let mut object =
            json!({"apiVersion": format!("{group}/v1"), "metadata": {"name": name, "namespace": NAMESPACE}});
        let mut binding = object.clone();
        (object["kind"], object["rules"]) = (kind.into(), json!([rule]));
        binding["kind"] = format!("{kind}Binding").into();
        binding["roleRef"] = json!({"apiGroup": group, "kind": kind, "name": name});
        binding["subjects"] = json!([{"apiGroup": group, "kind": "User", "name": name}]);
        temporary(&json!({"apiVersion": "v1", "kind": "List", "items": [object, binding]}))?;
    }
    Ok(())
}

fn a_policy_needs_the_right_to_resize() -> Result<()> {
    author("writer", &["pods"])?;
    author("sizer", &["pods/resize"])?;
    let spec = json!({"boost": {"cpu": "4x"}});
    let own = policy("rights", spec.clone());
    refused(try_as("writer", &own), &["patch pods/resize in the namespace e2e"])?;
    try_as("sizer", &own)?;
    let mut elsewhere = own.clone();
    elsewhere["metadata"]["namespace"] = "default".into();
    refused(try_as("sizer", &elsewhere), &["in the namespace default"])?;
    refused(try_as("sizer", &cluster_policy("rights", spec)), &["patch pods/resize in every namespace"])?;

    temporary(&own)?;
    let patch = |patch: Value| {
        let args = ["patch", "resizepolicy/rights", "-n", NAMESPACE, "--as=writer", "--type=merge", "-p"];
        lab::kubectl(&[&args[..], &[&patch.to_string()]].concat())
    };
    refused(patch(json!({"spec": {"selector": null}})), &["patch pods/resize"])?;
    patch(json!({"metadata": {"labels": {"team": "shop"}}})).map(drop)
}

fn the_controller() -> Result<User> {
    User::named(controller::USER, "system:serviceaccounts")
}

fn only_the_controller_writes_a_pods_policy_and_nothing_else() -> Result<()> {
    let (admin, controller) = (User::of("admin.conf")?, the_controller()?);
    let pod = idle("governed").annotate("example.com/note", "x").stuck_on(idle_node("node5")?).create()?;
    let agent = User::named("resize-agent:node5", "resize-agent")?;
    let own = annotation(POLICY, json!({"version": 1, "uid": pod.uid}).to_string());
    for suffix in ["", "/status"] {
        refused(admin.patch(&pod, suffix, &own), &["only resize-agent's controller writes"])?;
    }
    refused(agent.patch(&pod, "/status", &own), &["its own annotations"])?;
    controller.patch(&pod, "/status", &own)?;
    refused(agent.patch(&pod, "/status", &annotation(POLICY, Value::Null)), &["its own annotations"])?;
    for patch in [
        annotation("example.com/note", "y"),
        annotation("example.com/note", Value::Null),
        json!({"metadata": {"labels": {"app": "other"}}}),
        json!({"metadata": {"finalizers": ["example.com/keep"]}}),
        json!({"status": {"phase": "Failed"}}),
        json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
    ] {
        refused(controller.patch(&pod, "/status", &patch), &["may change only the annotation"])?;
    }
    for suffix in ["", "/resize"] {
        refused(controller.patch(&pod, suffix, &own), &["cannot patch"])?;
    }
    admin.patch(&pod, "", &annotation(POLICY, Value::Null)).context("removing it")?;

    // A Binding's annotations reach a Pod whose UID is known.
    let unbound = idle("unbound").set("schedulerName", "none").create()?;
    let forged = json!({POLICY: json!({"version": 1, "uid": unbound.uid}).to_string()});
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "target": {"name": "node5"},
        "metadata": {"name": unbound.name, "annotations": forged}});
    let path = format!("/api/v1/namespaces/{NAMESPACE}/pods/{}/binding", unbound.name);
    refused(admin.post(&path, &binding), &["only resize-agent's controller writes"])
}

fn a_policys_guard_refuses_until_the_pod_declines_it() -> Result<()> {
    let pod = idle("shielded").stuck_on(idle_node("node6")?).create()?;
    let agent = User::named("resize-agent:node6", "resize-agent")?;
    agent.patch(&pod, "/status", &annotation("floor.resize-agent/app", "100Mi"))?;
    let guarded = std::fs::read_to_string(lab::source("tests/fixtures/policy-v1.json"))?.replace("1f0c", &pod.uid);
    let give = |text: &str| the_controller()?.patch(&pod, "/status", &annotation(POLICY, text));
    let shrink = || pod.patch_with(&[("app", "memory=/64Mi")], &["--dry-run=server"]);

    give(&guarded.replace(r#""enabled":true"#, r#""enabled":false"#))?;
    shrink()?;
    give(&guarded)?;
    refused(shrink(), &["100Mi", &format!("{} --overwrite resize-agent/guard=false", pod.name)])?;
    pod.annotate("resize-agent/guard=False")?;
    shrink().map(drop)
}
