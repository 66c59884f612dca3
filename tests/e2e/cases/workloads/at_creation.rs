//! The admission policy and the controller, on a cluster whose Pods never run. The cases speak for the agent.

use serde_json::Value;

use super::{event, kubectl, reaches, size, status_of, workload_size};
use crate::case;
use crate::cases::vpa::stack;
use crate::harness::controller::{Controller, USER, govern, policy, policy_of};
use crate::harness::manifest::resources;
use crate::harness::mutation::{self, inject_sidecar};
use crate::harness::objects::{idle_node, list, temporary};
use crate::harness::plugin::shell;
use crate::harness::pod::{NAMESPACE, items, text};
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(new_pods_get_their_size_and_are_made_whatever_breaks).on(Node::ApiOnly).alone(),
        case!(a_workload_size_needs_the_right_to_resize_and_a_sound_spec).on(Node::ApiOnly),
    ]
}

const NODE: &str = "unmanned";
const TEMPLATE: &str = "cpu=100m/1 memory=64Mi/128Mi";
const KEPT: &str = "cpu=100m/1 memory=64Mi/256Mi";

/// Installs the admission policy until the case ends.
pub fn install() -> Result<()> {
    mutation::switch_on()?;
    let manifests = mutation::manifests()?;
    lab::kubectl(&["apply", "-k", &manifests])?;
    afterwards(move || lab::kubectl(&["delete", "--ignore-not-found", "-k", &manifests]));
    Ok(())
}

fn template(app: &str) -> Manifest {
    let manifest = Manifest::new(app, "", TEMPLATE).label("app", app).set("nodeName", NODE);
    manifest.set("terminationGracePeriodSeconds", 0).set("tolerations", json!([{"operator": "Exists"}]))
}

pub fn keep(kind: &str, name: &str, containers: &[(&str, &str)]) -> Value {
    let entry = |(name, size): &(&str, &str)| {
        let mut entry = resources(size);
        entry["name"] = (*name).into();
        entry
    };
    json!({
        "apiVersion": "policy.resize-agent/v1alpha1", "kind": "WorkloadSize",
        "metadata": {"name": format!("{}-{name}", kind.to_lowercase()), "namespace": NAMESPACE},
        "spec": {"workload": {"kind": kind, "name": name}, "containers": containers.iter().map(entry).collect::<Vec<_>>()},
    })
}

fn pods(app: &str, count: usize) -> Result<Vec<Value>> {
    let mut pods = Vec::new();
    poll(&format!("{count} Pods of {app}"), || {
        pods = list("pods", &format!("app={app}"))?;
        Ok(pods.len() == count)
    })?;
    Ok(pods)
}

fn as_agent(pod: &Value, key: &str, value: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces/{NAMESPACE}/pods/{}/status", text(&pod["metadata"]["name"]));
    let change = json!({"metadata": {"annotations": {key: value}}});
    User::named(&format!("resize-agent:{NODE}"), "resize-agent")?.merge_at(&path, &change).map(drop)
}

fn report(pod: &Value, usage: &Value) -> Result<()> {
    let report = json!({"version": 1, "uid": pod["metadata"]["uid"], "at": "2026-01-01T00:00:00Z", "containers": {"app": usage}});
    as_agent(pod, "resize-agent/usage", &report.to_string())
}

/// Records the template of the workload's one Pod, and returns that Pod.
fn record(app: &str) -> Result<Value> {
    recorded(pods(app, 1)?.remove(0))
}

fn recorded(pod: Value) -> Result<Value> {
    let line = |container: &Value| {
        let (name, image, size) = (&container["name"], &container["image"], &container["resources"]);
        format!("{}\n", json!({"version": 1, "container": name, "image": image, "template": size}))
    };
    let containers = items(&pod["spec"]["initContainers"]).chain(items(&pod["spec"]["containers"]));
    as_agent(&pod, "resize-agent/template", &containers.map(line).collect::<Vec<_>>().concat())?;
    Ok(pod)
}

/// What the API server would make of this Pod, if it had the controller of `sibling`.
fn next_pod(manifest: &Manifest, sibling: &Value) -> Result<Value> {
    let mut pod = manifest.0.clone();
    pod["metadata"]["ownerReferences"] = sibling["metadata"]["ownerReferences"].clone();
    let create = ["kubectl", "create", "--dry-run=server", "-o", "json", "-f", "-"];
    Ok(serde_json::from_str(&lab::feed(&create, &pod.to_string())?)?)
}

fn gets(manifest: &Manifest, sibling: &Value, wanted: &str) -> Result<Value> {
    let mut pod = Value::Null;
    let polled = poll(&format!("a new Pod to get {wanted}"), || {
        pod = next_pod(manifest, sibling)?;
        Ok(*size(&pod, "app") == resources(wanted))
    });
    polled.with_context(|| format!("it gets {}", size(&pod, "app")))?;
    Ok(pod)
}

