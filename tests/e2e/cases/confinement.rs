//! The admission policies that confine the agent, and keep others from gaining a right through it.

use serde_json::Value;

use crate::case;
use crate::harness::objects::{idle_node, pod_of, temporary};
use crate::harness::plugin;
use crate::harness::pod::{NAMESPACE, text};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(the_agent_changes_only_its_own_parts_of_its_own_nodes_pods).with(Install::Stopped),
        case!(a_request_needs_the_right_to_resize).on(Node::ApiOnly),
        case!(only_the_agent_writes_its_annotations).on(Node::ApiOnly),
        case!(copied_floors_refuse_no_resize).on(Node::ApiOnly),
        case!(a_pod_is_created_again_from_its_export),
        case!(an_older_agents_floors_are_kept_and_marked),
        case!(the_user_role_is_enough_for_the_plugin),
    ]
}

const FLOOR: &str = "floor.resize-agent/app";
const STRANGER: &str = "7b0c5d52-3f0e-4c55-9d0a-6f2f6f1f7a10";

/// The annotation that says whose the floors are.
fn mark(uid: &str) -> String {
    format!("floor.resize-agent/uid.{uid}")
}

pub fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

pub fn idle(name: &str) -> Manifest {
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
    for key in ["resize-agent/status", "resize-agent/rescue", "floor.resize-agent/app"] {
        let why = ["only resize-agent writes", key];
        refused(gated("new").annotate(key, "1").create(), &why).context("on a new Pod, naming no UID")?;
        refused(admin.patch(&pod, "", &annotation(key, "1")), &why)?;
        agent.patch(&pod, "/status", &annotation(key, "1"))?;
        for (user, suffix) in [(&admin, ""), (&admin, "/status"), (&kubelet, "/status")] {
            refused(user.patch(&pod, suffix, &annotation(key, "2")), &why)?;
            refused(user.patch(&pod, suffix, &annotation(key, Value::Null)), &why)?;
        }
    }

    // What a new Pod may carry cannot be added later, when the Pod's UID is known.
    let unbound = idle("unbound").set("schedulerName", "none").create()?;
    let status = json!({"uid": unbound.uid}).to_string();
    for notes in [
        json!({"resize-agent/status": status}),
        json!({"resize-agent/rescue": status}),
        json!({FLOOR: "1Gi", mark(&unbound.uid): "true"}),
    ] {
        let why = ["only resize-agent writes"];
        refused(admin.patch(&unbound, "", &json!({"metadata": {"annotations": notes}})), &why)?;
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "target": {"name": "node2"},
            "metadata": {"name": unbound.name, "annotations": notes}});
        for path in [format!("pods/{}/binding", unbound.name), "bindings".into()] {
            refused(admin.post(&format!("/api/v1/namespaces/{NAMESPACE}/{path}"), &binding), &why)?;
        }
    }
    admin.patch(&pod, "", &json!({"metadata": {"labels": {"app": "other"}}})).context("an unrelated change")?;
    kubelet.patch(&pod, "/status", &json!({"status": {"message": "hello"}})).context("the kubelet's status")?;
    Ok(())
}

fn copied_floors_refuse_no_resize() -> Result<()> {
    let copy = idle("copied").annotate("resize-agent/guard", "true").annotate(FLOOR, "100Mi");
    let mut copy = copy.annotate(&mark(STRANGER), "true").stuck_on(idle_node("node4")?);
    copy.0["metadata"]["uid"] = STRANGER.into();
    let pod = copy.create()?;
    ensure!(pod.uid != STRANGER, "the creator chose the Pod's UID");
    let shrink = || pod.patch_with(&[("app", "memory=/64Mi")], &["--dry-run=server"]);
    shrink().context("under another Pod's floor")?;

    let (admin, own) = (User::of("admin.conf")?, annotation(&mark(&pod.uid), "true"));
    for adoption in [&own, &annotation(&mark(STRANGER), Value::Null)] {
        refused(admin.patch(&pod, "", adoption), &["only resize-agent writes"])?;
    }
    User::named("resize-agent:node4", "resize-agent")?.patch(&pod, "/status", &own)?;
    refused(shrink(), &["floor", "100Mi"])
}

/// Waits until the agent has marked the floors as this Pod's, and returns the annotations.
fn marked(pod: &Pod) -> Result<Value> {
    let is_marked = |now: &Value| now["metadata"]["annotations"][mark(&pod.uid)] == "true";
    Ok(pod.wait("floors of its own", is_marked)?["metadata"]["annotations"].take())
}

