//! The admission policies that confine the agent, and keep others from gaining a right through it.

use serde_json::Value;

use crate::case;
use crate::harness::objects::idle_node;
use crate::harness::pod::NAMESPACE;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(the_agent_changes_only_its_own_parts_of_its_own_nodes_pods),
        case!(a_request_needs_the_right_to_resize),
        case!(only_the_agent_writes_its_annotations),
    ];
    cases.map(|case| case.with(Install::Stopped)).into()
}

fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

fn idle(name: &str) -> Manifest {
    Manifest::new(name, "", "cpu=10m/1 memory=32Mi/128Mi")
}

fn gated(name: &str) -> Manifest {
    idle(name).set("schedulingGates", json!([{"name": "example.com/hold"}]))
}

/// A user with every verb on these resources in the tests' namespace.
fn user_with(name: &str, resources: &[&str]) -> Result<User> {
    let (group, metadata) = ("rbac.authorization.k8s.io", json!({"name": name, "namespace": NAMESPACE}));
    lab::apply(&json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": format!("{group}/v1"), "kind": "Role", "metadata": metadata,
         "rules": [{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]},
        {"apiVersion": format!("{group}/v1"), "kind": "RoleBinding", "metadata": metadata,
         "roleRef": {"apiGroup": group, "kind": "Role", "name": name},
         "subjects": [{"apiGroup": group, "kind": "User", "name": name}]},
    ]}))?;
    User::named(name, "system:authenticated")
}

fn the_agent_changes_only_its_own_parts_of_its_own_nodes_pods() -> Result<()> {
    let holder = idle("holder").namespace("resize-agent").set("serviceAccountName", "resize-agent");
    let holder = holder.stuck_on("node1").create()?;
    let create_token = ["create", "token", "-n", "resize-agent", "resize-agent"];
    let bound =
        lab::kubectl(&[&create_token[..], &["--bound-object-kind=Pod", "--bound-object-name", &holder.name]].concat())?;
    let near = idle("near").annotate("resize-agent/max", "{}").annotate("resize-agent/request", "{}");
    let (near, far) = (near.stuck_on("node1").create()?, idle("far").stuck_on(idle_node("node2")?).create()?);
    near.wait("the kubelet's first status", |pod| pod["status"]["containerStatuses"].is_array())?;

    let mut report = annotation("resize-agent/status", "{}");
    report["metadata"]["annotations"]["floor.resize-agent/app"] = "64Mi".into();
    report["status"] = json!({"conditions": [{"type": "ResizePending", "status": "True", "reason": "NotRunning"}]});
    let growth = json!({"spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": "2"}}}]}});
    let (status, resize) = ("/status?dryRun=All", "/resize?dryRun=All");

    for agent in [User::with_token(&bound), User::of("agent.conf")?] {
        refused(agent.patch(&far, status, &report), &["its own node"])?;
        refused(agent.patch(&far, resize, &growth), &["its own node"])?;
        agent.patch(&near, "/status", &report)?;
        agent.patch(&near, resize, &growth)?;
        agent.patch(&near, status, &annotation("resize-agent/request", Value::Null))?;
        agent.patch(&near, status, &annotation("floor.resize-agent/app", Value::Null))?;
        refused(agent.patch(&near, "", &report), &["cannot patch"])?;
        for (patch, why) in [
            (json!({"metadata": {"labels": {"app": "other"}}}), "labels"),
            (json!({"metadata": {"finalizers": ["example.com/keep"]}}), "finalizers"),
            (annotation("example.com/note", "x"), "its own annotations"),
            (annotation("resize-agent/request", "app: {}"), "its own annotations"),
            (annotation("resize-agent/max", Value::Null), "its own annotations"),
            (json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}), "its own conditions"),
            (json!({"status": {"phase": "Failed"}}), "its own conditions"),
        ] {
            refused(agent.patch(&near, status, &patch), &[why])?;
        }
    }
    for nodeless in [User::with_token(&lab::kubectl(&create_token)?), User::named("someone", "resize-agent")?] {
        refused(nodeless.patch(&near, status, &report), &["its own node"])?;
    }
    Ok(())
}

fn a_request_needs_the_right_to_resize() -> Result<()> {
    let editor = user_with("editor", &["pods", "pods/status", "pods/binding", "bindings"])?;
    let resizer = user_with("resizer", &["pods", "pods/resize"])?;
    let pod = idle("rights").set("schedulerName", "none").create()?;
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");

    for key in ["resize-agent/request", "resize-agent/max", "resize-agent/min", "resize-agent/vpa"] {
        for suffix in ["", "/status"] {
            refused(editor.patch(&pod, suffix, &annotation(key, "one")), &[key, "pods/resize"])?;
        }
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "target": {"name": "node2"},
            "metadata": {"name": pod.name, "annotations": {key: "one"}}});
        for path in [format!("{pods}/{}/binding", pod.name), format!("/api/v1/namespaces/{NAMESPACE}/bindings")] {
            refused(editor.post(&path, &binding), &[key, "pods/resize"])?;
        }
        resizer.patch(&pod, "", &annotation(key, "one"))?;
        refused(editor.patch(&pod, "", &annotation(key, "two")), &[key, "pods/resize"])?;
        editor.patch(&pod, "", &annotation("example.com/note", key)).context("an unrelated change")?;
        editor.patch(&pod, "", &annotation(key, Value::Null)).context("taking it back")?;
        editor.post(&format!("{pods}?dryRun=All"), &gated("new").annotate(key, "one").0).context("on a new Pod")?;
    }
    Ok(())
}

fn only_the_agent_writes_its_annotations() -> Result<()> {
    let (admin, kubelet, agent) = (User::of("admin.conf")?, User::of("kubelet.conf")?, User::of("agent.conf")?);
    let pod = idle("forged").stuck_on("node1").create()?;
    for key in ["resize-agent/status", "floor.resize-agent/app"] {
        let why = ["only resize-agent writes", key];
        refused(gated("new").annotate(key, "1").create(), &why)?;
        refused(admin.patch(&pod, "", &annotation(key, "1")), &why)?;
        agent.patch(&pod, "/status", &annotation(key, "1"))?;
        for (user, suffix) in [(&admin, ""), (&admin, "/status"), (&kubelet, "/status")] {
            refused(user.patch(&pod, suffix, &annotation(key, "2")), &why)?;
            refused(user.patch(&pod, suffix, &annotation(key, Value::Null)), &why)?;
        }
    }
    admin.patch(&pod, "", &json!({"metadata": {"labels": {"app": "other"}}})).context("an unrelated change")?;
    kubelet.patch(&pod, "/status", &json!({"status": {"message": "hello"}})).context("the kubelet's status")?;
    Ok(())
}