fn new_pods_get_their_size_and_are_made_whatever_breaks() -> Result<()> {
    install()?;
    idle_node(NODE)?;
    let controller = Controller::start(env!("CARGO_BIN_EXE_resize-agent"), 9465)?;
    sidecars_are_sized_and_neighbours_are_not()?;
    every_kind_of_workload_is_sized_and_takes_its_size_with_it()?;
    a_fractional_template_matches_and_an_orphan_keeps_its_size()?;
    a_node_that_lies_is_held_to_the_policys_bounds()?;
    each_member_of_a_stateful_set_gets_its_own_size()?;
    jobs_under_one_owner_teach_each_other()?;
    let pod = a_lowered_quota_withdraws_the_size()?;
    same("the failed calls", &controller.metric("api_errors_total")?, &0)?;
    controller.terminate()?;
    nothing_that_breaks_refuses_a_pod(&pod)
}

fn sidecars_are_sized_and_neighbours_are_not() -> Result<()> {
    inject_sidecar("web", "")?;
    let web = template("web").sidecar("log", "", "memory=16Mi/32Mi");
    temporary(&web.clone().deployment("web", 1))?;
    temporary(&template("web-api").deployment("web-api", 1))?;
    let (pod, neighbour) = (record("web")?, record("web-api")?);
    temporary(&keep(
        "Deployment",
        "web",
        &[("app", "memory=/256Mi"), ("log", "memory=24Mi/"), ("proxy", "memory=/96Mi")],
    ))?;
    let new = gets(&web, &pod, KEPT)?;
    same("the sidecar", size(&new, "log"), &resources("memory=24Mi/32Mi"))?;
    same("the injected one", size(&new, "proxy"), &resources("memory=64Mi/96Mi"))?;
    let recorded = text(&new["metadata"]["annotations"]["resize-agent/template"]);
    mentions(recorded, &[r#""container":"proxy""#, r#""limits":{"cpu":"1","memory":"128Mi"}"#])?;

    gets(&template("web-api"), &neighbour, TEMPLATE)?;
    gets(&web.clone().annotate("resize-agent/ignore", "true"), &pod, TEMPLATE)?;
    let changed = "cpu=200m/1 memory=64Mi/128Mi";
    gets(&web.set_on("app", "resources", resources(changed)), &pod, changed).map(drop)
}

fn every_kind_of_workload_is_sized_and_takes_its_size_with_it() -> Result<()> {
    govern(&policy("kinds", json!({"selector": {"matchExpressions": [{"key": "kind", "operator": "Exists"}]}})))?;
    let guaranteed =
        |app| template(app).label("kind", "").set_on("app", "resources", resources("cpu=1/1 memory=64Mi/64Mi"));
    let mut daemons = guaranteed("daemon").deployment("daemon", 1);
    daemons["kind"] = "DaemonSet".into();
    daemons["spec"].as_object_mut().context("a spec")?.remove("replicas");
    let nightly = guaranteed("nightly").cron_job("nightly");
    let mut operated = guaranteed("store").0;
    operated["metadata"]["ownerReferences"] = json!([stack("store")?]);
    temporary(&json!({"apiVersion": "v1", "kind": "List", "items": [daemons, operated, nightly]}))?;
    kubectl(&["create", "job", "nightly-29000000", "--from=cronjob/nightly"])?;

    for (kind, app) in [("DaemonSet", "daemon"), ("CronJob", "nightly"), ("Stack", "store")] {
        let (pod, workload) = (record(app)?, format!("{}/{app}", kind.to_lowercase()));
        let name = workload.replace('/', "-");
        reaches(&name, "Template")?;
        lab::apply(&keep(kind, app, &[("app", "memory=96Mi/96Mi")]))?;
        same(
            "its class",
            &gets(&guaranteed(app), &pod, "cpu=1/1 memory=96Mi/96Mi")?["status"]["qosClass"],
            &json!("Guaranteed"),
        )?;
        let said = shell(None, &format!("kubectl resize status {workload}; kubectl get workloadsizes"))?;
        mentions(&said, &["KEPT", "96Mi/96Mi", "1 of 1 Pods", "64Mi/64Mi -> 96Mi/96Mi"])?;
        kubectl(&["delete", &workload])?;
        poll("its WorkloadSize to go", || Ok(workload_size(&name)?.is_null()))?;
    }
    Ok(())
}

fn a_fractional_template_matches_and_an_orphan_keeps_its_size() -> Result<()> {
    let manifest = template("orphan").set_on("app", "resources", resources("cpu=100m/1 memory=64Mi/0.1Gi"));
    let deployment = manifest.clone().deployment("orphan", 1);
    temporary(&deployment)?;
    let pod = record("orphan")?;
    temporary(&keep("Deployment", "orphan", &[("app", "memory=/256Mi")]))?;
    gets(&manifest, &pod, KEPT)?;
    let uid = workload_size("deployment-orphan")?["metadata"]["uid"].take();
    kubectl(&["delete", "deployment/orphan", "--cascade=orphan"])?;
    poll("the Pod to lose its workload", || Ok(policy_of(&pods("orphan", 1)?[0]).is_null()))?;
    lab::apply(&deployment)?;
    same("its WorkloadSize", &workload_size("deployment-orphan")?["metadata"]["uid"], &uid)?;
    gets(&manifest, &pod, KEPT).map(drop)
}

fn a_node_that_lies_is_held_to_the_policys_bounds() -> Result<()> {
    govern(&policy("duped", json!({"rightSize": {"mode": "Apply"}})))?;
    temporary(&template("duped").deployment("duped", 1))?;
    let pod = record("duped")?;
    for (advice, start_cpu, bounded) in [
        ("cpu=900/ memory=9Ti/", None, "cpu=1999m/2 memory=255Mi/256Mi"),
        // A start that has not been measured gets the template's request.
        ("cpu=0/ memory=1/", None, "cpu=100m/1 memory=7Mi/256Mi"),
        ("cpu=0/ memory=1/", Some("0"), "cpu=10m/1 memory=7Mi/256Mi"),
    ] {
        let usage = json!({
            "learned": true, "sized": ["cpu", "memory"], "neededLimit": "9Ti", "startCpu": start_cpu,
            "advice": resources(advice),
        });
        report(&pod, &usage)?;
        gets(&template("duped"), &pod, bounded)?;
    }
    Ok(())
}

fn each_member_of_a_stateful_set_gets_its_own_size() -> Result<()> {
    govern(&policy("ring", json!({"rightSize": {"mode": "Apply"}})))?;
    let mut ring = template("ring").deployment("ring", 2);
    (ring["kind"], ring["spec"]["podManagementPolicy"]) = ("StatefulSet".into(), "Parallel".into());
    temporary(&ring)?;
    let members = pods("ring", 2)?.into_iter().map(recorded).collect::<Result<Vec<_>>>()?;
    let sizes = ["cpu=80m/1 memory=100Mi/128Mi", "cpu=20m/1 memory=40Mi/128Mi"];
    for (pod, size) in members.iter().zip(sizes) {
        let hours = format!("v1 {} 10/30", text(&pod["metadata"]["creationTimestamp"]));
        let usage = json!({"learned": true, "sized": ["cpu", "memory"], "startCpu": "0", "advice": resources(size), "hours": hours});
        report(pod, &usage)?;
    }
    kubectl(&["scale", "statefulset/ring", "--replicas=0"])?;
    pods("ring", 0)?;
    for (name, size) in [("ring-1", sizes[1]), ("ring-0", sizes[0]), ("ring-2", sizes[0])] {
        let mut next = template("ring");
        next.0["metadata"]["name"] = name.into();
        gets(&next, &members[0], size)?;
    }
    Ok(())
}

fn jobs_under_one_owner_teach_each_other() -> Result<()> {
    govern(&policy("batch", json!({"rightSize": {"mode": "Apply"}})))?;
    let owner = stack("batch")?;
    let run = |name: &str| {
        let metadata = json!({"name": name, "namespace": NAMESPACE, "ownerReferences": [owner]});
        let spec = json!({"template": template("batch").set("restartPolicy", "Never").template()});
        temporary(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}))?;
        anyhow::Ok(pods("batch", 1)?.remove(0))
    };
    let (first, size) = (recorded(run("batch-x7k2p")?)?, "cpu=20m/1 memory=40Mi/128Mi");
    report(&first, &json!({"learned": true, "sized": ["cpu", "memory"], "startCpu": "0", "advice": resources(size)}))?;
    reaches("stack-batch", "Learned")?;
    kubectl(&["delete", "job/batch-x7k2p", "--cascade=foreground"])?;
    mentions(&shell(None, "kubectl resize top --by workload")?, &["stack/batch", "40Mi", "no Pod"])?;
    gets(&template("batch"), &run("batch-q9zzt")?, size)?;
    kubectl(&["delete", "job/batch-q9zzt", "--cascade=foreground"]).map(drop)
}