fn floor_in_mib(notes: &Value) -> Result<u64> {
    Ok(text(&notes[FLOOR]).trim_end_matches("Mi").parse()?)
}

fn a_pod_is_created_again_from_its_export() -> Result<()> {
    let original = Manifest::new("original", "anon=150", "cpu=10m/ memory=32Mi/384Mi");
    let original = original.annotate("resize-agent/guard", "true").start()?;
    original.request("memory=/512Mi")?.completes()?;
    let mut export = original.wait("a floor above its heap", |now| {
        let notes = &now["metadata"]["annotations"];
        notes["resize-agent/request"].is_null() && floor_in_mib(notes).is_ok_and(|floor| floor > 150)
    })?;
    mentions(text(&export["metadata"]["annotations"]["resize-agent/status"]), &[&original.uid])?;

    let mut notes = export["metadata"]["annotations"].take();
    // Floors that the agent will not overwrite, one of them beyond what it can read.
    (notes["floor.resize-agent/gone"], notes["floor.resize-agent/huge"]) = ("1Gi".into(), "1e40".into());
    export["metadata"] =
        json!({"name": format!("{}-copy", original.name), "namespace": NAMESPACE, "annotations": notes});
    export["spec"]["containers"][0]["args"] = json!(["anon=10"]);
    let copy = Pod::create(&export)?;
    copy.started()?;

    let notes = marked(&copy)?;
    let names = notes.as_object().into_iter().flat_map(|notes| notes.keys().cloned());
    let floors: Vec<_> = names.filter(|name| name.starts_with("floor.")).collect();
    same("the copy's floors", &floors, &[FLOOR.to_owned(), mark(&copy.uid)])?;
    ensure!(floor_in_mib(&notes)? < 128, "the copy kept the original's floor: {notes}");
    let conditions = copy.now()["status"]["conditions"].to_string();
    ensure!(!conditions.contains("ResizeCompleted"), "the copy took up the original's status: {conditions}");
    refused(original.patch("memory=/128Mi"), &["floor"])?;
    copy.patch("memory=/128Mi")?.completes()?;
    copy.unharmed()
}

fn an_older_agents_floors_are_kept_and_marked() -> Result<()> {
    let pod = Manifest::new("older", "anon=10", "cpu=10m/ memory=32Mi/512Mi");
    let pod = pod.annotate("resize-agent/guard", "true").start()?;
    marked(&pod)?;
    let unmarked = json!({"metadata": {"annotations": {FLOOR: "300Mi", mark(&pod.uid): null}}});
    User::of("agent.conf")?.patch(&pod, "/status", &unmarked)?;
    refused(pod.patch("memory=/128Mi"), &["floor", "300Mi"])?;
    pod.wait("the older floor", |now| now["metadata"]["annotations"][FLOOR] == "300Mi")?;
    same("the floor", &marked(&pod)?[FLOOR], "300Mi")?;
    refused(pod.patch("memory=/128Mi"), &["floor", "300Mi"])?;

    pod.annotate("resize-agent/guard-")?;
    pod.wait("the floors and their mark to go", |now| !now["metadata"]["annotations"].to_string().contains("floor."))?;
    Ok(())
}

fn the_user_role_is_enough_for_the_plugin() -> Result<()> {
    let group = "rbac.authorization.k8s.io";
    temporary(&json!({"apiVersion": format!("{group}/v1"), "kind": "RoleBinding",
        "metadata": {"name": "sizer", "namespace": NAMESPACE},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "resize-agent-user"},
        "subjects": [{"apiGroup": group, "kind": "User", "name": "sizer"}]}))?;
    temporary(&Manifest::new("sized", "anon=10", "cpu=10m/ memory=32Mi/128Mi").deployment("sized", 1))?;
    let pod = pod_of("app=sized")?;
    let run = |args: &str| plugin::shell(Some("sizer"), &format!("kubectl resize {args}"));
    mentions(&run("set deployment/sized --limits memory=256Mi --dry-run")?, &["256Mi"])?;
    run("set deployment/sized --limits memory=256Mi")?;
    pod.app().holds("memory.max", mib(256))?;
    mentions(&run("status")?, &[&pod.name])?;
    mentions(&run(&format!("explain {}", pod.name))?, &["256Mi"])
}
