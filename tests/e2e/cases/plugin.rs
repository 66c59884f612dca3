//! `kubectl resize` and `doctor`, as a user runs them, and the manual's examples.

use serde_json::Value;

use crate::case;
use crate::harness::objects::{install_crd, pods_of, temporary};
use crate::harness::plugin;
use crate::harness::pod::NAMESPACE;
use crate::harness::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        case!(the_manuals_examples_work),
        case!(a_workload_is_resized_by_a_user_of_one_namespace),
        case!(it_acts_as_the_user_and_group_that_the_flags_name),
        case!(with_no_agent_it_says_so_and_explains_the_kubelet).with(Install::Stopped),
        case!(doctor_names_each_fault_with_its_remedy).with(Install::Stopped),
        case!(a_host_name_is_found_without_the_nodes_modules).with(Install::Stopped),
    ]
}

/// The fenced blocks of the manual that have this info string, the README's first.
fn blocks(info: &str) -> Result<Vec<String>> {
    let mut pages: Vec<_> = std::fs::read_dir(lab::source("docs"))?.flatten().map(|page| page.path()).collect();
    pages.sort();
    let mut found = Vec::new();
    for page in [lab::source("README.md").into()].into_iter().chain(pages) {
        let text = std::fs::read_to_string(page)?;
        found.extend(
            text.split(&format!("```{info}\n")).skip(1).filter_map(|rest| Some(rest.split_once("```")?.0.to_owned())),
        );
    }
    ensure!(!found.is_empty(), "the manual has no block of {info}");
    Ok(found)
}

fn the_manuals_examples_work() -> Result<()> {
    let mut manifest = Manifest::new("db", "anon=60 cache=300", "cpu=500m/500m memory=1Gi/1Gi");
    manifest.0["metadata"]["name"] = "db-0".into();
    let pod = manifest.start()?;
    for script in blocks("sh example")? {
        plugin::shell(None, &script)?;
    }
    install_crd("vpa")?;
    for manifests in blocks("yaml example")? {
        lab::feed(&["kubectl", "apply", "--dry-run=server", "-n", NAMESPACE, "-f", "-"], &manifests)?;
    }
    pod.unharmed()
}

fn one_line(user: &str, args: &str, words: &[&str]) -> Result<()> {
    let said = plugin::shell(Some(user), &format!("! kubectl resize {args} 2>&1"))?;
    ensure!(said.starts_with("error: ") && said.lines().count() == 1, "`{args}` said: {said}");
    mentions(&said, words)
}

fn a_workload_is_resized_by_a_user_of_one_namespace() -> Result<()> {
    let user = "tenant";
    let rules = json!([
        {"apiGroups": [""], "resources": ["pods", "pods/resize"], "verbs": ["get", "list", "patch"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]},
    ]);
    let rbac = |kind: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": user, "namespace": NAMESPACE}});
    let (mut role, mut binding) = (rbac("Role"), rbac("RoleBinding"));
    role["rules"] = rules;
    binding["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": user});
    binding["subjects"] = json!([{"kind": "User", "name": user}]);
    let deployment = Manifest::new("shop", "anon=60", "cpu=10m/1 memory=32Mi/256Mi")
        .annotate("resize-agent/timeout", "3s")
        .deployment("shop", 2);
    [role, binding, deployment].iter().try_for_each(temporary)?;
    let pods = pods_of("app=shop", 2)?;
    let run = |args: &str| plugin::shell(Some(user), &format!("kubectl resize {args} 2>&1"));

    mentions(&run("set deploy/shop --limits memory=512Mi --dry-run")?, &["256Mi -> 512Mi (dry run)"])?;
    pods[0].specifies("app", "limits/memory", "256Mi")?;
    let said = run("set deploy/shop --limits memory=512Mi")?;
    mentions(&said, &["Completed", "kubectl set resources deployment/shop -n e2e -c app --limits memory=512Mi"])?;
    pods.iter().try_for_each(|pod| pod.app().holds("memory.max", mib(512)))?;
    mentions(&run("set deploy/shop --limits memory=256Mi --dry-run")?, &["already has this size"])?;
    mentions(&run("explain deploy/shop")?, &[&pods[0].name, &pods[1].name, "Last resize: Completed"])?;
    let status: Value = serde_json::from_str(&run("status -l app=shop -o json")?)?;
    same("the actual size", &status["items"][1]["actual"]["app"]["limits"]["memory"], "512Mi")?;

    refused(run("set -l app=shop --limits memory=48Mi"), &["Risk: ", "--yes"])?;
    refused(run("set -l app=shop --limits memory=48Mi --parallel 1 --yes"), &["MemoryInUse", "1 were not tried"])?;
    let name = &pods[0].name;
    mentions(&run(&format!("explain {name}"))?, &["MemoryInUse", "[###", "| target 48Mi", "Next:"])?;
    mentions(&run("cancel deploy/shop")?, &["withdrawn", "nothing to cancel"])?;

    one_line(user, "set nobody --limits cpu=1", &["no Pod \"nobody\""])?;
    one_line(user, &format!("set {name} -c ap --limits cpu=1"), &["no container \"ap\"; it has app"])?;
    one_line(user, &format!("set {name} --limits mem=1Gi"), &["cpu or memory"])?;
    one_line(user, &format!("set {name} --limits memory=4GB"), &["did you mean 4Gi"])?;
    one_line(user, "status -A", &["forbidden"])?;

    pods[1].annotate("resize-agent/gates=\u{1b}[2J,ops")?;
    let said =
        [format!("set {} --limits cpu=2 --no-wait", pods[1].name), "status -o wide".into(), "queue node1".into()]
            .into_iter()
            .chain(
                ["explain", "ungate"]
                    .map(|verb| format!("{verb} {}{}", pods[1].name, if verb == "ungate" { " ops" } else { "" })),
            )
            .map(|args| run(&args))
            .collect::<Result<String>>()?;
    mentions(&said, &["Gated", "[2J", "PLACE", "removed the gate ops"])?;
    mentions(&run("queue")?, &["NODE", "node1", &pods[1].name])?;
    ensure!(!said.contains('\u{1b}'), "an escape code got through: {said:?}");
    Ok(())
}