/// Returns a Pod of the Deployment `tight`, whose size is kept again.
fn a_lowered_quota_withdraws_the_size() -> Result<Value> {
    kubectl(&["delete", "deployments", "--all", "--cascade=foreground"])?;
    Pod::drain()?;
    temporary(&template("tight").deployment("tight", 1))?;
    let pod = record("tight")?;
    let mut kept = keep("Deployment", "tight", &[("app", "memory=/256Mi")]);
    temporary(&kept)?;
    gets(&template("tight"), &pod, KEPT)?;
    // It would allow the kept size, but not beside the Pod that is there.
    let quota = json!({"hard": {"limits.memory": "300Mi"}});
    temporary(
        &json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight", "namespace": NAMESPACE}, "spec": quota}),
    )?;
    lab::wait(&["-n", NAMESPACE, "resourcequota/tight", r"--for=jsonpath={.status.used.limits\.memory}=128Mi"])?;
    kubectl(&["scale", "deployment/tight", "--replicas=2"])?;
    ensure!(pods("tight", 2)?.iter().all(|pod| *size(pod, "app") == resources(TEMPLATE)), "a Pod has the kept size");
    mentions(&event("deployment-tight", "SizeWithdrawn")?, &["exceeded quota: tight"])?;

    kubectl(&["delete", "resourcequota/tight"])?;
    kept["spec"]["containers"][0]["keptAt"] = "again".into();
    lab::apply(&kept)?;
    status_of("deployment-tight", "its offer again", |status| status["state"] == "Kept")?;
    Ok(pod)
}

/// The controller is down.
fn nothing_that_breaks_refuses_a_pod(pod: &Value) -> Result<()> {
    let manifest = template("tight");
    gets(&manifest, pod, KEPT)?;
    let path =
        format!("/apis/policy.resize-agent/v1alpha1/namespaces/{NAMESPACE}/workloadsizes/deployment-tight/status");
    let offers = workload_size("deployment-tight")?["status"]["offers"].take();
    let write = |offers: &Value| {
        User::named(USER, "system:serviceaccounts")?.merge_at(&path, &json!({"status": {"offers": offers}}))
    };
    let mut malformed = offers.clone();
    malformed[0]["template"]["limits"]["memory"] = "plenty".into();
    write(&malformed)?;
    gets(&manifest, pod, TEMPLATE)?;
    write(&offers)?;
    gets(&manifest, pod, KEPT)?;

    let manifests = mutation::manifests()?;
    lab::kubectl(&["delete", "-k", &manifests])?;
    gets(&manifest, pod, TEMPLATE)?;
    lab::kubectl(&["apply", "-k", &manifests])?;
    gets(&manifest, pod, KEPT)?;

    afterwards(agent::apply_rights_and_policies);
    lab::kubectl(&["delete", "-f", &lab::source("deploy/crds/workloadsizes.yaml")])?;
    gets(&manifest, pod, TEMPLATE)?;
    kubectl(&["scale", "deployment/tight", "--replicas=3"])?;
    pods("tight", 3).map(drop)
}

fn a_workload_size_needs_the_right_to_resize_and_a_sound_spec() -> Result<()> {
    let sound = keep("StatefulSet", "sound", &[("app", "cpu=2/ memory=1Gi/2Gi")]);
    for (pointer, value, words) in [
        ("/metadata/name", json!("sound"), "such as statefulset-db"),
        ("/spec/workload/kind", json!("statefulset"), "spec.workload.kind"),
        ("/spec/containers/0/limits/memory", json!("2GB"), "such as 512Mi"),
        ("/spec/containers/0/limits/memory", json!(512), "limits.memory"),
        ("/spec/containers/0/requests/cpu", json!("2x"), "such as 2 or 500m"),
    ] {
        let mut object = sound.clone();
        *object.pointer_mut(pointer).context("no such field")? = value;
        refused(lab::apply(&object), &[words])?;
    }

    temporary(&sound)?;
    let path = format!("/apis/policy.resize-agent/v1alpha1/namespaces/{NAMESPACE}/workloadsizes");
    let controller = User::named(USER, "system:serviceaccounts")?;
    refused(controller.post(&path, &keep("StatefulSet", "other", &[("app", "cpu=2/")])), &["pods/resize"])?;
    let emptied = json!({"spec": {"containers": null}});
    refused(controller.merge_at(&format!("{path}/statefulset-sound"), &emptied), &["pods/resize"])?;
    let path = format!("{path}/statefulset-sound/status");
    for fixture in ["workload-size-v1alpha1", "workload-size-v1alpha1-forecast"] {
        let stored: Value =
            serde_json::from_slice(&std::fs::read(lab::source(&format!("tests/fixtures/{fixture}.json")))?)?;
        let status = json!({"status": stored["status"]});
        refused(User::of("admin.conf")?.merge_at(&path, &status), &["only resize-agent's controller"])?;
        controller.merge_at(&path, &status)?;
        same("the status that is read back", &workload_size("statefulset-sound")?["status"], &stored["status"])?;
    }
    Ok(())
}