fn it_acts_as_the_user_and_group_that_the_flags_name() -> Result<()> {
    let run = |flags: &str| plugin::shell(None, &format!("kubectl resize status {flags}"));
    refused(run("--as visitor"), &["forbidden", "User \"visitor\""])?;
    run("--as visitor --as-uid 7 --as-group guests --as-group system:masters").map(drop)
}

fn with_no_agent_it_says_so_and_explains_the_kubelet() -> Result<()> {
    let pod = Manifest::new("alone", "anon=10 cache=200", "cpu=10m/1 memory=32Mi/512Mi").start()?;
    let run = |verb: &str, flags: &str| plugin::shell(None, &format!("kubectl resize {verb} {} {flags}", pod.name));
    refused(run("set", "--limits cpu=2"), &["no resize-agent serves it on the node node1"])?;
    pod.wait("the request to be taken back", |pod| pod["metadata"]["annotations"].is_null())?;

    pod.patch("memory=/128Mi")?;
    pod.wait("the kubelet's error", |pod| {
        crate::harness::pod::condition(pod, "PodResizeInProgress")["reason"] == "Error"
    })?;
    mentions(&run("explain", "")?, &["Error", "page cache", "kubectl resize cancel"])?;
    mentions(&run("status", "")?, &["32Mi/128Mi", "32Mi/512Mi", "Error"])?;
    mentions(&run("cancel", "")?, &["128Mi -> 512Mi"])?;
    pod.wait("the old size", |pod| pod["metadata"]["generation"] == 3)
        .and_then(|_| pod.specifies("app", "limits/memory", "512Mi"))
}

fn doctor_names_each_fault_with_its_remedy() -> Result<()> {
    let pod = Manifest::new("patient", "", "cpu=10m/1 memory=32Mi/128Mi").start()?;
    let doctor = |flags: &str| lab::ssh(&format!("resize-agent doctor --state-dir /run/doctor/state {flags}"));
    mentions(&doctor("--kubeconfig /lab/agent.conf")?, &["systemd driver", "pods/resize", "D-Bus"])?;
    pod.app().write("memory.max", mib(200))?;
    refused(doctor("--kubeconfig /lab/agent.conf"), &["memory.max of app is 200Mi, not 128Mi"])?;
    refused(
        doctor("--kubeconfig /lab/kubelet.conf --cgroup-root /tmp"),
        &["not cgroup v2", "FAIL  RBAC for pods/resize", "rbac.yaml"],
    )?;
    pod.app().holds("memory.max", mib(200))?;
    lab::ssh("[ ! -e /run/doctor ]").map(drop)
}

/// A module that `nsswitch.conf` names can crash a static program. This one is missing, so a lookup through it would fail.
fn a_host_name_is_found_without_the_nodes_modules() -> Result<()> {
    let script = "cd $(mktemp -d)
        echo 'hosts: missing' >nsswitch.conf
        echo '127.0.0.1 api.lab' >hosts
        sed 's|https://[^\"]*|https://api.lab:1|' /lab/agent.conf >kubeconfig
        unshare --mount sh -ec 'mount --bind nsswitch.conf /etc/nsswitch.conf; mount --bind hosts /etc/hosts
            resize-agent doctor --kubeconfig kubeconfig'";
    refused(lab::ssh(script), &["api.lab:1", "Connection refused"])
}
